import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta

import pytest
import time_machine
from django.db import OperationalError, connection, transaction

from metrics import locks
from metrics.events import pending_rebuilds, retention
from metrics.events.pricing import PriceBook
from metrics.locks import AdvisoryLock
from metrics.models import Batch, Event, Rollup
from metrics.receiving import sources
from metrics.rollups import adding, pipeline
from metrics.rollups.tallies import CallTally
from registry import jobs
from tests.support.feed import SONNET, event, minute
from tests.support.programs import eventually


def status(feed, receipt, person=None):
    answer = (person or feed.cast.admin).api.get(f"/usage/batches/{receipt['batch']}")
    return answer.json()["status"]


def test_a_batch_is_done_only_once_the_figures_include_it(feed):
    receipt = feed.post(event(), by=feed.cast.agent)
    assert status(feed, receipt, feed.cast.agent) == "queued"
    assert status(feed, receipt, feed.cast.outsider) == 404
    pipeline.store_next_batches()
    assert (status(feed, receipt), feed.total["requests"]) == ("processing", 0)
    pipeline.add_pending_calls()
    assert (status(feed, receipt), feed.total["requests"]) == ("done", 1)


def test_a_resend_is_not_done_before_the_first_copy_is(feed):
    feed.post(event(id="r1"))
    resend = feed.post(event(id="r1"))
    while pipeline.store_next_batches():
        pass
    assert status(feed, resend) == "processing"


def test_a_batch_that_always_fails_is_set_aside_and_blocks_nothing(feed):
    broken = feed.post(event())
    row = Batch.objects.filter(pk=broken["batch"])
    payload = row.get().payload
    row.update(payload=b"damaged")
    assert status(feed, feed.send(event())) == "done"
    assert status(feed, broken) == "failed"
    [source] = feed.api.get("/usage/sources").json()["results"]
    assert (source["batches"], source["set_aside"]) == (2, 1)
    assert sources.measure_lag() > timedelta(0)

    row.update(payload=payload)
    pipeline.retry_failed_batches()
    pipeline.process_all()
    assert feed.total["requests"] == 2


@pytest.mark.parametrize("table", ["event", "rollup"])
def test_a_full_disk_sets_nothing_aside_and_counts_as_lag(feed, table):
    receipt = feed.post(event())
    connection.cursor().execute(f"""
        CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE disk_full; END $$;
        CREATE TRIGGER full_disk BEFORE INSERT ON metrics_{table} EXECUTE FUNCTION fail()
    """)
    for _ in range(2 * Batch.MAX_ATTEMPTS):
        with pytest.raises(OperationalError):
            pipeline.process_all()
    assert status(feed, receipt) in ("queued", "processing")
    assert sources.measure_lag() > timedelta(0)

    connection.cursor().execute("DROP FUNCTION fail CASCADE")
    pipeline.process_all()
    assert (status(feed, receipt), feed.total["requests"]) == ("done", 1)
    assert sources.measure_lag() == timedelta(0)


def test_a_small_batch_does_not_wait_for_a_queue_of_large_ones(feed, monkeypatch):
    monkeypatch.setattr(pipeline, "SMALL_BATCH", 2)
    monkeypatch.setattr(pipeline, "EVENTS_PER_STORE", 3)
    large = [feed.post(event(), event(), event()) for _ in range(3)]
    live = feed.post(event(prefix="support"))
    pipeline.store_next_batches()
    pipeline.add_pending_calls()
    assert [status(feed, each) for each in (live, *large)] == ["done", "done", "queued", "queued"]


def test_a_batch_that_failed_once_does_not_wait_for_a_pause_in_traffic(feed):
    broken, neighbour = feed.post(event()), feed.post(event())
    Batch.objects.filter(pk=broken["batch"]).update(payload=b"damaged")
    for _ in range(2 * Batch.MAX_ATTEMPTS):
        feed.post(event())
        pipeline.store_next_batches()
        pipeline.add_pending_calls()
    assert (status(feed, broken), status(feed, neighbour)) == ("failed", "done")


