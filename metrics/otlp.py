"""OTLP's two encodings of a trace export, reduced to the attributes that describe usage."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import msgspec
from google.protobuf import descriptor_pb2, descriptor_pool, message, message_factory
from opentelemetry.proto.common.v1.common_pb2 import KeyValue

from prefixledger.errors import BadInput
from prefixledger.usage.spans import KEYS, Span

SCALARS = ("string_value", "int_value", "double_value", "bool_value")


def _shallow(**numbers: int) -> Any:
    """A message type that leaves its parts as bytes, so that a repeated part is decoded once."""
    file = descriptor_pb2.FileDescriptorProto(name="shallow.proto", syntax="proto3")
    fields = file.message_type.add(name="Shallow").field
    for name, number in numbers.items():
        fields.add(name=name, number=number, type="TYPE_BYTES", label="LABEL_REPEATED")
    fields.add(name="start_time", number=7, type="TYPE_FIXED64", label="LABEL_OPTIONAL")
    added = descriptor_pool.DescriptorPool().AddSerializedFile(file.SerializeToString())
    return message_factory.GetMessageClass(added.message_types_by_name["Shallow"]).FromString


_export = _shallow(resource_spans=1)
_resource_spans = _shallow(resource=1, scope_spans=2)
_resource = _shallow(attributes=1)
_scope_spans = _shallow(spans=2)
_span = _shallow(trace_id=1, span_id=2, attributes=9)


def protobuf_spans(body: bytes) -> Iterator[Span]:
    attribute = cache(_attribute)  # For this body only, since it holds prompts.
    try:
        for group in map(_resource_spans, _export(body).resource_spans):
            shared = dict(map(attribute, _resource(b"".join(group.resource)).attributes))
            for scope in map(_scope_spans, group.scope_spans):
                for span in map(_span, scope.spans):
                    attributes = shared.copy()
                    attributes.update(map(attribute, span.attributes[:]))
                    identity = b"".join(span.trace_id[:] + span.span_id[:])
                    yield Span(identity.hex(), span.start_time, attributes)
    except message.DecodeError:
        raise BadInput("The body is not an OTLP trace export in protobuf.") from None


def _attribute(encoded: bytes) -> tuple[str, Any]:
    pair = KeyValue.FromString(encoded)
    if (key := pair.key) in KEYS:
        value = pair.value
        if (kind := value.WhichOneof("value")) in SCALARS:
            return key, getattr(value, kind)
    return "", None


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
        if pair.key in KEYS and pair.value and (scalar := _scalar(pair.value)) is not None
    }


def _scalar(value: _Value) -> Any:
    for scalar in (value.string_value, value.int_value, value.double_value):
        if scalar is not None:
            return scalar
    return value.bool_value
