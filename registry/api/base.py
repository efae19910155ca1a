"""What every API view shares: a bearer token, JSON in and out, and problem+json."""

import json
from collections.abc import Mapping
from typing import Any

import msgspec
from django.http import HttpResponse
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
from registry import tokens
from registry.access import Actor
from registry.api import problems
from registry.api.paging import Pages
from registry.errors import Forbidden


class Request(request.Request):
    """For annotations: a request that has been authenticated."""

    actor: Actor


class BearerToken(authentication.BaseAuthentication):
    def authenticate(self, request: Any) -> tuple[Any, Any]:
        scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            raise exceptions.NotAuthenticated("Send a token as 'Authorization: Bearer TOKEN'.")
        token = tokens.authenticate(secret.strip())
        if not token:
            raise exceptions.AuthenticationFailed("The token is unknown, expired or revoked.")
        request.actor = Actor(token.user, token)
        return token.user, token


class BearerTokenSchema(OpenApiAuthenticationExtension):
    target_class = BearerToken
    name = "token"

    def get_security_definition(self, auto_schema: Any) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer"}


class Parser(parsers.JSONParser):
    def parse(self, stream: Any, media_type: Any = None, parser_context: Any = None) -> Any:
        try:
            # `body` enforces DATA_UPLOAD_MAX_MEMORY_SIZE, which reading the stream would not.
            return json.loads(parser_context["request"].body)
        except RecursionError:
            raise BadInput("The body is nested too deeply.") from None
        except ValueError as error:
            raise BadInput(f"The body is not JSON: {error}") from None


def _plain(value: Any) -> Any:
    return str(value) if isinstance(value, str) else JSONEncoder().default(value)


class Renderer(renderers.JSONRenderer):
    """Writes a Decimal as a plain decimal string, and a `msgspec.Raw` byte for byte."""

    encoder = msgspec.json.Encoder(
        enc_hook=_plain, decimal_format=lambda number: f"{number.normalize():f}"
    )

    def render(
        self, data: Any, accepted_media_type: Any = None, renderer_context: Any = None
    ) -> bytes:
        return b"" if data is None else self.encoder.encode(data)


class AlwaysJson(negotiation.BaseContentNegotiation):
    """There is one format, so `curl -d` works without a Content-Type."""

    def select_parser(self, request: Any, parsers: Any) -> Any:
        return parsers[0]

    def select_renderer(self, request: Any, renderers: Any, format_suffix: Any = None) -> Any:
        return renderers[0], renderers[0].media_type


class Input(serializers.Serializer):
    """A body's shape. A misspelt `canary` must not become a full release, so it has no extras."""

    def to_internal_value(self, data: Any) -> Any:
        if isinstance(data, Mapping) and (unknown := data.keys() - self.fields.keys()):
            raise BadInput(f"is not one of {', '.join(self.fields)}", min(unknown))
        return super().to_internal_value(data)


class ApiView(generics.GenericAPIView):
    authentication_classes = [BearerToken]
    permission_classes = [permissions.IsAuthenticated]
    parser_classes = [Parser]
    renderer_classes = [Renderer]
    content_negotiation_class = AlwaysJson
    metadata_class = None
    pagination_class: Any = Pages
    open_to_agents = False
    request: Request

    def check_permissions(self, request: Any) -> None:
        super().check_permissions(request)
        if request.actor.is_agent and not self.open_to_agents:
            raise Forbidden("An agent's token can only fetch and report usage within its scope.")

    def handle_exception(self, exc: Exception) -> Any:
        return problems.answer(exc)

    def finalize_response(
        self, request: Any, response: HttpResponse, *args: Any, **kwargs: Any
    ) -> Any:
        response.headers.setdefault("Cache-Control", "no-store")
        return super().finalize_response(request, response, *args, **kwargs)

    def body(self, shape: type[serializers.Serializer]) -> dict[str, Any]:
        return _validated(shape, self.request.data)

    def query(self, shape: type[serializers.Serializer]) -> dict[str, Any]:
        return _validated(shape, self.request.query_params)

    def page(self, rows: Any, shape: type[serializers.Serializer] | None = None) -> Response:
        """`{results, next}`. To page a list, set `pagination_class = RowPages`."""
        page = self.paginate_queryset(rows)
        return self.get_paginated_response(shape(page, many=True).data if shape else page)


def _validated(shape: type[serializers.Serializer], data: Any) -> dict[str, Any]:
    given = shape(data={} if data is None else data)
    given.is_valid(raise_exception=True)
    return dict(given.validated_data)
