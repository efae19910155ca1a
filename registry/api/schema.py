"""What drf-spectacular needs to describe the API in the OpenAPI file."""

from collections.abc import Callable
from typing import Any

from drf_spectacular.extensions import OpenApiAuthenticationExtension
from drf_spectacular.utils import extend_schema
from rest_framework import serializers


class BearerScheme(OpenApiAuthenticationExtension):
    target_class = "registry.api.auth.BearerAuthentication"
    name = "token"

    def get_security_definition(self, auto_schema: Any) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer"}


class ProblemSerializer(serializers.Serializer):
    title = serializers.CharField()
    status = serializers.IntegerField()
    detail = serializers.CharField()
    code = serializers.CharField(required=False)
    field = serializers.CharField(required=False, allow_null=True)
    missing = serializers.ListField(child=serializers.CharField(), required=False)


def describe_call(
    name: str | None,
    response: Any,
    *,
    body: Any = None,
    query: Any = None,
    status: int | tuple[int, ...] = 200,
    media: str = "application/json",
) -> Callable[[Any], Any]:
    """Describe a view's method. `status` is the status of a success, or a tuple of them."""
    codes = (status,) if isinstance(status, int) else status
    responses = {(code, media): response for code in codes}
    return extend_schema(
        operation_id=name,
        request=body,
        parameters=[query] if query else None,
        responses={**responses, ("4XX", "application/problem+json"): ProblemSerializer},
    )
