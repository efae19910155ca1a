"""Simulated OTLP exports, built with the protocol's official classes."""

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

MONDAY_IN_NANOSECONDS = 1_797_811_200 * 10**9
KINDS = {str: "string_value", int: "int_value", bool: "bool_value"}


def export(*spans, resource=None, scope=""):
    """Each span is given as its attributes, with any `span` and `parent` as numbers among them."""
    request = ExportTraceServiceRequest()
    group = request.resource_spans.add()
    _describe(group.resource, resource or {})
    spans_of_scope = group.scope_spans.add(scope={"name": scope}).spans
    for number, attributes in enumerate(spans, start=1):
        span = spans_of_scope.add(
            trace_id=b"t" * 16,
            span_id=attributes.get("span", number).to_bytes(8),
            parent_span_id=attributes["parent"].to_bytes(8) if "parent" in attributes else b"",
            start_time_unix_nano=MONDAY_IN_NANOSECONDS,
        )
        _describe(span, attributes)
    return request


def _describe(subject, attributes):
    for key, value in attributes.items():
        setattr(subject.attributes.add(key=key).value, KINDS[type(value)], value)
