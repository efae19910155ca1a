"""The three endpoints that receive usage: events, OTLP traces and LiteLLM's callback."""

import io

from django.http import HttpResponse
from django.http.multipartparser import MultiPartParserError
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema
from google.protobuf.json_format import MessageToJson
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from rest_framework import serializers
from rest_framework.permissions import IsAuthenticated
from rest_framework.response import Response

from metrics.api.figures import UtcDateTimeField, make_money_field
from metrics.models import Batch, Upload
from metrics.polling import billed
from metrics.receiving import inbox, otlp, uploads
from prefixledger.errors import BadInput
from prefixledger.providers.usage import ParsedEvents, files, json_records, parse_records, unpacking
from prefixledger.providers.usage.traces import parse_spans
from prefixledger.providers.usage.unpacking import MB
from registry import clock, errors
from registry.api.base import ApiRequest, ApiView
from registry.api.schema import describe_call

MAX_RECORDS = 100_000
PROTOBUF = "application/x-protobuf"
EVENTS = {
    "application/x-ndjson": OpenApiTypes.STR,
    "application/json": {"type": "array", "items": {"type": "object"}},
}
TRACES = {PROTOBUF: OpenApiTypes.BINARY, "application/json": OpenApiTypes.OBJECT}
IDEMPOTENCY_KEY = OpenApiParameter(
    "Idempotency-Key",
    location=OpenApiParameter.HEADER,
    description="Makes it safe to send events without ids again.",
)


class RejectedLineSerializer(serializers.Serializer):
    line = serializers.IntegerField()
    reason = serializers.CharField()


class TotalsSummarySerializer(serializers.Serializer):
    first_day = serializers.DateField()
    last_day = serializers.DateField()
    input_tokens = serializers.IntegerField()
    read_tokens = serializers.IntegerField()
    hit_rate = serializers.FloatField(allow_null=True)
    cost_usd = make_money_field()


class ReceiptSerializer(serializers.Serializer):
    batch = serializers.UUIDField()
    accepted = serializers.IntegerField()
    totals = serializers.IntegerField(required=False, help_text="Accepted rows of totals, if any.")
    totals_summary = TotalsSummarySerializer(required=False)
    rejected = RejectedLineSerializer(many=True)
    replaces = serializers.ListField(
        child=serializers.UUIDField(), required=False, help_text="The batches that it voided."
    )


class FilePartSerializer(serializers.Serializer):
    """How `prefixledger ingest` says that several batches are the parts of one file."""

    upload = serializers.UUIDField(required=False, help_text="A new id for each load of a file.")
    name = serializers.CharField(default="a file", help_text="The file's name.")
    time = UtcDateTimeField(default=None, help_text="What the sender gave to calls without one.")
    date_order = serializers.CharField(default="", help_text="The order that the sender chose.")
    prefix = serializers.CharField(default="", help_text="As for `time`.")
    version = serializers.CharField(default="", help_text="As for `time`.")
    environment = serializers.CharField(default="", help_text="As for `time`.")
    earlier = serializers.ChoiceField(
        ["replace", "keep"], default="", help_text="What to do with an earlier load of the file."
    )


class ReceiverView(ApiView):
    permission_classes = [IsAuthenticated]
    source: str
    max_bytes = 32 * MB

    def handle_exception(self, exc: Exception) -> Response:
        too_large = isinstance(exc, unpacking.InputTooLarge)
        return super().handle_exception(errors.TooLarge(str(exc)) if too_large else exc)

    def open_body(self) -> io.BufferedReader:
        request = self.request._request
        if request.headers.get("Content-Encoding", "").lower() not in ("", "gzip", "identity"):
            raise BadInput("only gzip is understood", "Content-Encoding")
        if int(request.headers.get("Content-Length") or 0) > self.max_bytes:
            raise errors.TooLarge(f"More than {self.max_bytes // MB} MB. Send it in parts.")
        if request.content_type != "multipart/form-data":
            return unpacking.unpack_stream(request, self.max_bytes)
        try:
            [[file]] = (sent for _, sent in request.FILES.lists())
        except (ValueError, MultiPartParserError):
            raise BadInput("A form must hold one file, as with curl -F events=@FILE.") from None
        return unpacking.unpack_stream(file, self.max_bytes)

    def accept_events(self, parsed: ParsedEvents) -> Batch:
        actor = self.request.actor
        if self.request.GET.get("upload"):
            given = self.parse_query(FilePartSerializer)
            pk, earlier = given.pop("upload"), given.pop("earlier")
            upload = Upload(pk=pk, account=actor.account, **given)
            return uploads.accept_part(actor=actor, upload=upload, part=parsed, earlier=earlier)
        return inbox.accept_batch(
            actor=actor,
            events=parsed.events,
            rejected=parsed.rejected,
            links=parsed.links,
            source="file" if self.request.GET.get("source") == "file" else self.source,
            idempotency_key=self.request.headers.get("Idempotency-Key"),
        )


