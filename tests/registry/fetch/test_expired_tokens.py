from datetime import timedelta

import pytest

from registry import clock
from registry.access import SYSTEM
from registry.accounts import tokens
from registry.models import AuditEntry, Delivery, Grant, Token
from registry.notifications import destinations
from tests.support.cast import Person, at_once

LIVE = "/prefixes/support/environments/production"


def expired(name="bot", role="agent", prefixes=("support",)):
    with clock.freeze_time(past := clock.now() - timedelta(days=2)):
        person = Person(name, role, prefixes=prefixes, expires_at=past + timedelta(days=1))
        assert person.token.status == "active"
    return person


def refusal(response):
    assert response.status_code == 401
    return response.json()["code"]


def alerts():
    sent = Delivery.objects.filter(event="watch.token_expired")
    return sorted(sent.values_list("prefix__name", "recipient"))


@pytest.mark.parametrize("path", [LIVE, "/versions/{}", "/prefixes/support/versions/1"])
def test_each_kind_of_fetch_alerts_once_and_later_polls_only_read(
    cast, path, django_assert_num_queries
):
    path, bot = path.format(cast.release("a").version.digest), expired()
    to = {"channel": "email", "address": "ops@example.com", "events": ["watch"]}
    destinations.create_destination(actor=SYSTEM, name="on-call", **to)

    assert refusal(bot.api.get(path)) == "token_expired"
    with django_assert_num_queries(2):
        assert refusal(bot.api.get(path)) == "token_expired"

    assert alerts() == [("support", "on-call"), ("support", "owner@example.com")]
    assert "bot no longer hears of rollbacks of support" in Delivery.objects.first().subject
    assert bot.secret not in str(list(Delivery.objects.values()))
    assert Token.objects.get(user=bot.user).last_used_at


def test_each_token_and_prefix_has_its_own_alert(cast):
    cast.add_prefix("billing")
    cast.add_prefix("unused")
    for bot in (expired("one", prefixes=["*"]), expired("two", prefixes=["*"])):
        for name in ("support", "billing", "support"):
            bot.api.get(LIVE.replace("support", name))
    assert [name for name, _ in alerts()] == ["billing", "billing", "support", "support"]


def test_a_prefix_out_of_scope_alerts_nobody_and_looks_like_one_that_does_not_exist(cast):
    version = cast.release("a", prefix=cast.add_prefix("billing")).version.digest
    paths = [LIVE.replace("support", name) for name in ("billing", "nothing", "a%00")]
    api = expired().api
    answers = [api.get(path) for path in [*paths, f"/versions/{version}", "/versions/%00"]]
    assert {refusal(answer) for answer in answers} == {"authentication_failed"}
    assert len({answer.content for answer in answers}) == 1
    assert alerts() == []


def test_an_expired_token_can_do_nothing(cast):
    api = expired("root", "admin", ["*"]).api
    for answer in (api.post("/usage", []), api.get("/tokens"), api.put(LIVE, {"protected": False})):
        assert refusal(answer) == "token_expired"
    assert alerts() == []


@pytest.mark.parametrize("ending", ["revoked", "deactivated", "grant removed"])
def test_a_decision_to_end_access_outranks_the_expiry(cast, ending):
    person = expired(role="member")
    grant = Grant.objects.create(prefix=cast.prefix, user=person.user, role="viewer")
    assert refusal(person.api.get(LIVE)) == "token_expired"
    if ending == "revoked":
        tokens.revoke_token(actor=cast.admin.actor, token=person.token)
    elif ending == "deactivated":
        cast.admin.api.patch("/users/bot", {"is_active": False})
    else:
        grant.delete()
    assert refusal(person.api.get(LIVE)) == "authentication_failed"


@pytest.mark.django_db(transaction=True)
def test_a_fleet_that_meets_the_expiry_at_once_alerts_once(cast):
    bot = expired()
    assert set(at_once(*[lambda: refusal(bot.api.get(LIVE))] * 6)) == {"token_expired"}
    assert alerts() == [("support", "owner@example.com")]
    assert AuditEntry.objects.filter(action="token.expired").count() == 1


def test_the_alert_is_listed_and_is_on_the_overview_while_the_agent_still_asks(cast, client):
    bot, now = expired(), clock.now()
    client.force_login(cast.owner.user)

    for days, listed in [(0, 1), (1, 1), (3, 2)]:
        with clock.freeze_time(now + timedelta(days=days)):
            bot.api.get(LIVE)
            rows = cast.owner.api.get("/alerts").json()["results"]
            assert [row["kind"] for row in rows] == ["token_expired"] * listed
            assert client.get("/admin/").text.count("bot no longer hears of rollbacks") == 1
