"""The document that an agent's calls imply, with what changes between them as variables."""

import re
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

import msgspec

from prefixledger.audit.agents import AuditedAgent, strip_messages
from prefixledger.audit.calls import LoggedCall
from prefixledger.diff import lines
from prefixledger.diff.alignment import find_differences
from prefixledger.diff.divergence import count_common
from prefixledger.diff.value_kinds import CHANGING_VALUE, find_value
from prefixledger.documents.document import Document
from prefixledger.documents.tokens import count_tokens
from prefixledger.loading import make_document_data

TextRange = tuple[int, int]

_PIECE = re.compile(rf"{CHANGING_VALUE.pattern}|\w+|(?s:.)")
_LABEL = re.compile(r"([A-Za-z][A-Za-z _-]{1,30})\W{0,2}[:=]\W{0,3}\Z")
_MAX_GAP = 3  # Characters. Changes that lie closer are parts of one value.
_NAMES = {"timestamp": "now", "id": "id", "path": "path"}


def infer_document(agent: AuditedAgent) -> Document:
    base = agent.unsteady[0] if agent.unsteady else strip_messages(agent.latest)
    data = make_document_data(base.prompt, msgspec.json.decode(base.tools))
    variables: dict[str, Any] = {}
    for index, section in enumerate(data.get("system", [])):
        section["text"] = _infer_template(agent, section["text"], index, variables)
    return Document.parse(data | {"variables": variables} if variables else data)


def _infer_template(agent: AuditedAgent, text: str, index: int, variables: dict[str, Any]) -> str:
    by_turn = (
        list(_find_changes(text, _get_system_text(agent.unsteady[1], index)))
        if agent.unsteady
        else []
    )
    by_call = [
        span
        for call in agent.samples
        for span in _find_changes(text, _get_system_text(call, index))
    ]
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


def _get_system_text(call: LoggedCall, index: int) -> str | None:
    texts = [block.text for block in call.prompt.blocks if block.part == "system"]
    return texts[index] if index < len(texts) else None


def _find_changes(text: str, other: str | None) -> Iterator[TextRange]:
    """The spans of `text` that `other` fills differently."""
    old, new = lines.split_lines(text), lines.split_lines(text if other is None else other)
    starts = [0, *accumulate(map(len, old))]
    for gone, come in find_differences(old, new):
        a, b = "".join(old[gone.start : gone.stop]), "".join(new[come.start : come.stop])
        spans = (
            _find_changed_words(a, b) if len(gone) == len(come) else [_find_changed_middle(a, b)]
        )
        yield from ((starts[gone.start] + start, starts[gone.start] + end) for start, end in spans)


def _find_changed_words(a: str, b: str) -> list[TextRange]:
    old, new = ([match[0] for match in _PIECE.finditer(text)] for text in (a, b))
    starts = [0, *accumulate(map(len, old))]
    return [(starts[gone.start], starts[gone.stop]) for gone, _ in find_differences(old, new)]


def _find_changed_middle(a: str, b: str) -> TextRange:
    start = find_value(a, count_common(a, b))[1]
    end = len(a) - count_common(a[start:][::-1], b[start:][::-1])
    return start, find_value(a, end)[2] if end > start else end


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
    if each_turn or (agent.heads >= summary.calls and not agent.unsteady):
        return "request"
    return "conversation" if 2 * agent.heads > summary.conversations else "tenant"
