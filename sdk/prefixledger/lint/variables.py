"""Rules about a document's slots: where they stand, and whether they are declared."""

import re
from collections.abc import Iterator
from functools import partial

from msgspec import structs

from prefixledger.cache.prompt import Prompt
from prefixledger.cache.spans import count_ahead
from prefixledger.documents.document import Document
from prefixledger.documents.slots import NAME, Rate, Slot, TemplateEngine, Variable
from prefixledger.lint.findings import Severity, Violation

# Fewer fixed tokens than this are just the sentence around the variable, and are not reported.
STRANDED_TOKENS = 100

_ANY = Variable(Rate.REQUEST)
_SLOT_LIKE = re.compile(
    r"(?=[{$])(?:"  # Skips most characters quickly.
    rf"\{{\{{[ \t]*(?P<mustache>{NAME})[ \t]*\}}\}}"
    rf"|(?<!\$)\$\{{(?P<dollar>{NAME})\}}"
    rf"|(?<![\w{{$\\}}])\{{(?P<format>{NAME})\}}(?!\}})"
    r"|\{%[-+]?\s*(?P<jinja>\w+)[^%\n]{0,200}%\})"
)
_warn_undeclared = partial(Violation, "undeclared-slot", "warning")


def check_variables(document: Document, prompt: Prompt) -> Iterator[Violation]:
    slots = [(at, slot) for at, block in enumerate(prompt.blocks) for slot in block.slots]
    if document.cache != "none" or (prompt.model and not prompt.rule.needs_marker):
        yield from _check_volatile(document, prompt, slots)
        yield from _check_volatile_settings(document, prompt)
        yield from _check_order(slots)
        yield from _check_split_cache(prompt, slots)
    yield from check_undeclared_slots(document, prompt)
    for position, block in enumerate(prompt.blocks):
        if block.part == "system" and not (section := document.system[block.index]).resolved:
            reason = f"The text of {section.include} is in the registry, so it was not checked."
            remedy = "The gate checks the whole prefix."
            yield Violation("unresolved-fragment", "note", reason, remedy, position)


def _check_volatile(
    document: Document, prompt: Prompt, slots: list[tuple[int, Slot]]
) -> Iterator[Violation]:
    for position, slot in slots:
        if slot.rate < Rate.REQUEST:
            continue
        block, remedy = prompt.blocks[position], "Move its sentence to the tail."
        if block.part == "tools":
            remedy = "Send the same tools on every call, and say what changes in the tail."
        elif block.part == "system" and (pin := document.system[block.index].include):
            remedy = f"Take it out of the fragment {pin}, and put it in the tail."
        reason = (
            f"`{slot.name}` changes on every request, so no conversation ever reads what is behind "
            "it from another's cache."
        )
        if prompt.markers:
            reason += " Each one writes it again, and a single call costs more than not caching."
        place = position, slot.start, slot.name
        yield Violation("volatile-variable", "error", reason, remedy, *place)


def _check_volatile_settings(document: Document, prompt: Prompt) -> Iterator[Violation]:
    for setting, slot in prompt.setting_slots(document):
        if slot.rate == Rate.REQUEST:
            reason = (
                f"`{slot.name}` changes on every request, and the cache of {prompt.model} misses "
                f"whenever `{setting}` changes."
            )
            remedy = "Fill this setting with a slower variable, or with a fixed value."
            yield Violation(
                "volatile-setting", "error", reason, remedy, None, 0, slot.name, setting
            )


def _check_order(slots: list[tuple[int, Slot]]) -> Iterator[Violation]:
    slowest: Slot | None = None
    found = {}
    for position, slot in reversed(slots):
        if slowest and slowest.rate < slot.rate < Rate.REQUEST:
            reason = (
                f"`{slot.name}` (per {slot.rate.label}) comes ahead of `{slowest.name}` "
                f"(per {slowest.rate.label}), which changes less often but is rewritten with it."
            )
            remedy = "Order variables from the slowest to the fastest."
            place = position, slot.start, slot.name
            found[slot.name] = Violation("variable-order", "warning", reason, remedy, *place)
        if not slowest or slot.rate <= slowest.rate:
            slowest = slot
    yield from reversed(found.values())


