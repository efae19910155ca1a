import csv
import io
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from registry.models import Grant, Team
from tests.support.cast import sections
from tests.support.feed import SONNET, event

pytestmark = pytest.mark.slow

WEEK = 7 * 1440
RULES = "Answer briefly. " * 2000
STABLE = sections(persona="Hello.\nBe kind.", rules=RULES)
CLOCK = sections(persona="Hello.\nIt is {{now}}.", rules=RULES) | {"variables": {"now": "request"}}


def report(feed, week="2026-W52", by=None, status=200, **query):
    answer = (by.api if by else feed.api).get(f"/reports/weekly/{week}", query)
    assert answer.status_code == status, answer.content
    return answer.content.decode() if "." in week else answer.json()


def warm(version, start, count=100, **labels):
    hits = [event(start + n, version, read=6000, **labels) for n in range(1, count)]
    return [event(start, version, written=6000, **labels), *hits]


@pytest.fixture
def clock_week(feed):
    """A stable week, then one in which a release with a clock serves half of the calls."""
    stable, clock = feed.release(-WEEK, STABLE), feed.release(100, CLOCK)
    spoiled = [event(100 + n, clock.version, written=6000) for n in range(100)]
    feed.send(*warm(stable.version, -WEEK, 200), *warm(stable.version, 0), *spoiled)
    return clock


def test_the_report_opens_by_naming_the_release_and_what_it_did(feed, clock_week):
    assert report(feed)["headline"] == (
        "Hit rate fell from 93% to 46%; release 2 of support accounts for all 47 points "
        "and $2.06, by adding {{now}} to line 2 of persona."
    )


def test_the_movers_add_up_and_rates_show_both_sums(feed, clock_week):
    found = report(feed)
    rate, spend, movers = found["hit_rate"], found["cost_usd"], found["movers"]
    assert (rate["numerator"], rate["denominator"]) == (99 * 6000, 200 * 6400)
    assert sum(m["hit_rate_change"] for m in movers) == pytest.approx(
        rate["value"] - rate["previous"]
    )
    change = Decimal(spend["value"]) - Decimal(spend["previous"])
    assert sum(Decimal(mover["cost_change_usd"]) for mover in movers) == change == Decimal("2.07")
    assert (movers[0]["release"], movers[0]["version"]) == (
        clock_week.pk,
        clock_week.version.digest,
    )
    by_releases = sum(Decimal(m["cost_change_usd"]) for m in movers if m["kind"] == "release")
    assert (Decimal(spend["layout"]), spend["model_choice"]) == (by_releases, "0")


def test_releases_carry_their_people_and_overrides_their_reason(feed, clock_week):
    found = report(feed)
    dearest = found["releases"][0]
    assert (dearest["release"], dearest["author"], dearest["approvers"]) == (
        clock_week.pk,
        "editor",
        ["owner"],
    )
    assert dearest["diff_url"].endswith(f"&to={clock_week.version.digest}")
    assert [(each["by"], each["reason"]) for each in found["overrides"]] == [("admin", "A test")]
    assert found["misses"][0]["cause"] == "variable"
    assert found["coverage"]["status"] == "not reconciled"


def test_a_rollback_gives_back_the_part_of_the_release_that_it_withdrew(feed, cast):
    stable, clock = feed.release(-2 * WEEK, STABLE), feed.release(-WEEK, CLOCK)
    cast.roll_back()
    feed.send(
        *[event(n - WEEK, clock.version, written=6000) for n in range(50)], *warm(stable.version, 0)
    )
    found = report(feed)
    assert found["movers"][0]["release"] == clock.pk
    assert "rose from 0% to 93%" in found["headline"]
    assert "by reaching fewer calls than before, after adding {{now}}" in found["headline"]


def test_more_calls_at_the_same_rate_are_news_about_spend(feed):
    version = feed.release(-WEEK, STABLE).version
    feed.send(*warm(version, -WEEK, 200), *warm(version, 0, 400))
    headline = report(feed)["headline"]
    assert headline.startswith("Hit rate held at 94% and spend rose from $0.62 to $1.22;")
    assert "the number of calls" in headline


def test_an_empty_week_shows_no_zeros_for_what_is_unknown(feed, clock_week):
    found = report(feed, "2026-W53")
    assert found["headline"] == "No calls were reported in this week, after 200 the week before."
    assert (found["hit_rate"]["value"], found["cost_usd"]["value"], found["movers"]) == (
        None,
        None,
        [],
    )
    assert "no data" in report(feed, "2026-W53.md")
    assert report(feed, "2020-W01")["headline"] == "No calls were reported in this week."


