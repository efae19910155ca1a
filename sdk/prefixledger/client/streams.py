"""Reading a stream's usage as its events pass, while the caller keeps the SDK's own object."""

from collections.abc import AsyncGenerator, Callable, Generator
from contextlib import aclosing, closing, suppress
from copy import copy
from typing import Any

from prefixledger.errors import BadInput
from prefixledger.usage import Stream

# Text arrives in thousands of events that need no second look.
CARRIERS = ("usage", "message", "response", "x_groq")


class Tap:
    def __init__(self, record: Callable[[object], None], hide_usage: bool) -> None:
        self._record: Callable[[object], None] | None = record
        self._hide_usage = hide_usage
        self._usage = Stream()

    def attach(self, stream: Any) -> None:
        events = stream._iterator
        # Bound to a copy: a cycle would keep the connection of a dropped stream open.
        close_stream = copy(stream).close

        def close() -> Any:
            self._finish()
            return close_stream()

        stream.close = close
        is_async = hasattr(events, "__anext__")
        stream._iterator = self._pass_async(events) if is_async else self._pass(events)

    def _pass(self, events: Generator[Any]) -> Generator[Any]:
        try:
            with closing(events):
                yield from filter(self._see, events)
        finally:
            self._finish()

    async def _pass_async(self, events: AsyncGenerator[Any]) -> AsyncGenerator[Any]:
        try:
            async with aclosing(events):
                async for event in events:
                    if self._see(event):
                        yield event
        finally:
            self._finish()

    def _see(self, event: Any) -> bool:
        """Whether the caller should see it too."""
        if not any(getattr(event, name, None) for name in CARRIERS):
            return True
        with suppress(Exception):  # An event that we cannot read is still the caller's.
            self._usage.add(event)
        return not self._hide_usage or bool(getattr(event, "choices", None))

    def _finish(self) -> None:
        """A stream that was cut short has still been billed for what it reported."""
        record, self._record = self._record, None
        counts = None
        with suppress(BadInput):
            counts = self._usage.counts_only()
        if record:
            record(counts)
