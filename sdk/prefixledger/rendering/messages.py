"""What a message of a history is, in any API's shape, as a dict or as an SDK's object."""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from prefixledger.values import plain

_RESULT_KEYS = ("toolResult", "functionResponse", "function_response")
_REASONING_TYPES = ("thinking", "redacted_thinking", "reasoning")
# Gateways put Claude's signed reasoning beside the content of a Chat message.
_REASONING_KEYS = ("thinking_blocks", "reasoning_details")


def fields_of(item: Any) -> Mapping[str, Any]:
    if isinstance(item, dict):
        return item
    fields = getattr(item, "__dict__", {})
    extra = getattr(item, "__pydantic_extra__", None)
    return fields | extra if extra else fields


def parts_of(message: Any) -> list[Mapping[str, Any]]:
    fields = fields_of(message)
    parts = fields.get("content") or fields.get("parts")
    return [fields_of(part) for part in parts] if isinstance(parts, list | tuple) else []


def is_from_model(message: Any) -> bool:
    fields = fields_of(message)
    if role := fields.get("role"):
        return role in ("assistant", "model")
    kind = fields.get("type")  # An item of the Responses API.
    return bool(kind) and not str(kind).endswith(("_output", "_response"))


def is_tool_result(message: Any) -> bool:
    fields = fields_of(message)
    if fields.get("role") in ("tool", "function") or str(fields.get("type")).endswith("_output"):
        return True
    return not is_from_model(message) and any(
        part.get("type") == "tool_result" or any(map(part.get, _RESULT_KEYS))
        for part in parts_of(message)
    )


def is_user_turn(message: Any) -> bool:
    """Whether a person said this. Several APIs also give tool results the role `user`."""
    fields = fields_of(message)
    role = fields.get("role") or ("user" if "parts" in fields else None)
    return role == "user" and not is_tool_result(message)


def has_reasoning(message: Any) -> bool:
    """Gemini's thought signatures do not count: they are bound to nothing, and must go back."""
    fields = fields_of(message)
    return any(map(_is_reasoning, (fields, *parts_of(message)))) or any(
        map(fields.get, _REASONING_KEYS)
    )


def without_reasoning(messages: list[Any]) -> Iterator[Any]:
    """Each message with its reasoning removed, or None for one that holds nothing else."""
    follows_reasoning = False
    for message in messages:
        if _is_reasoning(fields_of(message)):
            follows_reasoning = True
            yield None
        elif not is_from_model(message):
            follows_reasoning = False
            yield message
        elif follows_reasoning:
            # The Responses API refuses an item's id without the reasoning item that preceded it.
            # The call of a hosted tool, such as web search, cannot do without its id.
            item = plain(message)
            if "role" in item or "call_id" in item:
                yield {key: item[key] for key in item if key != "id"}
            else:
                yield None if item["type"].endswith("_call") else message
        elif has_reasoning(message):
            kept = {k: v for k, v in plain(message).items() if k not in _REASONING_KEYS}
            if isinstance(parts := kept.get("content"), list | tuple):
                kept["content"] = [part for part in parts if not _is_reasoning(fields_of(part))]
            yield kept if kept.get("content") or kept.get("tool_calls") else None
        else:
            yield message


def checksum_text(items: Sequence[Any], checksum: int = 0) -> int:
    """Add the text of some messages to a checksum. Reasoning is left out, and so is their shape."""
    for item in items:
        fields = {"text": item} if isinstance(item, str) else fields_of(item)
        if _is_reasoning(fields):
            continue
        inner = fields.get("content") or fields.get("text") or fields.get("parts")
        inner = inner or fields.get("output") or fields.get("toolResult")
        if isinstance(inner, str):
            checksum = zlib.crc32(inner.encode(errors="replace"), checksum)
        elif inner:
            checksum = checksum_text(
                inner if isinstance(inner, list | tuple) else [inner], checksum
            )
    return checksum


def _is_reasoning(fields: Mapping[str, Any]) -> bool:
    return fields.get("type") in _REASONING_TYPES or "reasoningContent" in fields
