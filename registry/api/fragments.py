"""Fragments and their rollouts."""

from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.response import Response

from registry import access
from registry.access import Action
from registry.api.base import ApiRequest, ApiViewSet, BodySerializer, TextField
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


class FragmentViewSet(ApiViewSet):
    lookup_url_kwarg, lookup_value_converter = "name", "str"

    @describe_call("list_fragments", FragmentSerializer(many=True))
    def list(self, request: ApiRequest) -> Response:
        rows = access.list_fragments(request.actor).select_related("owner")
        return self.paginate(rows, FragmentSerializer)

    @describe_call("create_fragment", FragmentSerializer, body=NewOwnedSerializer, status=201)
    def create(self, request: ApiRequest) -> Response:
        data = self.parse_body(NewOwnedSerializer)
        fragment = fragments.create_fragment(actor=request.actor, **data)
        return Response(FragmentSerializer(fragment).data, 201)

    @describe_call("get_fragment", FragmentSerializer)
    def retrieve(self, request: ApiRequest, name: str) -> Response:
        return Response(FragmentSerializer(access.get_fragment(request.actor, name)).data)

    @describe_call("update_fragment", FragmentSerializer, body=OwnedEditSerializer)
    def partial_update(self, request: ApiRequest, name: str) -> Response:
        fragment = access.get_fragment(request.actor, name, Action.MANAGE)
        data = self.parse_body(OwnedEditSerializer)
        fragment = ownership.update_subject(actor=request.actor, subject=fragment, **data)
        return Response(FragmentSerializer(fragment).data)

    @describe_call("list_fragment_versions", FragmentVersionSerializer(many=True))
    @action(["get"], detail=True)
    def versions(self, request: ApiRequest, name: str) -> Response:
        fragment = access.get_fragment(request.actor, name)
        return self.paginate(fragment.versions.select_related("author"), FragmentVersionSerializer)

    @describe_call(
        "save_fragment_version",
        FragmentVersionSerializer,
        body=NewFragmentVersionSerializer,
        status=(200, 201),
    )
    @versions.mapping.post
    def save_version(self, request: ApiRequest, name: str) -> Response:
        fragment = access.get_fragment(request.actor, name, Action.EDIT)
        data = self.parse_body(NewFragmentVersionSerializer)
        version, created = fragments.save_version(actor=request.actor, fragment=fragment, **data)
        return Response(FragmentVersionSerializer(version).data, 201 if created else 200)

    @describe_call("fragment_uses", FragmentImpactSerializer, query=UsesQuerySerializer)
    @action(["get"], detail=True)
    def uses(self, request: ApiRequest, name: str) -> Response:
        """Which prefixes serve the fragment, and what updating each would cost."""
        fragment = access.get_fragment(request.actor, name)
        query = self.parse_query(UsesQuerySerializer)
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


class RolloutViewSet(ApiViewSet):
    @describe_call("list_rollouts", RolloutSerializer(many=True))
    def list(self, request: ApiRequest) -> Response:
        """To list the changes of one rollout, call `GET /changes?rollout=ID`."""
        return self.paginate(rollouts.list_rollouts(request.actor), RolloutSerializer)

    @describe_call("start_rollout", RolloutStepSerializer, body=NewRolloutSerializer, status=201)
    def create(self, request: ApiRequest) -> Response:
        data = self.parse_body(NewRolloutSerializer)
        fragment = access.get_fragment(request.actor, data.pop("fragment"))
        target = fragments.get_version(fragment, data.pop("number", None))
        rollout, outcomes = rollouts.start_rollout(actor=request.actor, target=target, **data)
        return Response(RolloutStepSerializer({"rollout": rollout, "outcomes": outcomes}).data, 201)

    @describe_call("approve_rollout", RolloutStepSerializer, body=CommentSerializer)
    @action(["post"], detail=True)
    def approve(self, request: ApiRequest, id: int) -> Response:
        rollout, data = rollouts.get_rollout(request.actor, id), self.parse_body(CommentSerializer)
        outcomes = rollouts.approve_rollout(actor=request.actor, rollout=rollout, **data)
        return Response(RolloutStepSerializer({"rollout": rollout, "outcomes": outcomes}).data)

    @describe_call("release_rollout", RolloutStepSerializer)
    @action(["post"], detail=True)
    def release(self, request: ApiRequest, id: int) -> Response:
        rollout = rollouts.get_rollout(request.actor, id)
        outcomes = rollouts.release_rollout(actor=request.actor, rollout=rollout)
        return Response(RolloutStepSerializer({"rollout": rollout, "outcomes": outcomes}).data)
