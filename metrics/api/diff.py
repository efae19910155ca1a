"""The diff between two versions, priced on the prefix's own traffic."""

from typing import Any

from drf_spectacular.types import OpenApiTypes
from rest_framework import serializers
from rest_framework.response import Response

from metrics.forecasts.forecast import forecast_change
from prefixledger.diff.comparison import compare_prompts
from registry.api.base import ApiRequest, ApiView, TextField
from registry.api.schema import describe_call
from registry.prompts import versions


class DiffQuerySerializer(serializers.Serializer):
    to = TextField()
    model = TextField(default="", max_length=200)
    calls_per_day = serializers.IntegerField(default=None, min_value=0, max_value=10**12)

    def get_fields(self) -> dict[str, Any]:
        return {"from": TextField(), **super().get_fields()}


class DiffView(ApiView):
    @describe_call("compare_versions", OpenApiTypes.OBJECT, query=DiffQuerySerializer)
    def get(self, request: ApiRequest) -> Response:
        """Without `calls_per_day`, the models that had traffic last week are priced on it."""
        query = self.parse_query(DiffQuerySerializer)
        model, calls = query["model"], query["calls_per_day"]
        old, new = (versions.get_version(request.actor, query[side]) for side in ("from", "to"))
        diff = compare_prompts(old.document, new.document, [model] if model else [], calls)
        data = diff.as_json()
        if calls is None:
            forecast = forecast_change(new.prefix, new.document, old.document)
            priced = [each.as_json() for each in forecast.models if model in ("", each.model)]
            if forecast.calls_per_day and priced:
                data["models"] = priced
        return Response(data)
