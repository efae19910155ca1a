from datetime import date, timedelta
from decimal import Decimal

import pytest
from django.core import mail
from django.db import connection
from django.test.utils import CaptureQueriesContext

from metrics.events import repricing
from metrics.forecasts.advice import refresh_advice
from metrics.models import Batch, ReportRevision, Rollup, StoredAdvice
from metrics.reports import revisions, weekly
from metrics.rollups import pipeline
from metrics.tasks import send_reports
from registry import clock
from registry.models import Delivery, Destination, Grant, Prefix, Team
from registry.notifications import outbox, tasks
from tests.metrics.reports.test_weekly import CLOCK, STABLE, WEEK, report, warm
from tests.support.cast import at_once
from tests.support.feed import SONNET, event, minute

pytestmark = pytest.mark.slow

PAST = -4 * WEEK
"""The Monday of 2026-W48."""


@pytest.fixture
def version(feed):
    version = feed.release(PAST, STABLE).version
    feed.send(*warm(version, PAST, 10))
    Batch.objects.update(received_at=minute(PAST))
    return version


def sweep(at=PAST + WEEK + 61):
    with clock.freeze_time(minute(at)):
        revisions.send_due_reports()
    sent = Delivery.objects.filter(event=revisions.EVENT).order_by("id")
    return list(sent.values_list("recipient", "subject"))


def test_a_week_is_sent_once_to_admins_and_to_each_owning_team(version):
    assert sweep(PAST + WEEK + 30) == []
    assert (
        sweep()
        == sweep()
        == [
            ("admin@example.com", "Weekly report 2026-W48"),
            ("owner@example.com", "Weekly report 2026-W48 for team platform"),
        ]
    )


@pytest.mark.parametrize(("attempts", "sent"), [(0, 0), (Batch.MAX_ATTEMPTS, 2)])
def test_a_report_waits_for_a_queued_batch_but_not_one_set_aside(feed, version, attempts, sent):
    late = Batch.objects.filter(pk=feed.post(event(PAST))["batch"])
    late.update(received_at=minute(PAST), attempts=attempts)
    assert len(sweep()) == sent


def test_the_email_has_both_plain_text_and_html(version):
    sweep()
    tasks.deliver()
    message = next(each for each in mail.outbox if each.subject == "Weekly report 2026-W48")
    assert "Hit rate was 84% over 10 calls" in message.body
    assert "Hit rate was 84% over 10 calls" in message.alternatives[0].content


def test_weeks_missed_in_downtime_are_sent_in_order(feed, version):
    feed.send(*warm(version, PAST + WEEK, 5), *warm(version, PAST + 2 * WEEK, 5))
    subjects = [subject for to, subject in sweep(PAST + 3 * WEEK + 61) if to.startswith("admin")]
    assert subjects == [f"Weekly report 2026-W{number}" for number in (48, 49, 50)]


def test_a_failure_while_sending_leaves_the_week_due(version, monkeypatch):
    with monkeypatch.context() as patched:
        patched.setattr(outbox, "queue_message", None)
        with pytest.raises(TypeError):
            sweep()
    assert not ReportRevision.objects.exists()
    assert len(sweep()) == 2


def test_a_destination_for_one_prefix_hears_of_no_other(feed, cast, version):
    cast.add_prefix("payroll")
    feed.send(event(PAST, prefix="payroll"))
    Destination.objects.create(
        name="hook", channel="webhook", address="http://127.0.0.1:9/", prefix=cast.prefix
    )
    sweep()
    delivery = Delivery.objects.get(event=revisions.EVENT, recipient="hook")
    assert (delivery.data["prefix"], delivery.data["hit_rate"]["denominator"]) == (
        "support",
        64_000,
    )
    assert "over 10 calls" in delivery.text


def test_late_events_and_new_prices_make_revisions_and_what_was_sent_is_kept(feed, cast, version):
    sent = sweep()
    first, as_sent = report(feed, "2026-W48"), report(feed, "2026-W48.md")
    feed.send(event(PAST + 10, version, read=6000))
    assert report(feed, "2026-W48")["revision"] is None
    sweep()
    rates = {"input": Decimal(1), "output": Decimal(1)}
    repricing.set_price(actor=cast.admin.actor, model=SONNET, since=date(2026, 1, 1), **rates)
    pipeline.process_all()

    assert sweep() == sweep() == sent
    assert (first["revision"], report(feed, "2026-W48")["revision"]) == (1, 3)
    assert report(feed, "2026-W48", revision=1) == first
    assert report(feed, "2026-W48.md", revision=1) == as_sent
    assert report(feed, "2026-W48", revision=2)["requests"]["value"] == 11
    report(feed, "2026-W48", revision=4, status=404)


