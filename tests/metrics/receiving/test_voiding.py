from datetime import timedelta

import pytest
import time_machine
from django.utils import timezone

from metrics import tasks
from metrics.events import retention
from metrics.forecasts import advice
from metrics.models import Alert, Batch, Copy, Event, RetentionCutoff, Verdict
from metrics.periods import quarter_of
from metrics.receiving import sources
from metrics.rollups import pipeline
from registry.accounts import tokens
from registry.models import AuditEntry, Prefix
from tests.dashboard.scene import spoil
from tests.support.cast import Api
from tests.support.feed import event, minute

pytestmark = pytest.mark.slow

WHY = {"reason": "A load test"}


def status(feed, batch):
    return feed.api.get(f"/usage/batches/{batch}").json()["status"]


def seal_before(at):
    RetentionCutoff.objects.create(quarter=quarter_of(minute(at).timestamp()))


def test_a_batch_is_done_again_once_the_figures_leave_it_out(feed):
    batch = feed.send(event(prefix="support"), event(1))["batch"]
    for verb, calls in (("void", 0), ("restore", 2)):
        answer = feed.void(batch, verb)
        assert (answer["status"], answer["voided"]) == ("queued", verb == "void")
        pipeline.store_next_batches()
        assert status(feed, batch) == "processing"
        pipeline.process_all()
        assert (status(feed, batch), feed.total["requests"]) == ("done", calls)


def test_voiding_twice_is_logged_once_and_one_restore_undoes_it(feed):
    batch = feed.send(event(prefix="support"))["batch"]
    for verb in ("restore", "void", "void", "restore", "restore"):
        feed.void(batch, verb)
        pipeline.process_all()
    entries = AuditEntry.objects.filter(action__startswith="batch.").order_by("id")
    assert [entry.action for entry in entries] == ["batch.voided", "batch.restored"]
    assert (entries[0].prefix, entries[0].data["reason"]) == (feed.cast.prefix, "A test")
    assert feed.total["requests"] == 1


def test_voiding_one_batch_does_not_make_those_stored_with_it_done(feed):
    first, second = (feed.post(event())["batch"] for _ in range(2))
    pipeline.store_next_batches()
    feed.void(first)
    assert status(feed, second) == "processing"


@pytest.mark.parametrize("body", [{}, {"reason": " "}, {"reason": "\0"}, {"reason": "x" * 3000}])
def test_a_void_needs_a_reason(feed, body):
    answer = feed.api.post(f"/usage/batches/{feed.post(event())['batch']}/void", body)
    assert (answer.status_code, answer.json()["field"]) == (400, "reason")


def test_a_batch_that_was_set_aside_can_be_voided(feed):
    batch = feed.post(event())["batch"]
    Batch.objects.update(payload=b"damaged")
    pipeline.process_all()
    assert status(feed, batch) == "failed"
    feed.void(batch)
    pipeline.process_all()
    assert status(feed, batch) == "done"
    assert not sources.list_problem_batches(feed.cast.admin.actor)


def test_a_resend_after_a_void_counts_and_a_restore_adds_nothing_to_it(feed):
    batch = feed.send(event(id="r1"))["batch"]
    feed.void(batch)
    feed.send(event(id="r1"))
    assert feed.total["requests"] == 1
    feed.void(batch, "restore")
    pipeline.process_all()
    assert feed.total["requests"] == 1


def test_a_call_that_arrives_once_keeps_no_copy(feed):
    feed.send(event(id="r1"), event(id="r2"))
    assert not Copy.objects.exists()


def test_usage_from_before_the_upgrade_cannot_be_voided_but_a_later_copy_can(feed):
    old = feed.send(event(id="r1", output=5))["batch"]
    Batch.objects.update(digests=None)
    answer = feed.api.post(f"/usage/batches/{old}/void", WHY)
    assert (answer.status_code, "older version" in answer.json()["detail"]) == (409, True)
    feed.void(feed.send(event(id="r1", output=9))["batch"])
    pipeline.process_all()
    assert (feed.total["requests"], feed.total["output_tokens"]) == (1, 5)


def test_a_batch_with_a_sealed_day_is_neither_voided_nor_restored(feed):
    kept, voided = (feed.send(event(0), event(3000))["batch"] for _ in range(2))
    feed.void(voided)
    seal_before(1440)
    for change in (f"{kept}/void", f"{voided}/restore"):
        answer = feed.api.post(f"/usage/batches/{change}", WHY)
        assert (answer.status_code, "before 2026-12-22" in answer.json()["detail"]) == (409, True)