def test_a_stream_of_merges_in_one_period_holds_up_no_later_period(feed, monkeypatch):
    monkeypatch.setattr(pending_rebuilds, "EVENTS_PER_REBUILD", 2)
    feed.send(*(event(at, id=f"{at}-{n}") for at in (0, 20, 40) for n in range(10)))
    feed.api.post("/prices", {"model": SONNET, "since": "2026-01-01", "input": 1, "output": 1})
    receipts = []
    for n in range(10):
        receipts.append(feed.post(event(0, id=f"0-{n}", caller="bot")))
        pipeline.store_next_batches()
        pipeline.rebuild_next_periods()
    assert feed.total["cost_usd"] == "0.012"
    assert {status(feed, each) for each in receipts[:5]} == {"done"}


def test_one_more_call_reads_and_writes_only_its_own_rows(feed, monkeypatch):
    version = feed.release(0, "You sell tea. " * 2000).version
    feed.send(
        *(
            event(1 + n / 100, version, read=6000, caller=f"bot-{n}", conversation=str(n % 3))
            for n in range(300)
        )
    )

    def list_row_versions():
        with connection.cursor() as cursor:
            cursor.execute("SELECT id, ctid::text FROM metrics_rollup")
            return set(cursor.fetchall())

    before, costed = list_row_versions(), []
    monkeypatch.setattr(PriceBook, "get_rates", lambda _, call: costed.append(call))
    feed.send(event(5, version, read=6000, caller="bot-7", conversation="1"))
    assert len(list_row_versions() - before) == 2  # Its quarter-hour and its day.
    assert len(costed) == 1


@pytest.mark.django_db(transaction=True)
def test_a_stalled_worker_delays_only_its_own_prefix(feed, monkeypatch):
    stalled, resume = threading.Event(), threading.Event()

    def add_calls(added, removed, real=adding.add_calls):
        if added[0].prefix_id:
            stalled.set()
            resume.wait()
        return real(added, removed)

    def work():
        with closing(connection):
            pipeline.process_all()

    monkeypatch.setattr(adding, "add_calls", add_calls)
    first = feed.post(event(prefix="support"))
    with ThreadPoolExecutor() as workers:
        workers.submit(work)
        try:
            assert stalled.wait(60)
            receipts = [first, feed.send(event(prefix="support")), feed.send(event())]
            assert [status(feed, each) for each in receipts] == ["processing", "processing", "done"]
        finally:
            resume.set()
    assert feed.column("prefix") == {"support": 2, None: 1}


@pytest.mark.django_db(transaction=True)
def test_locked_rows_of_one_prefix_hold_up_no_prefix_that_was_claimed_with_it(feed):
    feed.send(event(prefix="support"), event())
    feed.post(event(prefix="support"), event(prefix="support"), event())

    def work():
        with closing(connection):
            pipeline.process_all()

    with ThreadPoolExecutor() as workers, transaction.atomic():
        assert Rollup.objects.filter(prefix=feed.cast.prefix).select_for_update()
        workers.submit(work)
        eventually(lambda: feed.column("prefix") == {"support": 1, None: 2})
    assert feed.column("prefix") == {"support": 3, None: 2}


def test_a_prefix_that_cannot_be_rebuilt_holds_up_no_other(feed, monkeypatch):
    def add(tally, call, misses, real=CallTally.add):
        assert call.prefix_id != feed.cast.prefix.id
        real(tally, call, misses)

    monkeypatch.setattr(CallTally, "add", add)
    stuck = feed.post(event(prefix="support"))
    pipeline.store_next_batches()
    fine = feed.send(event())
    assert (status(feed, stuck), status(feed, fine)) == ("processing", "done")


def test_a_first_calibration_reaches_back_to_calls_without_cache_fields(feed):
    version, other = feed.release(0, "You sell tea. " * 2000).version, "claude-haiku-4-5"
    unreported = event(59, version, model=other, usage={"input_tokens": 6400, "output_tokens": 1})
    feed.send(event(1, version, written=6000), unreported, event(61, version, written=6000))
    feed.send(event(300, version, model=other, written=6000))
    assert feed.misses == {"release": 6000, "model_switch": 6000, "expired": 6000}


