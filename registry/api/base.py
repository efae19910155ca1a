"""What every API view shares: a bearer token, JSON in and out, and problem+json."""

from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec
from django.db.models import Model, QuerySet
from django.http import Http404
from drf_spectacular.extensions import OpenApiAuthenticationExtension
from rest_framework import (
    authentication,
    exceptions,
    generics,
    negotiation,
    parsers,
    permissions,
    renderers,
    request,
    serializers,
)
from rest_framework.response import Response
from rest_framework.utils.encoders import JSONEncoder

from prefixledger.errors import BadInput
from prefixledger.loading.parsing import parse_json
from registry import access
from registry.access import Actor
from registry.accounts import tokens
from registry.api import problems
from registry.api.pagination import NewestFirstPagination

FoundT = TypeVar("FoundT", bound=Model)


class ApiRequest(request.Request):
    """For annotations: a request that has been authenticated."""

    actor: Actor


class BearerAuthentication(authentication.BaseAuthentication):
    def authenticate(self, request: Any) -> tuple[Any, Any]:
        scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            raise exceptions.NotAuthenticated("Send a token as 'Authorization: Bearer TOKEN'.")
        token = tokens.authenticate_token(secret.strip())
        if not token:
            raise exceptions.AuthenticationFailed("The token is unknown or revoked.")
        request.actor = Actor(token.user, token)
        return token.user, token


class BearerScheme(OpenApiAuthenticationExtension):
    target_class = BearerAuthentication
    name = "token"

    def get_security_definition(self, auto_schema: Any) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer"}


class StrictJSONParser(parsers.JSONParser):
    def parse(self, stream: Any, media_type: Any = None, parser_context: Any = None) -> Any:
        # `body` enforces DATA_UPLOAD_MAX_MEMORY_SIZE, which reading the stream would not.
        try:
            return parse_json(parser_context["request"].body.decode("utf-8-sig") or "{}")
        except UnicodeDecodeError as error:
            raise BadInput(f"is not UTF-8 at byte {error.start}", "body") from None
        except BadInput as error:
            raise BadInput(error.message, error.field or "body") from None


def _encode_other(value: Any) -> Any:
    return str(value) if isinstance(value, str) else JSONEncoder().default(value)


class MsgspecRenderer(renderers.JSONRenderer):
    """Writes a Decimal as a plain decimal string, and a `msgspec.Raw` byte for byte."""

    encoder = msgspec.json.Encoder(
        enc_hook=_encode_other, decimal_format=lambda number: f"{number.normalize():f}"
    )

    def render(
        self, data: Any, accepted_media_type: Any = None, renderer_context: Any = None
    ) -> bytes:
        return b"" if data is None else self.encoder.encode(data)


class JSONNegotiation(negotiation.BaseContentNegotiation):
    """There is one format, so `curl -d` works without a Content-Type."""

    def select_parser(self, request: Any, parsers: Any) -> Any:
        return parsers[0]

    def select_renderer(self, request: Any, renderers: Any, format_suffix: Any = None) -> Any:
        return renderers[0], renderers[0].media_type


class BodySerializer(serializers.Serializer):
    """A body's shape. A misspelt `canary` must not become a full release, so it has no extras."""

    def to_internal_value(self, data: Any) -> Any:
        if not isinstance(data, Mapping):
            raise BadInput("must be a JSON object", "body")
        if unknown := data.keys() - self.fields.keys():
            raise BadInput(f"is not one of: {', '.join(self.fields)}", min(unknown)[:100])
        nullable = {name for name, field in self.fields.items() if field.allow_null}
        given = {key: value for key, value in data.items() if value is not None or key in nullable}
        return super().to_internal_value(given)


class TextField(serializers.CharField):
    """A string, exactly as it was given."""

    def __init__(self, **options: Any) -> None:
        optional = options.get("required") is False or "default" in options
        super().__init__(**{"trim_whitespace": False, "allow_blank": optional, **options})

    def to_internal_value(self, data: Any) -> str:
        return data if isinstance(data, str) else self.fail("invalid")


class ApiView(generics.GenericAPIView):
    authentication_classes = [BearerAuthentication]
    permission_classes = [permissions.IsAuthenticated]
    parser_classes = [StrictJSONParser]
    renderer_classes = [MsgspecRenderer]
    content_negotiation_class = JSONNegotiation
    metadata_class = None
    pagination_class: Any = NewestFirstPagination
    open_to_agents = False
    request: ApiRequest

    def check_permissions(self, request: Any) -> None:
        super().check_permissions(request)
        if not request.path.isprintable():
            raise Http404
        if not self.open_to_agents:
            access.require_person(request.actor)

    def handle_exception(self, exc: Exception) -> Any:
        return problems.handle_exception(exc)

    def finalize_response(self, request: Any, response: Any, *args: Any, **kwargs: Any) -> Any:
        response.headers.setdefault("Cache-Control", "no-store")
        return super().finalize_response(request, response, *args, **kwargs)

    def body(self, shape: type[serializers.Serializer]) -> dict[str, Any]:
        return _validate_data(shape, self.request.data)

    def query(self, shape: type[serializers.Serializer]) -> dict[str, Any]:
        return _validate_data(shape, self.request.query_params)

    def page(self, rows: Any, shape: type[serializers.Serializer] | None = None) -> Response:
        """`{results, next}`. To page a list, set `pagination_class = RowPages`."""
        page = self.paginate_queryset(rows)
        return self.get_paginated_response(shape(page, many=True).data if shape else page)


class AdminOnlyView(ApiView):
    def check_permissions(self, request: Any) -> None:
        super().check_permissions(request)
        access.require_admin(request.actor, "do this")


def find_row(rows: QuerySet[FoundT], field: str, **lookup: Any) -> FoundT | None:
    """The row that an optional field names. If it names none, the field is at fault."""
    [value] = lookup.values()
    if value in (None, ""):
        return None
    if row := rows.filter(**lookup).first():
        return row
    raise BadInput(f"there is no such {rows.model._meta.verbose_name}: {value!r}", field)


def _validate_data(shape: type[serializers.Serializer], data: Any) -> dict[str, Any]:
    given = shape(data={} if data is None else data)
    given.is_valid(raise_exception=True)
    return dict(given.validated_data)
