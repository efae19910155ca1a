import io
from datetime import timedelta

import pytest
from django.core.management import CommandError, call_command
from django.forms import model_to_dict

from registry import clock
from registry.access import Actor
from registry.accounts import tokens
from registry.errors import Forbidden
from registry.models import AuditEntry, Token, User
from tests.support.cast import Api, Person

LIVE = "/prefixes/support/environments/production"


def command(*arguments):
    call_command("token", *arguments, stdout=(out := io.StringIO()))
    return out.getvalue()


def status(secret):
    return Api(headers={"Authorization": f"Bearer {secret}"}).get(LIVE).status_code


def test_the_command_prints_only_a_token_and_creates_the_account(cast):
    cast.release("a")
    [secret] = command("bot", "--role", "agent", "--prefix", "support").splitlines()
    token = Token.objects.get(user__username="bot")
    assert (token.user.role, token.prefixes, token.environments) == (
        "agent",
        ["support"],
        ["production"],
    )
    assert not token.user.has_usable_password()
    assert (status(secret), status(secret[:-1]), status("é")) == (200, 401, 401)


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        (["viewer", "--role", "admin"], 1),
        (["a b", "--role", "member"], 2),
        (["bot", "--role", "agent", "--prefix", "a/b"], 2),
        (["bot", "--role", "agent", "--days", "0"], 2),
    ],
)
def test_the_command_refuses_without_changing_accounts(cast, arguments, code):
    before = list(User.objects.values_list("username", "role"))
    with pytest.raises(CommandError) as raised:
        command(*arguments)
    assert raised.value.returncode == code
    assert list(User.objects.values_list("username", "role")) == before


def test_createsuperuser_makes_an_admin(db):
    call_command("createsuperuser", username="root", email="", interactive=False, verbosity=0)
    assert User.objects.get().role == "admin"
    assert AuditEntry.objects.get().data == {"user": "root", "role": "admin"}


def test_a_secret_is_shown_once_and_stored_nowhere(cast):
    issued = cast.admin.api.post("/tokens", {"user": "agent", "prefixes": ["support"]}).json()
    kept = [*map(model_to_dict, AuditEntry.objects.all()), *Token.objects.values()]
    assert issued["secret"] not in f"{kept}{cast.admin.api.get('/tokens').content}"
    assert issued["secret"].startswith(issued["hint"])


def test_an_agent_token_must_name_its_prefixes(cast):
    assert cast.admin.api.post("/tokens", {"user": "agent"}).json()["field"] == "prefixes"


def test_a_token_shows_its_last_use_and_ends_when_revoked_or_expired(cast):
    cast.release("a")
    expiry = clock.now() + timedelta(days=1)
    bot = Person("bot", "agent", prefixes=["support"], expires_at=expiry)
    assert bot.api.get(LIVE).status_code == 200
    assert Token.objects.get(user=bot.user).last_used_at
    with clock.freeze_time(expiry):
        assert status(bot.secret) == 401
    cast.admin.api.delete(f"/tokens/{bot.token.pk}")
    assert status(bot.secret) == 401


def test_a_cached_fetch_is_saved_as_a_use_but_only_now_and_then(cast):
    pk, start = cast.agent.token.pk, clock.now()
    for minutes, saved in ((0, 0), (5, 0), (10, 10)):
        with clock.freeze_time(start + timedelta(minutes=minutes)):
            tokens.record_use([pk])
        assert Token.objects.get(pk=pk).last_used_at == start + timedelta(minutes=saved)


def test_a_member_issues_only_their_own_tokens_and_not_with_a_token(cast):
    token, _ = tokens.issue_token(actor=cast.editor.actor, user=cast.editor.user)
    with pytest.raises(Forbidden):
        tokens.issue_token(actor=cast.editor.actor, user=cast.owner.user)
    with pytest.raises(Forbidden):
        tokens.issue_token(actor=Actor(token.user, token), user=token.user)


def test_the_last_admin_cannot_be_removed_and_an_agent_cannot_become_a_person(cast):
    patch = cast.admin.api.patch
    assert patch("/users/admin", {"role": "member"}).status_code == 409
    assert patch("/users/agent", {"role": "member"}).json()["field"] == "role"
    assert patch("/users/owner", {"password": "short"}).json()["field"] == "password"
    assert cast.admin.api.post("/users", {"username": "OWNER"}).status_code == 409
    assert patch("/users/owner", {"role": "admin"}).status_code == 200
    assert patch("/users/admin", {"is_active": False}).status_code == 200
    assert status(cast.admin.secret) == 401
