"""Inspecting the messages of a history, in any API's shape, as dicts or as an SDK's objects."""

import json
import zlib
from collections.abc import Iterator, Mapping
from typing import Any

from prefixledger.documents.json_values import dump_sdk_object

_RESULT_KEYS = ("toolResult", "functionResponse", "function_response")
_REASONING_TYPES = ("thinking", "redacted_thinking", "reasoning")
# Gateways put Claude's signed reasoning beside the content of a Chat message.
_REASONING_KEYS = ("thinking_blocks", "reasoning_details")
_ATTACHMENTS = ("image", "document", "input_image", "input_file", "image_url", "file")
_encode_sorted = json.JSONEncoder(sort_keys=True, default=repr).encode


def read_fields(item: Any) -> Mapping[str, Any]:
    if isinstance(item, dict):
        return item
    fields = getattr(item, "__dict__", {})
    extra = getattr(item, "__pydantic_extra__", None)
    return fields | extra if extra else fields


def read_content_parts(message: Any) -> list[Mapping[str, Any]]:
    fields = read_fields(message)
    parts = fields.get("content") or fields.get("parts")
    return [read_fields(part) for part in parts] if isinstance(parts, list | tuple) else []


def is_from_model(message: Any) -> bool:
    fields = read_fields(message)
    if role := fields.get("role"):
        return role in ("assistant", "model")
    kind = fields.get("type")  # An item of the Responses API.
    return bool(kind) and not str(kind).endswith(("_output", "_response"))


def is_tool_result(message: Any) -> bool:
    fields = read_fields(message)
    if fields.get("role") in ("tool", "function") or str(fields.get("type")).endswith("_output"):
        return True
    return not is_from_model(message) and any(
        part.get("type") == "tool_result" or any(map(part.get, _RESULT_KEYS))
        for part in read_content_parts(message)
    )


def is_user_turn(message: Any) -> bool:
    """Whether a person said this. Several APIs also give tool results the role `user`."""
    fields = read_fields(message)
    role = fields.get("role") or ("user" if "parts" in fields else None)
    return role == "user" and (type(fields.get("content")) is str or not is_tool_result(message))


def has_reasoning(message: Any) -> bool:
    """Gemini's thought signatures do not count: they are bound to nothing, and must go back."""
    fields = read_fields(message)
    parts = (fields, *read_content_parts(message))
    return any(map(_is_reasoning, parts)) or any(map(fields.get, _REASONING_KEYS))


def strip_reasoning(messages: list[Any]) -> Iterator[Any]:
    """Yield each message without its reasoning, or None for one that holds nothing else."""
    follows_reasoning = False
    for message in messages:
        if _is_reasoning(read_fields(message)):
            follows_reasoning = True
            yield None
        elif not is_from_model(message):
            follows_reasoning = False
            yield message
        elif follows_reasoning:
            # The Responses API refuses an item's id without the reasoning item that preceded it.
            # The call of a hosted tool, such as web search, cannot do without its id.
            item = dump_sdk_object(message)
            if "role" in item or "call_id" in item:
                yield {key: item[key] for key in item if key != "id"}
            else:
                yield None if item["type"].endswith("_call") else message
        elif has_reasoning(message):
            kept = {k: v for k, v in dump_sdk_object(message).items() if k not in _REASONING_KEYS}
            if isinstance(parts := kept.get("content"), list | tuple):
                kept["content"] = [part for part in parts if not _is_reasoning(read_fields(part))]
            yield kept if kept.get("content") or kept.get("tool_calls") else None
        else:
            yield message


def add_to_checksum(checksum: int, item: Any) -> int:
    """Add what a message or a part says: its text, its tool arguments and its attachments' places.

    Reasoning is left out, and so is whatever storing a message may change, such as its key order.
    """
    if isinstance(item, str):
        return zlib.crc32(item.encode(errors="replace"), checksum)
    fields = read_fields(item)
    get = fields.get
    if inner := get("content") or get("text") or get("output") or get("arguments") or get("parts"):
        if get("type") == "reasoning":
            return checksum
        for part in inner if isinstance(inner, list | tuple) else (inner,):
            checksum = add_to_checksum(checksum, part)
    elif data := get("input") or get("json"):
        checksum = zlib.crc32(_encode_sorted(data).encode(), checksum)
    elif inner := get("toolUse") or get("toolResult"):
        checksum = add_to_checksum(checksum, inner)
    elif get("type") in _ATTACHMENTS or get("image") or get("document"):
        checksum = zlib.crc32(b"\0", checksum)
    return checksum


def _is_reasoning(fields: Mapping[str, Any]) -> bool:
    return fields.get("type") in _REASONING_TYPES or "reasoningContent" in fields
