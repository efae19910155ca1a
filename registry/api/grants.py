"""Grants on a prefix or a fragment."""

from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema, extend_schema_view
from rest_framework import serializers
from rest_framework.response import Response

from registry import access
from registry.access import Action
from registry.api.base import ApiRequest, ApiViewSet, BodySerializer, TextField, find_row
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


class PrefixGrantViewSet(ApiViewSet):
    def get_subject(self, name: str, action: Action) -> Owned:
        return access.get_prefix(self.request.actor, name, action)

    @describe_call("prefixes_grants_retrieve", GrantSerializer(many=True))
    def list(self, request: ApiRequest, name: str) -> Response:
        grants = self.get_subject(name, Action.VIEW).grants
        return self.paginate(grants.select_related("user", "team"), GrantSerializer)

    @describe_call(None, GrantSerializer, body=NewGrantSerializer, status=201)
    def create(self, request: ApiRequest, name: str) -> Response:
        subject = self.get_subject(name, Action.MANAGE)
        data = self.parse_body(NewGrantSerializer)
        data["user"] = find_row(User.objects.all(), "user", username=data.get("user"))
        data["team"] = find_row(Team.objects.all(), "team", name=data.get("team"))
        grant = ownership.grant_role(actor=request.actor, subject=subject, **data)
        return Response(GrantSerializer(grant).data, 201)

    @describe_call(None, None, status=204)
    def destroy(self, request: ApiRequest, name: str, id: int) -> Response:
        grant = get_object_or_404(self.get_subject(name, Action.MANAGE).grants, pk=id)
        ownership.revoke_grant(actor=request.actor, grant=grant)
        return Response(status=204)


@extend_schema_view(list=extend_schema(operation_id="fragments_grants_retrieve"))
class FragmentGrantViewSet(PrefixGrantViewSet):
    def get_subject(self, name: str, action: Action) -> Owned:
        return access.get_fragment(self.request.actor, name, action)
