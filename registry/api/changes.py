"""Changes and their way through the gate."""

from collections.abc import Callable

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers
from rest_framework.response import Response

from registry import access, changes, gate, releases, reviews, versions
from registry.api.base import ApiView, Input, Request, Text, find
from registry.api.releases import ReleaseRecord
from registry.api.schema import call
from registry.api.versions import version_id
from registry.models import Change, Review


class ReviewRecord(serializers.ModelSerializer):
    user = serializers.CharField()

    class Meta:
        model = Review
        fields = ["user", "verdict", "comment", "revision", "created_at"]


class NeededApproval(serializers.Serializer):
    of = serializers.CharField()
    approvers = serializers.ListField(child=serializers.CharField())
    given_by = serializers.CharField(allow_null=True)


class GateState(serializers.Serializer):
    open = serializers.BooleanField(source="is_open")
    missing = serializers.ListField(child=serializers.CharField())
    needs_rebase = serializers.BooleanField()
    approvals = NeededApproval(many=True)


class ChangeState(serializers.ModelSerializer):
    """Takes a change from `gate.detailed`."""

    prefix = serializers.CharField()
    environment = serializers.CharField()
    version = version_id("version")
    version_number = serializers.IntegerField(source="version.number")
    base = version_id("base", allow_null=True)
    status = serializers.CharField()
    author = serializers.CharField()
    reviews = ReviewRecord(many=True)
    gate = serializers.SerializerMethodField()

    class Meta:
        model = Change
        fields = ["id", "status", "prefix", "environment", "version", "version_number", "base"]
        fields += ["canary", "reason", "author", "revision", "touched", "checks", "forecast"]
        fields += ["gate", "reviews", "rollout", "created_at"]

    @extend_schema_field(GateState)
    def get_gate(self, change: Change) -> object:
        return GateState(gate.judge(change)).data


class NewChange(Input):
    version = Text()
    environment = Text()
    reason = Text()
    canary = serializers.IntegerField(required=False, help_text="A percentage.")
    base = Text(required=False, help_text="By default the version's own base, or what is live.")


class ChangesQuery(serializers.Serializer):
    prefix = Text(source="environment__prefix__name", required=False)
    environment = Text(source="environment__name", required=False)
    status = serializers.ChoiceField(Change.Status.values, required=False)
    rollout = serializers.IntegerField(required=False, min_value=1, max_value=2**31 - 1)
    waiting = serializers.BooleanField(default=False, help_text="Only those that await you.")


class Comment(Input):
    comment = Text(default="")


class Approval(Comment):
    revision = serializers.IntegerField(required=False, help_text="The revision that you read.")


class NewRelease(Input):
    override = Text(default="", help_text="An admin's reason for passing a closed gate.")
    canary = serializers.IntegerField(required=False, help_text="By default, what was proposed.")


def _shown(change: Change, status: int = 200) -> Response:
    return Response(ChangeState(gate.state(change).change).data, status)


class Changes(ApiView):
    @call("list_changes", ChangeState(many=True), query=ChangesQuery)
    def get(self, request: Request) -> Response:
        query = {key: value for key, value in self.query(ChangesQuery).items() if value}
        if query.pop("waiting", False):
            query["pk__in"] = [state.change.pk for state in gate.waiting_for(request.actor)]
        return self.page(gate.detailed(access.changes(request.actor).filter(**query)), ChangeState)

    @call("propose", ChangeState, body=NewChange, status=201)
    def post(self, request: Request) -> Response:
        """Repeating a proposal that is still open answers with the same change."""
        given = self.body(NewChange)
        given["version"] = version = versions.get(request.actor, given["version"])
        given["base"] = find(version.prefix.versions.all(), "base", digest=given.get("base"))
        return _shown(changes.propose(actor=request.actor, **given)[0], 201)


class OneChange(ApiView):
    @call("get_change", ChangeState)
    def get(self, request: Request, id: int) -> Response:
        return _shown(changes.get(request.actor, id))


class ReviewView(ApiView):
    def review(self, pk: int, shape: type[Comment], write: Callable[..., Review]) -> Response:
        change = changes.get(self.request.actor, pk)
        write(actor=self.request.actor, change=change, **self.body(shape))
        return _shown(change)


class Approve(ReviewView):
    @call("approve", ChangeState, body=Approval)
    def post(self, request: Request, id: int) -> Response:
        return self.review(id, Approval, reviews.approve)


class Reject(ReviewView):
    @call("reject", ChangeState, body=Comment)
    def post(self, request: Request, id: int) -> Response:
        return self.review(id, Comment, reviews.reject)


class AddComment(ReviewView):
    @call("comment", ChangeState, body=Comment)
    def post(self, request: Request, id: int) -> Response:
        return self.review(id, Comment, reviews.comment)


class Rebase(ApiView):
    @call("rebase", ChangeState)
    def post(self, request: Request, id: int) -> Response:
        return _shown(changes.rebase(actor=request.actor, change=changes.get(request.actor, id)))


class ReleaseChange(ApiView):
    @call("release", ReleaseRecord, body=NewRelease, status=201)
    def post(self, request: Request, id: int) -> Response:
        """A 409 lists what is missing."""
        change = changes.get(request.actor, id)
        release = releases.release(actor=request.actor, change=change, **self.body(NewRelease))
        return Response(ReleaseRecord(release).data, 201)
