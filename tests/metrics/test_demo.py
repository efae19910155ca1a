from datetime import UTC, datetime
from io import StringIO

import pytest
from django.core.management import CommandError, call_command

from metrics.models import Event, MissCause, ReportRevision, Verdict
from metrics.receiving.sources import is_demo
from metrics.reports import revisions
from metrics.reports.factors import MOVER_KINDS
from metrics.reports.scope import ReportScope
from metrics.reports.weeks import Week
from registry import clock
from registry.access import SYSTEM
from registry.models import Change, Environment, Release, Rollout

pytestmark = pytest.mark.slow


@clock.freeze_time(datetime(2026, 10, 5, 0, 30, tzinfo=UTC))
def test_the_demo_shows_every_cause_and_every_kind_of_mover(db):
    call_command("demo", stdout=StringIO())
    report = revisions.get_report(ReportScope(), Week.parse("last"))

    assert report.simulated
    assert "release 4 of support-agent" in report.headline
    assert report.headline.endswith("by adding {{now}} to line 2 of persona.")
    assert {row["cause"] for row in report.misses} == set(MissCause)
    kinds = {"release", "price", *MOVER_KINDS.values()} - {"unpriced"}
    assert {mover.kind for mover in report.movers} | {"rate_mix"} == kinds
    assert [mover.prefix for mover in report.movers if mover.kind == "price"] == ["shopping-guide"]
    spent = sum(row["cost_usd"] for row in report.releases if row["prefix"] == "ticket-triage")
    trim = next(m for m in report.movers if m.release and m.prefix == "ticket-triage")
    assert 0 < trim.cost_change_usd < spent
    assert report.overrides
    assert report.old_callers
    assert report.advice
    assert report.revision == 1
    opus, haiku = sorted(
        (row for row in report.tasks if row.prefix == "code-reviewer" and row.version_number == 1),
        key=lambda row: -row.cost_per_million_tokens_usd,
    )
    assert haiku.cost_per_task_usd > opus.cost_per_task_usd

    rollbacks = Release.objects.filter(kind="rollback")
    assert {release.actor for release in rollbacks} == {SYSTEM.name, "support-owner"}
    worse = Verdict.objects.filter(outcome="worse").values_list("release__prefix__name", flat=True)
    assert sorted(worse) == ["code-reviewer", "help-search", "support-agent", "ticket-triage"]
    assert Environment.objects.exclude(canary=None).count() == 1
    assert Change.objects.filter(status="open").count() == 1
    assert Rollout.objects.get().changes.count() == 3

    before = Event.objects.count(), ReportRevision.objects.count()
    call_command("demo")
    assert (Event.objects.count(), ReportRevision.objects.count()) == before


def test_the_demo_refuses_a_database_with_real_data(cast):
    with pytest.raises(CommandError, match="real data"):
        call_command("demo")
    assert not is_demo()
