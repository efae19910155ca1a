"""Reduces what an SDK returns to counts, so that no text leaves the caller's process."""

from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from prefixledger.providers.usage.counts import TokenCounts
from prefixledger.providers.usage.parsing import count_record, read_call_id
from prefixledger.providers.usage.records import read_record
from prefixledger.providers.usage.schemas import UsageRecord
from prefixledger.providers.usage.streams import ResponseBody

# Left out only because copying them takes time: `UsageRecord` would drop them anyway.
BULKY = {"content", "choices", "output", "candidates", "tools", "instructions"}
# These may show searches and fallbacks, which are counted without copying them.
CONTENT = ("content", "output", "candidates")


def extract_usage(response: object) -> ResponseBody:
    """Make a record for `POST /usage` from a response, a LangChain message or stream events."""
    record, _ = _read_response(response)
    # A caller may copy the model from a request, where it is a subclass of `str`.
    return msgspec.to_builtins(record, enc_hook=str)


def count_response(response: object) -> TokenCounts:
    """Return the top-level counts of anything that `extract_usage` accepts."""
    return _read_response(response)[1]


def identify_call(response: object) -> tuple[str | None, TokenCounts]:
    """Return the id by which the registry would know this response, and its counts."""
    record, counts = _read_response(response)
    return read_call_id(record), counts


def _read_response(response: Any) -> tuple[UsageRecord, TokenCounts]:
    is_single = hasattr(response, "model_dump") or isinstance(response, Mapping)
    if not is_single and isinstance(response, Iterable):
        response = {"events": list(map(_dump_object, response))}
    body = _dump_object(response)
    record = read_record(body) or UsageRecord()
    return record, count_record(record, body)


def _dump_object(value: Any) -> ResponseBody:
    if not hasattr(value, "model_dump"):
        return dict(value) if isinstance(value, Mapping) else {}
    choices = getattr(value, "choices", None)
    bulky = BULKY - {"choices"} if choices and getattr(choices[0], "usage", None) else BULKY
    body = value.model_dump(
        mode="json", exclude=bulky, exclude_none=True, warnings=False, fallback=str
    )
    return body | {name: part for name in CONTENT if (part := getattr(value, name, None))}
