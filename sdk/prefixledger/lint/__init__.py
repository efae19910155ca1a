"""Lint. An error is sure to lose money or be refused; a warning probably will."""

from collections import Counter
from collections.abc import Iterable
from itertools import chain

from msgspec import structs

from prefixledger.document import Document
from prefixledger.lint import markers, refusals, size, variables
from prefixledger.lint.findings import SEVERITIES, Fault, Finding
from prefixledger.prompt import Prompt

__all__ = ["Finding", "lint"]

# Placing a finding counts the tokens ahead of it, and past this many nobody reads on.
MOST_OF_A_RULE = 50


def lint(subject: Document | Prompt, model: str | None = None, api: str = "") -> list[Finding]:
    """The findings for a document, or for the prompt of a request body, the gravest first."""
    prompt, faults = faults_of(subject, model, api)
    return place(prompt, faults)


def faults_of(
    subject: Document | Prompt, model: str | None = None, api: str = ""
) -> tuple[Prompt, list[Fault]]:
    if isinstance(subject, Document):
        prompt = Prompt.of(subject, model, api)
        own: Iterable[Fault] = chain(
            refusals.check(subject, prompt), variables.check(subject, prompt)
        )
        cached = subject.cache != "none" or not prompt.rule.needs_marker
    else:
        prompt = structs.replace(subject, model=model or subject.model)
        own, cached = chain(markers.check(prompt), variables.unfilled(prompt)), True
    return prompt, list(chain(own, size.check(prompt) if cached else ()))


def place(prompt: Prompt, faults: Iterable[Fault]) -> list[Finding]:
    seen: Counter[str] = Counter()
    findings = []
    for fault in sorted(faults, key=lambda fault: SEVERITIES.index(fault.severity)):
        seen[fault.rule] += 1
        if seen[fault.rule] <= MOST_OF_A_RULE:
            findings.append(Finding.of(fault, prompt))
    return findings