def test_a_kept_split_is_reused_until_a_release_claims_the_calls(feed, cast, version, monkeypatch):
    draft = cast.save(CLOCK)
    feed.send(*warm(draft, PAST + WEEK, 10))
    fresh = report(feed, "2026-W49")
    sweep(PAST + 2 * WEEK + 61)
    with monkeypatch.context() as patched:
        patched.setattr(weekly, "find_movers", None)
        assert report(feed, "2026-W49") == fresh | {"revision": 1}

    cast.release(draft)
    pipeline.process_all()
    claimed = report(feed, "2026-W49")
    assert claimed["revision"] is None
    assert claimed["movers"] != fresh["movers"]


def test_a_kept_split_is_dropped_when_a_late_call_changes_only_a_cause(feed, version):
    feed.send(*warm(version, PAST - WEEK, 10), event(PAST - 2 * WEEK, version, written=6000))
    sweep()
    sent = report(feed, "2026-W48")
    feed.send(event(PAST - WEEK - 1, version, written=6000))
    now = report(feed, "2026-W48")
    assert (sent["revision"], now["revision"]) == (1, None)
    assert "unexplained" in {mover["kind"] for mover in now["movers"]}


def test_a_week_is_sent_however_many_calls_a_release_had(feed):
    feed.release(PAST, CLOCK)
    feed.send(*warm(feed.release(PAST, STABLE).version, PAST, 10))
    Batch.objects.update(received_at=minute(PAST))
    Rollup.objects.update(requests=2**31 - 1)
    assert len(sweep()) == 2


def test_a_kept_report_is_only_for_those_who_may_read_all_of_it(feed, cast, version):
    hidden = cast.add_prefix("payroll")
    Grant.objects.filter(prefix=hidden).delete()
    sweep()
    assert report(feed, "2026-W48", by=cast.owner, team="platform", revision=1)["revision"] == 1
    report(feed, "2026-W48", by=cast.owner, revision=1, status=404)
    report(feed, "2026-W48", by=cast.viewer, team="platform", revision=1, status=404)
    Prefix.objects.filter(pk=hidden.pk).update(owner=Team.objects.create(name="finance"))
    report(feed, "2026-W48", by=cast.owner, team="platform", revision=1, status=404)


def test_a_sweep_costs_the_same_however_many_weeks_were_sent(feed, version):
    def count_queries(weeks):
        sweep(PAST + weeks * WEEK + 61)
        feed.send(*warm(version, PAST + weeks * WEEK, 2))
        with CaptureQueriesContext(connection) as queries:
            sweep(PAST + weeks * WEEK + 63)
        return len(queries)

    assert count_queries(1) == count_queries(2) == count_queries(3) == count_queries(4)
    assert ReportRevision.objects.filter(team=None).count() == 4


def test_a_late_event_revises_its_own_week_and_the_next_long_after(feed, version):
    feed.send(*warm(version, PAST + WEEK, 5), *warm(version, PAST + 2 * WEEK, 5))
    sent = sweep(PAST + 4 * WEEK + 61)
    feed.send(event(PAST + 3000, version, read=6000))
    assert sweep(PAST + 40 * WEEK) == sent
    revised = ReportRevision.objects.filter(team=None, revision=2)
    assert [f"{each.monday:%V}" for each in revised] == ["48", "49"]


def test_a_backfill_from_before_the_installation_is_not_sent(feed, version):
    feed.send(*warm(version, PAST - 3 * WEEK, 5))
    assert {subject[:22] for _, subject in sweep()} == {"Weekly report 2026-W48"}


@pytest.mark.django_db(transaction=True)
def test_advice_has_its_turn_during_a_sweep_but_a_second_sweep_does_not(feed, version, monkeypatch):
    sweeps = []

    def run_other_workers():
        sweeps.append(at_once(refresh_advice, send_reports))

    monkeypatch.setattr(revisions, "send_due_reports", run_other_workers)
    feed.send(event(version=version, read=6000, time=(clock.now() - timedelta(1)).isoformat()))
    send_reports()
    assert (len(sweeps), StoredAdvice.objects.count()) == (1, 1)
