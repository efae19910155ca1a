"""Lint. An error is sure to lose money or be refused, and a warning probably will."""

from collections import Counter
from collections.abc import Iterable

from msgspec import structs

from prefixledger.cache.prompt import Prompt
from prefixledger.documents.document import Document
from prefixledger.lint.findings import SEVERITIES, Finding, Violation
from prefixledger.lint.markers import check_markers
from prefixledger.lint.refusals import check_refusals
from prefixledger.lint.size import check_cacheable_size
from prefixledger.lint.variables import check_unfilled_slots, check_variables

__all__ = ["Finding", "lint_prompt"]

# Locating a finding means counting the tokens before it, which is too slow for thousands.
MAX_FINDINGS_PER_RULE = 50


def lint_prompt(
    subject: Document | Prompt, model: str | None = None, api: str = ""
) -> list[Finding]:
    """Lint a document, or the prompt of a request body. The most severe findings come first."""
    return locate_violations(*find_violations(subject, model, api))


def find_violations(
    subject: Document | Prompt, model: str | None = None, api: str = ""
) -> tuple[Prompt, list[Violation]]:
    if isinstance(subject, Document):
        prompt = Prompt.from_document(subject, model, api)
        found = [*check_refusals(subject, prompt), *check_variables(subject, prompt)]
        if subject.cache == "none" and prompt.rule.needs_marker:
            return prompt, found
    else:
        prompt = structs.replace(subject, model=model or subject.model)
        found = [*check_markers(prompt), *check_unfilled_slots(prompt)]
    return prompt, [*found, *check_cacheable_size(prompt)]


def locate_violations(prompt: Prompt, violations: Iterable[Violation]) -> list[Finding]:
    seen: Counter[str] = Counter()
    findings = []
    for violation in sorted(violations, key=lambda violation: SEVERITIES.index(violation.severity)):
        seen[violation.rule] += 1
        if seen[violation.rule] <= MAX_FINDINGS_PER_RULE:
            findings.append(Finding.from_violation(violation, prompt))
    return findings
