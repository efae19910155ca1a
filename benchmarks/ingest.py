"""Usage, from sent to visible in /hit-rate, and the room that it takes."""

import itertools
import time
from collections.abc import Iterable, Iterator, Sequence

import httpx2
import psycopg

from benchmarks import limits, workload
from benchmarks.bench import Bench, row, seconds, together
from benchmarks.peers import Peer
from tests.support import rest
from tests.support.programs import eventually
from tests.support.stack import Stack

BATCH = 10_000
SPANS_BATCH = 500
PROTOBUF = {"Content-Type": "application/x-protobuf"}
SECONDS_A_CALL = 86_400 / 800_000
Timelines = Sequence[Sequence[str]]


def ingest(bench: Bench) -> None:
    with Stack(bench.scratch / "ingest") as stack:
        api = stack.api()
        timelines = list(publish(stack, bench.scaled(20, least=2), 1).values())
        # These are the earliest calls, so the later ones do not calibrate each version anew.
        json_lines_rate(api, "warm-up", timelines, 2 * BATCH, ago=3 * 86_400)
        count = bench.scaled(500_000, least=BATCH)
        end, before = time.time() - 86_400, database_bytes(stack.database_url)
        calls = workload.mixed("mixed", timelines, count, end - count * SECONDS_A_CALL, end)
        bodies = [*map(workload.json_lines, batched(iter(calls), BATCH))]
        ours = count / until_visible(api, "/usage", bodies, count)
        storage = (database_bytes(stack.database_url) - before) / count
        row("Mixed traffic, sent to visible", f"{ours:,.0f} a second; {storage:.0f} bytes an event")
        before = database_bytes(stack.database_url)
        ours = json_lines_rate(api, "lines", timelines, count, ago=3 * 3600)
        storage = (database_bytes(stack.database_url) - before) / count
        rows = list(batched(recent("bare", timelines, count), BATCH))
        limit = limits.deduplicating_inserts(stack.database_url, rows)
        row("Ingest: PostgreSQL's own deduplicating inserts", f"{limit:,.0f} a second")
        row("JSON Lines in time order", f"{ours:,.0f} a second; {ours / limit:.0%}")
        row("Their storage, with indexes and rollups", f"{storage:.0f} bytes an event")
        freshness(api, timelines, bench.scaled(30, least=5))

        count = bench.scaled(20_000, least=SPANS_BATCH)
        # In hours that hold no calls yet, as they are for the peers.
        spans = recent("spans", timelines, count, ago=3600)
        exports = [*map(workload.spans, batched(spans, SPANS_BATCH))]
        ours = count / until_visible(api, "/usage/otlp/v1/traces", exports, count, PROTOBUF)
    best = max((peer_rate(peer, exports, count) for peer in bench.peers), default=0)
    versus = f"; {ours / best:.0f}x the best peer" if best else ""
    row("OTLP spans, sent to visible", f"{ours:,.0f} a second{versus}")


def publish(stack: Stack, prefixes: int, versions: int) -> dict[str, list[str]]:
    def one(name: str) -> list[str]:
        return rest.publish(api, name, *(workload.document(name, n) for n in range(versions)))

    api, names = stack.api(), [f"prefix-{number}" for number in range(prefixes)]
    return dict(zip(names, together(one, names), strict=True))


def batched(events: Iterator[workload.Event], size: int) -> Iterator[list[workload.Event]]:
    while batch := list(itertools.islice(events, size)):
        yield batch


def recent(name: str, timelines: Timelines, count: int, ago: int = 0) -> Iterator[workload.Event]:
    """Calls up to now, as far apart as 800,000 a day are."""
    now = time.time() - ago
    return workload.events(name, timelines, count, now - count * SECONDS_A_CALL, now)


def json_lines_rate(
    api: httpx2.Client, name: str, timelines: Timelines, count: int, ago: int = 0
) -> float:
    bodies = [*map(workload.json_lines, batched(recent(name, timelines, count, ago), BATCH))]
    return count / until_visible(api, "/usage", bodies, count)


def visible(api: httpx2.Client) -> int:
    since = {"from": "2020-01-01T00:00:00Z", "by": "environment"}
    return sum(each["requests"] for each in rest.ok(api.get("/hit-rate", params=since))["results"])


def until_visible(
    api: httpx2.Client, path: str, bodies: Iterable[bytes], count: int, headers: dict | None = None
) -> float:
    expected, start = visible(api) + count, time.perf_counter()
    together(lambda body: api.post(path, content=body, headers=headers).raise_for_status(), bodies)
    eventually(lambda: visible(api) == expected, 3600)
    return time.perf_counter() - start


def freshness(api: httpx2.Client, timelines: Timelines, rounds: int, label: str = "") -> None:
    """A second's calls, sent once a second."""
    delays = []
    for _ in range(rounds):
        body = workload.json_lines(list(recent(f"live-{time.time_ns()}", timelines, 10)))
        delays.append(until_visible(api, "/usage", [body], 10))
        time.sleep(max(0, 1 - delays[-1]))
    row(f"An event at 800,000 a day{label}", f"visible in {max(delays):.2f} s at worst")


def database_bytes(url: str) -> int:
    """After a vacuum, and without the free space that the queues keep for later batches."""
    with psycopg.connect(url, autocommit=True) as database:
        database.execute("VACUUM ANALYZE")
        queues = "SELECT tablename FROM pg_tables WHERE tablename ~ '^metrics_(batch|pending)'"
        for (table,) in database.execute(queues).fetchall():
            database.execute(f"VACUUM FULL {table}")
        [(size,)] = database.execute("SELECT pg_database_size(current_database())")
    return size


def peer_rate(peer: Peer, exports: list[bytes], count: int) -> float:
    """Until the rows exist, since a peer may acknowledge spans long before it stores them."""
    with peer.running() as [client], psycopg.connect(peer.database_url, autocommit=True) as rows:

        def post(body: bytes) -> bool:
            return client.post("/v1/traces", content=body, headers=PROTOBUF).is_success

        def send() -> None:
            together(lambda body: eventually(lambda: post(body), 600), exports)
            stored = "SELECT count(*) FROM spans"
            eventually(lambda: rows.execute(stored).fetchone() == (count,), 3600)

        before = database_bytes(peer.database_url)
        rate = count / seconds(send)
        storage = (database_bytes(peer.database_url) - before) / count
    row(f"OTLP spans: {peer.name}", f"{rate:,.0f} a second, {storage:,.0f} bytes a span")
    return rate
