"""OTLP's two encodings of a trace export, reduced to the attributes that describe usage."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from google.protobuf import descriptor_pb2, message, message_factory, text_format

from prefixledger.errors import BadInput
from prefixledger.providers.usage import otlp_json
from prefixledger.providers.usage.event import MAX_LABEL, SpanLink
from prefixledger.providers.usage.span_counts import SCOPE
from prefixledger.providers.usage.traces import TraceSpan, is_read, shorten_texts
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
message_type { name: "Scope" field { name: "library" number: 1 label: 1 type_name: "Library" }
                             field { name: "spans" number: 2 label: 3 type_name: "Span" } }
message_type { name: "Library" field { name: "name" number: 1 label: 1 type: TYPE_BYTES } }
message_type { name: "Span" field { name: "trace_id" number: 1 label: 1 type: TYPE_BYTES }
                            field { name: "span_id" number: 2 label: 1 type: TYPE_BYTES }
                            field { name: "parent_id" number: 4 label: 1 type: TYPE_BYTES }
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


def read_protobuf_spans(body: bytes) -> Iterator[TraceSpan]:
    _check_size(body, PROTOBUF_OPENERS)
    decode = lru_cache(maxsize=4096)(_decode_attribute)
    try:
        for group in _parse_export(body).groups:
            shared = shorten_texts(dict(filter(None, map(decode, group.resource.attributes))))
            for scope in group.scopes:
                shared[SCOPE] = scope.library.name[:MAX_LABEL].decode(errors="replace")
                for span in scope.spans:
                    attributes = shared.copy()
                    attributes.update(filter(None, map(decode, span.attributes)))
                    link = SpanLink(span.trace_id.hex(), span.span_id.hex(), span.parent_id.hex())
                    yield TraceSpan(link, span.start, attributes)
    except (message.DecodeError, UnicodeError):
        raise BadInput("The body is not an OTLP trace export in protobuf.") from None


def _decode_attribute(encoded: bytes) -> tuple[str, Any] | None:
    """Return the key and the value, or None unless it is a scalar that describes usage."""
    pair = _parse_pair(encoded)
    if not is_read(key := pair.key.decode(errors="replace")):
        return None
    value = pair.value
    if common := value.integer or value.text.decode():
        return key, common
    kind = value.WhichOneof("kind")
    return kind and (key, "" if kind == "text" else getattr(value, kind))


def read_json_spans(body: bytes) -> Iterator[TraceSpan]:
    _check_size(body, b"{")
    return otlp_json.read_spans(body)
