"""Keeps a copy of each model call that passes through the relay, within a limit on memory."""

import asyncio
import time
from dataclasses import dataclass

import h11

from prefixledger.observe.exchange import REPORTED_HEADER, Exchange, is_model_call
from prefixledger.observe.observer import Observer
from prefixledger.providers.usage.json_records import MAX_RECORD
from prefixledger.providers.usage.unpacking import MB

MAX_HELD_BYTES = 256 * MB


@dataclass
class CapturePool:
    """What all the open calls share."""

    observer: Observer
    held_bytes: int = 0
    requests: int = 0


class Capture:
    """Follows one request and its response. It sees a response's bytes after the agent has them."""

    def __init__(self, pool: CapturePool, request: h11.Request, url: str) -> None:
        pool.requests += 1
        self.finished = asyncio.Event()
        self._pool, self._url, self._started = pool, url, time.time()
        self._is_wanted = is_model_call(request.method.decode(), url)
        self._is_reported = REPORTED_HEADER.encode() in dict(request.headers)
        self._request_body, self._response_body = bytearray(), bytearray()
        self._response: h11.Response | None = None
        # The parser needs the method and any offer to upgrade, to know how the response ends.
        self._parser = h11.Connection(h11.CLIENT)
        headers = [each for each in request.headers if each[0] in (b"host", b"upgrade")]
        self._parser.send(h11.Request(method=request.method, target="/", headers=headers))
        self._parser.send(h11.EndOfMessage())

    @property
    def is_upgraded(self) -> bool:
        return self._parser.their_state is h11.SWITCHED_PROTOCOL

    def add_request_data(self, data: bytes) -> None:
        self._keep(self._request_body, data)

    def add_response_bytes(self, data: bytes) -> None:
        if self.finished.is_set():
            return
        try:
            self._parser.receive_data(data)
            self._read_events()
        except Exception as error:
            self._skip(f"a response could not be read ({type(error).__name__})")
            self.finish()

    def finish(self) -> None:
        """Hand over the call, even if it was cut short: its usage may have arrived already."""
        self.finished.set()
        if not self._is_wanted:
            return
        headers = dict(self._response.headers) if self._response else {}
        exchange = Exchange(
            url=self._url,
            request_body=bytes(self._request_body),
            status=self._response.status_code if self._response else 0,
            response_body=bytes(self._response_body),
            started=self._started,
            content_type=headers.get(b"content-type", b"").decode("latin-1"),
            content_encoding=headers.get(b"content-encoding", b"").decode("latin-1"),
            is_reported=self._is_reported,
        )
        self._release()
        self._pool.observer.add(exchange)

    def _read_events(self) -> None:
        while not self.finished.is_set() and (event := self._parser.next_event()) != h11.NEED_DATA:
            if isinstance(event, h11.Response):
                self._response = event
            elif isinstance(event, h11.Data):
                self._keep(self._response_body, event.data)
            elif not isinstance(event, h11.InformationalResponse):
                self.finish()
        if self.is_upgraded:
            self._pool.observer.recorder.drop(1, "calls over a WebSocket are not observed")

    def _keep(self, body: bytearray, data: bytes) -> None:
        if len(body) + len(data) > MAX_RECORD:
            self._skip(f"a request or its response is over {MAX_RECORD // MB} MB")
        elif self._pool.held_bytes + len(data) > MAX_HELD_BYTES:
            self._skip(f"the open calls hold over {MAX_HELD_BYTES // MB} MB")
        elif self._is_wanted:
            body += data
            self._pool.held_bytes += len(data)

    def _skip(self, reason: str) -> None:
        if self._is_wanted:
            self._release()
            self._pool.observer.recorder.drop(1, reason)

    def _release(self) -> None:
        self._is_wanted = False
        for body in (self._request_body, self._response_body):
            self._pool.held_bytes -= len(body)
            body.clear()
