"""What providers' own usage APIs say, beside what events say."""

from datetime import datetime
from typing import Any

from rest_framework import serializers
from rest_framework.response import Response

from metrics import figures
from metrics.api.figures import Moment, money
from metrics.models.buckets import Organisation
from metrics.polling import billed
from metrics.polling.coverage import coverage
from registry.api.base import AdminView, ApiView, Request
from registry.api.paging import RowPages
from registry.api.schema import call


class Period(serializers.Serializer):
    def get_fields(self) -> dict[str, Any]:
        return {"from": Moment(default=None), "to": Moment(default=None)}


class BilledRow(serializers.Serializer):
    prefix = serializers.CharField(allow_null=True)
    release = serializers.IntegerField(allow_null=True)
    release_number = serializers.IntegerField(allow_null=True)
    model = serializers.CharField()
    inferred = serializers.BooleanField(help_text="Placed by a mapping and the release timeline.")
    spans_release = serializers.BooleanField(help_text="Another release shared these hours.")
    input_tokens = serializers.IntegerField()
    read_tokens = serializers.IntegerField()
    write_tokens = serializers.IntegerField()
    output_tokens = serializers.IntegerField()
    hit_rate = serializers.FloatField(allow_null=True)
    cost_usd = money("At the base tier.")


class PollState(serializers.ModelSerializer):
    class Meta:
        model = Organisation
        fields = ["provider", "key_variable", "read_until", "polled_at", "due_at", "error"]


class CoverageShape(serializers.Serializer):
    share = serializers.FloatField(allow_null=True)
    billed_tokens = serializers.IntegerField(allow_null=True)
    seen_tokens = serializers.IntegerField(allow_null=True)
    attributed_tokens = serializers.IntegerField(allow_null=True)
    organisations = PollState(many=True)


class PeriodView(ApiView):
    def period(self) -> tuple[datetime, datetime]:
        query = self.query(Period)
        return figures.span(query["from"], query["to"])


class Billed(PeriodView):
    pagination_class = RowPages

    @call("list_billed_usage", BilledRow(many=True), query=Period)
    def get(self, request: Request) -> Response:
        """Usage as providers billed it. It is never part of `/hit-rate`."""
        return self.page(billed.rows(request.actor, *self.period()))


class CoverageView(PeriodView, AdminView):
    @call("get_coverage", CoverageShape, query=Period)
    def get(self, request: Request) -> Response:
        """The share of billed input tokens that belongs to a prefix, and how polling is going."""
        found = coverage(*self.period())
        sums = {**found._asdict(), "share": found.share} if found else {}
        return Response(CoverageShape({**sums, "organisations": Organisation.objects.all()}).data)
