"""Accounts, teams and tokens."""

from rest_framework import serializers
from rest_framework.generics import get_object_or_404
from rest_framework.response import Response

from registry import access
from registry.accounts import tokens
from registry.accounts import users as accounts
from registry.api.base import (
    AdminOnlyView,
    ApiRequest,
    ApiView,
    BodySerializer,
    TextField,
    find_row,
)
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


class UserListView(AdminOnlyView):
    @describe_call("list_users", UserSerializer(many=True))
    def get(self, request: ApiRequest) -> Response:
        return self.page(User.objects.all(), UserSerializer)

    @describe_call("create_user", UserSerializer, body=NewUserSerializer, status=201)
    def post(self, request: ApiRequest) -> Response:
        user = accounts.create_user(actor=request.actor, **self.body(NewUserSerializer))
        return Response(UserSerializer(user).data, 201)


class UserDetailView(AdminOnlyView):
    @describe_call("update_user", UserSerializer, body=UserEditSerializer)
    def patch(self, request: ApiRequest, name: str) -> Response:
        user = get_object_or_404(User, username=name)
        user = accounts.update_user(actor=request.actor, user=user, **self.body(UserEditSerializer))
        return Response(UserSerializer(user).data)


class TeamSerializer(serializers.ModelSerializer):
    members = serializers.StringRelatedField(many=True)  # type: ignore[var-annotated]

    class Meta:
        model = Team
        fields = ["name", "members", "group"]


class TeamEditSerializer(BodySerializer):
    members = serializers.ListField(child=TextField(), required=False, max_length=10_000)
    group = TextField(required=False)


class TeamListView(AdminOnlyView):
    @describe_call("list_teams", TeamSerializer(many=True))
    def get(self, request: ApiRequest) -> Response:
        return self.page(Team.objects.prefetch_related("members"), TeamSerializer)


class TeamDetailView(AdminOnlyView):
    @describe_call("save_team", TeamSerializer, body=TeamEditSerializer)
    def put(self, request: ApiRequest, name: str) -> Response:
        given = self.body(TeamEditSerializer)
        if "members" in given:
            users = User.objects.all()
            given["members"] = [
                find_row(users, "members", username=each) for each in given["members"]
            ]
        team = accounts.save_team(actor=request.actor, name=name, **given)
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


class TokenListView(ApiView):
    @describe_call("list_tokens", TokenSerializer(many=True))
    def get(self, request: ApiRequest) -> Response:
        return self.page(tokens.list_tokens(request.actor), TokenSerializer)

    @describe_call("issue_token", IssuedTokenSerializer, body=NewTokenSerializer, status=201)
    def post(self, request: ApiRequest) -> Response:
        access.require_admin(request.actor, "issue tokens through the API")
        given = self.body(NewTokenSerializer)
        given["user"] = find_row(User.objects.all(), "user", username=given["user"])
        token, secret = tokens.issue_token(actor=request.actor, **given)
        return Response({**TokenSerializer(token).data, "secret": secret}, 201)


class TokenDetailView(ApiView):
    @describe_call("revoke_token", None, status=204)
    def delete(self, request: ApiRequest, id: int) -> Response:
        tokens.revoke_token(actor=request.actor, token=tokens.get_token(request.actor, id))
        return Response(status=204)
