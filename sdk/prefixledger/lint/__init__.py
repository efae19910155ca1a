"""Lint. An error is sure to lose money or be refused; a warning probably will."""

from collections import Counter
from collections.abc import Iterable
from itertools import chain

from msgspec import structs

from prefixledger.cache.prompt import Prompt
from prefixledger.documents.document import Document
from prefixledger.lint import markers, refusals, size, variables
from prefixledger.lint.findings import SEVERITIES, Finding, Violation

__all__ = ["Finding", "lint_prompt"]

# Placing a finding counts the tokens ahead of it, and past this many nobody reads on.
MAX_FINDINGS_PER_RULE = 50


def lint_prompt(
    subject: Document | Prompt, model: str | None = None, api: str = ""
) -> list[Finding]:
    """The findings for a document, or for the prompt of a request body, the gravest first."""
    prompt, faults = find_violations(subject, model, api)
    return locate_violations(prompt, faults)


def find_violations(
    subject: Document | Prompt, model: str | None = None, api: str = ""
) -> tuple[Prompt, list[Violation]]:
    if isinstance(subject, Document):
        prompt = Prompt.of(subject, model, api)
        own: Iterable[Violation] = chain(
            refusals.check_refusals(subject, prompt), variables.check_variables(subject, prompt)
        )
        cached = subject.cache != "none" or not prompt.rule.needs_marker
    else:
        prompt = structs.replace(subject, model=model or subject.model)
        own, cached = (
            chain(markers.check_markers(prompt), variables.check_unfilled_slots(prompt)),
            True,
        )
    return prompt, list(chain(own, size.check_cacheable_size(prompt) if cached else ()))


def locate_violations(prompt: Prompt, faults: Iterable[Violation]) -> list[Finding]:
    seen: Counter[str] = Counter()
    findings = []
    for fault in sorted(faults, key=lambda fault: SEVERITIES.index(fault.severity)):
        seen[fault.rule] += 1
        if seen[fault.rule] <= MAX_FINDINGS_PER_RULE:
            findings.append(Finding.of(fault, prompt))
    return findings
