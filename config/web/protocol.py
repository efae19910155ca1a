"""Granian's callback interface, with which a request can wait without holding a thread."""

import asyncio
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from functools import partial

from django.conf import settings
from granian.rsgi import HTTPProtocol, Scope, impl

from config.web.bodies import MIN_BYTES_PER_SECOND
from registry.fetch.cache import WholeResponse


class Exchange:
    """One request and its response. Any thread may use it."""

    def __init__(
        self, protocol: HTTPProtocol, scope: Scope, log: Callable[[int], None] | None = None
    ) -> None:
        self.scope, self._protocol, self._log = scope, protocol, log
        self._status = 500  # What Granian answers if nothing is sent.

    def open_reader(self) -> "BodyReader":
        return BodyReader(self._protocol)

    def send(self, response: WholeResponse) -> None:
        self._status = response.status
        self._protocol.write_bytes(*response)

    def stream(self, status: int, headers: list[tuple[str, str]], chunks: Iterable[bytes]) -> None:
        """Block until every chunk is sent, or until the client has gone or stopped reading."""
        self._status = status
        writer = self._protocol.writer(status, headers)
        try:
            for chunk in chunks:
                sent: Future[bool] = Future()
                callbacks = partial(sent.set_result, True), partial(sent.set_result, False)
                seconds = settings.BODY_TIMEOUT + len(chunk) / MIN_BYTES_PER_SECOND
                is_pending = writer.write_bytes(chunk, *callbacks) is not None
                if (is_pending or sent.done()) and not sent.result(seconds):
                    break
        except BaseException as error:
            writer.abort()  # Otherwise the client would take the part for the whole.
            if not isinstance(error, TimeoutError):
                raise

    def close(self) -> None:
        self._protocol.close()
        if self._log:
            self._log(self._status)


class BodyReader:
    def __init__(self, protocol: HTTPProtocol) -> None:
        self._reader = protocol.reader()

    async def read(self) -> tuple[bytes, bool]:
        """Return the next chunk, and whether it is the last."""
        read: Future[tuple[bytes, bool]] = Future()
        read.set_running_or_notify_cancel()  # A callback may still come after a timeout.
        abort = self._reader.read(
            lambda chunk, ended: read.set_result((chunk, ended)),
            lambda: read.set_exception(ConnectionError()),
        )
        try:
            return await asyncio.wrap_future(read)
        except asyncio.CancelledError:
            abort()
            raise


class CallbackApp(impl.SyncRSGIApp):
    """Unlike Granian's own class, it leaves a request open when the application returns."""

    def on_request(self, proto: HTTPProtocol, scope: Scope) -> None:
        self._inner(Exchange(proto, scope))

    def on_request_wlog(self, proto: HTTPProtocol, scope: Scope) -> None:
        """Granian calls this one instead while its access log is on."""
        began = time.time()

        def log(status: int) -> None:
            self._log(began, time.time() - began, scope, status)

        self._inner(Exchange(proto, scope, log))
