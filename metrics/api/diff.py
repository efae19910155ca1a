"""The diff between two versions, priced on the prefix's own traffic."""

from typing import Any

from drf_spectacular.types import OpenApiTypes
from rest_framework import serializers
from rest_framework.response import Response

from metrics.forecasts.forecast import forecast
from prefixledger.diff import diff
from registry import versions
from registry.api.base import ApiView, Request, Text
from registry.api.schema import call


class ComparisonQuery(serializers.Serializer):
    to = Text()
    model = Text(default="", max_length=200)
    calls_per_day = serializers.IntegerField(default=None, min_value=0, max_value=10**12)

    def get_fields(self) -> dict[str, Any]:
        return {"from": Text(), **super().get_fields()}


class Diff(ApiView):
    @call("compare_versions", OpenApiTypes.OBJECT, query=ComparisonQuery)
    def get(self, request: Request) -> Response:
        """Without `calls_per_day`, the models that had traffic last week are priced on it."""
        query = self.query(ComparisonQuery)
        model, calls = query["model"], query["calls_per_day"]
        old, new = (versions.get(request.actor, query[side]) for side in ("from", "to"))
        answer = diff(old.document, new.document, [model] if model else [], calls).as_json()
        if (
            calls is None
            and (seen := forecast(new.prefix, new.document, old.document)).calls_per_day
        ):
            priced = [each.as_json() for each in seen.models if model in ("", each.model)]
            answer["models"] = priced or answer["models"]
        return Response(answer)
