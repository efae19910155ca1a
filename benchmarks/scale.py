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

HISTORY_SECONDS = 14 * 86_400


def scale(bench: Bench) -> None:
    with Stack(bench.kept / "scale") as stack:
        seeded = load(bench, stack)
        api, timelines = stack.api(), list(seeded["timelines"].values())
        events = ingest.visible(api)
        storage = ingest.database_bytes(stack.database_url) / events
        row(f"With {events:,} events: the whole database", f"{storage:.0f} bytes an event", "250")
        reads(api)
        pages(rest.sign_in(stack.url, seeded["password"]), timelines[0])
        live = [timeline[-1:] for timeline in timelines]
        ingest.freshness(api, live, bench.scaled(30, least=5), ", at that size")
        amount = bench.scaled(500_000, least=ingest.BATCH)
        full = ingest.json_lines_rate(api, f"full-{time.time_ns()}", live, amount)
    empty = seeded["empty_rate"]
    row("Ingest at that size", f"{full:,.0f} a second; {full / empty:.0%} of {empty:,.0f}", "70%")


def load(bench: Bench, stack: Stack) -> dict:
    """Through the API, so that every figure is made as it would be in use."""
    record = bench.kept / "scale.json"
    if not record.exists():
        api, timelines = stack.api(), ingest.publish(stack, bench.scaled(200, least=2), 10)
        live = [timeline[-1:] for timeline in timelines.values()]
        ingest.json_lines_rate(api, "warm-up", live, ingest.BATCH)
        first = bench.scaled(500_000, least=ingest.BATCH)
        empty_rate = ingest.json_lines_rate(api, "empty", live, first)
        now, amount = time.time(), bench.scaled(10_000_000, least=2 * first) - first
        past = workload.events("past", [*timelines.values()], amount, now - HISTORY_SECONDS, now)
        for batch in ingest.batched(past, 5 * ingest.BATCH):
            receipt = rest.ok(api.post("/usage", content=workload.json_lines(batch)))
        rest.wait_for(api, receipt["batch"], 3600)
        eventually(lambda: ingest.visible(api) == ingest.BATCH + first + amount, 3600)
        facts = {"timelines": timelines, "empty_rate": empty_rate, "password": stack.password}
        record.write_text(json.dumps(facts))
    return json.loads(record.read_text())


def timings(client: httpx2.Client, path: str, times: int) -> list[float]:
    return [1000 * seconds(lambda: client.get(path).raise_for_status()) for _ in range(times)]


def reads(api: httpx2.Client) -> None:
    for query in ("by=release,model&prefix=prefix-0", "by=prefix", "by=release,model", "by=day"):
        p95 = statistics.quantiles(timings(api, f"/hit-rate?{query}", 40), n=20)[-1]
        row(f"`/hit-rate?{query}`", f"p95 {p95:.0f} ms", "100 ms")
    worst = max(timings(api, f"/reports/weekly/{week()}", 3))
    row("Weekly report", f"{worst:.0f} ms at worst", "1 s")

    documents = (workload.document("prefix-0", time.time_ns()) for _ in range(3))
    drafts = [rest.save(api, "prefix-0", document) for document in documents]
    worst = max(1000 * seconds(rest.propose, api, draft) for draft in drafts)
    row("Proposing a change, with its forecast", f"{worst:.0f} ms at worst", "1 s")


def week() -> str:
    """The week that held the day three days ago, which has traffic in it and before it."""
    return f"{datetime.fromtimestamp(time.time() - 3 * 86_400, UTC):%G-W%V}"


def pages(browser: httpx2.Client, versions: list[str]) -> None:
    """Every page that the front page or a prefix's page links to, one of each kind."""
    starts = ["/admin/", "/admin/prefixes/prefix-0/"]
    links = [f"/admin/diff/?from={versions[0]}&to={versions[-1]}", f"/admin/reports/{week()}/"]
    for start in starts:
        links += re.findall(r'<a [^>]*href="(/admin/[^"?#]*)"', browser.get(start).text)
    kinds = {re.sub(r"\w*\d\w*", "N", link): link for link in sorted(starts + links, reverse=True)}
    medians = {kind: statistics.median(timings(browser, link, 3)) for kind, link in kinds.items()}
    for kind in sorted(medians, key=medians.__getitem__, reverse=True)[:5]:
        row(
            f"Page `{kind}`, among the slowest of {len(kinds)}", f"{medians[kind]:.0f} ms", "300 ms"
        )
