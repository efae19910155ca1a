"""Accounts, teams and tokens."""

from rest_framework import serializers
from rest_framework.generics import get_object_or_404
from rest_framework.response import Response

from registry import access
from registry.accounts import tokens, users
from registry.api.auth import IsAdmin
from registry.api.base import ApiRequest, ApiViewSet, BodySerializer, TextField, find_row
from registry.api.schema import describe_call
from registry.models import Team, Token, User


class UserSerializer(serializers.ModelSerializer):
    role = serializers.CharField()

    class Meta:
        model = User
        fields = ["username", "role", "email", "is_active"]


class UserFieldsSerializer(BodySerializer):
    role = TextField(required=False, help_text="admin, member or agent")
    email = TextField(required=False)
    password = TextField(required=False)


class NewUserSerializer(UserFieldsSerializer):
    username = TextField()


class UserEditSerializer(UserFieldsSerializer):
    is_active = serializers.BooleanField(required=False)


class UserViewSet(ApiViewSet):
    permission_classes = [IsAdmin]
    lookup_url_kwarg, lookup_value_converter = "name", "str"

    @describe_call("list_users", UserSerializer(many=True))
    def list(self, request: ApiRequest) -> Response:
        return self.paginate(User.objects.all(), UserSerializer)

    @describe_call("create_user", UserSerializer, body=NewUserSerializer, status=201)
    def create(self, request: ApiRequest) -> Response:
        user = users.create_user(actor=request.actor, **self.parse_body(NewUserSerializer))
        return Response(UserSerializer(user).data, 201)

    @describe_call("update_user", UserSerializer, body=UserEditSerializer)
    def partial_update(self, request: ApiRequest, name: str) -> Response:
        user, data = get_object_or_404(User, username=name), self.parse_body(UserEditSerializer)
        user = users.update_user(actor=request.actor, user=user, **data)
        return Response(UserSerializer(user).data)


class TeamSerializer(serializers.ModelSerializer):
    members = serializers.StringRelatedField(many=True)  # type: ignore[var-annotated]

    class Meta:
        model = Team
        fields = ["name", "members", "group"]


class TeamEditSerializer(BodySerializer):
    members = serializers.ListField(child=TextField(), required=False, max_length=10_000)
    group = TextField(required=False)


class TeamViewSet(ApiViewSet):
    permission_classes = [IsAdmin]

    @describe_call("list_teams", TeamSerializer(many=True))
    def list(self, request: ApiRequest) -> Response:
        return self.paginate(Team.objects.prefetch_related("members"), TeamSerializer)

    @describe_call("save_team", TeamSerializer, body=TeamEditSerializer)
    def update(self, request: ApiRequest, name: str) -> Response:
        data, everyone = self.parse_body(TeamEditSerializer), User.objects.all()
        if "members" in data:
            data["members"] = [find_row(everyone, "members", username=n) for n in data["members"]]
        team = users.save_team(actor=request.actor, name=name, **data)
        return Response(TeamSerializer(team).data)


class TokenSerializer(serializers.ModelSerializer):
    user = serializers.CharField()
    status = serializers.CharField()

    class Meta:
        model = Token
        exclude = ["digest"]


class IssuedTokenSerializer(TokenSerializer):
    secret = serializers.CharField(help_text="Shown only now.")


class NewTokenSerializer(BodySerializer):
    user = TextField()
    label = TextField(required=False)  # type: ignore[assignment]
    prefixes = serializers.ListField(child=TextField(), required=False)
    environments = serializers.ListField(child=TextField(), required=False)
    expires_at = serializers.DateTimeField(required=False)


class TokenViewSet(ApiViewSet):
    @describe_call("list_tokens", TokenSerializer(many=True))
    def list(self, request: ApiRequest) -> Response:
        return self.paginate(tokens.list_tokens(request.actor), TokenSerializer)

    @describe_call("issue_token", IssuedTokenSerializer, body=NewTokenSerializer, status=201)
    def create(self, request: ApiRequest) -> Response:
        access.require_admin(request.actor, "issue tokens through the API")
        data = self.parse_body(NewTokenSerializer)
        data["user"] = find_row(User.objects.all(), "user", username=data["user"])
        token, secret = tokens.issue_token(actor=request.actor, **data)
        return Response({**TokenSerializer(token).data, "secret": secret}, 201)

    @describe_call("revoke_token", None, status=204)
    def destroy(self, request: ApiRequest, id: int) -> Response:
        tokens.revoke_token(actor=request.actor, token=tokens.get_token(request.actor, id))
        return Response(status=204)
