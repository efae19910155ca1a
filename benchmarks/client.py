"""What the library costs an agent, and how soon a rollback reaches it."""

import statistics
import subprocess
import sys
import time
from typing import Any

from benchmarks import workload
from benchmarks.bench import Bench, row, seconds
from prefixledger import Client
from prefixledger.rendering.apis import APIS
from tests.support import rest
from tests.support.programs import eventually
from tests.support.stack import Stack

IMPORT = (
    "import time; start = time.process_time(); from prefixledger import Client; "
    "middle = time.process_time(); Client('http://127.0.0.1', 'unused'); "
    "print(middle - start, time.process_time() - middle)"
)
CALLS = 500
VARIABLES = {"shop": "Tea Corner", "now": "2027-01-04T09:30:00Z"}


def client(bench: Bench) -> None:
    runs = [subprocess.check_output([sys.executable, "-c", IMPORT]).split() for _ in range(7)]
    loading, making = (statistics.median(map(float, times)) for times in zip(*runs, strict=True))
    row("Importing the client", f"{loading * 1e3:.0f} ms of CPU")
    row("Making the first one, which loads urllib3", f"{making * 1e3:.0f} ms of CPU")
    with (
        Stack(bench.scratch / "client") as stack,
        Client(stack.url, stack.admin_token, cache=bench.scratch / "copies") as ledger,
    ):
        api = stack.api()
        rest.publish(api, "agent", _document(1), _document(2))
        for name in APIS:
            cost = statistics.median(_turn_cost(ledger, name) for _ in range(5))
            row(f"Get, build and record, {name}", f"{cost * 1e6:.0f} µs of CPU")
        rest.roll_back(api, "agent")
        lag = seconds(eventually, lambda: ledger.get("agent").number == 1)
        row("A rollback reaches a running agent", f"{lag:.1f} s")


def _document(revision: int) -> dict[str, Any]:
    document = workload.document("agent", revision)
    document["system"].append({"name": "shop", "text": "You answer for {{shop}}."})
    return document | {"tail": "It is {{now}}.", "variables": {"shop": "tenant", "now": "request"}}


def _turn_cost(ledger: Client, api: Any) -> float:
    from anthropic.types import Message

    usage = {"input_tokens": 40, "cache_read_input_tokens": 8000, "output_tokens": 90}
    content = [{"type": "text", "text": workload.prose("answer", 80)}]
    body = {"type": "message", "role": "assistant", "model": workload.MODELS[0], "usage": usage}
    replies = [
        Message.model_validate(body | {"id": f"msg_{time.time_ns()}_{n}", "content": content})
        for n in range(CALLS)
    ]
    start = time.thread_time()
    for reply in replies:
        prefix = ledger.get("agent", conversation=reply.id)
        ledger.record(prefix.build(api, "Where is order 12?", VARIABLES), reply)
    spent = time.thread_time() - start
    assert (ledger.flush(60), ledger.dropped) == (True, 0)
    return spent / CALLS
