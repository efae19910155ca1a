"""Counting a model call once, although several nested spans report its usage.

A framework's span often wraps an SDK's span for the same call. Such spans are given one id, so
that they merge like any other copies of a call. A span that adds up several calls is left out.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from metrics.events.calls import SUPERSEDED, Call

MAX_DEPTH = 100
MAX_WRAPPERS = 10


class Span(msgspec.Struct, array_like=True, gc=False):
    id: str
    parent: str
    call: Call | None = None
    has_response_id: bool = False


class _ModelSpan(NamedTuple):
    id: str
    call: Call
    has_response_id: bool


SpanKey = tuple[str, int, int]
"""A span's id, with its call's digest and input, since a careless sender may reuse an id."""


def add_spans(earlier: Sequence[Span], new: Sequence[Span]) -> tuple[list[Call], int]:
    """Return the copies that turn the calls of the earlier spans into those of all the spans."""
    before, after = _resolve_calls(earlier), _resolve_calls([*earlier, *new])
    arrived = [_make_key(span.id, span.call) for span in new if span.call]
    counted = [after[key] for key in arrived if key in after]
    kept = {(call.digest, call.input) for call in after.values()}
    moved = {key: old for key, old in before.items() if (old.digest, old.input) not in kept}
    copies = [
        *counted,
        *(after[key] for key in moved if key in after),
        *(replace(old, prefix_id=SUPERSEDED) for old in moved.values()),
    ]
    return copies, len(arrived) - len({call.digest for call in counted})


def _make_key(span_id: str, call: Call) -> SpanKey:
    return span_id, call.digest, call.input


def _resolve_calls(spans: Sequence[Span]) -> dict[SpanKey, Call]:
    """Return the call of each span that counts. Spans of one call get the same digest and input."""
    resolved = {}
    for group in _group_by_call(spans):
        digest = next((each for each in group if each.has_response_id), group[0]).call.digest
        whole = max(each.call.input for each in group)
        written = max((s.call.written for s in group if not s.call.version_id), default=0)
        for each in group:
            copy = replace(each.call, digest=digest, input=whole)
            if copy.version_id:  # It decides the lifetime of writes that only another span shows.
                copy.written = min(max(copy.written, written), whole - copy.read)
            resolved[_make_key(each.id, each.call)] = copy
    return resolved


def _group_by_call(spans: Sequence[Span]) -> list[list[_ModelSpan]]:
    """Return the spans of each call, from the innermost outwards. Sums of calls are left out."""
    parents = {span.id: span.parent for span in spans}
    models = {
        _make_key(s.id, s.call): _ModelSpan(s.id, s.call, s.has_response_id)
        for s in spans
        if s.call
    }
    ids = {span.id for span in models.values()}
    ancestors = {span: _list_ancestors(span, parents) for span in ids}
    groups: list[list[_ModelSpan]] = []
    inside: defaultdict[str, list[list[_ModelSpan]]] = defaultdict(list)
    for span in sorted(models.values(), key=lambda span: -len(ancestors[span.id])):
        inner = inside.pop(span.id, [])
        if same := next((group for group in inner if _repeats(span, group[0])), None):
            same.append(span)
        elif len(inner) < 2 or not _adds_up(span.call, [group[0].call for group in inner]):
            groups.append([span])
            for outer in islice(filter(ids.__contains__, ancestors[span.id]), MAX_WRAPPERS):
                inside[outer].append(groups[-1])
    return groups


def _list_ancestors(span_id: str, parents: Mapping[str, str]) -> list[str]:
    found: list[str] = []
    while (span_id := parents.get(span_id, "")) and len(found) < MAX_DEPTH:
        found.append(span_id)
    return found


def _repeats(outer: _ModelSpan, inner: _ModelSpan) -> bool:
    """The outputs may differ, by thinking that only one span counts, unless the ids differ too."""
    two_ids = outer.has_response_id and inner.has_response_id
    if (
        two_ids
        and outer.call.digest != inner.call.digest
        and outer.call.output != inner.call.output
    ):
        return False
    return _adds_up(outer.call, [inner.call])


def _adds_up(outer: Call, inner: Sequence[Call]) -> bool:
    """Whether a span's input is that of some calls. A span that shows no cache may leave it out."""
    whole, cached = sum(c.input for c in inner), sum(c.read + c.written for c in inner)
    own_cached = outer.read + outer.written
    return outer.input - whole in (0, 0 if own_cached and cached else own_cached - cached)