class UsageView(ReceiverView):
    """Report calls: each a provider's response, or any object with its `model` and `usage`."""

    source = "events"

    @extend_schema(parameters=[FilePartSerializer])
    @describe_call(None, ReceiptSerializer, body=EVENTS, query=IDEMPOTENCY_KEY, status=202)
    def post(self, request: ApiRequest) -> Response:
        text = unpacking.decode_stream(self.open_body())
        if not (head := json_records.read_chunk(text)):
            raise BadInput("The body is empty. Send events as JSON Lines or a JSON array.")
        received = clock.now().timestamp()
        if files.find_csv_header(head):
            parsed = _parse_csv(
                io.BytesIO((head + text.read()).encode(errors="surrogateescape")), received
            )
        else:
            records = json_records.split_records(head, text, MAX_RECORDS)
            parsed = parse_records(records, received=received)
        batch = self.accept_events(parsed)
        receipt = {"batch": batch.id, "accepted": batch.accepted, "rejected": batch.rejected}
        if batch.totals:
            summary = billed.summarize_buckets(batch.buckets.all())
            receipt["totals_summary"] = TotalsSummarySerializer(summary).data
        optional = {"totals": batch.totals, "replaces": batch.replaces}
        return Response(receipt | {k: v for k, v in optional.items() if v}, status=202)


def _parse_csv(file: io.BytesIO, received: float) -> ParsedEvents:
    """Read it as `prefixledger ingest` does, so that its rows get the same ids."""
    files.check_size(file, max_bytes=ReceiverView.max_bytes, max_lines=MAX_RECORDS)
    file.seek(0)
    parts = list(files.read_parts(file))
    records = ((line, record.decode()) for part in parts for line, record in part.records)
    parsed = parse_records(records, received=received)
    parsed.rejected.extend(refusal for part in parts for refusal in part.rejected)
    return parsed


class LiteLLMView(UsageView):
    """Report calls as LiteLLM's generic API callback sends them."""

    source = "litellm"
    max_bytes = 256 * MB  # One flush holds up to 512 whole prompts.


class TracesView(ReceiverView):
    """Report calls as OTLP/HTTP spans in the GenAI or OpenInference conventions.

    The answer is in the encoding of the request.
    """

    source = "otlp"

    @describe_call(None, OpenApiTypes.OBJECT, body=TRACES)
    def post(self, request: ApiRequest) -> HttpResponse:
        binary = "protobuf" in request.content_type
        read_spans = otlp.read_protobuf_spans if binary else otlp.read_json_spans
        numbered = unpacking.number_records(read_spans(self.open_body().read()), MAX_RECORDS)
        batch = self.accept_events(parse_spans(numbered, received=clock.now().timestamp()))
        answer = ExportTraceServiceResponse()
        if batch.rejected:
            first = batch.rejected[0]
            answer.partial_success.rejected_spans = len(batch.rejected)
            answer.partial_success.error_message = f"span {first['line']}: {first['reason']}"
        return HttpResponse(
            answer.SerializeToString() if binary else MessageToJson(answer),
            content_type=PROTOBUF if binary else "application/json",
            headers={"Prefixledger-Batch": str(batch.id)},
        )
