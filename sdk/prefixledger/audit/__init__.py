"""Finds what breaks the cache in real requests, and what that costs.

`Auditor` is the engine. It takes one call at a time, and knows nothing of files. `recordings` reads
the calls out of a log.

In this package, the "head" of a call is its tools and system text, and a "breaker" is a reason why
calls keep missing the cache. Usually it is a place where calls that should have matched differ.
"""

from prefixledger.audit.auditor import Auditor
from prefixledger.audit.calls import LoggedCall
from prefixledger.audit.recordings import read_calls
from prefixledger.audit.recordings.recorded import RecordedCall
from prefixledger.audit.report import AuditReport, LogGaps
from prefixledger.cache.rules import get_rule
from prefixledger.errors import BadInput
from prefixledger.providers.usage.event import MAX_LABEL
from prefixledger.providers.usage.unpacking import ByteSource


def audit_log(log: ByteSource, model: str | None = None) -> AuditReport:
    """Audit a recording of requests. `model` applies to calls that name none."""
    auditor, gaps = Auditor(), LogGaps()
    for call in read_calls(log, gaps, model or ""):
        add_read_call(auditor, call)
    report = auditor.make_report(gaps)
    if not report.calls:
        raise _explain_no_calls(gaps)
    return report


def add_read_call(auditor: Auditor, call: LoggedCall | RecordedCall) -> None:
    """Add a call, or only its usage if it has no request to compare."""
    if isinstance(call, LoggedCall):
        auditor.add_call(call)
    elif call.counts:
        auditor.usage.add(get_rule(call.model[:MAX_LABEL]), call.counts, call.passes)


def _explain_no_calls(gaps: LogGaps) -> BadInput:
    if gaps.failed or gaps.unrelated:
        found = f"{gaps.failed:,} failed, {gaps.unrelated:,} unrelated"
        return BadInput(
            f"holds no completed model call ({found}, {gaps.skipped.count:,} unreadable)"
        )
    if gaps.skipped.examples:
        line, reason = gaps.skipped.examples[0]
        return BadInput(reason, f"{gaps.unit} {line}")
    return BadInput("is empty, or holds no requests")
