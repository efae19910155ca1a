"""Hit rate, misses, and the callers that still use an old version."""

import re
from datetime import UTC, datetime
from typing import Any

from rest_framework import serializers
from rest_framework.response import Response

from metrics.models import Miss, MissCause, Rollup
from metrics.models.rollups import PeriodSumsQuerySet
from metrics.rollups import callers, figures
from prefixledger.errors import BadInput
from registry import access
from registry.api.base import ApiRequest, ApiView
from registry.api.pagination import OffsetPagination
from registry.api.schema import describe_call
from registry.releasing import rollouts


def make_money_field(help_text: str = "") -> serializers.CharField:
    return serializers.CharField(allow_null=True, help_text=f"USD. {help_text}".strip())


class UtcDateTimeField(serializers.DateTimeField):
    def to_internal_value(self, value: Any) -> datetime:
        # An offset's plus sign turns into a space unless the sender escapes it.
        moment = super().to_internal_value(re.sub(r"(T[\d:.]+) ", r"\1+", str(value)))
        if not 1970 <= moment.year < 9999:
            raise serializers.ValidationError("The year must be from 1970 to 9998.")
        return moment.astimezone(UTC)


class FigureQuerySerializer(serializers.Serializer):
    by = serializers.CharField(default="", help_text=f"Any of `{','.join(figures.GROUP_COLUMNS)}`.")
    prefix = serializers.CharField(required=False)
    environment = serializers.CharField(required=False)
    model = serializers.CharField(required=False)
    to = UtcDateTimeField(default=None, help_text="Not included. Rounded up to a quarter-hour.")

    def get_fields(self) -> dict[str, Any]:
        start = UtcDateTimeField(
            default=None, help_text="Rounded down. By default, 7 days before `to`."
        )
        return super().get_fields() | {"from": start}

    def validate_by(self, value: str) -> list[str]:
        keys = [key.strip() for key in value.split(",") if key.strip()]
        if unknown := [key for key in keys if key not in figures.GROUP_COLUMNS]:
            raise BadInput(f"{unknown[0]!r} is not one of {', '.join(figures.GROUP_COLUMNS)}", "by")
        return keys

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if attrs["from"] and attrs["to"] and attrs["from"] > attrs["to"]:
            raise BadInput("is later than `to`", "from")
        return attrs


class HitRateSerializer(serializers.Serializer):
    """A row also has one field for each key that `by` names."""

    requests = serializers.IntegerField()
    input_tokens = serializers.IntegerField(help_text="Uncached, read and written together.")
    read_tokens = serializers.IntegerField()
    write_tokens = serializers.IntegerField()
    uncached_tokens = serializers.IntegerField()
    output_tokens = serializers.IntegerField()
    hit_rate = serializers.FloatField(allow_null=True, help_text="read_tokens / input_tokens.")
    hit_requests = serializers.IntegerField()
    request_hit_rate = serializers.FloatField(allow_null=True)
    reused_tokens = serializers.IntegerField()
    reusable_tokens = serializers.IntegerField()
    reuse_rate = serializers.FloatField(allow_null=True)
    missed_tokens = serializers.IntegerField()
    estimated_tokens = serializers.IntegerField(help_text="The missed tokens that are estimates.")
    cost_usd = make_money_field("Null if nothing could be priced.")
    saved_usd = make_money_field("Against no caching; may be negative.")
    avoidable_usd = make_money_field(
        "What missed tokens cost above their read price. Null if no call's misses are known."
    )
    unmeasured_requests = serializers.IntegerField(
        help_text="Calls with no version or no cache fields, whose misses are not known."
    )
    unpriced_requests = serializers.IntegerField()
    unreported_requests = serializers.IntegerField()
    inferred_requests = serializers.IntegerField()
    before_adoption_requests = serializers.IntegerField()


class MissSerializer(serializers.Serializer):
    cause = serializers.ChoiceField([cause.value for cause in MissCause])
    tokens = serializers.IntegerField()
    cost_usd = make_money_field("What was paid, less the read price.")
    estimated_tokens = serializers.IntegerField()
    unpriced_tokens = serializers.IntegerField(help_text="Tokens that the cost leaves out.")
    provider_reasons = serializers.DictField(child=serializers.IntegerField())


class FigureView(ApiView):
    pagination_class = OffsetPagination

    def filter_rows(self, table: type[Rollup | Miss]) -> tuple[PeriodSumsQuerySet, list[str]]:
        query, actor = self.parse_query(FigureQuerySerializer), self.request.actor
        prefix = access.get_prefix(actor, query["prefix"]) if "prefix" in query else None
        rows = figures.filter_visible(table, actor, prefix)
        rows = rows.filter(**{key: query[key] for key in ("environment", "model") if key in query})
        return figures.filter_range(rows, query["by"], query["from"], query["to"]), query["by"]


class HitRateView(FigureView):
    @describe_call("hit_rate", HitRateSerializer(many=True), query=FigureQuerySerializer)
    def get(self, request: ApiRequest) -> Response:
        """Hit rate, cost and saving. Without `by`, one row holds the total."""
        page = self.paginate_queryset(figures.group_rollups(*self.filter_rows(Rollup))) or []
        return self.get_paginated_response([figures.add_rates(sums) for sums in page])


class MissListView(FigureView):
    @describe_call("misses", MissSerializer(many=True), query=FigureQuerySerializer)
    def get(self, request: ApiRequest) -> Response:
        """Missed tokens by cause, the most expensive first."""
        misses, by = self.filter_rows(Miss)
        if "caller" in by:
            raise BadInput("misses are not kept by caller; /hit-rate has their sum", "by")
        return self.paginate(figures.sum_misses(misses, by))


class StragglerSerializer(serializers.Serializer):
    environment = serializers.CharField()
    version = serializers.CharField(source="version.digest")
    caller = serializers.CharField(allow_null=True)
    requests = serializers.IntegerField()
    last_call_at = serializers.DateTimeField()
    withdrawn = serializers.BooleanField(help_text="If so, the rollback is not yet effective.")


class StragglerListView(ApiView):
    pagination_class = OffsetPagination

    @describe_call("list_stragglers", StragglerSerializer(many=True))
    def get(self, request: ApiRequest, name: str) -> Response:
        """Callers that, in the last day, used a version after it was replaced."""
        prefix = access.get_prefix(request.actor, name)
        only = access.list_prefixes(request.actor).filter(pk=prefix.pk)
        return self.paginate(callers.find_stragglers(only), StragglerSerializer)


class RolloutShareSerializer(serializers.Serializer):
    carrying = serializers.IntegerField()
    calls = serializers.IntegerField()
    share = serializers.FloatField(allow_null=True)


class RolloutShareView(ApiView):
    @describe_call("rollout_share", RolloutShareSerializer)
    def get(self, request: ApiRequest, id: int) -> Response:
        """The share of the last hour's calls that carry the fragment's new version."""
        rollout = rollouts.get_rollout(request.actor, id)
        return Response(callers.measure_rollout_share(request.actor, rollout))
