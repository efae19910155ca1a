"""The document that an agent's calls imply, with what changes between them as variables."""

import re
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

import msgspec

from prefixledger import lines
from prefixledger.alignment import differences
from prefixledger.audit.agents import Agent, head_of
from prefixledger.audit.calls import Call
from prefixledger.divergence import common_length
from prefixledger.document import Document
from prefixledger.loading import document_data
from prefixledger.naming import VALUE, value_at
from prefixledger.tokens import count

Span = tuple[int, int]

_PIECE = re.compile(rf"{VALUE.pattern}|\w+|(?s:.)")
_LABEL = re.compile(r"([A-Za-z][A-Za-z _-]{1,30})\W{0,2}[:=]\W{0,3}\Z")
_JOINED = 3  # Characters. Changes that lie closer are parts of one value.
_NAMES = {"timestamp": "now", "id": "id", "path": "path"}


def implied_document(agent: Agent) -> Document:
    base = agent.unsteady[0] if agent.unsteady else head_of(agent.latest)
    data = document_data(base.prompt, msgspec.json.decode(base.tools))
    variables: dict[str, Any] = {}
    for index, section in enumerate(data.get("system", [])):
        section["text"] = _template(agent, section["text"], index, variables)
    return Document.parse(data | {"variables": variables} if variables else data)


def _template(agent: Agent, text: str, index: int, variables: dict[str, Any]) -> str:
    by_turn = list(_changes(text, _system(agent.unsteady[1], index))) if agent.unsteady else []
    by_call = [span for call in agent.samples for span in _changes(text, _system(call, index))]
    pieces, position = [], 0
    for start, end in _joined(text, by_turn + by_call):
        value, kind = text[start:end], value_at(text, start)[0]
        name = stem = _name(text[max(start - 60, 0) : start].rpartition("\n")[2], kind)
        while name in variables or re.search(rf"\{{\{{\s*{name}\s*\}}\}}", text):
            name = f"{stem}_{len(variables) + 1}" if name == stem else f"{name}_"
        each_turn = any(start <= a and b <= end for a, b in by_turn)
        rate = "day" if kind == "timestamp" and _is_date(value) else _rate(agent, each_turn)
        variables[name] = {"rate": rate, "tokens": count(value)}
        pieces += [text[position:start], f"{{{{{name}}}}}"]
        position = end
    return "".join(pieces) + text[position:]


def _system(call: Call, index: int) -> str | None:
    texts = [block.text for block in call.prompt.blocks if block.part == "system"]
    return texts[index] if index < len(texts) else None


def _changes(text: str, other: str | None) -> Iterator[Span]:
    """The spans of `text` that `other` fills differently."""
    old, new = lines.split(text), lines.split(text if other is None else other)
    starts = [0, *accumulate(map(len, old))]
    for gone, come in differences(old, new):
        a, b = "".join(old[gone.start : gone.stop]), "".join(new[come.start : come.stop])
        spans = _changed_words(a, b) if len(gone) == len(come) else [_changed_middle(a, b)]
        yield from ((starts[gone.start] + start, starts[gone.start] + end) for start, end in spans)


def _changed_words(a: str, b: str) -> list[Span]:
    old, new = ([match[0] for match in _PIECE.finditer(text)] for text in (a, b))
    starts = [0, *accumulate(map(len, old))]
    return [(starts[gone.start], starts[gone.stop]) for gone, _ in differences(old, new)]


def _changed_middle(a: str, b: str) -> Span:
    start = value_at(a, common_length(a, b))[1]
    end = len(a) - common_length(a[start:][::-1], b[start:][::-1])
    return start, value_at(a, end)[2] if end > start else end


def _joined(text: str, spans: list[Span]) -> list[Span]:
    joined: list[Span] = []
    for start, end in sorted(spans):
        gap = text[joined[-1][1] : start] if joined else None
        if gap is not None and len(gap) <= _JOINED:
            start, last_end = joined.pop()
            end = max(end, last_end)
        joined.append((start, end))
    return joined


def _name(ahead: str, kind: str | None) -> str:
    if label := _LABEL.search(ahead):
        return "_".join(re.findall("[a-z]+", label[1].lower())[-3:])
    return _NAMES.get(kind or "", "value")


def _is_date(value: str) -> bool:
    return not re.search(r":|\d{9}|T\d", value)


def _rate(agent: Agent, each_turn: bool) -> str:
    summary = agent.summary
    if each_turn or (agent.heads >= summary.calls and not agent.unsteady):
        return "request"
    return "conversation" if 2 * agent.heads > summary.conversations else "tenant"
