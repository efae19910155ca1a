"""The cache markers that let a growing conversation be read back."""

from collections.abc import Callable
from typing import Any

from prefixledger.apis import Api
from prefixledger.bodies import without_inner_markers
from prefixledger.limits import Limits
from prefixledger.rendering.messages import is_from_model
from prefixledger.tools import MARKER_KEYS, Json, without_markers
from prefixledger.values import plain


def mark_history(
    api: Api,
    limits: Limits,
    history: list[Any],
    marker: Callable[[], Json],
    count: int,
    skip: int | None,
) -> None:
    """Mark the end of the history and, if `count` allows, where the previous call's ended.

    The second marker finds the previous call's entry however many blocks the turn has added.
    The message at `skip` is never marked. Changed messages are copies.
    """
    for position, message in enumerate(history):
        if isinstance(message, dict):
            history[position] = _prepare(api, message)
    position = len(history) - 1
    for left in reversed(range(count)):
        while position >= 0 and (
            position == skip or not _mark(api, limits, history, position, marker())
        ):
            position -= 1
        if not left or position <= 0:
            break
        while position >= 0 and not is_from_model(history[position]):
            position -= 1
        while position >= 0 and is_from_model(history[position]):
            position -= 1


def _prepare(api: Api, message: Json) -> Json:
    """Remove the caller's own markers, of which there could be too many.

    Plain text becomes a list of parts, so that it is sent alike with a marker and without one.
    """
    key = api.content_key(message) or "content"
    content = message.get(key)
    if isinstance(content, list):
        for part in content:
            if isinstance(part, dict) and _is_marked(part):
                bare = (without_markers(without_inner_markers(plain(each))) for each in content)
                return message | {key: list(filter(None, bare))}
    elif isinstance(content, str) and content and not is_from_model(message):
        return message | {key: [api.text(content)]} if api.content_key(message) else message
    return message


def _is_marked(part: Json) -> bool:
    nested = type(part.get("content")) is list and without_inner_markers(part) is not part
    return nested or not MARKER_KEYS.isdisjoint(part)


def _mark(api: Api, limits: Limits, history: list[Any], position: int, marker: Json) -> bool:
    message = plain(history[position])
    key = api.content_key(message) if isinstance(message, dict) else None
    content = message.get(key) if key else None
    if not content:
        return False
    parts = [api.text(content)] if isinstance(content, str) else list(map(plain, content))
    if any(kind in part for kind in limits.unmarkable for part in parts):
        return False
    for index in reversed(range(len(parts))):
        if api.can_mark(parts[index]):
            api.mark(parts, index, marker)
            history[position] = message | {key: parts}
            return True
    return False
