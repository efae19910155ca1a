"""The stack at rest: its memory, its restart, and its fetches without a database."""

import time

from benchmarks import ingest
from benchmarks.bench import Bench, row, seconds
from config.launcher.cluster import Cluster
from config.launcher.home import Home
from tests.support import rest
from tests.support.stack import Stack


def idle(bench: Bench) -> None:
    with Stack(bench.scratch / "idle") as stack:
        api = stack.api()
        timelines = list(ingest.publish(stack, 2, 2).values())
        for name in "abcd":  # So that both workers have loaded all that a job needs.
            ingest.json_lines_rate(api, name, timelines, 1000)
        rest.sign_in(stack.url, stack.password)
        time.sleep(bench.scaled(30, least=5))
        memory = sum(process.memory_full_info().pss for process in stack.processes())
        row("The whole stack, idle after use", f"{memory / 1e6:.0f} MB (PSS)")
        stack.stop()
        ready = seconds(stack.start)
        counting = ready + 1 / ingest.json_lines_rate(api, "restart", timelines, 1)
        row("Restart", f"serving in {ready:.1f} s, counting usage in {counting:.1f} s")


def outage(bench: Bench) -> None:
    cluster = Cluster(Home(bench.scratch / "outage-database"))
    with cluster.running() as url, Stack(bench.scratch / "outage", DATABASE_URL=url) as stack:
        api = stack.api()
        rest.publish(api, "warm", "Be brief.")
        rest.ok(rest.live(api, "warm"))
        cluster.stop()
        start, length = time.monotonic(), bench.scaled(300, least=5)
        while (lasted := time.monotonic() - start) < length and rest.live(api, "warm").is_success:
            time.sleep(0.5)
        row("Warm fetches without PostgreSQL", f"answered for {lasted:.0f} s of {length}")
        cluster.start()
        timelines = list(ingest.publish(stack, 1, 1).values())
        recovery = 1 / ingest.json_lines_rate(api, "back", timelines, 1)
        row("The first event after that outage", f"visible in {recovery:.1f} s")
