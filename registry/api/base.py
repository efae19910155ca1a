"""The base classes of the API's views and serializers. DRF's defaults are in the settings."""

from collections.abc import Mapping
from typing import Any, TypeVar

from django.db.models import Model, QuerySet
from django.http import Http404
from rest_framework import generics, request, serializers, viewsets
from rest_framework.response import Response

from prefixledger.errors import BadInput
from registry.access import Actor

FoundT = TypeVar("FoundT", bound=Model)

MAX_LIST_ITEMS = 10_000


class ApiRequest(request.Request):
    """A request that has been authenticated. This class is only for annotations."""

    actor: Actor


class BodySerializer(serializers.Serializer):
    """A field that is not listed is refused, so that a misspelt name cannot go unnoticed."""

    def to_internal_value(self, data: Any) -> Any:
        if not isinstance(data, Mapping):
            raise BadInput("must be a JSON object", "body")
        if unknown := data.keys() - self.fields.keys():
            raise BadInput(f"is not one of: {', '.join(self.fields)}", min(unknown)[:100])
        for name, value in data.items():
            # DRF checks a list's length only after it has made an error for each bad item.
            if isinstance(value, list) and len(value) > MAX_LIST_ITEMS:
                raise BadInput(f"has more than {MAX_LIST_ITEMS:,} items", name)
        nullable = {name for name, field in self.fields.items() if field.allow_null}
        given = {key: value for key, value in data.items() if value is not None or key in nullable}
        return super().to_internal_value(given)


class TextField(serializers.CharField):
    """Accepts only a string, and keeps its whitespace."""

    def __init__(self, **options: Any) -> None:
        optional = options.get("required") is False or "default" in options
        super().__init__(**{"trim_whitespace": False, "allow_blank": optional, **options})

    def to_internal_value(self, data: Any) -> str:
        return data if isinstance(data, str) else self.fail("invalid")


class ApiView(generics.GenericAPIView):
    request: ApiRequest

    def check_permissions(self, request: Any) -> None:
        if not request.path.isprintable():
            raise Http404
        super().check_permissions(request)

    def finalize_response(self, request: Any, response: Any, *args: Any, **kwargs: Any) -> Any:
        response.headers.setdefault("Cache-Control", "no-store")
        return super().finalize_response(request, response, *args, **kwargs)

    def parse_body(self, serializer: type[serializers.Serializer]) -> dict[str, Any]:
        return _validate(serializer(data={} if self.request.data is None else self.request.data))

    def parse_query(self, serializer: type[serializers.Serializer]) -> dict[str, Any]:
        return _validate(serializer(data=self.request.query_params))

    def paginate(
        self, rows: Any, serializer: type[serializers.Serializer] | None = None
    ) -> Response:
        """Respond with one page. Rows that are not a model's need `OffsetPagination`."""
        page = self.paginate_queryset(rows)
        return self.get_paginated_response(serializer(page, many=True).data if serializer else page)


class ApiViewSet(ApiView, viewsets.GenericViewSet):
    lookup_url_kwarg, lookup_value_converter = "id", "int"


def _validate(serializer: serializers.Serializer) -> dict[str, Any]:
    serializer.is_valid(raise_exception=True)
    return dict(serializer.validated_data)


def find_row(rows: QuerySet[FoundT], field: str, **lookup: Any) -> FoundT | None:
    """Find the row that a field names. Return None if it is empty, and refuse an unknown name."""
    [value] = lookup.values()
    if value in (None, ""):
        return None
    if row := rows.filter(**lookup).first():
        return row
    raise BadInput(f"there is no such {rows.model._meta.verbose_name}: {value!r}", field)