def test_a_batch_and_its_copies_are_kept_until_its_days_are_sealed(feed, settings):
    batch = feed.send(event(id="r1"), event(id="r1"))["batch"]
    with time_machine.travel(timezone.now() + timedelta(days=400)) as now:
        retention.purge_expired()
        assert (status(feed, batch), Copy.objects.count()) == ("done", 2)
        settings.EVENT_RETENTION_DAYS = 2
        retention.purge_expired()
        now.shift(2 * retention.GRACE)
        retention.purge_expired()
    assert [table.objects.count() for table in (Batch, Event, Copy)] == [0, 0, 0]


def test_an_agent_or_a_sender_who_lost_access_cannot_void(cast, feed):
    sent = {
        by: feed.send(event(prefix="support"), by=by)["batch"] for by in (cast.agent, cast.editor)
    }
    cast.prefix.grants.all().delete()
    for person, batch in sent.items():
        assert person.api.post(f"/usage/batches/{batch}/void", WHY).status_code == 403


def test_a_token_with_a_scope_voids_only_what_it_sent(cast, feed):
    _, secret = tokens.issue_token(
        actor=cast.admin.actor, user=cast.admin.user, prefixes=["support"]
    )
    scoped = Api(headers={"Authorization": f"Bearer {secret}"})
    for sender, code in ((feed.api, 403), (scoped, 200)):
        batch = sender.post("/usage", [event(prefix="support")]).json()["batch"]
        assert scoped.post(f"/usage/batches/{batch}/void", WHY).status_code == code


def test_what_a_token_sent_in_a_period_is_voided_except_for_sealed_days(cast, feed):
    for received, at in ((3000, 2000), (3010, 0), (3020, 2000), (3030, 2000), (3040, 2000)):
        with time_machine.travel(minute(received), tick=False):
            feed.post(event(at), by=cast.agent)
            feed.post(event(at))
    pipeline.process_all()
    seal_before(1440)
    address = f"/usage/tokens/{cast.agent.token.pk}"
    body = WHY | {"from": minute(3010).isoformat(), "to": minute(3040).isoformat()}

    assert feed.api.post(f"{address}/void", body).json() == {"batches": 2, "refused": 1}
    assert sources.measure_lag() < timedelta(hours=1)
    pipeline.process_all()
    assert feed.total["requests"] == 8
    assert feed.api.post(f"{address}/restore", body).json() == {"batches": 2, "refused": 0}
    pipeline.process_all()
    assert feed.total["requests"] == 10
    for wrong in ({"to": body["from"]}, {"to": 5}):
        assert feed.api.post(f"{address}/void", body | wrong).status_code == 400


def test_new_usage_does_not_wait_for_queued_voids(feed, monkeypatch):
    old = [feed.send(event())["batch"] for _ in range(2)]
    monkeypatch.setattr(pipeline, "EVENTS_PER_STORE", 1)
    for batch in old:
        feed.void(batch)
    new = feed.post(event())["batch"]
    pipeline.store_next_batches()
    assert (status(feed, old[1]), status(feed, new)) == ("queued", "processing")


def test_advice_goes_with_the_usage_that_it_rested_on(cast, feed):
    spoil(cast, cast.prefix)
    advice.refresh_advice.run()
    assert advice.list_stored_advice(Prefix.objects.all())
    for batch in Batch.objects.all():
        feed.void(batch.pk)
    pipeline.process_all()
    tasks.judge_releases.run()
    assert not advice.list_stored_advice(Prefix.objects.all())


def test_a_verdict_follows_a_void_and_a_restore_but_its_rollback_stands(cast, feed):
    def calls(start, version, **counts):
        return [event(start + n / 2, version, **counts) for n in range(300)]

    def judge():
        pipeline.process_all()
        tasks.judge_releases.run()
        return list(Verdict.objects.filter(release=release).values_list("outcome", flat=True))

    Prefix.objects.update(auto_rollback=True)
    text = "Answer briefly and kindly. " * 800
    old, release = feed.release(0, text).version, feed.release(200, f"{text} Thanks.")
    feed.send(*calls(1, old, written=4800)[:1], *calls(2, old, read=4800))
    bad = feed.send(*calls(201, release.version, written=4800))["batch"]
    assert judge() == ["worse"]

    feed.void(bad)
    assert judge() == []
    feed.void(bad, "restore")
    assert judge() == ["worse"]
    feed.send(*calls(201, release.version, read=4800))
    feed.void(bad)
    assert judge() == ["same"]
    assert (cast.environment().live.version, Alert.objects.count()) == (old, 1)
