"""The OpenAPI description of each call, in one line above its method."""

from collections.abc import Callable
from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers


class ProblemSerializer(serializers.Serializer):
    title = serializers.CharField()
    status = serializers.IntegerField()
    detail = serializers.CharField()
    code = serializers.CharField(required=False)
    field = serializers.CharField(required=False, allow_null=True)
    missing = serializers.ListField(child=serializers.CharField(), required=False)


def describe_call(
    name: str | None,
    answer: Any,
    *,
    body: Any = None,
    query: Any = None,
    status: int | tuple[int, ...] = 200,
    media: str = "application/json",
) -> Callable[[Any], Any]:
    answers = {(code, media): answer for code in ((status,) if isinstance(status, int) else status)}
    return extend_schema(
        operation_id=name,
        request=body,
        parameters=[query] if query else None,
        responses={**answers, ("4XX", "application/problem+json"): ProblemSerializer},
    )
