"""Fragments and their rollouts."""

from rest_framework import serializers
from rest_framework.response import Response

from registry import access, fragments, ownership, rollouts
from registry.access import Action
from registry.api.base import ApiView, Input, Request, Text
from registry.api.changes import Comment
from registry.api.prefixes import NewOwned, OwnedEdit
from registry.api.schema import call
from registry.models import Environment, Fragment, FragmentVersion, Rollout


class FragmentRecord(serializers.ModelSerializer):
    owner = serializers.CharField()

    class Meta:
        model = Fragment
        fields = ["name", "description", "owner", "created_at"]


class FragmentText(serializers.ModelSerializer):
    fragment = serializers.CharField()
    author = serializers.CharField()

    class Meta:
        model = FragmentVersion
        fields = ["fragment", "number", "text", "author", "message", "created_at"]


class NewFragmentText(Input):
    text = Text()
    message = Text()


class Fragments(ApiView):
    @call("list_fragments", FragmentRecord(many=True))
    def get(self, request: Request) -> Response:
        return self.page(access.fragments(request.actor).select_related("owner"), FragmentRecord)

    @call("create_fragment", FragmentRecord, body=NewOwned, status=201)
    def post(self, request: Request) -> Response:
        fragment = fragments.create(actor=request.actor, **self.body(NewOwned))
        return Response(FragmentRecord(fragment).data, 201)


class OneFragment(ApiView):
    @call("get_fragment", FragmentRecord)
    def get(self, request: Request, name: str) -> Response:
        return Response(FragmentRecord(access.get_fragment(request.actor, name)).data)

    @call("update_fragment", FragmentRecord, body=OwnedEdit)
    def patch(self, request: Request, name: str) -> Response:
        fragment = access.get_fragment(request.actor, name, Action.MANAGE)
        fragment = ownership.update(actor=request.actor, subject=fragment, **self.body(OwnedEdit))
        return Response(FragmentRecord(fragment).data)


class FragmentVersions(ApiView):
    @call("list_fragment_versions", FragmentText(many=True))
    def get(self, request: Request, name: str) -> Response:
        fragment = access.get_fragment(request.actor, name)
        return self.page(fragment.versions.select_related("author"), FragmentText)

    @call("save_fragment_version", FragmentText, body=NewFragmentText, status=(200, 201))
    def post(self, request: Request, name: str) -> Response:
        fragment = access.get_fragment(request.actor, name, Action.EDIT)
        given = self.body(NewFragmentText)
        version, created = fragments.save(actor=request.actor, fragment=fragment, **given)
        return Response(FragmentText(version).data, 201 if created else 200)


class UsesQuery(serializers.Serializer):
    number = serializers.IntegerField(required=False, help_text="By default, the newest version.")
    environment = Text(default=Environment.PRODUCTION)


class FragmentUse(serializers.Serializer):
    prefix = serializers.CharField()
    pin = serializers.CharField()
    checks = serializers.JSONField()
    forecast = serializers.JSONField(allow_null=True)


class FragmentImpact(serializers.Serializer):
    uses = FragmentUse(many=True)
    hidden = serializers.IntegerField(help_text="Further prefixes, which you may not see.")


class Uses(ApiView):
    @call("fragment_uses", FragmentImpact, query=UsesQuery)
    def get(self, request: Request, name: str) -> Response:
        """Which prefixes serve the fragment, and what updating each would cost."""
        fragment, query = access.get_fragment(request.actor, name), self.query(UsesQuery)
        target = fragments.get_version(fragment, query.get("number"))
        impact = rollouts.impact(request.actor, target, query["environment"])
        return Response(FragmentImpact(impact).data)


class NewRollout(Input, UsesQuery):
    fragment = Text()
    reason = Text()


class RolloutRecord(serializers.ModelSerializer):
    fragment = serializers.CharField(source="fragment_version")
    author = serializers.CharField()

    class Meta:
        model = Rollout
        fields = ["id", "fragment", "environment", "reason", "author", "created_at"]


class Outcome(serializers.Serializer):
    prefix = serializers.CharField()
    change = serializers.IntegerField(source="change.pk", allow_null=True)
    refusal = serializers.CharField(help_text="Empty if it was done.")


class RolloutStep(serializers.Serializer):
    rollout = RolloutRecord()
    outcomes = Outcome(many=True)


def _step(rollout: Rollout, outcomes: list[rollouts.Outcome], status: int = 200) -> Response:
    return Response(RolloutStep({"rollout": rollout, "outcomes": outcomes}).data, status)


class Rollouts(ApiView):
    @call("list_rollouts", RolloutRecord(many=True))
    def get(self, request: Request) -> Response:
        """`GET /changes?rollout=ID` lists one's changes."""
        return self.page(rollouts.visible(request.actor), RolloutRecord)

    @call("start_rollout", RolloutStep, body=NewRollout, status=201)
    def post(self, request: Request) -> Response:
        given = self.body(NewRollout)
        fragment = access.get_fragment(request.actor, given.pop("fragment"))
        target = fragments.get_version(fragment, given.pop("number", None))
        return _step(*rollouts.start(actor=request.actor, target=target, **given), 201)


class ApproveRollout(ApiView):
    @call("approve_rollout", RolloutStep, body=Comment)
    def post(self, request: Request, id: int) -> Response:
        rollout, given = rollouts.get(request.actor, id), self.body(Comment)
        return _step(rollout, rollouts.approve(actor=request.actor, rollout=rollout, **given))


class ReleaseRollout(ApiView):
    @call("release_rollout", RolloutStep)
    def post(self, request: Request, id: int) -> Response:
        rollout = rollouts.get(request.actor, id)
        return _step(rollout, rollouts.release(actor=request.actor, rollout=rollout))