def test_a_feed_with_a_rhythm_falls_silent(feed):
    for n in range(30):
        with time_machine.travel(minute(5 * n)):
            feed.post(event(), event(model=""))
    for at, silent in ((150, False), (400, True)):
        with time_machine.travel(minute(at)):
            [source] = feed.api.get("/usage/sources").json()["results"]
        assert (source["silent"], source["events"], source["refused"]) == (silent, 30, 30)


def test_figures_outlive_their_events_and_a_sealed_day_takes_no_more(feed, settings):
    version = feed.release(0, "You sell tea.").version
    feed.send(*(event(1440 * day, version, written=5000) for day in range(5)))
    before = feed.rows("day")
    with time_machine.travel(minute(1440 * 5)) as now:
        retention.purge_expired()
        settings.EVENT_RETENTION_DAYS = 2
        retention.purge_expired()
        assert Event.objects.count() == 5
        now.shift(retention.GRACE + timedelta(minutes=1))
        retention.purge_expired()
    assert Event.objects.count() == 3

    feed.api.post("/prices", {"model": SONNET, "since": "2026-01-01", "input": 1, "output": 1})
    [refusal] = feed.send(event(0, version))["rejected"]
    assert refusal["reason"] == "time: figures before 2026-12-24 are sealed."
    after = feed.rows("day")
    assert after[:3] == before[:3]
    # Writes keep their listed surcharge of a quarter.
    assert [row["cost_usd"] for row in after[3:]] == ["0.00665", "0.00665"]


@pytest.mark.django_db(transaction=True)
def test_a_batch_wakes_a_worker_only_if_none_is_watching_or_called(feed, monkeypatch):
    wakes = []
    monkeypatch.setattr(jobs, "enqueue_task", wakes.append)

    def post_from_the_web():
        with closing(connection):
            feed.post(event())

    with ThreadPoolExecutor() as web, AdvisoryLock.INBOX.try_hold():
        web.submit(post_from_the_web).result()
    assert not wakes
    pipeline.process_all()
    feed.post(event())
    feed.post(event())
    assert wakes == [pipeline.ingest_usage]


@pytest.mark.django_db(transaction=True)
def test_a_watching_worker_takes_the_next_batch_without_being_woken(feed, monkeypatch):
    feed.post(event())
    wakes, later = [], [event()]
    monkeypatch.setattr(jobs, "enqueue_task", wakes.append)
    monkeypatch.setattr(pipeline, "TASK_SECONDS", 600)

    def post_from_the_web():
        with closing(connection):
            feed.post(later.pop())

    def sleep(_):
        if later and Rollup.objects.exists():
            with ThreadPoolExecutor() as web:
                web.submit(post_from_the_web).result()

    monkeypatch.setattr(pipeline, "sleep", sleep)
    pipeline.ingest_usage.run()
    assert (feed.total["requests"], wakes) == (2, [])


@pytest.mark.django_db(transaction=True)
def test_a_worker_calls_no_other_during_a_pause(feed, monkeypatch):
    feed.post(event())
    wakes = []
    monkeypatch.setattr(jobs, "enqueue_task", wakes.append)

    def work():
        with closing(connection):
            pipeline.ingest_usage.run()

    with ThreadPoolExecutor() as worker, transaction.atomic():
        locks.pause_pipeline()
        worker.submit(work).result()
    assert (wakes, pipeline.list_waiting().count()) == ([], 1)


@pytest.mark.django_db(transaction=True)
def test_a_held_lock_keeps_other_workers_out_until_it_is_let_go():
    def another_worker():
        with closing(connection), AdvisoryLock.INBOX.try_hold() as taken:
            return taken

    with ThreadPoolExecutor() as workers:
        with AdvisoryLock.INBOX.try_hold():
            assert not workers.submit(another_worker).result()
        assert workers.submit(another_worker).result()
