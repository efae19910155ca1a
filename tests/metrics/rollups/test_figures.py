from decimal import Decimal

import pytest

from dashboard.components.date_range import DateRange
from dashboard.components.totals import compare_totals
from metrics.rollups import callers
from registry import access, clock
from registry.prompts import fragments
from registry.releasing import rollouts
from tests.support.feed import SONNET, event, minute

CARD = {"input": "2", "output": "10", "read": "0.2", "write": "2.5", "write_long": "4"}


@pytest.mark.parametrize(
    ("counts", "billed_as"),
    [({"uncached": 20_400}, 20_400), ({"read": 20_000}, 2_400), ({"written": 20_000}, 25_400)],
)
def test_a_prefix_is_billed_at_list_a_tenth_or_a_quarter_more(feed, counts, billed_as):
    feed.send(event(**counts))
    per_token = Decimal(3) / 10**6
    assert Decimal(feed.total["cost_usd"]) == billed_as * per_token
    assert Decimal(feed.total["saved_usd"]) == (20_400 - billed_as) * per_token


def test_a_bad_release_and_its_rollback_each_have_their_own_row(feed):
    good = feed.release(0, "You sell tea.")
    clocked = {"system": [{"name": "s", "text": "{{now}} Tea."}], "variables": {"now": "request"}}
    bad = feed.release(10, clocked)
    with clock.freeze_time(minute(20)):
        back = feed.cast.roll_back()
    feed.send(
        event(1, good.version, written=5000),
        event(2, good.version, read=5000),
        *(event(n, bad.version, written=5000) for n in (11, 12)),
        event(21, good.version, written=5000),
        *(event(n, good.version, read=5000) for n in (22, 23)),
    )
    assert feed.column("release", "reuse_rate") == {good.id: 1 / 2, bad.id: 0, back.id: 2 / 3}
    assert feed.column("release", "hit_rate")[back.id] == 10_000 / 16_200
    [variable, release] = sorted(feed.rows(path="/misses"), key=lambda row: row["cause"])[::-1]
    assert (variable["cause"], variable["tokens"]) == ("variable", 10_000)
    assert (release["cause"], release["cost_usd"]) == ("release", "0.0345")


def test_unknown_is_never_zero(feed):
    assert (feed.total["hit_rate"], feed.total["cost_usd"]) == (None, None)
    assert feed.rows("model") == []
    silent = {"model": "acme.m9", "usage": {"prompt_tokens": 900, "completion_tokens": 1}}
    feed.send(event() | silent)
    row = feed.total
    assert (row["unpriced_requests"], row["unreported_requests"]) == (1, 1)
    assert {row[name] for name in ("hit_rate", "reuse_rate", "cost_usd", "saved_usd")} == {None}


def test_avoidable_cost_is_known_only_for_calls_with_a_version_and_cache_counts(feed, client):
    version = feed.release(0, "You sell tea.").version
    silent = {"model": "gpt-4o", "usage": {"prompt_tokens": 9000}}
    feed.send(event(1, uncached=9000, caller="loose"), event(2, version, caller="silent") | silent)
    assert (feed.total["avoidable_usd"], feed.total["unmeasured_requests"]) == (None, 2)
    assert feed.column("caller", "saved_usd") == {"loose": "0", "silent": None}
    client.force_login(feed.cast.admin.user)
    page = client.get("/admin/?start=2026-12-21&end=2026-12-22").text
    assert "Unknown for 2 calls with no version or no cache counts" in page

    feed.send(event(3, version, written=5000, caller="cold"))
    feed.send(event(4, version, read=5000, caller="warm"))
    by_caller = {"loose": None, "silent": None, "cold": "0.01725", "warm": "0"}
    assert feed.column("caller", "avoidable_usd") == by_caller
    assert (feed.total["avoidable_usd"], feed.total["unmeasured_requests"]) == ("0.01725", 2)


def test_the_cost_of_a_cause_says_how_many_tokens_it_leaves_out(feed):
    version = feed.release(0, "You sell tea.").version
    feed.send(*(event(1, version, written=5000, model=model) for model in (SONNET, "in-house")))
    [miss] = feed.rows(path="/misses")
    assert (miss["tokens"], miss["unpriced_tokens"], miss["cost_usd"]) == (10_000, 5000, "0.01725")


def test_totals_are_not_compared_when_calls_gained_a_price(feed):
    feed.send(event(-1440), *(event(n, model="in-house") for n in (-9, -8)), event(1), event(2))
    with clock.freeze_time(minute(1440)):
        totals = compare_totals(feed.cast.admin.actor, DateRange(minute(0), minute(1440)))
    assert [change for _, _, change, *_ in totals["money"]] == [None] * 3


def test_a_range_takes_whole_days_and_the_quarter_hours_at_its_edges(feed):
    feed.send(*(event(n) for n in range(0, 4 * 1440, 30)))
    span = {"from": "2026-12-21T05:30:00+05:30", "to": "2026-12-23T12:01:00Z"}
    assert feed.column("day", **span) == {"2026-12-21": 48, "2026-12-22": 48, "2026-12-23": 25}
    assert feed.column("month", **span | {"from": "2026-12-21T23:40:00Z"}) == {"2026-12": 74}
    assert feed.rows("hour", **span)[-1]["hour"] == "2026-12-23T12:00:00Z"


