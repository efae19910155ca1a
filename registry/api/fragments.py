"""Fragments and their rollouts."""

from rest_framework import serializers
from rest_framework.response import Response

from registry import access
from registry.access import Action
from registry.api.base import ApiRequest, ApiView, BodySerializer, TextField
from registry.api.changes import CommentSerializer
from registry.api.prefixes import NewOwnedSerializer, OwnedEditSerializer
from registry.api.schema import describe_call
from registry.models import Environment, Fragment, FragmentVersion, Rollout
from registry.prompts import fragments, ownership
from registry.releasing import rollouts


class FragmentSerializer(serializers.ModelSerializer):
    owner = serializers.CharField()

    class Meta:
        model = Fragment
        fields = ["name", "description", "owner", "created_at"]


class FragmentVersionSerializer(serializers.ModelSerializer):
    fragment = serializers.CharField()
    author = serializers.CharField()

    class Meta:
        model = FragmentVersion
        fields = ["fragment", "number", "text", "author", "message", "created_at"]


class NewFragmentVersionSerializer(BodySerializer):
    text = TextField()
    message = TextField()


class FragmentListView(ApiView):
    @describe_call("list_fragments", FragmentSerializer(many=True))
    def get(self, request: ApiRequest) -> Response:
        return self.page(
            access.list_fragments(request.actor).select_related("owner"), FragmentSerializer
        )

    @describe_call("create_fragment", FragmentSerializer, body=NewOwnedSerializer, status=201)
    def post(self, request: ApiRequest) -> Response:
        fragment = fragments.create_fragment(actor=request.actor, **self.body(NewOwnedSerializer))
        return Response(FragmentSerializer(fragment).data, 201)


class FragmentDetailView(ApiView):
    @describe_call("get_fragment", FragmentSerializer)
    def get(self, request: ApiRequest, name: str) -> Response:
        return Response(FragmentSerializer(access.get_fragment(request.actor, name)).data)

    @describe_call("update_fragment", FragmentSerializer, body=OwnedEditSerializer)
    def patch(self, request: ApiRequest, name: str) -> Response:
        fragment = access.get_fragment(request.actor, name, Action.MANAGE)
        fragment = ownership.update_subject(
            actor=request.actor, subject=fragment, **self.body(OwnedEditSerializer)
        )
        return Response(FragmentSerializer(fragment).data)


class FragmentVersionListView(ApiView):
    @describe_call("list_fragment_versions", FragmentVersionSerializer(many=True))
    def get(self, request: ApiRequest, name: str) -> Response:
        fragment = access.get_fragment(request.actor, name)
        return self.page(fragment.versions.select_related("author"), FragmentVersionSerializer)

    @describe_call(
        "save_fragment_version",
        FragmentVersionSerializer,
        body=NewFragmentVersionSerializer,
        status=(200, 201),
    )
    def post(self, request: ApiRequest, name: str) -> Response:
        fragment = access.get_fragment(request.actor, name, Action.EDIT)
        given = self.body(NewFragmentVersionSerializer)
        version, created = fragments.save_version(actor=request.actor, fragment=fragment, **given)
        return Response(FragmentVersionSerializer(version).data, 201 if created else 200)


class UsesQuerySerializer(serializers.Serializer):
    number = serializers.IntegerField(required=False, help_text="By default, the newest version.")
    environment = TextField(default=Environment.PRODUCTION)


class FragmentUseSerializer(serializers.Serializer):
    prefix = serializers.CharField()
    pin = serializers.CharField()
    checks = serializers.JSONField()
    forecast = serializers.JSONField(allow_null=True)


class FragmentImpactSerializer(serializers.Serializer):
    uses = FragmentUseSerializer(many=True)
    hidden = serializers.IntegerField(help_text="Further prefixes, which you may not see.")


class FragmentUsesView(ApiView):
    @describe_call("fragment_uses", FragmentImpactSerializer, query=UsesQuerySerializer)
    def get(self, request: ApiRequest, name: str) -> Response:
        """Which prefixes serve the fragment, and what updating each would cost."""
        fragment, query = access.get_fragment(request.actor, name), self.query(UsesQuerySerializer)
        target = fragments.get_version(fragment, query.get("number"))
        impact = rollouts.measure_impact(request.actor, target, query["environment"])
        return Response(FragmentImpactSerializer(impact).data)


class NewRolloutSerializer(BodySerializer, UsesQuerySerializer):
    fragment = TextField()
    reason = TextField()


class RolloutSerializer(serializers.ModelSerializer):
    fragment = serializers.CharField(source="fragment_version")
    author = serializers.CharField()

    class Meta:
        model = Rollout
        fields = ["id", "fragment", "environment", "reason", "author", "created_at"]


class OutcomeSerializer(serializers.Serializer):
    prefix = serializers.CharField()
    change = serializers.IntegerField(source="change.pk", allow_null=True)
    refusal = serializers.CharField(help_text="Empty if it was done.")


class RolloutStepSerializer(serializers.Serializer):
    rollout = RolloutSerializer()
    outcomes = OutcomeSerializer(many=True)


def _respond_with_step(
    rollout: Rollout, outcomes: list[rollouts.RolloutOutcome], status: int = 200
) -> Response:
    return Response(RolloutStepSerializer({"rollout": rollout, "outcomes": outcomes}).data, status)


class RolloutListView(ApiView):
    @describe_call("list_rollouts", RolloutSerializer(many=True))
    def get(self, request: ApiRequest) -> Response:
        """`GET /changes?rollout=ID` lists one's changes."""
        return self.page(rollouts.list_rollouts(request.actor), RolloutSerializer)

    @describe_call("start_rollout", RolloutStepSerializer, body=NewRolloutSerializer, status=201)
    def post(self, request: ApiRequest) -> Response:
        given = self.body(NewRolloutSerializer)
        fragment = access.get_fragment(request.actor, given.pop("fragment"))
        target = fragments.get_version(fragment, given.pop("number", None))
        return _respond_with_step(
            *rollouts.start_rollout(actor=request.actor, target=target, **given), 201
        )


class ApproveRolloutView(ApiView):
    @describe_call("approve_rollout", RolloutStepSerializer, body=CommentSerializer)
    def post(self, request: ApiRequest, id: int) -> Response:
        rollout, given = rollouts.get_rollout(request.actor, id), self.body(CommentSerializer)
        return _respond_with_step(
            rollout, rollouts.approve_rollout(actor=request.actor, rollout=rollout, **given)
        )


class ReleaseRolloutView(ApiView):
    @describe_call("release_rollout", RolloutStepSerializer)
    def post(self, request: ApiRequest, id: int) -> Response:
        rollout = rollouts.get_rollout(request.actor, id)
        return _respond_with_step(
            rollout, rollouts.release_rollout(actor=request.actor, rollout=rollout)
        )
