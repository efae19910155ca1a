"""Accounts, teams and tokens."""

from rest_framework import serializers
from rest_framework.generics import get_object_or_404
from rest_framework.response import Response

from registry import access, accounts, tokens
from registry.api.base import AdminView, ApiView, Input, Request, Text, find
from registry.api.schema import call
from registry.models import Team, Token, User


class Account(serializers.ModelSerializer):
    role = serializers.CharField()

    class Meta:
        model = User
        fields = ["username", "role", "email", "is_active"]


class AccountFields(Input):
    role = Text(required=False, help_text="admin, member or agent")
    email = Text(required=False)
    password = Text(required=False)


class NewAccount(AccountFields):
    username = Text()


class AccountEdit(AccountFields):
    is_active = serializers.BooleanField(required=False)


class Users(AdminView):
    @call("list_users", Account(many=True))
    def get(self, request: Request) -> Response:
        return self.page(User.objects.all(), Account)

    @call("create_user", Account, body=NewAccount, status=201)
    def post(self, request: Request) -> Response:
        user = accounts.create_user(actor=request.actor, **self.body(NewAccount))
        return Response(Account(user).data, 201)


class OneUser(AdminView):
    @call("update_user", Account, body=AccountEdit)
    def patch(self, request: Request, name: str) -> Response:
        user = get_object_or_404(User, username=name)
        user = accounts.update_user(actor=request.actor, user=user, **self.body(AccountEdit))
        return Response(Account(user).data)


class TeamRecord(serializers.ModelSerializer):
    members = serializers.StringRelatedField(many=True)  # type: ignore[var-annotated]

    class Meta:
        model = Team
        fields = ["name", "members", "group"]


class TeamEdit(Input):
    members = serializers.ListField(child=Text(), required=False, max_length=10_000)
    group = Text(required=False)


class Teams(AdminView):
    @call("list_teams", TeamRecord(many=True))
    def get(self, request: Request) -> Response:
        return self.page(Team.objects.prefetch_related("members"), TeamRecord)


class OneTeam(AdminView):
    @call("save_team", TeamRecord, body=TeamEdit)
    def put(self, request: Request, name: str) -> Response:
        given = self.body(TeamEdit)
        if "members" in given:
            users = User.objects.all()
            given["members"] = [find(users, "members", username=each) for each in given["members"]]
        team = accounts.save_team(actor=request.actor, name=name, **given)
        return Response(TeamRecord(team).data)


class TokenRecord(serializers.ModelSerializer):
    user = serializers.CharField()
    status = serializers.CharField()

    class Meta:
        model = Token
        exclude = ["digest"]


class IssuedToken(TokenRecord):
    secret = serializers.CharField(help_text="Shown only now.")


class NewToken(Input):
    user = Text()
    label = Text(required=False)  # type: ignore[assignment]
    prefixes = serializers.ListField(child=Text(), required=False)
    environments = serializers.ListField(child=Text(), required=False)
    expires_at = serializers.DateTimeField(required=False)


class Tokens(ApiView):
    @call("list_tokens", TokenRecord(many=True))
    def get(self, request: Request) -> Response:
        return self.page(tokens.visible(request.actor), TokenRecord)

    @call("issue_token", IssuedToken, body=NewToken, status=201)
    def post(self, request: Request) -> Response:
        access.require_admin(request.actor, "issue tokens through the API")
        given = self.body(NewToken)
        given["user"] = find(User.objects.all(), "user", username=given["user"])
        token, secret = tokens.issue(actor=request.actor, **given)
        return Response({**TokenRecord(token).data, "secret": secret}, 201)


class OneToken(ApiView):
    @call("revoke_token", None, status=204)
    def delete(self, request: Request, id: int) -> Response:
        tokens.revoke(actor=request.actor, token=tokens.get(request.actor, id))
        return Response(status=204)
