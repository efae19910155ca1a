"""The markers that let a growing conversation be read back."""

from collections.abc import Callable
from typing import Any

from prefixledger.apis import Api
from prefixledger.bodies import without_inner_markers
from prefixledger.tools import MARKER_KEYS, Json, without_markers
from prefixledger.values import plain


def mark_history(api: Api, history: list[Any], marker: Callable[[], Json], limit: int) -> None:
    """Mark the end of the history and, if `limit` allows, where the previous call's ended.

    The second marker finds the previous call's entry however many blocks the turn has added.
    The caller's own markers give way, or there could be too many. Changed messages are copies.
    """
    for position, message in enumerate(history):
        if isinstance(message, dict) and isinstance(parts := message.get("content"), list):
            for part in parts:
                if isinstance(part, dict) and _is_marked(part):
                    history[position] = message | {"content": _unmarked(parts)}
    position = len(history) - 1
    for left in reversed(range(limit)):
        while position >= 0 and not _mark(api, history, position, marker()):
            position -= 1
        if not left or position <= 0:
            break
        while position >= 0 and not _from_model(history[position]):
            position -= 1
        while position >= 0 and _from_model(history[position]):
            position -= 1


def _is_marked(part: Json) -> bool:
    nested = type(part.get("content")) is list and without_inner_markers(part) is not part
    return nested or not MARKER_KEYS.isdisjoint(part)


def _unmarked(parts: list[Any]) -> list[Json]:
    bare = (without_markers(without_inner_markers(plain(part))) for part in parts)
    return list(filter(None, bare))


def _from_model(message: Any) -> bool:
    message = message if isinstance(message, dict) else getattr(message, "__dict__", {})
    if role := message.get("role"):
        return role == "assistant"
    return not str(message.get("type")).endswith("_output")


def _mark(api: Api, history: list[Any], position: int, marker: Json) -> bool:
    message = plain(history[position])
    key = api.content_key(message) if isinstance(message, dict) else None
    content = message.get(key) if key else None
    if not content:
        return False
    parts = [api.text(content)] if isinstance(content, str) else list(content)
    for index in reversed(range(len(parts))):
        part = parts[index] = plain(parts[index])
        if part.get("type") not in api.unmarkable and part.get("text") != "":
            api.mark(parts, index, marker)
            history[position] = message | {key: parts}
            return True
    return False
