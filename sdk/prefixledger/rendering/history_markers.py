"""The cache markers that let a growing conversation be read back."""

from collections.abc import Callable
from typing import Any

from prefixledger.documents.json_values import dump_sdk_object
from prefixledger.documents.tools import MARKER_KEYS, JsonObject, strip_markers
from prefixledger.providers.limits import ModelLimits
from prefixledger.providers.request_bodies import strip_inner_markers
from prefixledger.rendering.apis import Api
from prefixledger.rendering.messages import is_from_model


def mark_history(
    api: Api,
    limits: ModelLimits,
    history: list[Any],
    marker: Callable[[], JsonObject],
    count: int,
    skip: int | None,
) -> None:
    """Mark the end of the history and, if `count` allows, where the previous call's ended.

    The second marker finds the previous call's entry however many blocks the turn has added.
    The message at `skip` is never marked. Changed messages are copies.
    """
    for position, message in enumerate(history):
        if isinstance(message, dict):
            history[position] = _normalise_message(api, message)
    position = len(history) - 1
    for left in reversed(range(count)):
        while position >= 0 and (
            position == skip or not _mark_message(api, limits, history, position, marker())
        ):
            position -= 1
        if not left or position <= 0:
            break
        while position >= 0 and not is_from_model(history[position]):
            position -= 1
        while position >= 0 and is_from_model(history[position]):
            position -= 1


def _normalise_message(api: Api, message: JsonObject) -> JsonObject:
    """Remove the caller's own markers, of which there could be too many.

    Plain text becomes a list of parts, so that it is sent alike with a marker and without one.
    """
    markable_key = api.find_content_key(message)
    key = markable_key or "content"
    content = message.get(key)
    if isinstance(content, list):
        for part in content:
            if isinstance(part, dict) and _is_marked(part):
                parts = map(strip_inner_markers, map(dump_sdk_object, content))
                return message | {key: list(filter(None, map(strip_markers, parts)))}
    elif isinstance(content, str) and content and not is_from_model(message):
        return message | {key: [api.format_text(content)]} if markable_key else message
    return message


def _is_marked(part: JsonObject) -> bool:
    nested = type(part.get("content")) is list and strip_inner_markers(part) is not part
    return nested or not MARKER_KEYS.isdisjoint(part)


def _mark_message(
    api: Api, limits: ModelLimits, history: list[Any], position: int, marker: JsonObject
) -> bool:
    message = dump_sdk_object(history[position])
    key = api.find_content_key(message) if isinstance(message, dict) else None
    content = message.get(key) if key else None
    if not content:
        return False
    given = [api.format_text(content)] if isinstance(content, str) else content
    parts = list(map(dump_sdk_object, given))
    if any(kind in part for kind in limits.unmarkable for part in parts):
        return False
    for index in reversed(range(len(parts))):
        if api.can_mark(parts[index]):
            api.add_marker(parts, index, marker)
            history[position] = message | {key: parts}
            return True
    return False
