"""What `prefixledger run` adds to a call, against a simulated provider that answers at once."""

import asyncio
import json
import os
import re
import resource
import statistics
import sys
import time
from asyncio.subprocess import PIPE
from contextlib import suppress
from urllib.parse import urlsplit

import psutil

from benchmarks import workload
from benchmarks.bench import Bench, row
from tests.strict_provider.turns import make_env

RUN = [sys.executable, "-m", "prefixledger.cli", "run", "sh", "-c", "echo $ANTHROPIC_BASE_URL; cat"]
USAGE = {"input_tokens": 40, "cache_read_input_tokens": 8000, "output_tokens": 90}
EVENT = b"data: %b\n\n" % json.dumps({"type": "message_delta", "usage": USAGE}).encode()
START = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
END = b"%x\r\n%b\r\n0\r\n\r\n" % (len(EVENT), EVENT)
STREAMS = 500
PAUSE_SECONDS = 0.01


def relay(bench: Bench) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 4 * STREAMS), hard))
    asyncio.run(_measure(bench.scaled(500, 20)))


async def _measure(calls: int) -> None:
    may_end = asyncio.Event()

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(EOFError, asyncio.CancelledError):
            while head := await reader.readuntil(b"\r\n\r\n"):
                await reader.readexactly(int(head.split()[-1]))
                writer.write(START)
                await may_end.wait()
                writer.write(END)
        writer.close()

    provider = await asyncio.start_server(answer, "127.0.0.1", backlog=STREAMS)
    direct = provider.sockets[0].getsockname()[1]
    env = os.environ | make_env(f"http://127.0.0.1:{direct}") | {"PREFIXLEDGER_URL": ""}
    run = await asyncio.create_subprocess_exec(*RUN, env=env, stdin=PIPE, stdout=PIPE, stderr=PIPE)
    relayed = urlsplit((await run.stdout.readline()).decode().strip()).port

    may_end.set()
    for size in (32, 480):
        base, times = [await _time_calls(port, size, calls) for port in (direct, relayed)]
        added = statistics.quantiles([each - statistics.median(base) for each in times], n=100)
        figure = f"{added[49] * 1e3:.2f} ms at the median, {added[98] * 1e3:.2f} ms at p99"
        row(f"The relay adds to the first byte of a {size} KB call", figure)

    may_end.clear()
    request = _make_request(32)
    streams = await asyncio.gather(*(_start_stream(relayed, request) for _ in range(STREAMS)))
    memory = psutil.Process(run.pid).memory_info().rss
    may_end.set()
    for reader, writer in streams:
        assert await reader.readexactly(len(END)) == END
        writer.close()
    audit = (await run.communicate(b""))[1].decode()
    assert re.search(f"The usage of {2 * calls + STREAMS:,} calls", audit), audit
    row("Streams open at once through the relay", f"{STREAMS}, in {memory / 1e6:.0f} MB")
    provider.close()


def _make_request(kilobytes: int) -> bytes:
    system = (workload.prose("relay", 1000) * kilobytes)[: kilobytes * 1000]
    messages = [{"role": "user", "content": "Where is order 12?"}]
    body = json.dumps({"model": workload.MODELS[0], "system": system, "messages": messages})
    head = f"POST /v1/messages HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: {len(body)}\r\n\r\n"
    return (head + body).encode()


async def _start_stream(
    port: int, request: bytes
) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    writer.write(request)
    assert await reader.readexactly(len(START)) == START
    return reader, writer


async def _time_calls(port: int, kilobytes: int, calls: int) -> list[float]:
    """Time calls on one connection, which is how the SDKs make them."""
    request, times = _make_request(kilobytes), []
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    for _ in range(calls):
        start = time.perf_counter()
        writer.write(request)
        await reader.readexactly(1)
        times.append(time.perf_counter() - start)
        await reader.readuntil(END)
        await asyncio.sleep(PAUSE_SECONDS)
    writer.close()
    return times