def _check_split_cache(prompt: Prompt, slots: list[tuple[int, Slot]]) -> Iterator[Violation]:
    """Report fixed text after a variable, which is cached again for each of its values."""
    splitting = [(at, slot) for at, slot in slots if Rate.TENANT <= slot.rate < Rate.REQUEST]
    if not splitting:
        return
    position, slot = next((s for s in splitting if s[1].rate > Rate.TENANT), splitting[0])
    whole = count_ahead(prompt)
    shared = count_ahead(prompt, position, 0 if prompt.rule.needs_marker else slot.start)
    values = sum(other.tokens or 0 for at, other in slots if at >= position) * prompt.rule.scale
    stranded = round(whole - shared - values)
    if stranded >= min(STRANDED_TOKENS, whole / 2):
        reason = (
            f"`{slot.name}` changes with each {slot.rate.label}, so every {slot.rate.label} "
            f"pays for its own copy of about {stranded:,} fixed tokens."
        )
        remedy = "Move its sentence to a section of its own, at the end."
        severity: Severity = "warning" if slot.rate > Rate.TENANT else "note"
        yield Violation("split-cache", severity, reason, remedy, position, slot.start, slot.name)


def check_undeclared_slots(document: Document, prompt: Prompt) -> Iterator[Violation]:
    """Report text that looks like a slot but is sent as it is, once for each spelling."""
    seen = set()
    as_if = _declare_every_name(document)
    for position, block in enumerate((*prompt.blocks, prompt.tail)):
        if block is None or block.part == "tools":
            continue  # Descriptions of tools are full of URL templates.
        for offset, name, written, syntax in _find_slot_like(document, block.text, as_if):
            if written not in seen:
                seen.add(written)
                reason, remedy = _advise_on_slot(document, name, written, syntax)
                yield _warn_undeclared(reason, remedy, position, offset, written)


def check_unfilled_slots(prompt: Prompt) -> Iterator[Violation]:
    """Report slots in the system text of a request body, which cannot declare variables."""
    first: dict[str, Violation] = {}
    remedy = "If its value changes between calls, move it behind the last marker."
    for position, block in enumerate(prompt.blocks):
        for match in _SLOT_LIKE.finditer(block.text if block.part == "system" else ""):
            written = _get_spelling(match)
            reason = f"`{written}` looks like a slot, and what fills it decides what is cached."
            violation = _warn_undeclared(reason, remedy, position, match.start(), written)
            first.setdefault(written, violation)
    yield from first.values()


def _get_spelling(match: re.Match[str]) -> str:
    return "{% %}" if match.lastgroup == "jinja" else match[0]


def _declare_every_name(document: Document) -> TemplateEngine:
    """Return an engine that finds the slots of Jinja's undeclared names too."""
    texts = document.texts() if document.syntax == "jinja" else ()
    variables = {name: _ANY for _, text in texts for name in document.engine.names(text)}
    return structs.replace(document.engine, variables=variables)


def _find_slot_like(
    document: Document, text: str, as_if: TemplateEngine
) -> Iterator[tuple[int, str, str, str]]:
    for match in _SLOT_LIKE.finditer(text):
        syntax = match.lastgroup or ""
        if not _is_understood(document, syntax, match[syntax]):
            yield match.start(), match[syntax], _get_spelling(match), syntax
    if document.syntax == "jinja":
        unknown = set(document.engine.names(text)) - document.variables.keys()
        slots = (slot for slot in as_if.slots(text) if slot.name in unknown)
        yield from ((slot.start, slot.name, slot.name, "jinja") for slot in slots)


def _is_understood(document: Document, syntax: str, name: str) -> bool:
    if document.syntax == "jinja":
        return syntax in ("mustache", "jinja")
    if (document.syntax, syntax) == ("format", "mustache"):
        return name not in document.variables  # Doubled braces are that syntax's escape.
    return syntax == document.syntax and name in document.variables


def _advise_on_slot(document: Document, name: str, written: str, syntax: str) -> tuple[str, str]:
    if syntax == document.syntax == "jinja":
        reason = f"`{name}` is used but not declared, so nobody knows how often it changes."
        return reason, "Declare it under `variables`."
    reason = f"`{written}` looks like a slot, but is sent as plain text."
    steps = [f"set `syntax: {syntax}`"] * (syntax != document.syntax)
    steps += [f"declare `{name}`"] * (syntax != "jinja" and name not in document.variables)
    return reason, f"If something fills it in, {' and '.join(steps)}, so that its cost is known."
