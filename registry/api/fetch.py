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

from prefixledger.rendering import preview_request
from prefixledger.rendering.apis import APIS
from registry import access, audit
from registry.access import Action
from registry.accounts.tokens import TokenExpired
from registry.api.base import ApiRequest, ApiView, MsgspecRenderer, TextField
from registry.api.prefixes import EnvironmentSerializer, ProtectionSerializer
from registry.api.schema import describe_call
from registry.api.versions import VersionSerializer, VersionSummarySerializer
from registry.fetch import serving
from registry.fetch.expired_tokens import report_expired_fetch
from registry.models import Prefix, Version
from registry.prompts import prefixes, versions


class FetchQuerySerializer(serializers.Serializer):
    api = serializers.ChoiceField(APIS, required=False)
    model = TextField(required=False, max_length=200)


class VersionQuerySerializer(FetchQuerySerializer):
    environment = TextField(default="", help_text="By default, the token's.")


class EnvironmentQuerySerializer(FetchQuerySerializer):
    key = TextField(default="", help_text="Keeps a caller on one side of a canary.")


class FetchSerializer(VersionSerializer):
    request = serializers.JSONField(required=False, help_text="Only with `api`.")

    class Meta(VersionSerializer.Meta):
        fields = [*VersionSerializer.Meta.fields, "request"]


@lru_cache(maxsize=1024)
def _serialize_metadata(pk: int, created_at: datetime) -> dict[str, Any]:
    """It never changes. Its time is in the key because a restore can reuse a row's id."""
    return dict(VersionSummarySerializer(Version.objects.defer("stored").get(pk=pk)).data)


def _get_canary_side(canary: serving.RunningCanary | None, query: str) -> Hashable:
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
            if request.method == "GET" and not report_expired_fetch(expired.token, name, digest):
                # Without access to the prefix, the caller must not keep its copy either.
                raise exceptions.AuthenticationFailed(str(expired)) from None
            raise

    def pinned(self, version: Version) -> HttpResponse:
        query = self.query(VersionQuerySerializer)
        headers: dict[str, str | None] = {}
        if found := serving.find_withdrawal(self.request.actor, version, query["environment"]):
            headers["Prefixledger-Replaced-By"] = found.replacement
            headers["Prefixledger-Finishing"] = version.digest if found.let_finish else None
        return self.answer(version, query, headers)

    def answer(
        self, version: Version, query: dict[str, str], headers: dict[str, str | None]
    ) -> HttpResponse:
        data = _serialize_metadata(version.pk, version.created_at) | {
            "document": msgspec.Raw(version.stored)
        }
        if api := query.get("api"):
            data["request"] = preview_request(version.document, api, query.get("model") or None)
        body = MsgspecRenderer().render(data)
        etag = f'"{hashlib.sha256(body + msgspec.json.encode(headers)).hexdigest()[:32]}"'
        response = get_conditional_response(self.request, etag=etag)
        response = response or HttpResponse(body, content_type="application/json")
        for name, value in {**headers, "ETag": etag, "Cache-Control": "no-cache"}.items():
            if value:
                response[name] = value
        expiry = token.expires_at if (token := self.request.actor.token) else None
        self.request.META["prefixledger.remember"] = expiry.timestamp() if expiry else math.inf
        self.request.META["prefixledger.subject"] = audit.get_topic(Prefix(pk=version.prefix_id))
        self.request.META["prefixledger.audience"] = self.request.actor.audience
        return response


class VersionByIdView(FetchView):
    @describe_call("fetch_version", FetchSerializer, query=VersionQuerySerializer)
    def get(self, request: ApiRequest, id: str) -> HttpResponse:
        """The body never changes. Once withdrawn, `Prefixledger-Replaced-By` names another id."""
        return self.pinned(versions.get_version(request.actor, id, Action.FETCH))


class VersionByNumberView(FetchView):
    @describe_call("fetch_numbered_version", FetchSerializer, query=VersionQuerySerializer)
    def get(self, request: ApiRequest, name: str, number: int) -> HttpResponse:
        return self.pinned(versions.get_by_number(request.actor, name, number, Action.FETCH))


class EnvironmentView(FetchView):
    @describe_call("fetch_environment", FetchSerializer, query=EnvironmentQuerySerializer)
    def get(self, request: ApiRequest, name: str, environment: str) -> HttpResponse:
        """What is live, with `Prefixledger-Release`, `-Withdrawn`, `-Finishing` and `-Canary`."""
        query = self.query(EnvironmentQuerySerializer)
        served = serving.choose_release(request.actor, name, environment, query["key"])
        headers: dict[str, str | None] = {
            "Prefixledger-Release": str(served.release.pk),
            "Prefixledger-Withdrawn": ",".join(served.withdrawn),
            "Prefixledger-Finishing": ",".join(served.finishing),
        }
        canary = served.canary
        request.META["prefixledger.side"] = partial(_get_canary_side, canary)
        if canary and not query["key"]:
            headers["Prefixledger-Canary"] = " ".join(map(str, canary))
        return self.answer(served.release.version, query, headers)

    @describe_call("set_environment", EnvironmentSerializer, body=ProtectionSerializer)
    def put(self, request: ApiRequest, name: str, environment: str) -> Response:
        """Add an environment, or change whether it is protected."""
        prefix = access.get_prefix(request.actor, name, Action.MANAGE)
        given = self.body(ProtectionSerializer)
        place = prefixes.set_environment(
            actor=request.actor, prefix=prefix, name=environment, **given
        )
        return Response(EnvironmentSerializer(place).data)
