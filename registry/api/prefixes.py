"""Prefixes and their policy."""

from django.db import transaction
from django.db.models import Prefetch, QuerySet
from rest_framework import serializers
from rest_framework.response import Response

from registry import access, ownership, prefixes
from registry.access import Action, Actor
from registry.api.base import ApiView, Input, Request, Text
from registry.api.releases import ReleaseRecord
from registry.api.schema import call
from registry.models import Environment, Prefix


class EnvironmentState(serializers.ModelSerializer):
    live = ReleaseRecord(allow_null=True)
    canary = ReleaseRecord(allow_null=True)

    class Meta:
        model = Environment
        fields = ["name", "protected", "live", "canary"]


class PrefixState(serializers.ModelSerializer):
    owner = serializers.CharField()
    environments = EnvironmentState(many=True)

    class Meta:
        model = Prefix
        fields = ["name", "description", "owner", "daily_budget", "auto_rollback", "environments"]
        fields += ["created_at"]


class OwnedEdit(Input):
    description = Text(required=False)
    owner = Text(required=False, help_text="A team, which is created if need be.")


class NewOwned(OwnedEdit):
    name = Text()


class PrefixEdit(OwnedEdit):
    daily_budget = serializers.DecimalField(14, 4, required=False, allow_null=True)
    auto_rollback = serializers.BooleanField(required=False)


class Protection(Input):
    protected = serializers.BooleanField()


def _detailed(actor: Actor) -> QuerySet[Prefix]:
    releases = ("live", "canary")
    versions = [f"{release}__{field}" for release in releases for field in ("version", "withdraws")]
    names = [f"{release}__{field}" for release in releases for field in ("prefix", "environment")]
    environments = Environment.objects.select_related(*versions, *names)
    environments = environments.defer(*(f"{version}__stored" for version in versions))
    rows = access.prefixes(actor).select_related("owner")
    return rows.prefetch_related(Prefetch("environments", environments))


class Prefixes(ApiView):
    @call("list_prefixes", PrefixState(many=True))
    def get(self, request: Request) -> Response:
        return self.page(_detailed(request.actor), PrefixState)

    @call("create_prefix", PrefixState, body=NewOwned, status=201)
    def post(self, request: Request) -> Response:
        prefix = prefixes.create(actor=request.actor, **self.body(NewOwned))
        return Response(PrefixState(prefix).data, 201)


class OnePrefix(ApiView):
    @call("get_prefix", PrefixState)
    def get(self, request: Request, name: str) -> Response:
        prefix = access.get_prefix(request.actor, name)
        return Response(PrefixState(_detailed(request.actor).get(pk=prefix.pk)).data)

    @call("update_prefix", PrefixState, body=PrefixEdit)
    def patch(self, request: Request, name: str) -> Response:
        prefix = access.get_prefix(request.actor, name, Action.MANAGE)
        given = self.body(PrefixEdit)
        policy = {key: given.pop(key) for key in given.keys() & prefixes.Policy.__optional_keys__}
        with transaction.atomic():
            prefixes.set_policy(actor=request.actor, prefix=prefix, **policy)
            prefix = ownership.update(actor=request.actor, subject=prefix, **given)
        return Response(PrefixState(prefix).data)
