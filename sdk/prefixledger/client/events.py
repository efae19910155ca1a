"""The event for one call: its token counts, and what the caller knows about it."""

import time
from collections.abc import Mapping
from typing import Any, TypedDict

import msgspec

from prefixledger.client.origin import model_of, origin_of
from prefixledger.usage import counts_only

_encode = msgspec.json.Encoder(enc_hook=str).encode


class Labels(TypedDict, total=False):
    """Sent as they are given, so they should hold ids and no private text."""

    prefix: str
    environment: str
    conversation: str
    task: str
    success: bool
    caller: str
    provider: str
    cache_scope: str


def labels_of(request: Mapping[str, Any]) -> dict[str, Any]:
    origin = origin_of(request)
    labels = origin.labels if origin else {}
    return {**labels, "time": time.time(), "model": str(model_of(request) or "")}


def event_line(response: object, labels: Mapping[str, Any]) -> bytes:
    counts = counts_only(response)
    event = {**counts, **labels}
    # The model that answered is the one that is billed. But Bedrock's answers name none, or leave
    # out the region that decides the price, as in `eu.anthropic.claude-...`.
    answered = counts.get("model") or counts.get("model_version") or counts.get("modelVersion")
    if answered and f".{answered}" not in labels.get("model", ""):
        event["model"] = answered
    if "version" in event:
        event.pop("prefix", None)
    return _encode(event)
