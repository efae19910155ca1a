"""Reduces what an SDK returns to counts, so that no text leaves the caller's process."""

from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from prefixledger.usage.calls import usage_of
from prefixledger.usage.records import read_record
from prefixledger.usage.shapes import Counts, count
from prefixledger.usage.streams import Body
from prefixledger.usage.wire import Record

# Left out only because copying them takes time: `Record` would drop them anyway.
BULKY = {"content", "choices", "output", "candidates", "tools", "instructions"}


def counts_only(response: object) -> Body:
    """A record for `POST /usage`, from a response, a LangChain message or a stream's events."""
    record = _record(response)
    count(usage_of(record))
    # A caller may copy the model from a request, where it is a subclass of `str`.
    return msgspec.to_builtins(record, enc_hook=str)


def counts_of(response: object) -> Counts:
    """The top-level counts of whatever `counts_only` takes."""
    return count(usage_of(_record(response)))


def _record(response: Any) -> Record:
    if hasattr(response, "model_dump") or isinstance(response, Mapping):
        body = _plain(response)
    else:
        body = {"events": list(map(_plain, response))} if isinstance(response, Iterable) else {}
    return read_record(body) or Record()


def _plain(value: Any) -> Body:
    if hasattr(value, "model_dump"):
        return value.model_dump(
            mode="json", exclude=BULKY, exclude_none=True, warnings=False, fallback=str
        )
    return dict(value) if isinstance(value, Mapping) else {}
