"""OTLP's two encodings of a trace export, reduced to the attributes that describe usage."""

from collections.abc import Iterator
from typing import Any

import msgspec
from google.protobuf import descriptor_pb2, message, message_factory, text_format
from opentelemetry.proto.common.v1.common_pb2 import KeyValue

from prefixledger.errors import BadInput
from prefixledger.usage.spans import KEYS, Span
from prefixledger.usage.unpacking import TooLarge

# The parts of trace.proto that we read. Attributes stay bytes, so that one which repeats is decoded
# once and a prompt not at all; with the official classes, a span takes twice as long.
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
"""
_schema = text_format.Parse(SCHEMA, descriptor_pb2.FileDescriptorProto())
_ProtobufExport = message_factory.GetMessages([_schema])["Export"]
ENCODED_KEYS = {KeyValue(key=key).SerializeToString(): key for key in KEYS}
# What follows the key and precedes the value itself, by the length of all that follows the key.
SHORT_TEXT = {size: bytes([0x12, size - 2, 0x0A, size - 4]) for size in range(4, 130)}
SMALL_NUMBER = {size: bytes([0x12, size - 2, 0x18]) for size in range(4, 7)}
SCALARS = ("string_value", "int_value", "double_value", "bool_value")
IGNORED = ("", None)
MAX_PARTS = 2_000_000
# The first byte of a repeated field in SCHEMA, whether or not its tag is padded.
PROTOBUF_OPENERS = b"\x0a\x12\x4a\x8a\x92\xca"


def _check_size(body: bytes, openers: bytes) -> None:
    """A part of two bytes takes a hundred once decoded, so parts are counted beforehand.

    Text holds those bytes too, but too thinly to reach the limit in a body of the size we take.
    """
    if len(body) - len(body.translate(None, openers)) > MAX_PARTS:
        raise TooLarge("Too many spans and attributes. Send them in smaller batches.")


def protobuf_spans(body: bytes) -> Iterator[Span]:
    _check_size(body, PROTOBUF_OPENERS)
    attribute = _Attributes().__getitem__
    try:
        for group in _ProtobufExport.FromString(body).groups:  # type: ignore[attr-defined]
            shared = dict(map(attribute, group.resource.attributes))
            for scope in group.scopes:
                for span in scope.spans:
                    attributes = shared.copy()
                    attributes.update(map(attribute, span.attributes[:]))
                    yield Span((span.trace_id + span.span_id).hex(), span.start, attributes)
    except (message.DecodeError, UnicodeError):
        raise BadInput("The body is not an OTLP trace export in protobuf.") from None


class _Attributes(dict[bytes, tuple[str, Any]]):
    """Encoded `KeyValue`s. Those that we read are decoded when first seen."""

    def __missing__(self, encoded: bytes) -> tuple[str, Any]:
        # Encoders put the key first: a tag, its length, and its text.
        if len(encoded) < 2 or not (key := ENCODED_KEYS.get(encoded[: (end := encoded[1] + 2)])):
            return IGNORED
        # Ids and counts are new in every span, and the library takes three times as long on them.
        size = len(encoded) - end
        if encoded[end : end + 4] == SHORT_TEXT.get(size):
            pair: tuple[str, Any] = key, encoded[end + 4 :].decode()
        elif encoded[end : end + 3] == SMALL_NUMBER.get(size):
            bits = int.from_bytes(encoded[end + 3 :], "little")
            pair = key, bits & 0x7F | bits >> 1 & 0x7F << 7 | bits >> 2 & 0x7F << 14
        else:
            value = KeyValue.FromString(encoded).value
            kind = value.WhichOneof("value")
            pair = (key, getattr(value, kind)) if kind in SCALARS else IGNORED
        self[encoded] = pair
        return pair


class _Json(msgspec.Struct, rename="camel", gc=False):
    pass


class _Value(_Json):
    string_value: str | None = None
    int_value: str | float | int | None = None
    double_value: str | float | None = None
    bool_value: bool | None = None


class _Pair(_Json):
    key: str = ""
    value: _Value | None = None


class _Span(_Json):
    trace_id: str = ""
    span_id: str = ""
    start_time_unix_nano: int | float = 0
    attributes: list[_Pair] | None = None


class _Scope(_Json):
    spans: list[_Span] | None = None


class _Group(_Json):
    resource: _Span | None = None
    scope_spans: list[_Scope] | None = None


class _Export(_Json):
    resource_spans: list[_Group] | None = None


def json_spans(body: bytes) -> Iterator[Span]:
    _check_size(body, b"{")
    try:
        export = msgspec.json.decode(body, type=_Export, strict=False)
    except (msgspec.DecodeError, RecursionError) as error:
        raise BadInput(f"The body is not an OTLP trace export in JSON: {error}") from None
    except UnicodeError:
        raise BadInput("The body is not UTF-8.") from None
    for group in export.resource_spans or ():
        shared = _attributes(group.resource or _Span())
        for scope in group.scope_spans or ():
            for span in scope.spans or ():
                identity = (span.trace_id + span.span_id).lower()
                yield Span(identity, span.start_time_unix_nano, shared | _attributes(span))


def _attributes(span: _Span) -> dict[str, Any]:
    return {
        pair.key: scalar
        for pair in span.attributes or ()
        if pair.key in KEYS
        and (value := pair.value)
        and (scalar := value.string_value or value.int_value or _other_scalar(value)) is not None
    }


def _other_scalar(value: _Value) -> Any:
    scalars = (value.int_value, value.double_value, value.bool_value)
    return next((scalar for scalar in scalars if scalar is not None), None)
