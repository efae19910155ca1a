"""Grants on a prefix or a fragment."""

from django.shortcuts import get_object_or_404
from rest_framework import serializers
from rest_framework.response import Response

from registry import access
from registry.access import Action
from registry.api.base import ApiRequest, ApiView, BodySerializer, TextField, find_row
from registry.api.schema import describe_call
from registry.models import Grant, Owned, Team, User
from registry.prompts import ownership


class GrantSerializer(serializers.ModelSerializer):
    user = serializers.CharField(allow_null=True)
    team = serializers.CharField(allow_null=True)
    role = serializers.CharField()

    class Meta:
        model = Grant
        fields = ["id", "user", "team", "role", "section"]


class NewGrantSerializer(BodySerializer):
    user = TextField(required=False)
    team = TextField(required=False)
    role = TextField(help_text="viewer, editor or owner")
    section = TextField(required=False, help_text="A system section's name, or `tools`.")


class GrantsView(ApiView):
    on_fragment = False

    def subject(self, name: str, action: Action) -> Owned:
        get = access.get_fragment if self.on_fragment else access.get_prefix
        return get(self.request.actor, name, action)


class GrantListView(GrantsView):
    @describe_call(None, GrantSerializer(many=True))
    def get(self, request: ApiRequest, name: str) -> Response:
        grants = self.subject(name, Action.VIEW).grants
        return self.page(grants.select_related("user", "team"), GrantSerializer)

    @describe_call(None, GrantSerializer, body=NewGrantSerializer, status=201)
    def post(self, request: ApiRequest, name: str) -> Response:
        subject = self.subject(name, Action.MANAGE)
        given = self.body(NewGrantSerializer)
        given["user"] = find_row(User.objects.all(), "user", username=given.get("user"))
        given["team"] = find_row(Team.objects.all(), "team", name=given.get("team"))
        grant = ownership.grant_role(actor=request.actor, subject=subject, **given)
        return Response(GrantSerializer(grant).data, 201)


class GrantDetailView(GrantsView):
    @describe_call(None, None, status=204)
    def delete(self, request: ApiRequest, name: str, id: int) -> Response:
        grant = get_object_or_404(self.subject(name, Action.MANAGE).grants, pk=id)
        ownership.revoke_grant(actor=request.actor, grant=grant)
        return Response(status=204)
