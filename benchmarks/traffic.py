"""What ingest costs on unkind traffic: one hot prefix, late calls, backfills and many names."""

import random
import statistics
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial

import httpx2
import psutil
import psycopg

from benchmarks import ingest, workload
from benchmarks.bench import Bench, row, seconds, together
from metrics.locks import AdvisoryLock
from metrics.periods import DAY, QUARTER
from tests.support import rest
from tests.support.stack import Stack

RATE = 300
HOT_QUARTER = RATE * QUARTER


@contextmanager
def counting_cpu(stack: Stack) -> Iterator[Counter[str]]:
    """Count the CPU seconds of each part of the server, with those of processes that have ended."""

    def read() -> Counter[str]:
        used: Counter[str] = Counter()
        for part in ("web", "worker", "beat", "postgres"):
            for process in stack.processes(part):
                with suppress(psutil.NoSuchProcess):
                    used[part] += sum(process.cpu_times()[:4])
        return used

    before, spent = read(), Counter[str]()
    yield spent
    spent.update(read() - before)


def describe_cpu(spent: Counter[str], events: int) -> str:
    parts = ", ".join(f"{part} {1e6 * used / events:.0f}" for part, used in spent.items())
    return f"{1e6 * spent.total() / events:.0f} µs of CPU an event ({parts})"


def post(api: httpx2.Client, events: list[workload.Event]) -> str:
    return rest.ok(api.post("/usage", content=workload.json_lines(events)))["batch"]


def wait_until_done(api: httpx2.Client, *batches: str) -> None:
    for batch in reversed(batches):
        while rest.ok(api.get(f"/usage/batches/{batch}"))["status"] != "done":
            time.sleep(0.2)


def load(api: httpx2.Client, events: Iterator[workload.Event]) -> None:
    wait_until_done(api, *together(lambda some: post(api, some), ingest.batched(events, 10_000)))


