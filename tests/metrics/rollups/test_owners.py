from importlib import import_module

import pytest
from django.apps import apps

from metrics.models import Batch
from metrics.reports import snapshots
from registry import clock
from registry.models import Handover, Team
from registry.prompts import ownership
from tests.metrics.reports.test_revisions import sweep
from tests.metrics.reports.test_weekly import STABLE, WEEK, report, warm
from tests.support.cast import Person
from tests.support.feed import event, minute

pytestmark = pytest.mark.slow

NOON = 2 * 1440 + 720
"""On Wednesday."""


def hand_over(cast, at, team="growth"):
    with clock.freeze_time(minute(at)):
        ownership.update_subject(actor=cast.admin.actor, subject=cast.prefix, owner=team)


@pytest.fixture
def heir(cast):
    person = Person("heir")
    Team.objects.create(name="growth").members.add(person.user)
    return person


@pytest.fixture
def handed_over(feed, cast, heir):
    """Platform has 10 calls in the week before and 20 in this one. Then growth has 7."""
    version = feed.release(-WEEK, STABLE).version
    hand_over(cast, NOON)
    for start, count in {-WEEK: 10, 0: 15, NOON - 60: 5, NOON + 60: 3, NOON + 1440: 4}.items():
        feed.send(*warm(version, start, count))
    feed.send(event(NOON))


def test_past_spend_stays_with_the_team_that_owned_the_prefix(feed, cast, handed_over):
    assert feed.column("team") == {"platform": 30, "growth": 7, None: 1}
    misses = feed.rows("team,day", path="/misses")
    wednesday = {row["team"]: row["tokens"] for row in misses if row["day"] == "2026-12-23"}
    assert wednesday == {"platform": 6000, "growth": 6000}
    hand_over(cast, NOON + 1400, "platform")
    assert feed.column("team") == {"platform": 34, "growth": 3, None: 1}
    assert sum(row["requests"] for row in feed.rows("team,hour") if row["team"] == "growth") == 3


@pytest.mark.parametrize(("call", "team"), [(NOON + 4, "platform"), (NOON + 6, "growth")])
def test_the_quarter_hour_of_a_handover_goes_to_the_owner_at_its_first_call(
    feed, cast, heir, call, team
):
    hand_over(cast, NOON + 5)
    feed.send(event(call, prefix="support"))
    assert feed.column("team") == {team: 1}


def test_the_earlier_team_sees_only_the_figures_of_its_own_time(feed, cast, heir, handed_over):
    assert feed.column("team", person=cast.owner) == {"platform": 30}
    assert feed.rows(person=cast.owner)[0]["requests"] == 30
    assert feed.column("team", person=heir) == {"platform": 30, "growth": 7}
    assert feed.column("team", person=cast.outsider) == {}
    assert cast.owner.api.get("/prefixes/support").status_code == 404
    scoped = Person("scoped", prefixes=["payroll"])
    cast.team.members.add(scoped.user)
    assert feed.column("team", person=scoped) == {}


def test_each_team_has_a_report_on_its_own_time(feed, cast, heir, handed_over):
    def count(week="2026-W52", **query):
        requests = report(feed, week, **query)["requests"]
        return requests["previous"], requests["value"]

    assert count(team="platform") == count(by=cast.owner) == (10, 20)
    assert count(team="platform", by=cast.owner) == count(team="platform", by=heir) == (10, 20)
    assert count(team="growth") == count(team="growth", prefix="support") == (0, 7)
    assert count("2026-W51", team="growth") == (0, 0)
    assert count(by=heir) == (10, 27)
    report(feed, by=cast.owner, team="growth", status=404)


def test_both_teams_are_sent_their_report_and_can_open_it(feed, cast, heir, handed_over):
    Batch.objects.update(received_at=minute(0))
    sent = sweep(WEEK + 61)
    for person, team, calls in [(cast.owner, "platform", 20), (heir, "growth", 7)]:
        assert (person.user.email, f"Weekly report 2026-W52 for team {team}") in sent
        assert report(feed, by=person, team=team, revision=1)["requests"]["value"] == calls
        assert report(feed, by=person, team=team)["revision"] == 1


def test_pages_and_exports_keep_the_teams_apart(cast, heir, handed_over, client, monkeypatch):
    monkeypatch.setattr(snapshots, "MAX_LIVE_RELEASES", 0)
    for person, calls in [(heir, 27), (cast.owner, 20)]:
        client.force_login(person.user)
        assert client.get("/admin/reports/2026-W52/").context["report"].requests.value == calls
    export = client.get("/admin/usage.csv?by=team&start=2026-12-21&end=2026-12-27")
    _, row = b"".join(export.streaming_content).decode().splitlines()
    assert row.startswith("platform,20,")


def test_an_upgrade_finds_the_earlier_owners_in_the_audit_log(feed, cast, handed_over):
    hand_over(cast, NOON + 1400, "platform")
    Handover.objects.all().delete()
    import_module("registry.migrations.0006_handovers").copy_handovers(apps, None)
    assert feed.column("team") == {"platform": 34, "growth": 3, None: 1}
