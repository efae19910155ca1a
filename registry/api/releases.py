"""Releases, canaries and rollback."""

from typing import Any

from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.response import Response

from registry import access
from registry.access import Action
from registry.api.base import ApiRequest, ApiViewSet, BodySerializer, TextField, find_row
from registry.api.schema import describe_call
from registry.api.versions import make_id_field
from registry.models import Prefix, Release
from registry.prompts import prefixes
from registry.releasing import history, releases, rollback


class ReleaseSerializer(serializers.ModelSerializer):
    prefix = serializers.CharField()
    environment = serializers.CharField()
    version = make_id_field("version")
    version_number = serializers.IntegerField(source="version.number")
    withdraws = make_id_field("withdraws", allow_null=True)
    kind = serializers.CharField(help_text=", ".join(Release.Kind.values))

    class Meta:
        model = Release
        fields = ["id", "prefix", "number", "environment", "version", "version_number", "kind"]
        fields += ["canary", "withdraws", "change", "actor", "reason", "override", "created_at"]
        fields += ["let_finish"]


class ReleaseQuerySerializer(serializers.Serializer):
    environment = TextField(required=False)


class TargetSerializer(BodySerializer):
    environment = TextField()
    expected = serializers.IntegerField(
        required=False, help_text="Refuse unless this is still the environment's newest release."
    )


class RaiseCanarySerializer(TargetSerializer):
    percent = serializers.IntegerField(min_value=1, max_value=100)


class AbortCanarySerializer(TargetSerializer):
    reason = TextField()
    let_finish = serializers.BooleanField(
        required=False, help_text="Running conversations stay on the withdrawn version."
    )


class NewRollbackSerializer(AbortCanarySerializer):
    to = TextField(required=False, help_text="A version's id. Only an owner can skip a version.")


class PlanQuerySerializer(serializers.Serializer):
    environment = TextField()
    to = TextField(required=False)


class RollbackPlanSerializer(serializers.Serializer):
    to = make_id_field("to")
    to_number = serializers.IntegerField(source="to.number")
    withdraws = serializers.SerializerMethodField()
    aborts_canary = serializers.BooleanField()
    needs_owner = serializers.BooleanField()
    takes_back = serializers.SerializerMethodField()
    expected = serializers.IntegerField(source="latest_release.pk")

    def get_takes_back(self, plan: rollback.RollbackPlan) -> list[str]:
        return list(plan.takes_back.values())

    def get_withdraws(self, plan: rollback.RollbackPlan) -> list[str]:
        return [version.digest for version in plan.withdraws]


class RollbackSerializer(ReleaseSerializer):
    takes_back = serializers.ListField(
        child=serializers.CharField(), help_text="The pins of fragments that are no longer served."
    )

    class Meta(ReleaseSerializer.Meta):
        fields = [*ReleaseSerializer.Meta.fields, "takes_back"]


def _find_rows(prefix: Prefix, data: dict[str, Any]) -> dict[str, Any]:
    """Replace the names and ids in `data` with the rows that they refer to."""
    data["environment"] = prefixes.get_environment(prefix, data["environment"])
    if "to" in data:
        data["to"] = find_row(prefix.versions.all(), "to", digest=data["to"])
    if "expected" in data:
        data["expected"] = find_row(prefix.releases.all(), "expected", pk=data["expected"])
    return data


class ReleaseViewSet(ApiViewSet):
    def parse_write(self, name: str, serializer: type[TargetSerializer]) -> dict[str, Any]:
        """Check access, and return the keyword arguments for a write to one environment."""
        actor = self.request.actor
        prefix, data = access.get_prefix(actor, name, Action.EDIT), self.parse_body(serializer)
        access.require_scope(actor, data["environment"])
        return {"actor": actor, **_find_rows(prefix, data)}

    @describe_call("list_releases", ReleaseSerializer(many=True), query=ReleaseQuerySerializer)
    @action(["get"], detail=False, url_path="releases")
    def list_releases(self, request: ApiRequest, name: str) -> Response:
        prefix = access.get_prefix(request.actor, name)
        rows = history.list_releases(prefix)
        if environment := self.parse_query(ReleaseQuerySerializer).get("environment"):
            rows = rows.filter(environment=prefixes.get_environment(prefix, environment))
        return self.paginate(rows, ReleaseSerializer)

    @describe_call("plan_rollback", RollbackPlanSerializer, query=PlanQuerySerializer)
    @action(["get"], detail=False, url_path="rollback")
    def plan_rollback(self, request: ApiRequest, name: str) -> Response:
        """What a rollback would do, and which updates of fragments it would take back."""
        prefix = access.get_prefix(request.actor, name)
        plan = rollback.plan_rollback(**_find_rows(prefix, self.parse_query(PlanQuerySerializer)))
        return Response(RollbackPlanSerializer(plan).data)

    @describe_call("roll_back", RollbackSerializer, body=NewRollbackSerializer, status=201)
    @plan_rollback.mapping.post
    def roll_back(self, request: ApiRequest, name: str) -> Response:
        data = self.parse_write(name, NewRollbackSerializer)
        plan = rollback.plan_rollback(data["environment"], data.get("to"))
        # `expected` holds it to the plan, so two calls at once do not go back two steps.
        release = rollback.roll_back(**{"expected": plan.latest_release, **data})
        pins = list(plan.takes_back.values())
        return Response({**ReleaseSerializer(release).data, "takes_back": pins}, 201)

    @describe_call("raise_canary", ReleaseSerializer, body=RaiseCanarySerializer, status=201)
    @action(["post"], detail=False, url_path="canary/raise")
    def raise_canary(self, request: ApiRequest, name: str) -> Response:
        release = releases.raise_canary(**self.parse_write(name, RaiseCanarySerializer))
        return Response(ReleaseSerializer(release).data, 201)

    @describe_call("promote_canary", ReleaseSerializer, body=TargetSerializer, status=201)
    @action(["post"], detail=False, url_path="canary/promote")
    def promote_canary(self, request: ApiRequest, name: str) -> Response:
        release = releases.raise_canary(percent=100, **self.parse_write(name, TargetSerializer))
        return Response(ReleaseSerializer(release).data, 201)

    @describe_call("abort_canary", ReleaseSerializer, body=AbortCanarySerializer, status=201)
    @action(["post"], detail=False, url_path="canary/abort")
    def abort_canary(self, request: ApiRequest, name: str) -> Response:
        release = rollback.abort_canary(**self.parse_write(name, AbortCanarySerializer))
        return Response(ReleaseSerializer(release).data, 201)