def hot(bench: Bench) -> None:
    """More calls in a full quarter-hour, and one call among many callers."""
    with Stack(bench.scratch / "hot") as stack:
        api, [timeline] = stack.api(), ingest.publish(stack, 1, 1).values()
        full, empty, crowded = (time.time() // QUARTER * QUARTER - n * DAY for n in (3, 2, 1))
        load(api, workload.events("first", [timeline], 1000, full - DAY, full - DAY + 60))
        count = bench.scaled(HOT_QUARTER)
        load(api, workload.events("full", [timeline], count, full, full + QUARTER))
        costs: dict[str, list[float]] = {"full": [], "empty": []}
        for n in range(10):
            for name, start in (("full", full), ("empty", empty + 8 * n * QUARTER)):
                more = [*workload.events(f"{name}{n}", [timeline], RATE, start, start + QUARTER)]
                with counting_cpu(stack) as spent:
                    wait_until_done(api, post(api, more))
                costs[name].append(spent.total())
        full_cost, empty_cost = (1000 * statistics.median(each) for each in costs.values())
        row(
            f"{RATE} more events, all through a quarter-hour that holds {count:,}",
            f"{full_cost:.0f} ms of CPU, against {empty_cost:.0f} ms in an empty one",
        )

        calls = workload.events("crowd", [timeline], 10_005, crowded, crowded + QUARTER)
        *crowd, a, b, c, d, e = workload.spread(calls, "caller", 1000)
        load(api, iter(crowd))
        with psycopg.connect(stack.database_url, autocommit=True) as database:
            written = []
            for event in (a, b, c, d, e):
                [(before,)] = database.execute("SELECT pg_current_wal_insert_lsn()")
                wait_until_done(api, post(api, [event]))
                [(size,)] = database.execute("SELECT pg_current_wal_insert_lsn() - %s", [before])
                written.append(size / 1000)
        row(
            "One event, on a prefix with 1,000 callers",
            f"{statistics.median(written):.1f} KB of WAL",
        )


def steady(bench: Bench) -> None:
    """A batch a second for one prefix, beside a quiet prefix. Lag is probed every ten seconds."""
    with Stack(bench.scratch / "steady") as stack, ThreadPoolExecutor(1) as prober:
        api, (busy, quiet) = stack.api(), ingest.publish(stack, 2, 1).values()
        duration, start, lags = bench.scaled(1200, least=20), time.time(), []
        calls = workload.interleave(
            workload.events("steady", [busy], RATE * duration, start, start + duration)
        )

        def measure_lag(sent: float, *batches: str) -> float:
            wait_until_done(api, *batches)
            return time.time() - sent

        with counting_cpu(stack) as spent:
            for second, events in enumerate(ingest.batched(calls, RATE)):
                time.sleep(max(0, start + second + 1 - time.time()))
                sent, batch = time.time(), post(api, events)
                if second % 10 == 9:
                    other = post(api, [*workload.events(f"quiet{second}", [quiet], 1, sent, sent)])
                    lags.append(prober.submit(measure_lag, sent, batch, other))
            worst = max(lag.result() for lag in lags)
        row(
            f"{RATE} events a second on one prefix, for {duration / 60:.3g} minutes",
            f"{describe_cpu(spent, RATE * duration)}; all visible in {worst:.1f} s at worst",
        )
        pause = bench.scaled(120, least=10)
        with counting_cpu(stack) as idle:
            time.sleep(pause)
        row("The part of that which an idle server spends too", describe_cpu(idle, RATE * pause))


def shapes(bench: Bench) -> None:
    """The same number of calls in several orders and with many names, each into a new home."""
    count = bench.scaled(300_000, least=20_000)
    for name, prefixes, days, reshape in (
        ("One prefix, over 9 hours", 1, 0.375, list),
        ("The same, from 2,000 callers", 1, 0.375, partial(workload.spread, field="caller")),
        ("The same, to 2,000 model names", 1, 0.375, partial(workload.spread, field="model")),
        ("20 prefixes, over 30 days", 20, 30, list),
        ("The same, newest first", 20, 30, lambda calls: list(calls)[::-1]),
        ("The same, shuffled", 20, 30, lambda calls: random.Random(0).sample(list(calls), count)),
    ):
        with (
            Stack(bench.scratch / f"shape-{time.time_ns()}") as stack,
            ThreadPoolExecutor(1) as loader,
        ):
            api, [live, *timelines] = stack.api(), ingest.publish(stack, prefixes + 1, 1).values()
            end = time.time() - 2 * 3600
            calls = reshape(workload.events("past", timelines, count, end - days * DAY, end))
            before, lags = ingest.database_bytes(stack.database_url), []
            with counting_cpu(stack) as spent:
                loading = loader.submit(load, api, iter(calls))
                while not lags or not loading.done():
                    sent = time.time()
                    wait_until_done(
                        api, post(api, [*workload.events(str(sent), [live], 1, sent, sent)])
                    )
                    lags.append(time.time() - sent)
                    time.sleep(1)
                loading.result()
            size = (ingest.database_bytes(stack.database_url) - before) / count
            fresh = f"live calls visible in {max(lags):.1f} s at worst"
            row(name, f"{describe_cpu(spent, count)}; {size:.0f} bytes; {fresh}")


def workers(bench: Bench) -> None:
    """One worker process and then two, on the same load. Then one of the two is made to stall."""
    count = bench.scaled(200_000, least=20_000)
    for processes in ("1", "2"):
        with Stack(bench.scratch / f"workers-{processes}", PREFIXLEDGER_WORKERS=processes) as stack:
            api, timelines = stack.api(), [*ingest.publish(stack, 2, 1).values()]
            load(api, ingest.recent("first", timelines, 2000, ago=DAY))
            with psycopg.connect(stack.database_url) as database:
                # The batches queue up behind this lock, so that only the workers are timed.
                database.execute("SELECT pg_advisory_xact_lock(%s)", [AdvisoryLock.EVENTS.value])
                calls = ingest.batched(ingest.recent("queued", timelines, count), ingest.BATCH)
                batches = [post(api, some) for some in calls]
            rate = count / seconds(wait_until_done, api, *batches)
            row(f"Two prefixes' queued events, with `WORKERS={processes}`", f"{rate:,.0f} a second")
            if processes == "2":
                _stall_one_prefix(stack, *timelines)


def _stall_one_prefix(stack: Stack, stalled: list[str], other: list[str]) -> None:
    api, lags = stack.api(), []
    with psycopg.connect(stack.database_url) as database:
        database.execute(
            "SELECT FROM metrics_rollup WHERE version_id ="
            " (SELECT id FROM registry_version WHERE digest = %s) FOR UPDATE",
            stalled,
        )
        post(api, [*ingest.recent("stalled", [stalled], 100)])
        for n in range(10):
            time.sleep(1)
            batch = post(api, [*ingest.recent(f"other{n}", [other], 100)])
            lags.append(seconds(wait_until_done, api, batch))
    row(
        "While one prefix's worker is stalled",
        f"the other is visible in {max(lags):.1f} s at worst",
    )
