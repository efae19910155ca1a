"""The HTTP libraries that the providers' SDKs use, and how to read a call from each."""

import weakref
from collections import deque
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple

import msgspec

from prefixledger.client.wrapping.streams import attach_tap
from prefixledger.observe.capture import Capture

# A request's method, its URL, and a function that returns its body.
RequestParts = tuple[str, object, Callable[[], object]]


class SendMethod(NamedTuple):
    module: str
    class_name: str
    name: str
    is_async: bool
    #: Takes the method's own arguments.
    read_request: Callable[..., RequestParts]
    #: Gives the capture the decompressed body of what the method returned, as it is read.
    tap_response: Callable[[Any, Capture], None]


def _read_httpx(request: Any, **_: object) -> RequestParts:
    return request.method, request.url, lambda: getattr(request, "_content", None)


def _read_plain(request: Any, *_: object, **__: object) -> RequestParts:
    return request.method, request.url, lambda: request.body


def _read_aiohttp(
    method: str, str_or_url: object, data: object = None, json: object = None, **_: object
) -> RequestParts:
    return method.upper(), str_or_url, lambda: data or msgspec.json.encode(json, enc_hook=str)


def _tap_httpx(response: Any, capture: Capture) -> None:
    capture.open(response.status_code, response.headers)
    if response.is_closed:
        capture.feed(response.content)
        capture.finish()
    else:
        attach_tap(response, capture)


def _tap_urllib3(response: Any, capture: Capture) -> None:
    """botocore and requests both keep urllib3's response in `raw`."""
    capture.open(response.status_code, response.headers)
    if response._content:
        capture.feed(response._content)
        capture.finish()
    else:
        response.raw._ledger_tap = capture
        response.raw.__class__ = _make_tapped_class(response.raw.__class__)


@cache
def _make_tapped_class(kind: Any) -> type:
    """`stream` reads through `read` or `read_chunked`. The garbage collector calls `close`."""

    class TappedResponse(kind):
        _ledger_tap: Capture

        def read(self, amt: int | None = None, *arguments: Any, **options: Any) -> bytes:
            chunk = super().read(amt, *arguments, **options)
            self._ledger_tap.feed(chunk or b"")
            if amt is None or (amt and not chunk):
                self._ledger_tap.finish()
            return chunk

        def read_chunked(self, *arguments: Any, **options: Any) -> Iterator[bytes]:
            for chunk in super().read_chunked(*arguments, **options):
                yield self._ledger_tap.feed(chunk)

        def stream(self, *arguments: Any, **options: Any) -> Iterator[bytes]:
            yield from super().stream(*arguments, **options)
            self._ledger_tap.finish()

        def close(self) -> None:
            self._ledger_tap.finish()
            super().close()

    return TappedResponse


class TappedBuffer(deque[bytes]):
    """Stands in for the buffer to which aiohttp appends each piece of a body as it arrives."""

    capture: Capture

    def append(self, chunk: bytes) -> None:
        super().append(self.capture.feed(chunk))


def _tap_aiohttp(response: Any, capture: Capture) -> None:
    capture.open(response.status, response.headers)
    weakref.finalize(response, capture.finish).atexit = False
    buffer = TappedBuffer(map(capture.feed, response.content._buffer))
    buffer.capture = capture
    response.content._buffer = buffer
    response.content.on_eof(capture.finish)


SEND_METHODS = [
    SendMethod("httpx", "Client", "send", False, _read_httpx, _tap_httpx),
    SendMethod("httpx", "AsyncClient", "send", True, _read_httpx, _tap_httpx),
    SendMethod("httpx2", "Client", "send", False, _read_httpx, _tap_httpx),
    SendMethod("httpx2", "AsyncClient", "send", True, _read_httpx, _tap_httpx),
    SendMethod("botocore.httpsession", "URLLib3Session", "send", False, _read_plain, _tap_urllib3),
    # google-genai uses requests for mutual TLS, and aiohttp for async calls if it is installed.
    SendMethod("requests.adapters", "HTTPAdapter", "send", False, _read_plain, _tap_urllib3),
    SendMethod("aiohttp", "ClientSession", "_request", True, _read_aiohttp, _tap_aiohttp),
]
