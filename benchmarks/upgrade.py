"""Upgrading the released version's database when it holds 10 million events."""

import subprocess
import time
from itertools import pairwise
from pathlib import Path
from tempfile import mkdtemp

import psycopg

from benchmarks import ingest, traffic, workload
from benchmarks.bench import Bench, row
from metrics.periods import DAY
from tests.support import rest
from tests.support.stack import Stack
from tests.upgrade.released import ReleasedStack

DAYS = 20
FIGURES = {"from": "2020-01-01T00:00:00Z", "by": "release,model"}
# How a row of the released version's tables changes when it is copied to a later day.
LATER = {
    "time": f"time + day * {DAY}",
    "first_at": f"first_at + day * {DAY}",
    "last_at": f"last_at + day * {DAY}",
    "start": f"start + day * interval '{DAY} s'",
    **{name: f"hashint8extended({name}, day)" for name in ("digest", "conversation", "task")},
}
COLUMNS = """
    SELECT column_name FROM information_schema.columns
    WHERE table_name = %s AND is_generated = 'NEVER' AND column_name <> 'id'
"""


def upgrade(bench: Bench) -> None:
    """One day is loaded through the released API, and then copied to the following days."""
    released = ReleasedStack(Path(mkdtemp(dir=bench.scratch)))
    with released:
        api, timelines = released.api(), [*ingest.publish(released, 20, 1).values()]
        start = time.time() // DAY * DAY - (DAYS + 1) * DAY
        count = bench.scaled(10_000_000) // DAYS
        traffic.load(api, workload.events("day", timelines, count, start, start + DAY))
        copy_first_day(released.database_url)
        before = rest.ok(api.get("/hit-rate", params=FIGURES))["results"]

    today, started = Stack(released.home), time.perf_counter()
    command = [today.server, "prepare"]
    with subprocess.Popen(command, env=today.env, stdout=subprocess.PIPE, text=True) as prepare:
        times = [started, *(time.perf_counter() for _ in prepare.stdout), time.perf_counter()]
    longest = max(b - a for a, b in pairwise(times))
    progress = f"{len(times) - 2} lines of progress, at most {longest:.0f} s apart"
    row(f"Upgrading {count * DAYS:,} events", f"{times[-1] - started:.0f} s; {progress}")

    with today:
        after = rest.ok(today.api().get("/hit-rate", params=FIGURES))["results"]
    kept = all(old.items() <= new.items() for old, new in zip(before, after, strict=True))
    row("Its figures, once the server is up", "unchanged" if kept else "CHANGED")


def copy_first_day(url: str) -> None:
    with psycopg.connect(url, autocommit=True) as database:
        for table in ("metrics_event", "metrics_rollup", "metrics_miss"):
            names = [name for (name,) in database.execute(COLUMNS, [table])]
            database.execute(
                f"INSERT INTO {table} ({', '.join(names)})"
                f" SELECT {', '.join(LATER.get(name, name) for name in names)}"
                f" FROM generate_series(1, {DAYS - 1}) AS day, {table} ORDER BY day"
            )
        database.execute("VACUUM ANALYZE")
