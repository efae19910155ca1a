"""Langfuse's observations, and the short names of counts (`input`, `output`) that they use."""

import re
from typing import Any

from prefixledger.documents.json_values import convert_value
from prefixledger.providers.usage.json_records import decode_object
from prefixledger.providers.usage.schemas import TokenCount
from prefixledger.providers.usage.streams import ResponseBody, as_object

COLUMNS = (
    *("id", "type", "traceId", "parentObservationId", "sessionId", "startTime"),
    *("model", "providedModelName", "usageDetails"),
)
NOT_CALLS = ("SPAN", "EVENT", "AGENT", "CHAIN", "TOOL", "RETRIEVER", "EVALUATOR", "EMBEDDING")
# The first pattern that fits a name decides what it counts.
KINDS = (
    ("long", re.compile(r"cach.*(creat|writ).*(1|12)h")),
    ("short", re.compile(r"cach.*(creat|writ).*(5|30)m")),
    ("written", re.compile(r"cach.*(creat|writ)")),
    ("read", re.compile(r"cach.*read|(?<!un)cached")),
    ("total", re.compile(r"^total")),
    ("input", re.compile(r"^(input|prompt)(?!.*cach)")),
    ("output", re.compile(r"^(output|completion)")),
)


def is_observation(record: ResponseBody) -> bool:
    return "startTime" in record and ("usageDetails" in record or "parentObservationId" in record)


def read_observation(observation: ResponseBody) -> ResponseBody:
    """Read it as the span that it was. Its `version` and `environment` are Langfuse's own."""
    trace, span = observation.get("traceId") or "", observation.get("id") or ""
    link = {"trace": trace, "id": span, "parent": observation.get("parentObservationId") or ""}
    usage = decode_object(observation, "usageDetails") or decode_object(observation, "usage")
    counts = read_short_names(as_object(usage))
    is_call = str(observation.get("type")).strip().upper() not in NOT_CALLS and any(counts.values())
    return {
        "prefixledger_span": link,
        "id": f"{trace}{span}",
        "time": observation["startTime"],
        "model": observation.get("model") or observation.get("providedModelName"),
        "usage": counts if is_call else None,
        "conversation": observation.get("sessionId"),
        "prefix": observation.get("prefix"),
    }


def read_short_names(usage: ResponseBody) -> ResponseBody:
    """Give the counts Anthropic's names, since `input` leaves out whatever is counted beside it."""
    found: dict[str, list[int]] = {kind: [] for kind, _ in KINDS}
    unknown: dict[str, Any] = {}
    for name, count in usage.items():
        kind = next((kind for kind, fits in KINDS if fits.search(name[:100].lower())), None)
        if kind and count is not None and "cost" not in name.lower():
            found[kind].append(convert_value(count, TokenCount, f"usage.{name[:60]}", strict=False))
        else:
            unknown[name] = count
    short, long = max(found["short"], default=0), max(found["long"], default=0)
    split = {"ephemeral_5m_input_tokens": short, "ephemeral_1h_input_tokens": long}
    return {name: count for name, count in unknown.items() if name != "unit"} | {
        "input_tokens": sum(found["input"]),
        "cache_read_input_tokens": max(found["read"], default=None),
        "cache_creation_input_tokens": max(found["written"], default=None),
        "cache_creation": split if short or long else None,
        "output_tokens": sum(found["output"]),
        "total_tokens": max(found["total"], default=None),
    }
