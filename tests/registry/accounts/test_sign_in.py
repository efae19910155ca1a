from urllib.parse import urlsplit

import oidc_provider_mock
import pytest
import requests
from django.contrib.auth import get_user
from django.core.management import CommandError, call_command
from django.test import Client

from registry import access
from registry.access import Actor
from registry.accounts import users
from registry.management.commands import changepassword
from registry.models import AuditEntry, User

PASSWORD = "a long enough password"


@pytest.fixture(scope="module")
def provider_url():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AUTHLIB_INSECURE_TRANSPORT", "1")
        with oidc_provider_mock.run_server_in_thread() as server:
            yield f"http://localhost:{server.server_port}"


@pytest.fixture
def sign_in(provider_url, settings, db):
    """Goes to the provider and back as somebody with these claims."""
    app = {"provider_id": "sso", "client_id": "registry", "secret": "s", "name": "SSO"}
    app["settings"] = {"server_url": provider_url}
    settings.SOCIALACCOUNT_PROVIDERS = {
        "openid_connect": {"OAUTH_PKCE_ENABLED": True, "APPS": [app]}
    }

    def sign_in(subject, client=None, **claims):
        requests.put(f"{provider_url}/users/{subject}", json=claims).raise_for_status()
        client, process = (client, "connect") if client else (Client(), "login")
        there = client.post("/accounts/oidc/sso/login/", {"process": process})["Location"]
        back = requests.post(there, {"sub": subject}, allow_redirects=False).headers["Location"]
        client.get("/accounts/oidc/sso/login/callback/?" + urlsplit(back).query)
        return get_user(client)

    return sign_in


def test_a_new_account_is_a_member_with_no_grants(cast, sign_in):
    user = sign_in(
        "1", preferred_username="newcomer", email="newcomer@example.com", groups=["platform"]
    )
    assert (user.username, user.role, user.has_usable_password()) == ("newcomer", "member", False)
    assert not access.list_prefixes(Actor(user)).exists()
    assert AuditEntry.objects.get(action="user.created").data["user"] == "newcomer"


def test_teams_follow_their_groups_at_each_sign_in(cast, sign_in):
    users.save_team(actor=cast.admin.actor, name="platform", group="eng-platform")
    user = sign_in("2", preferred_username="joiner", groups=["eng-platform", "other"])
    assert list(access.list_prefixes(Actor(user))) == [cast.prefix]
    by_hand = users.save_team(actor=cast.admin.actor, name="by-hand", members=[user])
    assert sign_in("2", preferred_username="joiner", groups=[]) == user
    assert list(user.teams.all()) == [by_hand]
    assert cast.team.members.get() == cast.owner.user


def test_a_matching_name_or_email_does_not_take_over_an_account(cast, sign_in):
    assert sign_in("3", preferred_username="admin").role == "member"
    assert sign_in("4", email="admin@example.com", email_verified=True) != cast.admin.user


def test_a_deactivated_account_stays_out(cast, sign_in):
    users.update_user(
        actor=cast.admin.actor, user=sign_in("5", preferred_username="leaver"), is_active=False
    )
    assert sign_in("5", preferred_username="leaver").is_anonymous


def with_password(password):
    client = Client()
    client.post("/accounts/login/", {"login": "owner", "password": password})
    return client


def test_linking_and_unlinking_an_identity_are_recorded(cast, sign_in):
    users.update_user(actor=cast.admin.actor, user=cast.owner.user, password=PASSWORD)
    client = with_password(PASSWORD)
    sign_in("6", client)
    assert sign_in("6") == cast.owner.user
    client.post("/accounts/3rdparty/", {"account": cast.owner.user.socialaccount_set.get().pk})
    assert [str(entry) for entry in AuditEntry.objects.all()[:2]] == [
        f"owner {verb} the single sign-on identity 6" for verb in ("unlinked", "linked")
    ]


def test_changepassword_is_recorded_and_gives_no_agent_a_password(cast, monkeypatch):
    monkeypatch.setattr(changepassword, "getpass", lambda prompt: PASSWORD)
    call_command("changepassword", "owner")
    assert get_user(with_password(PASSWORD)) == cast.owner.user
    assert str(AuditEntry.objects.first()) == "(system) changed owner: password changed"
    for name, fault in (("agent", "has no password"), ("nobody", "no account")):
        with pytest.raises(CommandError, match=fault):
            call_command("changepassword", name)


def test_password_sign_in_is_rate_limited(cast):
    users.update_user(actor=cast.admin.actor, user=cast.owner.user, password=PASSWORD)
    assert get_user(with_password(PASSWORD)) == cast.owner.user
    assert all(get_user(with_password("wrong")).is_anonymous for _ in range(5))
    assert get_user(with_password(PASSWORD)).is_anonymous


def test_changing_a_password_is_recorded_without_it(cast):
    users.update_user(actor=cast.admin.actor, user=cast.owner.user, password=PASSWORD)
    new = "another long password"
    form = {"oldpassword": PASSWORD, "password1": new, "password2": new}
    with_password(PASSWORD).post("/accounts/password/change/", form)
    assert User.objects.get(username="owner").check_password(new)
    assert str(AuditEntry.objects.first()) == "owner changed their password"
    assert "long" not in str(list(AuditEntry.objects.values()))
