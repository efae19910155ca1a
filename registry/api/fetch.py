"""The calls with which agents fetch a version."""

import hashlib
from datetime import datetime
from functools import lru_cache
from typing import Any

import msgspec
from django.http import HttpResponse
from django.utils.cache import get_conditional_response
from rest_framework import exceptions, serializers
from rest_framework.permissions import IsAuthenticated
from rest_framework.response import Response

from prefixledger.rendering import preview_request
from prefixledger.rendering.apis import APIS
from registry import access
from registry.access import Action
from registry.accounts.tokens import TokenExpired
from registry.api.base import ApiRequest, ApiView, TextField
from registry.api.formats import MsgspecRenderer
from registry.api.prefixes import EnvironmentSerializer, ProtectionSerializer
from registry.api.schema import describe_call
from registry.api.versions import VersionSerializer, VersionSummarySerializer
from registry.fetch import cache, serving
from registry.fetch.expired_tokens import report_expired_fetch
from registry.models import Version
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
    """A version never changes. `created_at` is in the key because a restore can reuse an id."""
    return dict(VersionSummarySerializer(Version.objects.defer("stored").get(pk=pk)).data)


class FetchView(ApiView):
    permission_classes = [IsAuthenticated]

    def perform_authentication(self, request: Any) -> None:
        try:
            super().perform_authentication(request)
        except TokenExpired as expired:
            name, digest = self.kwargs.get("name", ""), self.kwargs.get("id", "")
            if request.method == "GET" and not report_expired_fetch(expired.token, name, digest):
                # Without access to the prefix, the caller must not keep its copy either.
                raise exceptions.AuthenticationFailed(str(expired)) from None
            raise

    def serve_pinned(self, version: Version) -> HttpResponse:
        query = self.parse_query(VersionQuerySerializer)
        headers: dict[str, str | None] = {}
        if found := serving.find_withdrawal(self.request.actor, version, query["environment"]):
            headers["Prefixledger-Replaced-By"] = found.replacement
            headers["Prefixledger-Finishing"] = version.digest if found.let_finish else None
        return self.serve(version, query, headers)

    def serve(
        self,
        version: Version,
        query: dict[str, str],
        headers: dict[str, str | None],
        canary: serving.RunningCanary | None = None,
    ) -> HttpResponse:
        metadata = _serialize_metadata(version.pk, version.created_at)
        data = {**metadata, "document": msgspec.Raw(version.stored)}
        if api := query.get("api"):
            data["request"] = preview_request(version.document, api, query.get("model") or None)
        body = MsgspecRenderer().render(data)
        etag = f'"{hashlib.sha256(body + msgspec.json.encode(headers)).hexdigest()[:32]}"'
        response = get_conditional_response(self.request, etag=etag)
        response = response or HttpResponse(body, content_type="application/json")
        for name, value in {**headers, "ETag": etag, "Cache-Control": "no-cache"}.items():
            if value:
                response[name] = value
        cache.mark_reusable(self.request.META, self.request.actor, version.prefix, canary)
        return response


class VersionByIdView(FetchView):
    @describe_call("fetch_version", FetchSerializer, query=VersionQuerySerializer)
    def get(self, request: ApiRequest, id: str) -> HttpResponse:
        """The body never changes. Once withdrawn, `Prefixledger-Replaced-By` names another id."""
        return self.serve_pinned(versions.get_version(request.actor, id, Action.FETCH))


class VersionByNumberView(FetchView):
    @describe_call("fetch_numbered_version", FetchSerializer, query=VersionQuerySerializer)
    def get(self, request: ApiRequest, name: str, number: int) -> HttpResponse:
        return self.serve_pinned(versions.get_by_number(request.actor, name, number, Action.FETCH))


class EnvironmentView(FetchView):
    @describe_call("fetch_environment", FetchSerializer, query=EnvironmentQuerySerializer)
    def get(self, request: ApiRequest, name: str, environment: str) -> HttpResponse:
        """What is live, with `Prefixledger-Release`, `-Withdrawn`, `-Finishing` and `-Canary`."""
        query = self.parse_query(EnvironmentQuerySerializer)
        served = serving.choose_release(request.actor, name, environment, query["key"])
        headers: dict[str, str | None] = {
            "Prefixledger-Release": str(served.release.pk),
            "Prefixledger-Withdrawn": ",".join(served.withdrawn),
            "Prefixledger-Finishing": ",".join(served.finishing),
        }
        if served.canary and not query["key"]:
            headers["Prefixledger-Canary"] = " ".join(map(str, served.canary))
        return self.serve(served.release.version, query, headers, served.canary)

    @describe_call("set_environment", EnvironmentSerializer, body=ProtectionSerializer)
    def put(self, request: ApiRequest, name: str, environment: str) -> Response:
        """Add an environment, or change whether it is protected."""
        prefix = access.get_prefix(request.actor, name, Action.MANAGE)
        data = self.parse_body(ProtectionSerializer)
        row = prefixes.set_environment(actor=request.actor, prefix=prefix, name=environment, **data)
        return Response(EnvironmentSerializer(row).data)
