"""Simulated OTLP exports, built with the protocol's official classes."""

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

MONDAY_IN_NANOSECONDS = 1_797_811_200 * 10**9
KINDS = {str: "string_value", int: "int_value", bool: "bool_value"}


def export(*spans, resource=None):
    """Each span is given as its attributes."""
    request = ExportTraceServiceRequest()
    group = request.resource_spans.add()
    _describe(group.resource, resource or {})
    scope = group.scope_spans.add()
    for number, attributes in enumerate(spans, start=1):
        span = scope.spans.add(
            trace_id=b"t" * 16,
            span_id=number.to_bytes(8),
            start_time_unix_nano=MONDAY_IN_NANOSECONDS,
        )
        _describe(span, attributes)
    return request


def _describe(subject, attributes):
    for key, value in attributes.items():
        setattr(subject.attributes.add(key=key).value, KINDS[type(value)], value)
