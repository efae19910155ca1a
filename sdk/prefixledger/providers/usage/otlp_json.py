"""A trace export in OTLP's JSON, as an exporter sends it or as a collector or Tempo saves it."""

import re
from base64 import b64decode
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec

from prefixledger.errors import BadInput
from prefixledger.providers.usage.event import MAX_LABEL, SpanLink
from prefixledger.providers.usage.span_counts import SCOPE
from prefixledger.providers.usage.traces import TraceSpan, is_read, shorten_texts

EXPORT_START = re.compile(r'\s*\{\s*("trace"\s*:\s*\{\s*)?"(resourceSpans|batches)"')
BASE64_LENGTHS = (12, 24)


class _OtlpMessage(msgspec.Struct, rename="camel", gc=False):
    pass


class _OtlpValue(_OtlpMessage):
    string_value: str | None = None
    int_value: str | float | int | None = None
    double_value: str | float | None = None
    bool_value: bool | None = None


class _OtlpAttribute(_OtlpMessage):
    key: str = ""
    value: _OtlpValue | None = None


class _OtlpSpan(_OtlpMessage):
    trace_id: str = ""
    span_id: str = ""
    parent_span_id: str | None = None
    start_time_unix_nano: int | float = 0
    attributes: list[_OtlpAttribute] | None = None


class _OtlpScope(_OtlpMessage):
    name: str | None = None


class _OtlpScopeSpans(_OtlpMessage):
    scope: _OtlpScope | None = None
    instrumentation_library: _OtlpScope | None = None
    spans: list[_OtlpSpan] | None = None


class _OtlpResourceSpans(_OtlpMessage):
    resource: _OtlpSpan | None = None
    scope_spans: list[_OtlpScopeSpans] | None = None
    instrumentation_library_spans: list[_OtlpScopeSpans] | None = None


class _OtlpExport(_OtlpMessage):
    resource_spans: list[_OtlpResourceSpans] | None = None
    # Tempo's names, in the first and the second version of its API
    batches: list[_OtlpResourceSpans] | None = None
    trace: "_OtlpExport | None" = None


def read_spans(body: bytes) -> Iterator[TraceSpan]:
    for group in _decode_groups(body):
        shared = _read_attributes(group.resource or _OtlpSpan())
        for each in group.scope_spans or group.instrumentation_library_spans or ():
            scope = each.scope or each.instrumentation_library or _OtlpScope()
            common = shorten_texts(shared | {SCOPE: scope.name or ""})
            for span in each.spans or ():
                ids = map(_read_id, (span.trace_id, span.span_id, span.parent_span_id or ""))
                attributes = common | _read_attributes(span)
                yield TraceSpan(SpanLink(*ids), span.start_time_unix_nano, attributes)


def _decode_groups(body: bytes) -> list[_OtlpResourceSpans]:
    try:
        export = msgspec.json.decode(body, type=_OtlpExport, strict=False)
    except (msgspec.DecodeError, RecursionError) as error:
        raise BadInput(f"This is not an OTLP trace export in JSON: {error}") from None
    except UnicodeError:
        raise BadInput("The trace export is not UTF-8.") from None
    export = export.trace or export
    # An exporter with nothing to send may send `{}`.
    if export == _OtlpExport() and body.translate(None, b"{} \t\r\n"):
        raise BadInput("This is not an OTLP trace export in JSON: it has no resourceSpans.")
    return export.resource_spans or export.batches or []


def _read_id(text: str) -> str:
    """Return hexadecimal, as OTLP asks for. Tempo and protobuf's own JSON write base64."""
    if len(text) in BASE64_LENGTHS and text.endswith("="):
        with suppress(ValueError):
            return b64decode(text).hex()
    return text[:MAX_LABEL].lower()


def _read_attributes(span: _OtlpSpan) -> dict[str, Any]:
    return {
        pair.key: scalar
        for pair in span.attributes or ()
        if is_read(pair.key) and pair.value and (scalar := _read_scalar(pair.value)) is not None
    }


def _read_scalar(value: _OtlpValue) -> Any:
    if common := value.string_value or value.int_value:
        return common
    scalars = (value.int_value, value.double_value, value.bool_value)
    return next((scalar for scalar in scalars if scalar is not None), None)
