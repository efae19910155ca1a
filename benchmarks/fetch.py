"""Fetches of a 32 KB version: ours, each peer's and bare Granian's."""

import itertools
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2

from benchmarks import ingest, limits, workload, wrk
from benchmarks.bench import Bench, row, seconds, together
from benchmarks.peers import Peer
from config.launcher.cluster import find_free_port
from tests.support import rest
from tests.support.programs import serving
from tests.support.stack import Stack

TEAM = 10  # Ten tokens, each for the same ten prefixes of ten versions.


def fetch(bench: Bench) -> None:
    duration = bench.scaled(10, least=2)
    limit = bare_granian(bench, duration)
    row("Fetch: bare Granian, no auth", str(limit))
    best = max((peer_rate(peer, duration) for peer in bench.peers), default=0)
    with Stack(bench.scratch / "fetch") as stack:
        timelines = ingest.publish(stack, bench.scaled(100, least=2), 10)
        by_id, by_environment = requests(stack, timelines)
        warming = seconds(warm, stack.url, by_id + by_environment)
        row("Fetch: warming up, two clients", f"{warming:.1f} s")
        for way, asked in (("id", by_id), ("environment", by_environment)):
            ours = wrk.median(stack.url, asked, duration)
            versus = f"{ours.rate / limit.rate:.0%} of bare Granian"
            versus += f", {ours.rate / best:.0f}x the best peer" if best else ""
            row(f"Fetch by {way}", f"{ours}; {versus}")
        under_ingest(stack, list(timelines.values()), by_id + by_environment, duration)


def requests(stack: Stack, timelines: dict[str, list[str]]) -> tuple[list, list]:
    api, by_id, by_environment = stack.api(), [], []
    for number in range(len(timelines)):
        scope = list(timelines)[number // TEAM * TEAM :][:TEAM]
        bearer = f"Bearer {rest.issue(api, f'agent-{number}', scope)['secret']}"
        for prefix in scope:
            by_environment.append((f"/api/v1/prefixes/{prefix}/environments/production", bearer))
            by_id += [(f"/api/v1/versions/{version}", bearer) for version in timelines[prefix]]
    return by_id, by_environment


def warm(url: str, asked: wrk.Requests) -> None:
    def get(request: tuple[str, str]) -> None:
        client.get(request[0], headers={"Authorization": request[1]}).raise_for_status()

    with httpx2.Client(base_url=url, timeout=60) as client:
        together(get, asked)


def under_ingest(
    stack: Stack, timelines: list[list[str]], asked: wrk.Requests, duration: int
) -> None:
    api, ending = stack.api(), threading.Event()
    batch = list(workload.events("ROUND", timelines, ingest.BATCH, time.time() - 600, time.time()))
    body = workload.json_lines(batch)

    def report() -> int:
        rounds = itertools.takewhile(lambda _: not ending.is_set(), itertools.count())
        fresh = (body.replace(b"ROUND", b"%d" % number) for number in rounds)
        return sum(rest.ok(api.post("/usage", content=each))["accepted"] for each in fresh)

    with ThreadPoolExecutor() as background:
        accepted = background.submit(report)
        try:
            ours = wrk.median(stack.url, asked, duration)
        finally:
            ending.set()
    figure = f"{ours}, beside {accepted.result() / 3 / duration:,.0f} events accepted a second"
    row("Fetch while ingest runs flat out", figure)


def bare_granian(bench: Bench, duration: int) -> wrk.Result:
    port = find_free_port()
    url = f"http://127.0.0.1:{port}"
    command = [*limits.GRANIAN, f"--port={port}", "benchmarks.limits:bare"]
    env = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
    with serving(command, url, bench.scratch, env):
        return wrk.median(url, [("/", "none")], duration)


def peer_rate(peer: Peer, duration: int) -> float:
    """One prompt and one token, which is a peer's easiest case. Replicas are loaded at once."""
    with peer.running(peer.replicas) as clients:
        asked = [(peer.save(clients[0], workload.document("peer", 1)), peer.authorization)]
        # One at a time on new connections, so that every worker has cached the credential.
        for client in clients * 50:
            client.get(asked[0][0], headers={"Connection": "close"}).raise_for_status()
        results = together(lambda each: wrk.median(str(each.base_url), asked, duration), clients)
    rates, p99s, errors = zip(*results, strict=True)
    row(f"Fetch: {peer.name}", str(wrk.Result(sum(rates), max(p99s), sum(errors))))
    return sum(rates)
