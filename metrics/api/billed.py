"""The usage that providers billed, and how much of it the recorded calls cover."""

from datetime import datetime
from typing import Any

from rest_framework import serializers
from rest_framework.response import Response

from metrics.api.figures import UtcDateTimeField, make_money_field
from metrics.models.buckets import Organisation
from metrics.polling import billed
from metrics.polling.coverage import measure_coverage
from metrics.rollups import figures
from registry.api.auth import IsAdmin
from registry.api.base import ApiRequest, ApiView
from registry.api.pagination import OffsetPagination
from registry.api.schema import describe_call


class PeriodSerializer(serializers.Serializer):
    def get_fields(self) -> dict[str, Any]:
        return {"from": UtcDateTimeField(default=None), "to": UtcDateTimeField(default=None)}


class BilledUsageSerializer(serializers.Serializer):
    prefix = serializers.CharField(allow_null=True)
    release = serializers.IntegerField(allow_null=True)
    release_number = serializers.IntegerField(allow_null=True)
    model = serializers.CharField()
    inferred = serializers.BooleanField(help_text="Attributed by a mapping and by release times.")
    spans_release = serializers.BooleanField(help_text="Another release shared these periods.")
    requests = serializers.IntegerField(allow_null=True)
    input_tokens = serializers.IntegerField()
    read_tokens = serializers.IntegerField()
    write_tokens = serializers.IntegerField()
    output_tokens = serializers.IntegerField()
    hit_rate = serializers.FloatField(allow_null=True)
    cost_usd = make_money_field()
    left_out_tokens = serializers.IntegerField(
        help_text="Input tokens of a smaller source that may or may not describe the same calls."
    )


class PollStateSerializer(serializers.ModelSerializer):
    class Meta:
        model = Organisation
        fields = ["provider", "key_variable", "read_until", "polled_at", "due_at", "error"]


class CoverageSerializer(serializers.Serializer):
    share = serializers.FloatField(allow_null=True)
    billed_tokens = serializers.IntegerField(allow_null=True)
    seen_tokens = serializers.IntegerField(allow_null=True)
    attributed_tokens = serializers.IntegerField(allow_null=True)
    organisations = PollStateSerializer(many=True)


class PeriodView(ApiView):
    def parse_period(self) -> tuple[datetime, datetime]:
        query = self.parse_query(PeriodSerializer)
        return figures.resolve_range(query["from"], query["to"])


class BilledUsageView(PeriodView):
    pagination_class = OffsetPagination

    @describe_call("list_billed_usage", BilledUsageSerializer(many=True), query=PeriodSerializer)
    def get(self, request: ApiRequest) -> Response:
        """Usage that was polled or sent as totals. It is never part of `/hit-rate`."""
        return self.paginate(billed.sum_billed_usage(request.actor, *self.parse_period()))


class CoverageView(PeriodView):
    permission_classes = [IsAdmin]

    @describe_call("get_coverage", CoverageSerializer, query=PeriodSerializer)
    def get(self, request: ApiRequest) -> Response:
        """The share of billed input tokens that belongs to a prefix, and how polling is going."""
        found = measure_coverage(*self.parse_period())
        sums = {**found._asdict(), "share": found.share} if found else {}
        sums["organisations"] = Organisation.objects.all()
        return Response(CoverageSerializer(sums).data)
