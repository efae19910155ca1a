"""Receiving a body on the event loop, where a slow client holds no thread."""

import asyncio
import io
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from typing import Any

from django.conf import settings

from prefixledger.providers.usage.unpacking import MB
from registry.errors import Refusal, TooLarge

MIN_BYTES_PER_SECOND = 1024
MAX_BODY_BYTES = 256 * MB  # The largest body that any address takes.
SMALL_BODY_BYTES = 128 * 1024  # Enough for a rollback with the longest reason, however escaped.
BUDGET_BYTES = 512 * MB  # For all of a process's bodies, apart from the small ones.


class RequestTimeout(Refusal):
    status = 408

    def __init__(self) -> None:
        super().__init__(
            f"The request's body stopped arriving for {settings.BODY_TIMEOUT} s, or came at under "
            f"{MIN_BYTES_PER_SECOND:,} bytes a second. None of it was used, so send it again."
        )


class ServerBusy(Refusal):
    status = 503

    def __init__(self) -> None:
        super().__init__("The server is too busy to begin this request. Send it again shortly.")


class BodyBudget:
    """Counts the bytes that have arrived, so a stalled upload holds only what it has sent."""

    def __init__(self) -> None:
        self.used = 0

    @contextmanager
    def open_body(self, max_bytes: int) -> Iterator["Body"]:
        body = Body(self, max_bytes)
        try:
            yield body
        finally:
            body.discard()


class Body:
    """A request's body. It stays in memory, because usage may hold prompts."""

    def __init__(self, budget: BodyBudget, max_bytes: int) -> None:
        self.stream = io.BytesIO()
        self.size = self._charged = 0
        self._budget, self._max_bytes = budget, max_bytes

    async def receive(self, reader: Any, stated_size: int) -> None:
        refusal: Refusal | None = None
        # Granian hangs up on an unread body, and a proxy then turns the refusal into a 502.
        # So the rest of a refused body is read too, unless no address could have taken it.
        async for chunk in _read_chunks(reader):
            self.size += len(chunk)
            expected = max(self.size, stated_size)
            if refusal := refusal or self._find_refusal(expected, len(chunk)):
                self.discard()
            else:
                self._append(chunk)
            if expected > MAX_BODY_BYTES:
                break
        if refusal:
            raise refusal
        self.stream.seek(0)

    def discard(self) -> None:
        self.stream.close()
        self._budget.used -= self._charged
        self._charged = 0

    def _find_refusal(self, expected: int, added: int) -> Refusal | None:
        if expected > (limit := self._max_bytes):
            size = f"{limit // MB} MB" if limit >= MB else f"{limit // 1024} KB"
            return TooLarge(f"The request's body is over {size}.")
        if self.size > SMALL_BODY_BYTES and self._budget.used + added > BUDGET_BYTES:
            return ServerBusy()
        return None

    def _append(self, chunk: bytes) -> None:
        self.stream.write(chunk)
        if self.size > SMALL_BODY_BYTES:
            self._budget.used += self.size - self._charged
            self._charged = self.size


async def _read_chunks(reader: Any) -> AsyncIterator[bytes]:
    """Each byte moves the deadline on, but never further ahead than the timeout."""
    deadline, ended = time.monotonic() + settings.BODY_TIMEOUT, False
    while not ended:
        try:
            async with asyncio.timeout(deadline - time.monotonic()):
                chunk, ended = await reader.read()
        except TimeoutError:
            raise RequestTimeout from None
        earned = len(chunk) / MIN_BYTES_PER_SECOND
        deadline = min(deadline + earned, time.monotonic() + settings.BODY_TIMEOUT)
        yield chunk