def test_a_first_week_has_nothing_to_compare_with(feed, clock_week):
    found = report(feed, "2026-W51")
    assert (
        found["headline"]
        == "Hit rate was 93% over 200 calls that cost $0.62, with no earlier week to compare."
    )
    assert (found["hit_rate"]["previous"], found["cost_usd"]["change"], found["movers"]) == (
        None,
        None,
        [],
    )


def test_unpriced_traffic_has_movers_but_no_dollars(feed):
    version = feed.release(-WEEK, STABLE).version
    cold = [event(n * 600, version, uncached=6400, model="in-house") for n in range(10)]
    feed.send(*warm(version, -WEEK, model="in-house"), *cold)
    found = report(feed)
    assert found["movers"][0]["kind"] == "traffic_pattern"
    assert {mover["cost_change_usd"] for mover in found["movers"]} == {None}
    assert found["coverage"]["unpriced"] == {"value": 1, "numerator": 10, "denominator": 10}


@pytest.mark.parametrize(
    ("zone", "week", "start", "end"),
    [
        ("UTC", "2020-W53", "2020-12-28T00:00", "2021-01-04T00:00"),
        ("UTC", "2021-W01", "2021-01-04T00:00", "2021-01-11T00:00"),
        ("Asia/Kolkata", "2026-W30", "2026-07-19T18:30", "2026-07-26T18:30"),
        ("Asia/Kathmandu", "2026-W30", "2026-07-19T18:15", "2026-07-26T18:15"),
        ("Europe/Berlin", "2026-W13", "2026-03-22T23:00", "2026-03-29T22:00"),
        ("America/New_York", "2026-W44", "2026-10-26T04:00", "2026-11-02T05:00"),
    ],
)
def test_a_week_holds_exactly_its_own_seconds(feed, settings, zone, week, start, end):
    settings.REPORT_TIME_ZONE = zone
    first, after = (
        datetime.fromisoformat(at).replace(tzinfo=UTC).timestamp() for at in (start, end)
    )
    sizes = {first - 1: 1, first: 10, first + 3 * 86_400: 100, after - 1: 1000, after: 10_000}
    times = {datetime.fromtimestamp(at, UTC).isoformat(): size for at, size in sizes.items()}
    feed.send(*(event(uncached=size, time=time) for time, size in times.items()))
    rate = report(feed, week)["hit_rate"]
    assert (rate["previous_denominator"], rate["denominator"]) == (1, 1110)


@pytest.mark.parametrize(
    "week", ["2025-W53", "2026-W00", "52", "9999-W52", "2026-W52.pdf", "last-but-one"]
)
def test_a_week_that_does_not_exist_is_refused(feed, week):
    assert "week" in str(report(feed, week, status=400))


def test_a_model_that_is_cheaper_per_token_shows_as_dearer_per_task(feed):
    version = feed.release(0, STABLE).version
    calls = [event(n, version, task=f"s{n}", success=True) for n in range(4)]
    calls += [
        event(n, version, model="claude-haiku-4-5", task=f"h{n // 4}", success=n < 4)
        for n in range(8)
    ]
    feed.send(*calls, event(9, version))
    tasks = {row["model"]: row for row in report(feed)["tasks"]}
    sonnet, haiku = tasks[SONNET], tasks["claude-haiku-4-5"]
    assert (sonnet["completed"], Decimal(sonnet["cost_per_task_usd"])) == (4, Decimal("0.0012"))
    assert (haiku["completed"], Decimal(haiku["cost_per_task_usd"])) == (1, Decimal("0.0032"))
    assert Decimal(haiku["cost_per_million_tokens_usd"]) < Decimal(
        sonnet["cost_per_million_tokens_usd"]
    )


def test_nobody_sees_a_prefix_or_loose_traffic_that_they_may_not_read(feed, cast, clock_week):
    hidden = cast.add_prefix("payroll")
    Grant.objects.filter(prefix=hidden, user=cast.viewer.user).delete()
    feed.send(event(prefix="payroll"), event(model="loose-model"))
    assert report(feed)["requests"]["value"] == 202
    assert report(feed, team="platform")["requests"]["value"] == 201
    assert report(feed, prefix="payroll")["requests"]["value"] == 1
    for ending in ("", ".csv", ".md", ".html"):
        seen = str(report(feed, f"2026-W52{ending}", by=cast.viewer, team="platform"))
        assert "support" in seen
        assert "payroll" not in seen
        assert "loose-model" not in seen
    assert report(feed, by=cast.outsider)["requests"]["value"] == 0
    Team.objects.create(name="finance")
    report(feed, by=cast.viewer, prefix="payroll", status=404)
    report(feed, by=cast.viewer, team="finance", status=404)
    report(feed, by=cast.agent, status=403)


