"""The relay: a port on loopback for each route, which passes an agent's bytes to the provider.

Each connection from the agent gets one connection to the provider, and the two close together. So
keep-alive, timeouts, cancelling and network errors work as they would without the relay. A request
changes only in its address, and a response does not change at all.
"""

import asyncio
import logging
import re
import socket
import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Self

import h11

from prefixledger.observe.exchange import RELAY_VARIABLE, REPORTED_HEADER
from prefixledger.observe.observer import Observer
from prefixledger.observe.relay_capture import Capture, CapturePool
from prefixledger.observe.relay_routes import HOST, Route
from prefixledger.observe.relay_upstream import END_OF_HEAD, connect

log = logging.getLogger("prefixledger")

_BACKLOG = 2048
_READ_BYTES = 2**18
_HOST_HEADER = re.compile(rb"(?<=\nhost:)[^\r\n]*", re.IGNORECASE)
_REPORTED_LINE = re.compile(rb"(?<=\n)%b:.*\n" % REPORTED_HEADER.encode(), re.IGNORECASE)
_OWN_HOST = re.compile(rb"(127\.0\.0\.1|localhost)(:\d+)?")
_MISDIRECTED = b"HTTP/1.1 421 Misdirected Request\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"


class Relay:
    """Serves from a thread of its own, for the length of a `with` block."""

    def __init__(self, routes: Sequence[Route], observer: Observer) -> None:
        self._pool = CapturePool(observer)
        self._sockets = {each: socket.create_server((HOST, 0), backlog=_BACKLOG) for each in routes}
        #: The variables that lead an agent here.
        self.environment = {
            route.variable: route.make_relay_url(listener.getsockname()[1])
            for route, listener in self._sockets.items()
        }
        self._loop, self._stopping = asyncio.new_event_loop(), asyncio.Event()
        self._thread = threading.Thread(target=self._run, name="prefixledger-relay", daemon=True)

    @property
    def announcement(self) -> dict[str, str]:
        """The variable by which `instrument` knows that a call comes here."""
        ports = (listener.getsockname()[1] for listener in self._sockets.values())
        return {RELAY_VARIABLE: " ".join(f"http://{HOST}:{port}/" for port in ports)}

    @property
    def requests(self) -> int:
        return self._pool.requests

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        """Close every connection, and hand the calls that were still open to the observer."""
        self._loop.call_soon_threadsafe(self._stopping.set)
        self._thread.join()

    def _run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._serve())

    async def _serve(self) -> None:
        servers = [
            await asyncio.start_server(
                partial(self._accept, route), sock=sock, backlog=_BACKLOG, limit=_READ_BYTES
            )
            for route, sock in self._sockets.items()
        ]
        await self._stopping.wait()
        for server in servers:
            server.close()

    async def _accept(
        self, route: Route, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        # asyncio leaves this off for a socket that it did not make, which delays a stream's events.
        writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with suppress(asyncio.CancelledError):
            await _Connection(route, self._pool, reader, writer).serve()


class _Connection:
    def __init__(
        self,
        route: Route,
        pool: CapturePool,
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
    ) -> None:
        self._route, self._pool = route, pool
        self._from_agent, self._to_agent = reader, writer
        self._to_provider: asyncio.StreamWriter | None = None
        self._capture: Capture | None = None

    async def serve(self) -> None:
        try:
            async with asyncio.TaskGroup() as self._tasks:
                await self._pass_requests()
        except* (OSError, EOFError):
            pass  # One side has closed, which is how every connection ends.
        except* Exception as errors:
            # The error's own text may quote a header, and so a key.
            log.warning("Closed a connection after a %s.", type(errors.exceptions[0]).__name__)
        finally:
            self._to_agent.close()
            if self._to_provider:
                self._to_provider.transport.abort()
            if self._capture:
                self._capture.finish()

    async def _pass_requests(self) -> None:
        while True:
            head = await self._from_agent.readuntil(END_OF_HEAD)
            if self._capture:
                await self._capture.finished.wait()
            parser = h11.Connection(h11.SERVER)
            parser.receive_data(head)
            request = parser.next_event()
            if not (isinstance(request, h11.Request) and _is_for_relay(request)):
                self._to_agent.write(_MISDIRECTED)
                raise EOFError
            path = self._route.complete_path(request.target)
            self._capture = capture = Capture(self._pool, request, self._make_url(path))
            provider = self._to_provider = self._to_provider or await self._connect()
            provider.write(self._readdress(head, request, path))
            if b"transfer-encoding" in (headers := dict(request.headers)):
                await self._pass_chunks(parser, provider, capture)
            else:
                await self._pass_body(int(headers.get(b"content-length", 0)), provider, capture)
            if b"upgrade" in headers:
                await capture.finished.wait()
            while capture.is_upgraded:
                provider.write(await _read(self._from_agent))
                await provider.drain()

    async def _pass_body(self, size: int, provider: asyncio.StreamWriter, capture: Capture) -> None:
        while size:
            provider.write(data := await _read(self._from_agent, min(size, _READ_BYTES)))
            capture.add_request_data(data)
            size -= len(data)
            await provider.drain()

    async def _pass_chunks(
        self, parser: h11.Connection, provider: asyncio.StreamWriter, capture: Capture
    ) -> None:
        data = b""
        while not isinstance(event := parser.next_event(), h11.EndOfMessage):
            if isinstance(event, h11.Data):
                capture.add_request_data(event.data)
            else:
                provider.write(data)
                await provider.drain()
                parser.receive_data(data := await _read(self._from_agent))
        if parser.trailing_data[0]:  # A pipelined request would go out with the wrong address.
            raise h11.RemoteProtocolError("the next request came before this one's response")
        provider.write(data)

    async def _pass_responses(self, from_provider: asyncio.StreamReader) -> None:
        while True:
            self._to_agent.write(data := await _read(from_provider))
            if self._capture:
                self._capture.add_response_bytes(data)
            await self._to_agent.drain()

    async def _connect(self) -> asyncio.StreamWriter:
        try:
            reader, writer = await connect(self._route)
        except (OSError, EOFError) as error:
            log.warning("Could not reach %s: %s", self._route.host, error)
            raise
        self._tasks.create_task(self._pass_responses(reader))
        return writer

    def _make_url(self, path: bytes) -> str:
        """The query is left out, because it may hold a key."""
        return self._route.origin + path.partition(b"?")[0].decode("latin-1")

    def _readdress(self, head: bytes, request: h11.Request, path: bytes) -> bytes:
        route, lines = self._route, [b" " + self._route.host.encode()]
        if route.proxy and route.url.scheme == "http":  # With https, the proxy is only a tunnel.
            path = route.origin.encode() + path
            lines += map(b": ".join, route.proxy_headers)
        head = _REPORTED_LINE.sub(b"", head)
        head = _HOST_HEADER.sub(lambda _: b"\r\n".join(lines), head, count=1)
        return head.replace(request.target, path, 1)


def _is_for_relay(request: h11.Request) -> bool:
    """Refuse to act as a proxy, and refuse a web page whose own name resolves to loopback."""
    host = dict(request.headers).get(b"host", b"")
    is_path = request.target.startswith(b"/") and request.method != b"CONNECT"
    return is_path and bool(_OWN_HOST.fullmatch(host))


async def _read(reader: asyncio.StreamReader, most: int = _READ_BYTES) -> bytes:
    if data := await reader.read(most):
        return data
    raise EOFError
