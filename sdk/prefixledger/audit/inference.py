"""Infers a document from an agent's calls. Text that changes between calls becomes variables."""

import re
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

import msgspec

from prefixledger.audit.agents import AuditedAgent, strip_messages
from prefixledger.audit.calls import LoggedCall
from prefixledger.audit.masking import mask_secrets
from prefixledger.diff.alignment import find_differences
from prefixledger.diff.divergence import count_common, count_common_end
from prefixledger.diff.lines import split_lines
from prefixledger.diff.value_kinds import CHANGING_VALUE, find_value
from prefixledger.documents.document import Document
from prefixledger.documents.tokens import count_tokens
from prefixledger.loading import make_document_data

TextRange = tuple[int, int]

_PIECE = re.compile(rf"{CHANGING_VALUE.pattern}|\w+|(?s:.)")
_LABEL = re.compile(r"([A-Za-z][A-Za-z _-]{1,30})\W{0,2}[:=]\W{0,3}\Z")
_MAX_GAP = 3  # Characters. Changes that are closer than this belong to one value.
_NAMES = {"timestamp": "now", "id": "id", "path": "path"}


def infer_document(agent: AuditedAgent) -> Document:
    base = agent.differing_turns[0] if agent.differing_turns else strip_messages(agent.latest)
    data = make_document_data(base.prompt, msgspec.json.decode(base.tools))
    variables: dict[str, Any] = {}
    for index, section in enumerate(data.get("system", [])):
        section["text"] = _infer_template(agent, section["text"], index, variables)
    data = data | {"variables": variables} if variables else data
    return Document.parse(msgspec.json.decode(mask_secrets(msgspec.json.encode(data).decode())))


def _infer_template(agent: AuditedAgent, text: str, index: int, variables: dict[str, Any]) -> str:
    turns = agent.differing_turns
    by_turn = list(_find_changes(text, turns[1], index)) if turns else []
    by_call = [span for call in agent.samples for span in _find_changes(text, call, index)]
    pieces, position = [], 0
    for start, end in _join_nearby(text, by_turn + by_call):
        value, kind = text[start:end], find_value(text, start)[0]
        name = stem = _suggest_name(text[max(start - 60, 0) : start].rpartition("\n")[2], kind)
        while name in variables or re.search(rf"\{{\{{\s*{name}\s*\}}\}}", text):
            name = f"{stem}_{len(variables) + 1}" if name == stem else f"{name}_"
        each_turn = any(start <= a and b <= end for a, b in by_turn)
        rate = "day" if kind == "timestamp" and _is_date(value) else _infer_rate(agent, each_turn)
        variables[name] = {"rate": rate, "tokens": count_tokens(value)}
        pieces += [text[position:start], f"{{{{{name}}}}}"]
        position = end
    return "".join(pieces) + text[position:]


def _find_changes(text: str, call: LoggedCall, index: int) -> Iterator[TextRange]:
    """Yield the ranges of `text` that differ in the system section `index` of another call."""
    sections = [block.text for block in call.prompt.blocks if block.part == "system"]
    old, new = split_lines(text), split_lines(sections[index] if index < len(sections) else text)
    starts = [0, *accumulate(map(len, old))]
    for removed, added in find_differences(old, new):
        find = _find_changed_words if len(removed) == len(added) else _find_changed_middle
        spans = find(
            "".join(old[removed.start : removed.stop]), "".join(new[added.start : added.stop])
        )
        yield from (
            (starts[removed.start] + start, starts[removed.start] + end) for start, end in spans
        )


def _find_changed_words(a: str, b: str) -> list[TextRange]:
    old, new = ([match[0] for match in _PIECE.finditer(text)] for text in (a, b))
    starts = [0, *accumulate(map(len, old))]
    return [
        (starts[removed.start], starts[removed.stop]) for removed, _ in find_differences(old, new)
    ]


def _find_changed_middle(a: str, b: str) -> list[TextRange]:
    start = find_value(a, count_common(a, b))[1]
    end = len(a) - count_common_end(a[start:], b[start:])
    return [(start, find_value(a, end)[2] if end > start else end)]


def _join_nearby(text: str, spans: list[TextRange]) -> list[TextRange]:
    joined: list[TextRange] = []
    for start, end in sorted(spans):
        gap = text[joined[-1][1] : start] if joined else None
        if gap is not None and len(gap) <= _MAX_GAP:
            start, last_end = joined.pop()
            end = max(end, last_end)
        joined.append((start, end))
    return joined


def _suggest_name(ahead: str, kind: str | None) -> str:
    if label := _LABEL.search(ahead):
        return "_".join(re.findall("[a-z]+", label[1].lower())[-3:])
    return _NAMES.get(kind or "", "value")


def _is_date(value: str) -> bool:
    return not re.search(r":|\d{9}|T\d", value)


def _infer_rate(agent: AuditedAgent, each_turn: bool) -> str:
    summary = agent.summary
    if each_turn or (agent.heads >= summary.calls and not agent.differing_turns):
        return "request"
    return "conversation" if 2 * agent.heads > summary.conversations else "tenant"