def test_users_text_stays_text_in_every_format(feed, clock_week):
    model = "=1+1|<script>alert(1)</script>[a](http://example.com)\n# big"
    feed.send(event(model=model))
    rows = list(csv.DictReader(io.StringIO(report(feed, "2026-W52.csv"))))
    assert f"'{model}" in [row["model"] for row in rows]
    assert float(next(row for row in rows if row["section"] == "movers")["hit_rate_change"]) < -0.4
    assert r"=1+1\|\<script\>alert(1)\</script\>\[a\](http://example.com) # big" in report(
        feed, "2026-W52.md"
    )
    html = report(feed, "2026-W52.html")
    assert "&lt;script&gt;" in html
    assert not any(tag in html for tag in ("<script", "<link", "<img", "<style"))


def test_openapi_describes_the_report(feed, clock_week):
    path = feed.api.get("/openapi.json").json()["paths"]["/api/v1/reports/weekly/{week}"]
    fields = path["get"]["responses"]["200"]["content"]["application/json"]["schema"]["properties"]
    found, mover = report(feed), fields["movers"]["items"]["properties"]
    assert (fields.keys(), mover.keys()) == (found.keys(), found["movers"][0].keys())
    assert mover["release"] == {"type": "integer", "nullable": True}


@pytest.mark.parametrize("talks", [False, True])
def test_releases_made_after_their_calls_move_the_week_on_a_step_cache(feed, cast, talks):
    texts = ("Be kind.", "It is {{now}}. Be kind.", "It is {{now}}. Be very kind.")
    stable, clock, heir = (
        cast.release(sections(persona=text) | {"variables": {"now": "request"}}) for text in texts
    )

    def calls(release, start, cached):
        for n in range(start, start + 20):
            usage = {"prompt_tokens": 20_400, "prompt_tokens_details": {"cached_tokens": cached}}
            labels = {"conversation": str(n // 3)} if talks else {}
            yield event(n, release.version, model="gpt-4o", usage=usage, **labels)

    feed.send(*calls(stable, -WEEK, 19_968), *calls(clock, 0, 0), *calls(heir, 30, 0))
    found = report(feed)
    top, *others = found["movers"]
    assert top["release"] == clock.pk
    assert all(abs(mover["hit_rate_change"]) < 0.02 for mover in others)
    costs = (Decimal(mover["cost_change_usd"]) for mover in found["movers"])
    assert sum(costs) == Decimal(found["cost_usd"]["change"])


def test_queries_do_not_grow_with_prefixes(feed, cast, clock_week):
    def queries():
        report(feed)
        with CaptureQueriesContext(connection) as made:
            report(feed)
        return len(made)

    few = queries()
    for name in "abc":
        version = feed.release(-WEEK, STABLE, prefix=cast.add_prefix(name)).version
        feed.send(*warm(version, -WEEK, 3), *warm(version, 0, 5))
    assert queries() == few


@pytest.mark.parametrize("single_weeks", [(-WEEK, 0), (-WEEK,), (0,), ()])
def test_batches_are_a_mover_of_their_own_and_the_movers_add_up(feed, single_weeks):
    version = feed.release(-WEEK, STABLE).version
    marks = {"prefix": "support", "totals": {"only_record": True}}
    feed.send(
        *(call for start in single_weeks for call in warm(version, start)),
        event(5 - WEEK, uncached=10**6, read=10**6, request_counts={"completed": 90}, **marks),
        event(5, uncached=10**7, request_counts={"completed": 900}, **marks),
    )
    found = report(feed)
    movers = {mover["kind"]: mover for mover in found["movers"]}
    assert Decimal(movers["batches"]["cost_change_usd"]) == Decimal("13.35")
    assert not {"unexplained", "length", "rate_mix"} & set(movers)
    changes = [(m["hit_rate_change"], Decimal(m["cost_change_usd"])) for m in found["movers"]]
    hit_rate, cost = map(sum, zip(*changes, strict=True))
    assert hit_rate == pytest.approx(found["hit_rate"]["change"])
    assert cost == Decimal(found["cost_usd"]["change"])
