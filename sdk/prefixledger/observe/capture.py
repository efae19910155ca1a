"""Keeps a copy of a response while the caller reads it. This runs on the caller's thread."""

import time
from collections.abc import Mapping

from prefixledger.client.wrapping.streams import BodyTap
from prefixledger.observe.exchange import Exchange
from prefixledger.observe.observer import Observer

# A stream's token counts are in its first and last events, so the middle of a long one is let go.
HEAD_BYTES = TAIL_BYTES = 16_000
LAST_EVENTS = (b"event: message_stop\n", b"event: response.completed\n", b"data: [DONE]\n")


class Capture(BodyTap):
    """One model call. Until `finish`, its response counts towards the observer's memory bound."""

    def __init__(self, observer: Observer, url: str, request_body: object) -> None:
        self._observer, self._url, self._started = observer, url, time.time()
        # A file or an iterator can be read only once, and that is for the HTTP library to do.
        self._request_body = request_body if isinstance(request_body, bytes | str) else b""
        self._body = bytearray()
        self._has_last_event = False

    def open(self, status: int, headers: Mapping[str, str]) -> None:
        self._status, self._content_type = status, headers.get("content-type", "")
        self._request_id = headers.get("x-amzn-requestid", "")
        open_captures[self] = True

    def feed(self, chunk: bytes) -> bytes:
        if self in open_captures:
            try:
                self._keep(chunk)
            except Exception as error:
                self.abandon(error)
        return chunk

    def finish(self) -> None:
        """Hand the call to the observer. Only the first call does anything."""
        try:
            if exchange := self._close():
                self._observer.add(exchange)
        except Exception as error:
            self._observer.recorder.count_failure(error)

    def abandon(self, error: Exception) -> None:
        """Count the call as dropped, and keep no more of it."""
        self._close()
        self._observer.recorder.count_failure(error)

    def _keep(self, chunk: bytes) -> None:
        self._observer.reserve(len(chunk))
        self._body += chunk
        if not self._content_type.startswith("text/event-stream"):
            return
        # Many callers leave their loop at the last event, and never close the stream.
        self._has_last_event |= any(map(chunk.__contains__, LAST_EVENTS))
        if self._has_last_event and self._body.endswith(b"\n\n"):
            self.finish()
        elif len(self._body) > HEAD_BYTES + 2 * TAIL_BYTES:
            self._cut_middle()

    def _cut_middle(self) -> None:
        start, end = self._body.find(b"\n", HEAD_BYTES), self._body.rfind(b"\n", 0, -TAIL_BYTES)
        if 0 < start < end:
            del self._body[start:end]
            self._observer.release(end - start)

    def _close(self) -> Exchange | None:
        if not open_captures.pop(self, False):
            return None
        request, response = self._request_body, bytes(self._body)
        self._request_body, self._body = b"", bytearray()
        self._observer.release(len(response))
        kind, id = self._content_type, self._request_id
        return Exchange(self._url, request, self._status, response, self._started, kind, "", id)


# Not a set, because `pop` tells exactly one thread that it was the one to remove a capture.
open_captures: dict[Capture, bool] = {}
