"""Releases, canaries and rollback."""

from typing import Any

from rest_framework import serializers
from rest_framework.response import Response

from registry import access
from registry.access import Action
from registry.api.base import ApiRequest, ApiView, BodySerializer, TextField, find_row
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


class ReleaseListView(ApiView):
    @describe_call("list_releases", ReleaseSerializer(many=True), query=ReleaseQuerySerializer)
    def get(self, request: ApiRequest, name: str) -> Response:
        prefix = access.get_prefix(request.actor, name)
        rows = history.list_releases(prefix)
        if environment := self.query(ReleaseQuerySerializer).get("environment"):
            rows = rows.filter(environment=prefixes.get_environment(prefix, environment))
        return self.page(rows, ReleaseSerializer)


class EnvironmentActionSerializer(BodySerializer):
    environment = TextField()
    expected = serializers.IntegerField(
        required=False, help_text="Refuse unless this is still the environment's newest release."
    )


class RaiseCanarySerializer(EnvironmentActionSerializer):
    percent = serializers.IntegerField(min_value=1, max_value=100)


class AbortCanarySerializer(EnvironmentActionSerializer):
    reason = TextField()
    let_finish = serializers.BooleanField(
        required=False, help_text="Running conversations stay on the withdrawn version."
    )


class NewRollbackSerializer(AbortCanarySerializer):
    to = TextField(
        required=False, help_text="A version's id. Further than the default needs an owner."
    )


class PlanQuerySerializer(serializers.Serializer):
    environment = TextField()
    to = TextField(required=False)


class RollbackPlanSerializer(serializers.Serializer):
    to = make_id_field("to")
    to_number = serializers.IntegerField(source="to.number")
    withdraws = serializers.SerializerMethodField()
    aborts_canary = serializers.BooleanField()
    needs_owner = serializers.BooleanField(source="is_further")
    takes_back = serializers.SerializerMethodField()
    expected = serializers.IntegerField(source="after.pk")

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


class EnvironmentActionView(ApiView):
    def arguments(self, prefix: Prefix, given: dict[str, Any]) -> dict[str, Any]:
        """`given`, with the rows that its fields name."""
        given["environment"] = prefixes.get_environment(prefix, given["environment"])
        if "to" in given:
            given["to"] = find_row(prefix.versions.all(), "to", digest=given["to"])
        if "expected" in given:
            given["expected"] = find_row(prefix.releases.all(), "expected", pk=given["expected"])
        return given

    def asked(self, name: str, shape: type[EnvironmentActionSerializer]) -> dict[str, Any]:
        prefix = access.get_prefix(self.request.actor, name, Action.EDIT)
        given = self.body(shape)
        access.require_scope(self.request.actor, given["environment"])
        return self.arguments(prefix, given)

    def move(self, name: str, shape: type[EnvironmentActionSerializer], write: Any) -> Response:
        release = write(actor=self.request.actor, **self.asked(name, shape))
        return Response(ReleaseSerializer(release).data, 201)


class RollbackView(EnvironmentActionView):
    @describe_call("plan_rollback", RollbackPlanSerializer, query=PlanQuerySerializer)
    def get(self, request: ApiRequest, name: str) -> Response:
        """What a rollback would do, and which updates of fragments it would take back."""
        prefix = access.get_prefix(request.actor, name)
        plan = rollback.plan_rollback(**self.arguments(prefix, self.query(PlanQuerySerializer)))
        return Response(RollbackPlanSerializer(plan).data)

    @describe_call("roll_back", RollbackSerializer, body=NewRollbackSerializer, status=201)
    def post(self, request: ApiRequest, name: str) -> Response:
        given = self.asked(name, NewRollbackSerializer)
        plan = rollback.plan_rollback(given["environment"], given.get("to"))
        # So that it does just what is reported, and two at once do not go back two steps.
        release = rollback.roll_back(actor=request.actor, **{"expected": plan.after, **given})
        taken = list(plan.takes_back.values())
        return Response({**ReleaseSerializer(release).data, "takes_back": taken}, 201)


class RaiseCanaryView(EnvironmentActionView):
    @describe_call("raise_canary", ReleaseSerializer, body=RaiseCanarySerializer, status=201)
    def post(self, request: ApiRequest, name: str) -> Response:
        return self.move(name, RaiseCanarySerializer, releases.raise_canary)


class PromoteCanaryView(EnvironmentActionView):
    @describe_call(
        "promote_canary", ReleaseSerializer, body=EnvironmentActionSerializer, status=201
    )
    def post(self, request: ApiRequest, name: str) -> Response:
        return self.move(name, EnvironmentActionSerializer, releases.promote_canary)


class AbortCanaryView(EnvironmentActionView):
    @describe_call("abort_canary", ReleaseSerializer, body=AbortCanarySerializer, status=201)
    def post(self, request: ApiRequest, name: str) -> Response:
        return self.move(name, AbortCanarySerializer, rollback.abort_canary)
