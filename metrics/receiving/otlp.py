"""OTLP's two encodings of a trace export, reduced to the attributes that describe usage."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import msgspec
from google.protobuf import descriptor_pb2, message, message_factory, text_format

from prefixledger.errors import BadInput
from prefixledger.providers.usage.event import MAX_LABEL
from prefixledger.providers.usage.traces import KEYS, TraceSpan
from prefixledger.providers.usage.unpacking import InputTooLarge

# The parts of trace.proto that we read. The official classes would also decode every prompt and
# span event, so one prompt that is not valid UTF-8 would lose the whole export, and `_check_size`
# could not bound the memory that decoding takes. Attributes are left encoded at first, because
# most of them repeat in every span, and so need decoding only once.
SCHEMA = """
name: "usage.proto" syntax: "proto3"
message_type { name: "Export" field { name: "groups" number: 1 label: 3 type_name: "Group" } }
message_type { name: "Group" field { name: "resource" number: 1 label: 1 type_name: "Resource" }
                             field { name: "scopes" number: 2 label: 3 type_name: "Scope" } }
message_type { name: "Resource" field { name: "attributes" number: 1 label: 3 type: TYPE_BYTES } }
message_type { name: "Scope" field { name: "spans" number: 2 label: 3 type_name: "Span" } }
message_type { name: "Span" field { name: "trace_id" number: 1 label: 1 type: TYPE_BYTES }
                            field { name: "span_id" number: 2 label: 1 type: TYPE_BYTES }
                            field { name: "start" number: 7 label: 1 type: TYPE_FIXED64 }
                            field { name: "attributes" number: 9 label: 3 type: TYPE_BYTES } }
message_type { name: "Pair" field { name: "key" number: 1 label: 1 type: TYPE_BYTES }
                            field { name: "value" number: 2 label: 1 type_name: "Value" } }
message_type { name: "Value" oneof_decl { name: "kind" }
               field { name: "text" number: 1 label: 1 type: TYPE_BYTES oneof_index: 0 }
               field { name: "boolean" number: 2 label: 1 type: TYPE_BOOL oneof_index: 0 }
               field { name: "integer" number: 3 label: 1 type: TYPE_INT64 oneof_index: 0 }
               field { name: "double" number: 4 label: 1 type: TYPE_DOUBLE oneof_index: 0 } }
"""
_schema = text_format.Parse(SCHEMA, descriptor_pb2.FileDescriptorProto())
_messages: dict[str, Any] = message_factory.GetMessages([_schema])
_parse_export, _parse_pair = _messages["Export"].FromString, _messages["Pair"].FromString
KEYS_BY_BYTES = {key.encode(): key for key in KEYS}
MAX_PARTS = 2_000_000
# The first byte of a repeated field in SCHEMA, whether or not its tag is padded.
PROTOBUF_OPENERS = b"\x0a\x12\x4a\x8a\x92\xca"


def _check_size(body: bytes, openers: bytes) -> None:
    """Refuse a body with too many parts, since a two-byte part takes 100 bytes once decoded.

    This counts the bytes that can open a part. Text holds those bytes too, but too few of them to
    reach the limit in a body of the size that we accept.
    """
    if len(body) > MAX_PARTS and len(body) - len(body.translate(None, openers)) > MAX_PARTS:
        raise InputTooLarge("Too many spans and attributes. Send them in smaller batches.")


def _shorten_texts(shared: dict[str, Any]) -> dict[str, Any]:
    """Every span reads its resource's attributes again. A shortened label is still too long."""
    return {k: v[: MAX_LABEL + 1] if isinstance(v, str) else v for k, v in shared.items()}


def read_protobuf_spans(body: bytes) -> Iterator[TraceSpan]:
    _check_size(body, PROTOBUF_OPENERS)
    decode = lru_cache(maxsize=4096)(_decode_attribute)
    try:
        for group in _parse_export(body).groups:
            shared = _shorten_texts(dict(filter(None, map(decode, group.resource.attributes))))
            for scope in group.scopes:
                for span in scope.spans:
                    attributes = shared.copy()
                    attributes.update(filter(None, map(decode, span.attributes)))
                    yield TraceSpan((span.trace_id + span.span_id).hex(), span.start, attributes)
    except (message.DecodeError, UnicodeError):
        raise BadInput("The body is not an OTLP trace export in protobuf.") from None


def _decode_attribute(encoded: bytes) -> tuple[str, Any] | None:
    """Return the key and the value, or None unless it is a scalar that describes usage."""
    pair = _parse_pair(encoded)
    if not (key := KEYS_BY_BYTES.get(pair.key)):
        return None
    value = pair.value
    if common := value.integer or value.text.decode():
        return key, common
    kind = value.WhichOneof("kind")
    return kind and (key, "" if kind == "text" else getattr(value, kind))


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
    start_time_unix_nano: int | float = 0
    attributes: list[_OtlpAttribute] | None = None


class _OtlpScopeSpans(_OtlpMessage):
    spans: list[_OtlpSpan] | None = None


class _OtlpResourceSpans(_OtlpMessage):
    resource: _OtlpSpan | None = None
    scope_spans: list[_OtlpScopeSpans] | None = None


class _OtlpExport(_OtlpMessage):
    resource_spans: list[_OtlpResourceSpans] | None = None


def read_json_spans(body: bytes) -> Iterator[TraceSpan]:
    _check_size(body, b"{")
    try:
        export = msgspec.json.decode(body, type=_OtlpExport, strict=False)
    except (msgspec.DecodeError, RecursionError) as error:
        raise BadInput(f"The body is not an OTLP trace export in JSON: {error}") from None
    except UnicodeError:
        raise BadInput("The body is not UTF-8.") from None
    for group in export.resource_spans or ():
        shared = _shorten_texts(_read_json_attributes(group.resource or _OtlpSpan()))
        for scope in group.scope_spans or ():
            for span in scope.spans or ():
                identity = (span.trace_id + span.span_id).lower()
                attributes = shared | _read_json_attributes(span)
                yield TraceSpan(identity, span.start_time_unix_nano, attributes)


def _read_json_attributes(span: _OtlpSpan) -> dict[str, Any]:
    return {
        pair.key: scalar
        for pair in span.attributes or ()
        if pair.key in KEYS and pair.value and (scalar := _read_scalar(pair.value)) is not None
    }


def _read_scalar(value: _OtlpValue) -> Any:
    if common := value.string_value or value.int_value:
        return common
    scalars = (value.int_value, value.double_value, value.bool_value)
    return next((scalar for scalar in scalars if scalar is not None), None)
