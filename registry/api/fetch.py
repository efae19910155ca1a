"""The calls that agents make."""

import hashlib
import math
from collections.abc import Hashable
from datetime import datetime
from functools import lru_cache, partial
from typing import Any

import msgspec
from django.http import HttpResponse, QueryDict
from django.utils.cache import get_conditional_response
from rest_framework import exceptions, serializers
from rest_framework.response import Response

from prefixledger.apis import APIS
from prefixledger.rendering import open_request
from registry import access, audit, prefixes, serving, versions
from registry.access import Action
from registry.api.base import ApiView, Renderer, Request, Text
from registry.api.prefixes import EnvironmentState, Protection
from registry.api.schema import call
from registry.api.versions import FullVersion, ListedVersion
from registry.expired_tokens import report_fetch
from registry.models import Prefix, Version
from registry.tokens import TokenExpired


class Rendering(serializers.Serializer):
    api = serializers.ChoiceField(APIS, required=False)
    model = Text(required=False, max_length=200)


class VersionQuery(Rendering):
    environment = Text(default="", help_text="By default, the token's.")


class EnvironmentQuery(Rendering):
    key = Text(default="", help_text="Keeps a caller on one side of a canary.")


class FetchedVersion(FullVersion):
    request = serializers.JSONField(required=False, help_text="Only with `api`.")

    class Meta(FullVersion.Meta):
        fields = [*FullVersion.Meta.fields, "request"]


@lru_cache(maxsize=1024)
def _described(pk: int, created_at: datetime) -> dict[str, Any]:
    """It never changes. Its time is in the key because a restore can reuse a row's id."""
    return dict(ListedVersion(Version.objects.defer("stored").get(pk=pk)).data)


def _side(canary: serving.Canary | None, query: str) -> Hashable:
    """All that the key in a WSGI query string has to do with the answer."""
    if not canary:
        return None
    key = QueryDict(query.encode("latin-1")).get("key", "")
    return canary.release, bool(key), canary.takes(key)


class FetchView(ApiView):
    open_to_agents = True

    def perform_authentication(self, request: Any) -> None:
        try:
            super().perform_authentication(request)
        except TokenExpired as expired:
            name, digest = self.kwargs.get("name", ""), self.kwargs.get("id", "")
            if request.method == "GET" and not report_fetch(expired.token, name, digest):
                # Without access to the prefix, the caller must not keep its copy either.
                raise exceptions.AuthenticationFailed(str(expired)) from None
            raise

    def pinned(self, version: Version) -> HttpResponse:
        query = self.query(VersionQuery)
        headers: dict[str, str | None] = {}
        if found := serving.find_withdrawal(self.request.actor, version, query["environment"]):
            headers["Prefixledger-Replaced-By"] = found.replacement
            headers["Prefixledger-Finishing"] = version.digest if found.let_finish else None
        return self.answer(version, query, headers)

    def answer(
        self, version: Version, query: dict[str, str], headers: dict[str, str | None]
    ) -> HttpResponse:
        data = _described(version.pk, version.created_at) | {
            "document": msgspec.Raw(version.stored)
        }
        if api := query.get("api"):
            data["request"] = open_request(version.document, api, query.get("model") or None)
        body = Renderer().render(data)
        etag = f'"{hashlib.sha256(body + msgspec.json.encode(headers)).hexdigest()[:32]}"'
        response = get_conditional_response(self.request, etag=etag)
        response = response or HttpResponse(body, content_type="application/json")
        for name, value in {**headers, "ETag": etag, "Cache-Control": "no-cache"}.items():
            if value:
                response[name] = value
        expiry = token.expires_at if (token := self.request.actor.token) else None
        self.request.META["prefixledger.remember"] = expiry.timestamp() if expiry else math.inf
        self.request.META["prefixledger.subject"] = audit.topic(Prefix(pk=version.prefix_id))
        self.request.META["prefixledger.audience"] = self.request.actor.audience
        return response


class VersionById(FetchView):
    @call("fetch_version", FetchedVersion, query=VersionQuery)
    def get(self, request: Request, id: str) -> HttpResponse:
        """The body never changes. Once withdrawn, `Prefixledger-Replaced-By` names another id."""
        return self.pinned(versions.get(request.actor, id, Action.FETCH))


class VersionByNumber(FetchView):
    @call("fetch_numbered_version", FetchedVersion, query=VersionQuery)
    def get(self, request: Request, name: str, number: int) -> HttpResponse:
        return self.pinned(versions.get_numbered(request.actor, name, number, Action.FETCH))


class LiveVersion(FetchView):
    @call("fetch_environment", FetchedVersion, query=EnvironmentQuery)
    def get(self, request: Request, name: str, environment: str) -> HttpResponse:
        """What is live, with `Prefixledger-Release`, `-Withdrawn`, `-Finishing` and `-Canary`."""
        query = self.query(EnvironmentQuery)
        served = serving.by_environment(request.actor, name, environment, query["key"])
        headers: dict[str, str | None] = {
            "Prefixledger-Release": str(served.release.pk),
            "Prefixledger-Withdrawn": ",".join(served.withdrawn),
            "Prefixledger-Finishing": ",".join(served.finishing),
        }
        canary = served.canary
        request.META["prefixledger.side"] = partial(_side, canary)
        if canary and not query["key"]:
            headers["Prefixledger-Canary"] = " ".join(map(str, canary))
        return self.answer(served.release.version, query, headers)

    @call("set_environment", EnvironmentState, body=Protection)
    def put(self, request: Request, name: str, environment: str) -> Response:
        """Add an environment, or change whether it is protected."""
        prefix = access.get_prefix(request.actor, name, Action.MANAGE)
        given = self.body(Protection)
        place = prefixes.set_environment(
            actor=request.actor, prefix=prefix, name=environment, **given
        )
        return Response(EnvironmentState(place).data)
