"""Finds the model calls among the spans of an OTLP export in JSON, or of Langfuse."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from prefixledger.audit.recordings.feeds import read_observation
from prefixledger.audit.recordings.recorded import (
    CUT,
    Failed,
    RecordedCall,
    add_events,
    make_paraphrased_call,
    pick_field,
    read_time,
)
from prefixledger.audit.recordings.span_content import MODEL_KEYS, is_model_call, read_span_body
from prefixledger.documents.tools import JsonObject
from prefixledger.errors import BadInput
from prefixledger.providers.usage import langfuse
from prefixledger.providers.usage.event import SpanLink
from prefixledger.providers.usage.span_counts import SCOPE
from prefixledger.providers.usage.streams import as_list, as_object
from prefixledger.providers.usage.traces import TraceSpan, read_span
from prefixledger.providers.usage.unpacking import MB

HELD_BYTES = 20 * MB

_SPAN_BYTES = 500
_MAX_NESTING = 20


class _Span(NamedTuple):
    parent: str
    call: RecordedCall | None


def is_span(entry: Any) -> bool:
    return isinstance(entry, dict) and (
        "startTimeUnixNano" in entry or langfuse.is_observation(entry)
    )


class SpanCollector:
    """Holds spans for a while, because a framework's span often repeats the one inside it."""

    def __init__(self) -> None:
        self._held: dict[str, _Span] = {}
        self._released: dict[str, _Span] = {}  # The batch before, without its requests.
        self._size = 0

    def add(self, line: int, span: JsonObject) -> Iterator[RecordedCall]:
        trace = span.get("traceId")
        name = f"{trace}/{pick_field(span, 'spanId', 'id') or (line, len(self._held))}"
        parent = f"{trace}/{pick_field(span, 'parentSpanId', 'parentObservationId')}"
        if name not in self._released:
            call = (
                read_observation(line, span)
                if langfuse.is_observation(span)
                else _read_span(line, span)
            )
            self._held[name] = _Span(parent, call)
            self._size += _SPAN_BYTES + (len(msgspec.json.encode(call)) if call else 0)
        if self._size > HELD_BYTES:
            yield from self.flush()

    def flush(self) -> Iterator[RecordedCall]:
        """Yield one span of each call, with what only its other spans recorded."""
        repeats = set()
        spans = self._released | self._held
        for name, kept, repeat in _pair_repeats(spans):
            if kept.body is None and repeat.body:
                kept.body, repeat.body = repeat.body, None
            kept.counts = kept.counts or repeat.counts
            repeats.add(name)
        held, self._held, self._size = self._held, {}, 0
        self._released = {
            name: _Span(parent, call and RecordedCall(call.line, id=call.id, counts=call.counts))
            for name, (parent, call) in held.items()
        }
        yield from (call for name, (_, call) in held.items() if call and name not in repeats)


def _pair_repeats(spans: dict[str, _Span]) -> Iterator[tuple[str, RecordedCall, RecordedCall]]:
    """Yield the name of each span that repeats a call, the call to keep, and the span's own."""
    around = set()
    for name, (parent, inner) in spans.items():
        for _ in range(_MAX_NESTING):
            if not inner or parent == name or parent not in spans:
                break
            if outer := spans[parent].call:
                around.add(parent)
                yield parent, inner, outer
            parent = spans[parent].parent
    # Two instrumentations of one client may each start a trace of their own.
    first: dict[object, RecordedCall] = {}
    for name, (_, call) in spans.items():
        if call and call.id and name not in around:
            kept = first.setdefault((call.id, call.counts and call.counts.output), call)
            if kept is not call:
                yield name, kept, call


def _read_span(line: int, span: JsonObject) -> RecordedCall | None:
    attributes = _read_attributes(span.get("attributes"))
    attributes[SCOPE] = str(as_object(span.get("scope")).get("name"))
    try:
        events, usage_problem = read_span(TraceSpan(SpanLink("", ""), 0, attributes), 0), ""
    except BadInput as error:
        events, usage_problem = [], str(error)
    if not (events or is_model_call(attributes)):
        return None
    if not events and as_object(span.get("status")).get("code") in (2, "STATUS_CODE_ERROR"):
        raise Failed
    logged = [
        (str(event.get("name")), _read_attributes(event.get("attributes")))
        for event in map(as_object, as_list(span.get("events")))
    ]
    try:
        call = make_paraphrased_call(line, read_span_body(attributes, logged))
    except BadInput as error:
        call = RecordedCall(line, body_problem=str(error))
    dropped = pick_field(span, "droppedAttributesCount", "droppedEventsCount")
    if dropped or attributes.get("anthropic.content.truncated"):
        call = RecordedCall(line, body_problem=CUT)
    call.model = str(pick_field(attributes, *MODEL_KEYS) or "")
    call.time = read_time(span["startTimeUnixNano"])
    call.verbatim, call.usage_problem = False, usage_problem
    if events:
        add_events(call, events)
    return call


def _read_attributes(pairs: Any) -> JsonObject:
    listed = map(as_object, as_list(pairs))
    values = {str(pair.get("key")): _read_value(pair.get("value")) for pair in listed}
    return {key: value for key, value in values.items() if value is not None}


def _read_value(tagged: Any) -> Any:
    kind, value = next(iter(as_object(tagged).items()), ("", None))
    if kind == "kvlistValue":
        return _read_attributes(as_object(value).get("values"))
    if kind == "arrayValue":
        return list(map(_read_value, as_list(as_object(value).get("values"))))
    return value
