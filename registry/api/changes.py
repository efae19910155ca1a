"""Changes and their way through the gate."""

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.response import Response

from registry import access
from registry.api.base import ApiRequest, ApiViewSet, BodySerializer, TextField, find_row
from registry.api.releases import ReleaseSerializer
from registry.api.schema import describe_call
from registry.api.versions import make_id_field
from registry.models import Change, Review
from registry.prompts import versions
from registry.releasing import changes, gate, releases, reviews


class ReviewSerializer(serializers.ModelSerializer):
    user = serializers.CharField()

    class Meta:
        model = Review
        fields = ["user", "verdict", "comment", "revision", "created_at"]


class RequiredApprovalSerializer(serializers.Serializer):
    of = serializers.CharField()
    approvers = serializers.ListField(child=serializers.CharField())
    given_by = serializers.CharField(allow_null=True)


class GateSerializer(serializers.Serializer):
    open = serializers.BooleanField(source="is_open")
    missing = serializers.ListField(child=serializers.CharField())
    needs_rebase = serializers.BooleanField()
    approvals = RequiredApprovalSerializer(many=True)


class ChangeSerializer(serializers.ModelSerializer):
    """A proposal to release a version, with the state of its gate."""

    prefix = serializers.CharField()
    environment = serializers.CharField()
    version = make_id_field("version")
    version_number = serializers.IntegerField(source="version.number")
    base = make_id_field("base", allow_null=True)
    status = serializers.CharField()
    author = serializers.CharField()
    reviews = ReviewSerializer(many=True)
    gate = serializers.SerializerMethodField()

    class Meta:
        model = Change
        fields = ["id", "status", "prefix", "environment", "version", "version_number", "base"]
        fields += ["canary", "reason", "author", "revision", "touched", "checks", "forecast"]
        fields += ["gate", "reviews", "rollout", "created_at"]

    @extend_schema_field(GateSerializer)
    def get_gate(self, change: Change) -> object:
        return GateSerializer(gate.evaluate_change(change)).data


class NewChangeSerializer(BodySerializer):
    version = TextField()
    environment = TextField()
    reason = TextField()
    canary = serializers.IntegerField(required=False, help_text="A percentage.")
    base = TextField(required=False, help_text="By default the version's base, or what is live.")


class ChangeQuerySerializer(serializers.Serializer):
    prefix = TextField(source="environment__prefix__name", required=False)
    environment = TextField(source="environment__name", required=False)
    status = serializers.ChoiceField(Change.Status.values, required=False)
    rollout = serializers.IntegerField(required=False, min_value=1, max_value=2**31 - 1)
    waiting = serializers.BooleanField(default=False, help_text="Only those that await you.")


class CommentSerializer(BodySerializer):
    comment = TextField(default="")


class ApprovalSerializer(CommentSerializer):
    revision = serializers.IntegerField(required=False, help_text="The revision that you read.")


class NewReleaseSerializer(BodySerializer):
    override = TextField(default="", help_text="An admin's reason for passing a closed gate.")
    canary = serializers.IntegerField(required=False, help_text="By default, what was proposed.")


def _respond(change: Change, status: int = 200) -> Response:
    return Response(ChangeSerializer(gate.load_state(change).change).data, status)


class ChangeViewSet(ApiViewSet):
    @describe_call("list_changes", ChangeSerializer(many=True), query=ChangeQuerySerializer)
    def list(self, request: ApiRequest) -> Response:
        query = self.parse_query(ChangeQuerySerializer)
        filters = {key: value for key, value in query.items() if value}
        if filters.pop("waiting", False):
            states = gate.list_awaiting_review(request.actor)
            filters["pk__in"] = [state.change.pk for state in states]
        rows = access.list_changes(request.actor).filter(**filters)
        return self.paginate(gate.prefetch_details(rows), ChangeSerializer)

    @describe_call("propose", ChangeSerializer, body=NewChangeSerializer, status=201)
    def create(self, request: ApiRequest) -> Response:
        """Repeating a proposal that is still open answers with the same change."""
        data = self.parse_body(NewChangeSerializer)
        data["version"] = version = versions.get_version(request.actor, data["version"])
        data["base"] = find_row(version.prefix.versions.all(), "base", digest=data.get("base"))
        return _respond(changes.propose_change(actor=request.actor, **data), 201)

    @describe_call("get_change", ChangeSerializer)
    def retrieve(self, request: ApiRequest, id: int) -> Response:
        return _respond(changes.get_change(request.actor, id))

    @describe_call("approve", ChangeSerializer, body=ApprovalSerializer)
    @action(["post"], detail=True)
    def approve(self, request: ApiRequest, id: int) -> Response:
        change, data = changes.get_change(request.actor, id), self.parse_body(ApprovalSerializer)
        return _respond(reviews.approve_change(actor=request.actor, change=change, **data).change)

    @describe_call("reject", ChangeSerializer, body=CommentSerializer)
    @action(["post"], detail=True)
    def reject(self, request: ApiRequest, id: int) -> Response:
        change, data = changes.get_change(request.actor, id), self.parse_body(CommentSerializer)
        return _respond(reviews.reject_change(actor=request.actor, change=change, **data).change)

    @describe_call("comment", ChangeSerializer, body=CommentSerializer)
    @action(["post"], detail=True)
    def comment(self, request: ApiRequest, id: int) -> Response:
        change, data = changes.get_change(request.actor, id), self.parse_body(CommentSerializer)
        return _respond(reviews.add_comment(actor=request.actor, change=change, **data).change)

    @describe_call("rebase", ChangeSerializer)
    @action(["post"], detail=True)
    def rebase(self, request: ApiRequest, id: int) -> Response:
        change = changes.get_change(request.actor, id)
        return _respond(changes.rebase_change(actor=request.actor, change=change))

    @describe_call("release", ReleaseSerializer, body=NewReleaseSerializer, status=201)
    @action(["post"], detail=True)
    def release(self, request: ApiRequest, id: int) -> Response:
        """A 409 lists what is missing."""
        change, data = changes.get_change(request.actor, id), self.parse_body(NewReleaseSerializer)
        release = releases.release_change(actor=request.actor, change=change, **data)
        return Response(ReleaseSerializer(release).data, 201)
