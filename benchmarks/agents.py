"""5,000 polling agents on their own tokens, through writes, a restart and rollbacks."""

import asyncio
import gc
import random
import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import NamedTuple

from benchmarks import workload
from benchmarks.bench import Bench, row, together
from config.launcher.supervisor import is_healthy, raise_open_file_limit
from tests.support import rest
from tests.support.programs import eventually
from tests.support.sockets import PollingAgent, insert_tokens, start_upload
from tests.support.stack import Stack

REFRESH_SECONDS = 2  # The client library's default, as is an agent's timeout of five seconds.
WATCH_SECONDS = 8  # Long enough for a poll that starts after the event to time out.
STALLED_UPLOADS = 100


class Poll(NamedTuple):
    started: float
    seconds: float
    status: int


class Swarm:
    def __init__(self, agents: list[PollingAgent], others: list[PollingAgent]) -> None:
        self.agents, self.others = agents, others
        self.polls: list[Poll] = []
        self.changed_at: dict[PollingAgent, float] = {}

    async def keep_polling(self, agent: PollingAgent) -> None:
        await asyncio.sleep(random.uniform(0, REFRESH_SECONDS))
        try:
            while True:
                started, release = time.monotonic(), agent.release
                status = await agent.poll()
                self.polls.append(Poll(started, time.monotonic() - started, status))
                if agent.release != release:
                    self.changed_at[agent] = time.monotonic()
                await asyncio.sleep(REFRESH_SECONDS)
        finally:
            agent.close()

    async def watch(self, event: str, action: Callable[[], float]) -> float:
        """Report the polls that began after the time that `action` returns, and return it."""
        since = await asyncio.to_thread(action)
        await asyncio.sleep(WATCH_SECONDS)
        polls = [poll for poll in self.polls if poll.started >= since]
        errors = sum(poll.status not in (200, 304) for poll in polls)
        slowest = max(poll.seconds for poll in polls)
        figure = f"{errors:,} errors in {len(polls):,} polls; the slowest took {slowest:.2f} s"
        row(f"{len(self.agents):,} agents: {event}", figure)
        return since

    async def watch_rollback(self, event: str, action: Callable[[], float]) -> None:
        since = await self.watch(event, action)
        times = (self.changed_at.get(agent, 0) for agent in self.agents)
        delays = [changed - since for changed in times if changed > since]
        figure = f"reached {len(delays):,} of them"
        figure += f", the last {max(delays):.2f} s after it was sent" if delays else ""
        row(f"{len(self.agents):,} agents: that rollback", figure)


def agents(bench: Bench) -> None:
    """Every agent polls one shared prefix. One in ten also polls one of a hundred others."""
    raise_open_file_limit()
    names = [f"prefix-{number}" for number in range(bench.scaled(100, least=2))]
    with Stack(bench.scratch / "agents") as stack:
        api = stack.api()
        rest.publish(api, "shared", *(workload.document("shared", number) for number in (1, 2, 3)))
        together(lambda name: rest.publish(api, name, workload.document(name, 1)), names)
        rest.issue(api, "fleet", ["shared"])
        # No two tokens have the same scope, which is the hardest case for a cache.
        scopes = [["shared", random.choice(names), f"own-{n}"] for n in range(bench.scaled(5000))]
        tokens = list(zip(insert_tokens(stack, "fleet", scopes), scopes, strict=True))
        shared = [PollingAgent(stack.port, "shared", token) for token, _ in tokens]
        others = [PollingAgent(stack.port, scope[1], token) for token, scope in tokens[::10]]
        asyncio.run(measure_events(stack, Swarm(shared, others)))


async def measure_events(stack: Stack, swarm: Swarm) -> None:
    api = stack.api()

    def write() -> float:
        since = time.monotonic()
        token = rest.issue(api, "unrelated", ["shared"])
        api.delete(f"/tokens/{token['id']}").raise_for_status()
        rest.ok(api.put("/teams/unrelated", json={"members": ["admin"]}))
        rest.ok(api.patch("/users/fleet", json={"email": "fleet@example.com"}))
        rest.save(api, "shared", "A draft.")
        return since

    def restart() -> float:
        stack.kill("web")
        eventually(lambda: not is_healthy("127.0.0.1", stack.port))
        eventually(lambda: is_healthy("127.0.0.1", stack.port))
        return time.monotonic()

    def roll_back() -> float:
        since = time.monotonic()
        rest.roll_back(api, "shared")
        return since

    polling = [asyncio.create_task(swarm.keep_polling(a)) for a in swarm.agents + swarm.others]
    gc.disable()  # Its pauses in this process would be counted as the server's.
    try:
        await swarm.watch("their first polls", time.monotonic)
        await swarm.watch("a token issued and revoked, and other writes", write)
        await swarm.watch("a restart, from when /healthz answers", restart)
        await swarm.watch_rollback("a rollback", roll_back)
        with ExitStack() as stalled:
            for _ in range(STALLED_UPLOADS):
                stalled.enter_context(start_upload(stack, "/api/v1/usage", stack.admin_token))
            await swarm.watch_rollback(f"a rollback, as {STALLED_UPLOADS} uploads stall", roll_back)
    finally:
        gc.enable()
        for task in polling:
            task.cancel()
