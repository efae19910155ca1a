"""Changes and their way through the gate."""

from collections.abc import Callable

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers
from rest_framework.response import Response

from registry import access
from registry.api.base import ApiRequest, ApiView, BodySerializer, TextField, find_row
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
    """Takes a change from `gate.detailed`."""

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
    base = TextField(
        required=False, help_text="By default the version's own base, or what is live."
    )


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


def _respond_with_change(change: Change, status: int = 200) -> Response:
    return Response(ChangeSerializer(gate.load_state(change).change).data, status)


class ChangeListView(ApiView):
    @describe_call("list_changes", ChangeSerializer(many=True), query=ChangeQuerySerializer)
    def get(self, request: ApiRequest) -> Response:
        query = {key: value for key, value in self.query(ChangeQuerySerializer).items() if value}
        if query.pop("waiting", False):
            query["pk__in"] = [
                state.change.pk for state in gate.list_awaiting_review(request.actor)
            ]
        return self.page(
            gate.prefetch_details(access.list_changes(request.actor).filter(**query)),
            ChangeSerializer,
        )

    @describe_call("propose", ChangeSerializer, body=NewChangeSerializer, status=201)
    def post(self, request: ApiRequest) -> Response:
        """Repeating a proposal that is still open answers with the same change."""
        given = self.body(NewChangeSerializer)
        given["version"] = version = versions.get_version(request.actor, given["version"])
        given["base"] = find_row(version.prefix.versions.all(), "base", digest=given.get("base"))
        return _respond_with_change(changes.propose_change(actor=request.actor, **given)[0], 201)


class ChangeDetailView(ApiView):
    @describe_call("get_change", ChangeSerializer)
    def get(self, request: ApiRequest, id: int) -> Response:
        return _respond_with_change(changes.get_change(request.actor, id))


class ReviewView(ApiView):
    def review(
        self, pk: int, shape: type[CommentSerializer], write: Callable[..., Review]
    ) -> Response:
        change = changes.get_change(self.request.actor, pk)
        write(actor=self.request.actor, change=change, **self.body(shape))
        return _respond_with_change(change)


class ApproveView(ReviewView):
    @describe_call("approve", ChangeSerializer, body=ApprovalSerializer)
    def post(self, request: ApiRequest, id: int) -> Response:
        return self.review(id, ApprovalSerializer, reviews.approve_change)


class RejectView(ReviewView):
    @describe_call("reject", ChangeSerializer, body=CommentSerializer)
    def post(self, request: ApiRequest, id: int) -> Response:
        return self.review(id, CommentSerializer, reviews.reject_change)


class CommentView(ReviewView):
    @describe_call("comment", ChangeSerializer, body=CommentSerializer)
    def post(self, request: ApiRequest, id: int) -> Response:
        return self.review(id, CommentSerializer, reviews.add_comment)


class RebaseView(ApiView):
    @describe_call("rebase", ChangeSerializer)
    def post(self, request: ApiRequest, id: int) -> Response:
        return _respond_with_change(
            changes.rebase_change(actor=request.actor, change=changes.get_change(request.actor, id))
        )


class ReleaseChangeView(ApiView):
    @describe_call("release", ReleaseSerializer, body=NewReleaseSerializer, status=201)
    def post(self, request: ApiRequest, id: int) -> Response:
        """A 409 lists what is missing."""
        change = changes.get_change(request.actor, id)
        release = releases.release_change(
            actor=request.actor, change=change, **self.body(NewReleaseSerializer)
        )
        return Response(ReleaseSerializer(release).data, 201)
