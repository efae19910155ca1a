"""Recording the calls that an `openai` client makes over a WebSocket."""

import inspect
import os
from collections import defaultdict, deque
from collections.abc import Callable
from contextlib import suppress
from functools import cache, wraps
from typing import Any

import msgspec

from prefixledger.client.wrapping.readers import UNFINISHED_STATUSES, CallReporter

# Every resource that has `connect`. Those named `responses` report each call's usage.
RESOURCES = {
    "responses": [""],
    "beta": ["responses", "realtime"],
    "realtime": ["", "translations"],
    "live": ["", "forks", "sideband"],
}


def hook_websockets(client: Any, reporter: CallReporter) -> None:
    if hasattr(client, "websocket_base_url"):
        for name in filter(lambda name: hasattr(type(client), name), RESOURCES):
            vars(client)[name] = _hook_on_first_use(client, name, reporter)


def _hook_on_first_use(client: Any, name: str, reporter: CallReporter) -> "LazyResource":
    def load() -> Any:
        if type(vars(client)[name]) is LazyResource:
            parent = getattr(type(client), name).func(client)
            for child in RESOURCES[name]:
                resource = getattr(parent, child, None) if child else parent
                if hasattr(resource, "connect"):
                    _hook_connect(resource, reporter, "responses" in (name, child))
            vars(client)[name] = parent
        return vars(client)[name]

    return LazyResource(load)


class LazyResource:
    """Stands in for a resource until it is used, because importing them all takes a second."""

    def __init__(self, load: Callable[[], Any]) -> None:
        object.__setattr__(self, "load", load)

    def __getattribute__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "load")(), name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(object.__getattribute__(self, "load")(), name, value)

    def __delattr__(self, name: str) -> None:
        delattr(object.__getattribute__(self, "load")(), name)


def _hook_connect(resource: Any, reporter: CallReporter, reports_usage: bool) -> None:
    connect = resource.connect

    def on_open(connection: Any) -> Any:
        if reports_usage:
            WebSocketTurns(reporter).attach(connection)
        else:
            reporter.recorder.drop(1, "wrap() cannot record a realtime session")
        return connection

    @wraps(connect)
    def hooked_connect(*arguments: Any, **options: Any) -> Any:
        manager = connect(*arguments, **options)
        manager.__class__ = _make_hooked_class(manager.__class__)
        manager._ledger_on_open = on_open
        return manager

    resource.connect = hooked_connect


@cache
def _make_hooked_class(kind: Any) -> type:
    """A `with` statement looks for its methods on the class, and not on the instance."""

    class HookedManager(kind):
        def __enter__(self) -> Any:
            return self._ledger_on_open(super().__enter__())

        enter = __enter__

    class HookedAsyncManager(kind):
        async def __aenter__(self) -> Any:
            return self._ledger_on_open(await super().__aenter__())

        enter = __aenter__

    return HookedAsyncManager if hasattr(kind, "__aenter__") else HookedManager


class WebSocketTurns:
    """Pairs a connection's requests with its responses, which come in order for each stream id."""

    def __init__(self, reporter: CallReporter) -> None:
        self._reporter = reporter
        self._pending = reporter.recorder.pending
        self._unanswered: defaultdict[str | None, deque[str]] = defaultdict(deque)
        self._answering: set[str | None] = set()

    def attach(self, connection: Any) -> None:
        send, receive = connection.send, connection.recv_bytes

        async def send_async(event: Any) -> None:
            await send(self._note_sent(event))

        async def receive_async() -> bytes:
            return self._note_received(await receive())

        if inspect.iscoroutinefunction(send):
            connection.send, connection.recv_bytes = send_async, receive_async
        else:
            connection.send = lambda event: send(self._note_sent(event))
            connection.recv_bytes = lambda: self._note_received(receive())

    def _note_sent(self, event: Any) -> Any:
        with suppress(Exception):  # An event that we cannot read is for the provider to judge.
            body = dict(event)
            if body["type"] == "response.create":
                key = os.urandom(16).hex()
                self._pending.expect(key, self._reporter.label_call(body))
                self._unanswered[body.get("stream_id") or None].append(key)
        return event

    def _note_received(self, message: bytes) -> bytes:
        with suppress(Exception):  # An event that we cannot read is still the caller's.
            self._read(msgspec.json.decode(message))
        return message

    def _read(self, event: dict[str, Any]) -> None:
        stream, response = event.get("stream_id"), event.get("response")
        unanswered = self._unanswered[stream]
        if event["type"] == "error":
            if stream not in self._answering and unanswered:
                self._pending.settle(unanswered.popleft())  # A refused request costs nothing.
            self._answering.discard(stream)
        if not response:
            return
        if response["id"] not in self._pending:
            self._answering.add(stream)
            if unanswered:
                self._pending.rename(unanswered.popleft(), response["id"])
            else:
                self._pending.expect(response["id"], {})
        if event["type"].removeprefix("response.") not in ("created", *UNFINISHED_STATUSES):
            self._answering.discard(stream)
            self._reporter.record_result(response["id"], response)
