"""Any arrival order gives the same figures, and they equal a rebuild from the events."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count, product
from random import Random

import pytest
from django.core.management import call_command
from django.db import connection

from metrics.calibration import samples, sizes
from metrics.events import pending_rebuilds, storing
from metrics.models import CacheRun, Calibration, Copy, Event, Miss, PendingRebuild, Rollup
from metrics.rollups import pipeline, rebuilding
from registry import clock
from tests.support.feed import SONNET, event, minute

TEXT = "Answer briefly and kindly. " * 300
ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "300")) // 100


def releases(feed):
    def document(rate, cache):
        sections = [{"name": "rules", "text": TEXT}, {"name": "rest", "text": "{{x}}" + TEXT}]
        return {"cache": cache, "system": sections, "variables": {"x": rate}}

    versions = [
        feed.release(30, TEXT).version,
        feed.release(200, document("tenant", "long")).version,
        feed.release(400, document("request", "short")).version,
    ]
    with clock.freeze_time(minute(500)):
        feed.cast.roll_back()
    return versions


def traffic(random, versions):
    """Simulated calls, some of them reported again with another time and other labels."""
    for number in range(150):
        size = random.randrange(3000, 9000)
        for _ in range(random.choice([1, 1, 1, 2, 3])):
            read = random.choice([0, 1500, 3000, size - 100])
            written = random.choice([0, size - read - 50])
            names = [{"version": random.choice(versions)}] * 4 + [{"prefix": "support"}, {}]
            yield event(
                random.choice([random.uniform(0, 700), random.randrange(0, 700, 50)]),
                id=f"r{number}",
                model=random.choice([SONNET, SONNET, "gpt-4.1"]),
                read=read,
                written=written,
                uncached=size - read - written,
                conversation=random.choice(["", f"c{random.randrange(12)}"]),
                task=random.choice(["", f"t{random.randrange(20)}"]),
                success=random.choice([None, False, True]),
                variant=random.choice(["", "a", "b"]),
                caller=random.choice(["bot", "cron"]),
                **random.choice(names),
            )


def figures():
    def rows(table):
        names = [field.attname for field in table._meta.fields if field.name != "id"]
        return sorted(table.objects.values_list(*names), key=repr)

    assert not PendingRebuild.objects.exists()
    return rows(Rollup), rows(Miss), rows(CacheRun)


def forget():
    for table in (Event, Copy, Rollup, Miss, CacheRun, Calibration):
        table.objects.all().delete()


@pytest.fixture(autouse=True)
def small_samples(monkeypatch):
    """So that calibrations fill up, and then lose calls."""
    for module in (samples, sizes):
        monkeypatch.setattr(module, "SAMPLE_SIZE", 8)


@pytest.mark.parametrize("seed", range(3))
def test_late_and_repeated_events_give_the_figures_of_one_batch(feed, seed):
    random = Random(seed)
    events = list(traffic(random, releases(feed)))
    feed.api.post("/mappings", {"kind": "caller", "value": "cron", "prefix": "support"})
    feed.send(*events)
    expected = figures()
    assert len(feed.misses) >= 6
    done = Event.objects.filter(success=True, task__isnull=False, prefix_id__gte=0)
    completed = Rollup.objects.days().values_list("completed_tasks", flat=True)
    assert sum(completed) == done.values("prefix_id", "task").distinct().count() > 10

    forget()
    random.shuffle(events)
    for start in range(0, len(events), 10):
        feed.send(*events[start : start + 12])
    assert figures() == expected

    call_command("rebuild")
    assert figures() == expected


def distinct_calls(random, versions, total, minutes):
    """Simulated calls with no copies, which are dense enough to keep some entries warm."""
    for number in range(total):
        size, at = random.randrange(3000, 9000), random.uniform(*minutes)
        read = random.choice([0, 0, 1500, 3000, size - 100])
        if random.random() < 0.15:
            size, read = 300, 0  # Too short to warm the cache, or to be a release's first use.
        yield event(
            random.choice([at, at, at // 4 * 4]),
            id=f"d{minutes}{number}",
            model=random.choice([SONNET, SONNET, "gpt-4.1", "acme-1"]),
            read=read,
            written=(written := random.choice([0, size - read - 50])),
            uncached=size - read - written,
            conversation=random.choice(["", f"c{random.randrange(30)}"]),
            task=random.choice(["", f"t{random.randrange(20)}"]),
            success=random.choice([None, False, True]),
            variant=random.choice(["", "a", "b", str(number % 9)]),
            cache_scope=random.choice(["", "", "eu"]),
            caller=random.choice(["bot", "cron"]),
            **random.choice(
                [{"version": random.choice(versions)}] * 4 + [{"prefix": "support"}, {}]
            ),
        )


@pytest.mark.parametrize("seed", range(ROUNDS))
def test_adding_calls_in_any_order_needs_no_rebuild_and_equals_one(feed, monkeypatch, seed):
    random, versions = Random(seed), releases(feed)
    # Enough earlier calls to settle each calibration, and each release's first call.
    feed.send(
        *(
            event(at + n / 100, version, model=model, written=4000)
            for at in (31, 201, 401, 501)
            for version in versions
            for model in (SONNET, "gpt-4.1", "acme-1")
            for n in range(8)
        )
    )
    events = list(distinct_calls(random, versions, 250, (504, random.choice([560, 800, 3000]))))
    with monkeypatch.context() as patch:
        patch.setattr(rebuilding, "rebuild_periods", None)
        while events:
            feed.post(*(events.pop() for _ in range(min(random.choice([1, 5, 40]), len(events)))))
            random.choice([pipeline.store_next_batches, pipeline.process_all])()
        pipeline.process_all()
    added = figures()

    call_command("rebuild")

    assert len(feed.misses) >= 6
    assert figures() == added


@pytest.mark.parametrize("seed", range(ROUNDS))
def test_calibrations_that_are_still_settling_change_only_their_own_calls(feed, monkeypatch, seed):
    monkeypatch.setattr(samples, "SAMPLE_SIZE", 200)
    random, versions = Random(seed), releases(feed)
    first_calls = product((31, 201, 401, 501), versions, (SONNET, "gpt-4.1", "acme-1"))
    feed.send(
        *(event(at, version, model=model, written=4000) for at, version, model in first_calls)
    )
    events = list(distinct_calls(random, versions, 200, (504, random.choice([560, 800, 3000]))))
    sizes_seen = set()
    with monkeypatch.context() as patch:
        patch.setattr(rebuilding, "rebuild_periods", None)
        for start in range(0, len(events), 15):
            feed.send(*events[start : start + 15])
            sizes_seen.update(Calibration.objects.values_list("version", "tokens", "history_share"))
    added = figures()

    call_command("rebuild")

    assert len(sizes_seen) > 2 * Calibration.objects.count()
    assert figures() == added


class Killed(BaseException):
    """Ends a step at some statement, as the death of its worker would."""


def kill_sometimes(random):
    def run_statement(execute, sql, *rest):
        if "advisory" not in sql and "SAVEPOINT" not in sql and random.random() < 0.02:
            raise Killed
        return execute(sql, *rest)

    return run_statement


@pytest.mark.parametrize("seed", range(ROUNDS))
def test_any_order_of_arrivals_merges_and_kills_equals_a_rebuild(feed, monkeypatch, caplog, seed):
    random = Random(seed)
    events = list(traffic(random, versions := releases(feed)))
    events += distinct_calls(random, versions, 100, (0, 700))
    feed.api.post("/mappings", {"kind": "caller", "value": "cron", "prefix": "support"})
    feed.send(*events)
    expected = figures()
    forget()
    monkeypatch.setattr(storing, "MIN_BACKFILL", 20)
    monkeypatch.setattr(pending_rebuilds, "EVENTS_PER_REBUILD", random.choice([10, 100]))
    monkeypatch.setattr(pipeline, "MAX_EVENTS_ADDED", 60)

    events += random.sample(events, 50)
    random.shuffle(events)
    steps = [pipeline.store_next_batches, pipeline.add_pending_calls, pipeline.rebuild_next_periods]
    while events:
        feed.post(*(events.pop() for _ in range(min(random.choice([1, 8, 30]), len(events)))))
        for step in random.choices(steps, k=3):
            with suppress(Killed), connection.execute_wrapper(kill_sometimes(random)):
                step()
    pipeline.process_all()

    assert "failed" not in caplog.text
    assert figures() == expected
    call_command("rebuild")
    assert figures() == expected


def stored_rows():
    calibrations = Calibration.objects.values_list("version", "model", "tokens", "measured")
    return figures(), sorted(Event.objects.values_list(), key=repr), sorted(calibrations)


@pytest.mark.parametrize("seed", range(ROUNDS))
def test_voiding_gives_the_figures_of_never_having_sent_a_batch(feed, monkeypatch, caplog, seed):
    random = Random(seed)
    events = list(traffic(random, versions := releases(feed)))
    events += distinct_calls(random, versions, 60, (0, 700))
    # Resends, and ids that come again with another input count
    events += random.sample(events, 40)
    events += (each | {"usage": event(uncached=77)["usage"]} for each in random.sample(events, 15))
    random.shuffle(events)
    monkeypatch.setattr(storing, "MIN_BACKFILL", 20)
    monkeypatch.setattr(pending_rebuilds, "EVENTS_PER_REBUILD", random.choice([30, 1000]))
    mapping = {"kind": "caller", "value": "cron", "prefix": "support"}
    map_at = random.randrange(len(events))
    steps = [pipeline.store_next_batches, pipeline.add_pending_calls, pipeline.rebuild_next_periods]
    sent, voided = {}, set()

    while events:
        part = [events.pop() for _ in range(min(random.choice([1, 8, 30]), len(events)))]
        sent[feed.post(*part)["batch"]] = part
        if len(events) <= map_at < len(events) + len(part):
            feed.api.post("/mappings", mapping)
        for step in random.choices([*steps, pipeline.process_all], [6, 3, 3, 1], k=3):
            if random.random() < 0.6:
                batch, void = random.choice(list(sent)), random.random() < 0.55
                feed.void(batch, "void" if void else "restore")
                (voided.add if void else voided.discard)(batch)
            with suppress(Killed), connection.execute_wrapper(kill_sometimes(random)):
                step()
    pipeline.process_all()
    with_voids = stored_rows()
    for batch in voided:
        feed.void(batch, "restore")
    pipeline.process_all()
    restored = stored_rows()

    assert voided
    assert "failed" not in caplog.text
    for left_out, found in ((voided, with_voids), ((), restored)):
        forget()
        feed.send(*(each for batch in sent if batch not in left_out for each in sent[batch]))
        assert found == stored_rows()


@pytest.mark.django_db(transaction=True)
def test_voids_and_restores_that_race_with_workers_end_as_the_last_one_asked(feed):
    events = list(traffic(Random(3), releases(feed)))[:90]
    batches = [feed.post(*events[start : start + 30])["batch"] for start in (0, 30, 60)]

    def work(seed):
        random = Random(seed)
        for _ in range(8):
            feed.void(random.choice(batches), random.choice(["void", "restore"]))
            pipeline.process_next_batch()
        connection.close()

    with ThreadPoolExecutor() as workers:
        list(workers.map(work, range(3)))
    pipeline.process_all()
    raced = stored_rows()
    voided = [feed.api.get(f"/usage/batches/{batch}").json()["voided"] for batch in batches]

    forget()
    feed.send(*(each for index, each in enumerate(events) if not voided[index // 30]))
    assert raced == stored_rows()


@pytest.mark.parametrize("seed", range(ROUNDS))
def test_mappings_prices_and_releases_between_any_steps_equal_a_rebuild(
    feed, monkeypatch, caplog, seed
):
    random = Random(seed)
    events = list(traffic(random, versions := releases(feed)))
    events += distinct_calls(random, versions, 100, (0, 700))
    random.shuffle(events)
    feed.cast.add_prefix("billing")
    release_times = count(510, 7)
    monkeypatch.setattr(storing, "MIN_BACKFILL", 20)
    monkeypatch.setattr(pending_rebuilds, "EVENTS_PER_REBUILD", random.choice([10, 100]))

    def set_mapping():
        caller, prefix = random.choice(["bot", "cron"]), random.choice(["support", "billing"])
        feed.api.post("/mappings", {"kind": "caller", "value": caller, "prefix": prefix})

    def set_price():
        rates = {"input": random.randrange(1, 9), "output": 1}
        model = random.choice([SONNET, "acme-1"])
        feed.api.post("/prices", {"model": model, "since": "2026-01-01", **rates})

    def release():
        feed.release(at := next(release_times), f"{TEXT} Edition {at}.")

    steps = [pipeline.store_next_batches, pipeline.add_pending_calls, pipeline.rebuild_next_periods]
    while events:
        feed.post(*(events.pop() for _ in range(min(random.choice([1, 8, 30]), len(events)))))
        for step in random.choices([*steps * 4, set_mapping, set_price, release], k=4):
            step()
    pipeline.process_all()
    reached = figures()

    call_command("rebuild")

    assert "failed" not in caplog.text
    assert figures() == reached


@pytest.mark.django_db(transaction=True)
def test_workers_on_the_same_periods_at_once_give_the_figures_of_one(feed):
    events = list(traffic(Random(7), releases(feed)))
    feed.send(*events)
    expected = figures()

    def work(part):
        for start in range(0, len(part), 20):
            feed.send(*part[start : start + 20])
        connection.close()

    forget()
    with ThreadPoolExecutor() as workers:
        list(workers.map(work, [events, events[::-1], events[::2]]))
    pipeline.process_all()
    assert figures() == expected
