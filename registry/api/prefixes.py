"""Prefixes and their policy."""

from django.db import transaction
from django.db.models import Prefetch, QuerySet
from rest_framework import serializers
from rest_framework.response import Response

from registry import access
from registry.access import Action, Actor
from registry.api.base import ApiRequest, ApiView, BodySerializer, TextField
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


class PrefixListView(ApiView):
    @describe_call("list_prefixes", PrefixSerializer(many=True))
    def get(self, request: ApiRequest) -> Response:
        return self.page(_list_with_environments(request.actor), PrefixSerializer)

    @describe_call("create_prefix", PrefixSerializer, body=NewOwnedSerializer, status=201)
    def post(self, request: ApiRequest) -> Response:
        prefix = prefixes.create_prefix(actor=request.actor, **self.body(NewOwnedSerializer))
        return Response(PrefixSerializer(prefix).data, 201)


class PrefixDetailView(ApiView):
    @describe_call("get_prefix", PrefixSerializer)
    def get(self, request: ApiRequest, name: str) -> Response:
        prefix = access.get_prefix(request.actor, name)
        return Response(
            PrefixSerializer(_list_with_environments(request.actor).get(pk=prefix.pk)).data
        )

    @describe_call("update_prefix", PrefixSerializer, body=PrefixEditSerializer)
    def patch(self, request: ApiRequest, name: str) -> Response:
        prefix = access.get_prefix(request.actor, name, Action.MANAGE)
        given = self.body(PrefixEditSerializer)
        policy = {key: given.pop(key) for key in given.keys() & prefixes.Policy.__optional_keys__}
        with transaction.atomic():
            prefixes.set_policy(actor=request.actor, prefix=prefix, **policy)
            prefix = ownership.update_subject(actor=request.actor, subject=prefix, **given)
        return Response(PrefixSerializer(prefix).data)
