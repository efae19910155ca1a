"""The event for one call: its token counts, and what the caller knows about it."""

import time
from collections.abc import Mapping
from typing import Any, TypedDict

import msgspec

from prefixledger.client.origin import find_origin, read_model
from prefixledger.client.pairing import Sighting, pairing
from prefixledger.providers.usage import extract_usage
from prefixledger.providers.usage.responses import identify_call

_encode = msgspec.json.Encoder(enc_hook=str).encode


class CallLabels(TypedDict, total=False):
    """Labels are sent to the registry as they are given, so keep private text out of them."""

    prefix: str
    environment: str
    conversation: str
    task: str
    success: bool
    caller: str
    provider: str
    cache_scope: str


def read_labels(request: Mapping[str, Any]) -> dict[str, Any]:
    origin = find_origin(request)
    labels = dict(origin.labels) if origin else {}
    # The window decides the price, and OpenAI's response does not repeat it.
    if isinstance(options := request.get("background_options"), Mapping):
        labels["background_options"] = {"completion_window": options.get("completion_window")}
    return {**labels, "time": time.time(), "model": str(read_model(request) or "")}


def encode_event(response: object, labels: Mapping[str, Any], by_hand: bool = False) -> bytes:
    """`by_hand` says that the agent passed the response to `record`."""
    counts = extract_usage(response)
    event = {**counts, **labels}
    # The model that answered is the one that is billed. But Bedrock's answers name none, or leave
    # out the region that decides the price, as in `eu.anthropic.claude-...`.
    answered = counts.get("model") or counts.get("model_version") or counts.get("modelVersion")
    if answered and f".{answered}" not in labels.get("model", ""):
        event["model"] = answered
    if "version" in event:
        event.pop("prefix", None)
    if pairing.is_enabled:
        _give_shared_id(event, counts, by_hand)
    return _encode(event)


def _give_shared_id(event: dict[str, Any], counts: Mapping[str, Any], by_hand: bool) -> None:
    id, used = identify_call(counts)
    tokens = used.uncached + used.read + used.written, used.read, used.output
    sighting = Sighting(by_hand, id, event.get("time", 0), event.get("model", ""), tokens)
    event["id"] = pairing.choose_id(sighting)
    event.get("response_metadata", {}).pop("id", None)  # The registry would prefer this one.