def test_pages_hold_every_row_once(feed):
    feed.send(*(event(caller=f"c{n}") for n in range(5)))
    page, seen = {"next": "/hit-rate?by=caller&from=2026-12-21T00:00:00Z&limit=2"}, []
    while page["next"]:
        page = feed.api.get(page["next"]).json()
        seen += [row["caller"] for row in page["results"]]
    assert seen == [f"c{n}" for n in range(5)]


@pytest.mark.parametrize(
    ("query", "field"),
    [("by=colour", "by"), ("from=monday", "from"), ("to=9999-12-31T23:59:59Z", "to")],
)
def test_a_bad_query_names_its_field(feed, query, field):
    answer = feed.api.get(f"/hit-rate?{query}")
    assert (answer.status_code, answer.json()["field"]) == (400, field)


def test_misses_by_caller_are_refused(feed):
    answer = feed.api.get("/misses?by=caller")
    assert (answer.status_code, answer.json()["field"]) == (400, "by")


def test_people_see_only_the_prefixes_that_they_may_read(feed):
    feed.send(event(prefix="support"), event())
    assert feed.column("team", person=feed.cast.viewer) == {"platform": 1}
    assert feed.column("team", person=feed.cast.outsider) == {}
    assert feed.cast.outsider.api.get("/misses?prefix=support").status_code == 404


def test_an_own_price_reprices_history_from_its_day_until_it_is_removed(feed):
    million = {"model": "eu.acme.m1", "uncached": 1_000_000}
    feed.send(event(0, **million), event(1440, **million), event(1440, model="acme.m1"))
    body = {"model": "eu.acme.m1", "since": "2026-12-22", **CARD, "input": "2.20"}
    assert feed.cast.owner.api.post("/prices", body).status_code == 403
    price = feed.api.post("/prices", body).json()
    feed.send(event(model="acme.m1"))
    assert feed.column("model", "cost_usd") == {"eu.acme.m1": "2.2", "acme.m1": None}
    assert feed.total["unpriced_requests"] == 3

    feed.api.delete(f"/prices/{price['id']}")
    feed.send(event(model="acme.m1"))
    assert feed.total["cost_usd"] is None


def test_writes_are_priced_by_lifetime_and_a_batch_at_half(feed):
    feed.api.post("/prices", {"model": SONNET, "since": "2026-01-01", **CARD})
    both = event(written=10_000, uncached=0, caller="live")
    split = {"ephemeral_5m_input_tokens": 2000, "ephemeral_1h_input_tokens": 8000}
    both["usage"]["cache_creation"] = split
    feed.send(both, both | {"caller": "batch", "usage": both["usage"] | {"service_tier": "batch"}})
    assert feed.column("caller", "cost_usd") == {"live": "0.037", "batch": "0.0185"}


def test_the_tier_is_chosen_for_each_call(feed):
    feed.send(*(event(model="claude-haiku-5-5", uncached=n) for n in (60_000, 60_000, 200_000)))
    assert feed.total["cost_usd"] == "0.112"


def test_a_rollback_is_not_effective_while_the_withdrawn_version_is_called(feed):
    good, bad = feed.release(0, "Tea.").version, feed.release(10, "Coffee.").version
    with clock.freeze_time(minute(20)):
        feed.cast.roll_back()
    feed.send(event(19, bad, caller="quick"), event(25, bad, caller="slow"), event(25, good))
    everything = access.list_prefixes(access.SYSTEM)
    with clock.freeze_time(minute(26)):
        [late] = feed.api.get("/prefixes/support/stragglers").json()["results"]
        assert (late["caller"], late["version"], late["withdrawn"]) == ("slow", bad.digest, True)
        assert [each.caller for each in callers.find_withdrawn_callers(everything)] == ["slow"]
    with clock.freeze_time(minute(60)):
        assert callers.find_withdrawn_callers(everything) == []


def test_a_rollout_shows_the_share_of_live_calls_that_carry_it(feed):
    owner = {"actor": feed.cast.owner.actor}
    legal = fragments.create_fragment(name="legal", owner="platform", **owner)
    fragments.save_version(fragment=legal, text="Old terms.", message="First", **owner)
    old = feed.release(0, {"system": [{"include": "legal@1"}]}, by=feed.cast.admin).version
    target, _ = fragments.save_version(fragment=legal, text="New terms.", message="Second", **owner)
    rollout, _ = rollouts.start_rollout(
        target=target, reason="New terms", actor=feed.cast.admin.actor
    )
    new = feed.release(5, rollout.changes.get().version, by=feed.cast.admin).version
    feed.send(event(6, old), *[event(7, new)] * 3)
    with clock.freeze_time(minute(10)):
        share = feed.api.get(f"/rollouts/{rollout.pk}/share").json()
    assert share == {"carrying": 3, "calls": 4, "share": 0.75}


def test_an_unpriced_pass_beside_a_priced_call_is_counted_as_unpriced(feed):
    call = event()
    advisor = call["usage"] | {"type": "advisor_message", "model": "acme.m9"}
    call["usage"]["iterations"] = [call["usage"] | {"type": "message"}, advisor]
    feed.send(call)
    assert (feed.total["requests"], feed.total["unpriced_requests"]) == (1, 1)
