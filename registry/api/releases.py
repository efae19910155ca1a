"""Releases, canaries and rollback."""

from typing import Any

from rest_framework import serializers
from rest_framework.response import Response

from registry import access, history, prefixes, releases, rollback
from registry.access import Action
from registry.api.base import ApiView, Input, Request, Text, find
from registry.api.schema import call
from registry.api.versions import version_id
from registry.models import Prefix, Release


class ReleaseRecord(serializers.ModelSerializer):
    prefix = serializers.CharField()
    environment = serializers.CharField()
    version = version_id("version")
    version_number = serializers.IntegerField(source="version.number")
    withdraws = version_id("withdraws", allow_null=True)
    kind = serializers.CharField(help_text=", ".join(Release.Kind.values))

    class Meta:
        model = Release
        fields = ["id", "prefix", "number", "environment", "version", "version_number", "kind"]
        fields += ["canary", "withdraws", "change", "actor", "reason", "override", "created_at"]
        fields += ["let_finish"]


class ReleasesQuery(serializers.Serializer):
    environment = Text(required=False)


class Releases(ApiView):
    @call("list_releases", ReleaseRecord(many=True), query=ReleasesQuery)
    def get(self, request: Request, name: str) -> Response:
        prefix = access.get_prefix(request.actor, name)
        rows = history.releases(prefix)
        if environment := self.query(ReleasesQuery).get("environment"):
            rows = rows.filter(environment=prefixes.get_environment(prefix, environment))
        return self.page(rows, ReleaseRecord)


class Move(Input):
    environment = Text()
    expected = serializers.IntegerField(
        required=False, help_text="Refuse unless this is still the environment's newest release."
    )


class CanaryRaise(Move):
    percent = serializers.IntegerField(min_value=1, max_value=100)


class CanaryAbort(Move):
    reason = Text()
    let_finish = serializers.BooleanField(
        required=False, help_text="Running conversations stay on the withdrawn version."
    )


class NewRollback(CanaryAbort):
    to = Text(required=False, help_text="A version's id. Further than the default needs an owner.")


class PlanQuery(serializers.Serializer):
    environment = Text()
    to = Text(required=False)


class RollbackPlan(serializers.Serializer):
    to = version_id("to")
    to_number = serializers.IntegerField(source="to.number")
    withdraws = serializers.SerializerMethodField()
    aborts_canary = serializers.BooleanField()
    needs_owner = serializers.BooleanField(source="is_further")
    takes_back = serializers.SerializerMethodField()
    expected = serializers.IntegerField(source="after.pk")

    def get_takes_back(self, plan: rollback.Plan) -> list[str]:
        return list(plan.takes_back.values())

    def get_withdraws(self, plan: rollback.Plan) -> list[str]:
        return [version.digest for version in plan.withdraws]


class RollbackRecord(ReleaseRecord):
    takes_back = serializers.ListField(
        child=serializers.CharField(), help_text="The pins of fragments that are no longer served."
    )

    class Meta(ReleaseRecord.Meta):
        fields = [*ReleaseRecord.Meta.fields, "takes_back"]


class MoveView(ApiView):
    def arguments(self, prefix: Prefix, given: dict[str, Any]) -> dict[str, Any]:
        """`given`, with the rows that its fields name."""
        given["environment"] = prefixes.get_environment(prefix, given["environment"])
        if "to" in given:
            given["to"] = find(prefix.versions.all(), "to", digest=given["to"])
        if "expected" in given:
            given["expected"] = find(prefix.releases.all(), "expected", pk=given["expected"])
        return given

    def asked(self, name: str, shape: type[Move]) -> dict[str, Any]:
        prefix = access.get_prefix(self.request.actor, name, Action.EDIT)
        given = self.body(shape)
        access.require_scope(self.request.actor, given["environment"])
        return self.arguments(prefix, given)

    def move(self, name: str, shape: type[Move], write: Any) -> Response:
        release = write(actor=self.request.actor, **self.asked(name, shape))
        return Response(ReleaseRecord(release).data, 201)


class Rollback(MoveView):
    @call("plan_rollback", RollbackPlan, query=PlanQuery)
    def get(self, request: Request, name: str) -> Response:
        """What a rollback would do, and which updates of fragments it would take back."""
        prefix = access.get_prefix(request.actor, name)
        plan = rollback.plan(**self.arguments(prefix, self.query(PlanQuery)))
        return Response(RollbackPlan(plan).data)

    @call("roll_back", RollbackRecord, body=NewRollback, status=201)
    def post(self, request: Request, name: str) -> Response:
        given = self.asked(name, NewRollback)
        plan = rollback.plan(given["environment"], given.get("to"))
        # So that it does just what is reported, and two at once do not go back two steps.
        release = rollback.roll_back(actor=request.actor, **{"expected": plan.after, **given})
        taken = list(plan.takes_back.values())
        return Response({**ReleaseRecord(release).data, "takes_back": taken}, 201)


class RaiseCanary(MoveView):
    @call("raise_canary", ReleaseRecord, body=CanaryRaise, status=201)
    def post(self, request: Request, name: str) -> Response:
        return self.move(name, CanaryRaise, releases.raise_canary)


class PromoteCanary(MoveView):
    @call("promote_canary", ReleaseRecord, body=Move, status=201)
    def post(self, request: Request, name: str) -> Response:
        return self.move(name, Move, releases.promote)


class AbortCanary(MoveView):
    @call("abort_canary", ReleaseRecord, body=CanaryAbort, status=201)
    def post(self, request: Request, name: str) -> Response:
        return self.move(name, CanaryAbort, rollback.abort_canary)
