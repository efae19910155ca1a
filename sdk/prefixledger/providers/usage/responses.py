"""Reduces what an SDK returns to counts, so that no text leaves the caller's process."""

from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from prefixledger.providers.usage.counts import TokenCounts, count_usage
from prefixledger.providers.usage.parsing import get_usage
from prefixledger.providers.usage.records import read_record
from prefixledger.providers.usage.schemas import UsageRecord
from prefixledger.providers.usage.streams import ResponseBody

# Left out only because copying them takes time: `UsageRecord` would drop them anyway.
BULKY = {"content", "choices", "output", "candidates", "tools", "instructions"}


def extract_usage(response: object) -> ResponseBody:
    """Make a record for `POST /usage` from a response, a LangChain message or stream events."""
    record = _read_response(response)
    count_usage(get_usage(record))
    # A caller may copy the model from a request, where it is a subclass of `str`.
    return msgspec.to_builtins(record, enc_hook=str)


def count_response(response: object) -> TokenCounts:
    """Return the top-level counts of anything that `extract_usage` accepts."""
    return count_usage(get_usage(_read_response(response)))


def _read_response(response: Any) -> UsageRecord:
    is_single = hasattr(response, "model_dump") or isinstance(response, Mapping)
    if not is_single and isinstance(response, Iterable):
        response = {"events": list(map(_dump_object, response))}
    return read_record(_dump_object(response)) or UsageRecord()


def _dump_object(value: Any) -> ResponseBody:
    if hasattr(value, "model_dump"):
        return value.model_dump(
            mode="json", exclude=BULKY, exclude_none=True, warnings=False, fallback=str
        )
    return dict(value) if isinstance(value, Mapping) else {}
