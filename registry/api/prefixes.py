"""Prefixes and their policy."""

from django.db import transaction
from django.db.models import Prefetch, QuerySet
from rest_framework import serializers
from rest_framework.response import Response

from registry import access
from registry.access import Action, Actor
from registry.api.base import ApiRequest, ApiViewSet, BodySerializer, TextField
from registry.api.releases import ReleaseSerializer
from registry.api.schema import describe_call
from registry.models import Environment, Prefix
from registry.prompts import ownership, prefixes


class EnvironmentSerializer(serializers.ModelSerializer):
    live = ReleaseSerializer(allow_null=True)
    canary = ReleaseSerializer(allow_null=True)

    class Meta:
        model = Environment
        fields = ["name", "protected", "live", "canary"]


class PrefixSerializer(serializers.ModelSerializer):
    owner = serializers.CharField()
    environments = EnvironmentSerializer(many=True)

    class Meta:
        model = Prefix
        fields = ["name", "description", "owner", "daily_budget", "auto_rollback", "environments"]
        fields += ["created_at"]


class OwnedEditSerializer(BodySerializer):
    description = TextField(required=False)
    owner = TextField(required=False, help_text="A team, which is created if need be.")


class NewOwnedSerializer(OwnedEditSerializer):
    name = TextField()


class PrefixEditSerializer(OwnedEditSerializer):
    daily_budget = serializers.DecimalField(14, 4, required=False, allow_null=True)
    auto_rollback = serializers.BooleanField(required=False)


class ProtectionSerializer(BodySerializer):
    protected = serializers.BooleanField()


def _list_with_environments(actor: Actor) -> QuerySet[Prefix]:
    releases = ("live", "canary")
    versions = [f"{release}__{field}" for release in releases for field in ("version", "withdraws")]
    names = [f"{release}__{field}" for release in releases for field in ("prefix", "environment")]
    environments = Environment.objects.select_related(*versions, *names)
    environments = environments.defer(*(f"{version}__stored" for version in versions))
    rows = access.list_prefixes(actor).select_related("owner")
    return rows.prefetch_related(Prefetch("environments", environments))


class PrefixViewSet(ApiViewSet):
    lookup_url_kwarg, lookup_value_converter = "name", "str"

    @describe_call("list_prefixes", PrefixSerializer(many=True))
    def list(self, request: ApiRequest) -> Response:
        return self.paginate(_list_with_environments(request.actor), PrefixSerializer)

    @describe_call("create_prefix", PrefixSerializer, body=NewOwnedSerializer, status=201)
    def create(self, request: ApiRequest) -> Response:
        prefix = prefixes.create_prefix(actor=request.actor, **self.parse_body(NewOwnedSerializer))
        return Response(PrefixSerializer(prefix).data, 201)

    @describe_call("get_prefix", PrefixSerializer)
    def retrieve(self, request: ApiRequest, name: str) -> Response:
        prefix = access.get_prefix(request.actor, name)
        prefix = _list_with_environments(request.actor).get(pk=prefix.pk)
        return Response(PrefixSerializer(prefix).data)

    @describe_call("update_prefix", PrefixSerializer, body=PrefixEditSerializer)
    def partial_update(self, request: ApiRequest, name: str) -> Response:
        prefix = access.get_prefix(request.actor, name, Action.MANAGE)
        data = self.parse_body(PrefixEditSerializer)
        policy = {key: data.pop(key) for key in data.keys() & prefixes.Policy.__optional_keys__}
        with transaction.atomic():
            prefixes.set_policy(actor=request.actor, prefix=prefix, **policy)
            prefix = ownership.update_subject(actor=request.actor, subject=prefix, **data)
        return Response(PrefixSerializer(prefix).data)
