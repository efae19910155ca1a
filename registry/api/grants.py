"""Grants on a prefix or a fragment."""

from django.shortcuts import get_object_or_404
from rest_framework import serializers
from rest_framework.response import Response

from registry import access, ownership
from registry.access import Action
from registry.api.base import ApiView, Input, Request, Text, find
from registry.api.schema import call
from registry.models import Grant, Owned, Team, User


class GrantRecord(serializers.ModelSerializer):
    user = serializers.CharField(allow_null=True)
    team = serializers.CharField(allow_null=True)
    role = serializers.CharField()

    class Meta:
        model = Grant
        fields = ["id", "user", "team", "role", "section"]


class NewGrant(Input):
    user = Text(required=False)
    team = Text(required=False)
    role = Text(help_text="viewer, editor or owner")
    section = Text(required=False, help_text="A system section's name, or `tools`.")


class GrantsView(ApiView):
    on_fragment = False

    def subject(self, name: str, action: Action) -> Owned:
        get = access.get_fragment if self.on_fragment else access.get_prefix
        return get(self.request.actor, name, action)


class Grants(GrantsView):
    @call(None, GrantRecord(many=True))
    def get(self, request: Request, name: str) -> Response:
        grants = self.subject(name, Action.VIEW).grants
        return self.page(grants.select_related("user", "team"), GrantRecord)

    @call(None, GrantRecord, body=NewGrant, status=201)
    def post(self, request: Request, name: str) -> Response:
        subject = self.subject(name, Action.MANAGE)
        given = self.body(NewGrant)
        given["user"] = find(User.objects.all(), "user", username=given.get("user"))
        given["team"] = find(Team.objects.all(), "team", name=given.get("team"))
        grant = ownership.grant(actor=request.actor, subject=subject, **given)
        return Response(GrantRecord(grant).data, 201)


class OneGrant(GrantsView):
    @call(None, None, status=204)
    def delete(self, request: Request, name: str, id: int) -> Response:
        grant = get_object_or_404(self.subject(name, Action.MANAGE).grants, pk=id)
        ownership.revoke(actor=request.actor, grant=grant)
        return Response(status=204)
