"""Audits the calls that pass through the relay as they finish, so that none has to be stored."""

from collections import Counter

from prefixledger.audit import add_read_call
from prefixledger.audit.auditor import Auditor
from prefixledger.audit.recordings import make_comparable
from prefixledger.audit.recordings.exchanges import read_exchange
from prefixledger.audit.recordings.recorded import Failed, Unrelated
from prefixledger.audit.report import AuditReport, LogGaps
from prefixledger.observe.exchange import Exchange, Unmeasured, read_usage


class LiveAudit:
    def __init__(self) -> None:
        #: The number of calls with no token counts, for each reason.
        self.unmeasured: Counter[str] = Counter()
        self._auditor, self._gaps = Auditor(), LogGaps(unit="call")
        self._number = 0

    def add(self, exchange: Exchange) -> None:
        self._number += 1
        try:
            self._add_call(exchange)
        except Failed:
            self._gaps.failed += 1
        except Unrelated:
            self._gaps.unrelated += 1

    def make_report(self) -> AuditReport:
        return self._auditor.make_report(self._gaps)

    def _add_call(self, exchange: Exchange) -> None:
        try:
            usage = read_usage(exchange)
        except Unmeasured as reason:
            self.unmeasured[str(reason)] += 1
            response = {}
        else:
            if not usage:
                raise Failed
            response = usage[0]
        request = {"method": "POST", "url": exchange.url, "body": exchange.request_body}
        entry = {"time": exchange.started, "request": request, "response": {"body": response}}
        recorded = read_exchange(self._number, entry)
        add_read_call(self._auditor, make_comparable(recorded, self._gaps, "") or recorded)
