"""Reads and ingest on 10 million events, 200 prefixes and 2,000 releases."""

import json
import re
import statistics
import time
from datetime import UTC, datetime

import httpx2

from benchmarks import ingest, workload
from benchmarks.bench import Bench, row, seconds
from tests.support import rest
from tests.support.programs import eventually
from tests.support.stack import Stack

DAY = 86_400
HISTORY_DAYS = 14


def scale(bench: Bench) -> None:
    with Stack(bench.kept / "scale") as stack:
        seeded = load(bench, stack)
        api, timelines = stack.api(), list(seeded["timelines"].values())
        events = ingest.visible(api)
        storage = ingest.database_bytes(stack.database_url) / events
        row(f"With {events:,} events: the whole database", f"{storage:.0f} bytes an event")
        live, amount = [timeline[-1:] for timeline in timelines], timed_events(bench)
        full = ingest.json_lines_rate(api, f"full-{time.time_ns()}", live, amount)
        share = f"{full / seeded['empty_rate']:.0%} of {seeded['empty_rate']:,.0f}"
        row("Ingest at that size", f"{full:,.0f} a second; {share}")
        ingest.freshness(api, live, bench.scaled(30, least=5), ", at that size")
        reads(api)
        pages(rest.sign_in(stack.url, seeded["password"]), timelines[0])


def timed_events(bench: Bench) -> int:
    return bench.scaled(500_000, least=ingest.BATCH)


def load(bench: Bench, stack: Stack) -> dict:
    """Through the API, so that every figure is made as it would be in use.

    Both timed loads go into hours that hold no other calls: one before the history and one after.
    """
    record = bench.kept / "scale.json"
    if not record.exists():
        api, timelines = stack.api(), ingest.publish(stack, bench.scaled(200, least=2), 10)
        live, timed = [timeline[-1:] for timeline in timelines.values()], timed_events(bench)
        ingest.json_lines_rate(api, "warm-up", live, timed // 4, ago=(HISTORY_DAYS + 2) * DAY)
        empty_rate = ingest.json_lines_rate(api, "empty", live, timed, ago=(HISTORY_DAYS + 1) * DAY)
        total = bench.scaled(10_000_000, least=3 * timed)
        end = time.time() - timed * ingest.SECONDS_A_CALL
        span = total - ingest.visible(api), end - HISTORY_DAYS * DAY, end
        for batch in ingest.batched(workload.events("past", [*timelines.values()], *span), 50_000):
            rest.ok(api.post("/usage", content=workload.json_lines(batch)))
        eventually(lambda: ingest.visible(api) == total, 3600)
        facts = {"timelines": timelines, "empty_rate": empty_rate, "password": stack.password}
        record.write_text(json.dumps(facts))
    return json.loads(record.read_text())


def timings(client: httpx2.Client, path: str, times: int) -> list[float]:
    return [1000 * seconds(lambda: client.get(path).raise_for_status()) for _ in range(times)]


def reads(api: httpx2.Client) -> None:
    for query in ("by=release,model&prefix=prefix-0", "by=prefix", "by=release,model", "by=day"):
        p95 = statistics.quantiles(timings(api, f"/hit-rate?{query}", 40), n=20)[-1]
        row(f"`/hit-rate?{query}`", f"p95 {p95:.0f} ms")
    worst = max(timings(api, f"/reports/weekly/{week()}", 3))
    row("Weekly report", f"{worst:.0f} ms at worst")

    documents = (workload.document("prefix-0", time.time_ns()) for _ in range(3))
    drafts = [rest.save(api, "prefix-0", document) for document in documents]
    worst = max(1000 * seconds(rest.propose, api, draft) for draft in drafts)
    row("Proposing a change, with its forecast", f"{worst:.0f} ms at worst")


def week() -> str:
    """The week that held the day three days ago, which has traffic in it and before it."""
    return f"{datetime.fromtimestamp(time.time() - 3 * DAY, UTC):%G-W%V}"


def pages(browser: httpx2.Client, versions: list[str]) -> None:
    """Every page that the front page or a prefix's page links to, one of each kind."""
    starts = ["/admin/", "/admin/prefixes/prefix-0/"]
    links = [f"/admin/diff/?from={versions[0]}&to={versions[-1]}", f"/admin/reports/{week()}/"]
    for start in starts:
        links += re.findall(r'<a [^>]*href="(/admin/[^"?#]*)"', browser.get(start).text)
    kinds = {re.sub(r"\w*\d\w*", "N", link): link for link in sorted(starts + links, reverse=True)}
    medians = {kind: statistics.median(timings(browser, link, 3)) for kind, link in kinds.items()}
    for kind in sorted(medians, key=medians.__getitem__, reverse=True)[:5]:
        row(f"Page `{kind}`, among the slowest of {len(kinds)}", f"{medians[kind]:.0f} ms")
