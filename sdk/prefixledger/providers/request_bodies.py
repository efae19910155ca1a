"""Reading the request body of any supported API."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from prefixledger.documents.blocks import Block, make_tool_block
from prefixledger.documents.document import CONTENT_KEYS, MESSAGE_KEYS, SYSTEM_KEYS
from prefixledger.documents.json_values import convert_value, dump_comparable
from prefixledger.documents.tools import MARKER_KEYS, JsonObject, read_tools, strip_markers
from prefixledger.errors import BadInput

_SYSTEM_ROLES = ("system", "developer")
_LONGEST_MODEL = 2048  # Bedrock allows this much, for an ARN.
# Where Chat Completions servers and gateways put a message's reasoning. Some fill in several.
_REASONING_KEYS = ("reasoning_content", "reasoning", "thinking_blocks", "reasoning_details")
_BILLING_HEADER = re.compile(r"x-anthropic-billing-header:.*\s*")

_KINDS = {
    name: kind
    for kind, names in {
        "tool_use": "tool_use server_tool_use toolUse functionCall function_call function",
        "tool_result": "tool_result toolResult functionResponse function_response "
        "function_call_output",
        "thinking": "thinking redacted_thinking reasoning reasoningContent",
        "image": "image image_url input_image inlineData inline_data fileData document file "
        "input_file input_audio video",
    }.items()
    for name in names.split()
}

# A block, or None for a marker that stands alone; and the lifetime of the marker that follows it.
MarkedBlock = tuple[Block | None, str | None]


def unwrap_body(body: Any) -> JsonObject:
    """Return the request body, given either the body or the arguments of an SDK's method."""
    body = convert_value(body, dict, "" if isinstance(body, Mapping) else "request")
    for key in ("config", "extra_body"):
        if isinstance(body.get(key), dict):
            body = {name: value for name, value in body.items() if name != key} | body[key]
    return body


def read_model(body: JsonObject) -> str:
    model = convert_value(body.get("model") or body.get("modelId") or "", str, "model")
    if len(model) > _LONGEST_MODEL:
        raise BadInput(f"has more than {_LONGEST_MODEL:,} characters", "model")
    return model


def detect_api(body: JsonObject) -> str:
    keys = body.keys()
    if keys & {"contents", "systemInstruction", "system_instruction"}:
        return "gemini"
    if keys & {"input", "instructions"}:
        return "openai-responses"
    first = _get_first(body.get("messages"))
    part = _get_first(body.get("system")) or _get_first(first.get("content"))
    if keys & {"modelId", "inferenceConfig", "toolConfig"} or (part and "type" not in part):
        return "bedrock-converse"
    if first.get("role") in _SYSTEM_ROLES or "function" in _get_first(body.get("tools")):
        return "openai-chat"
    if keys & {"system", "tools", "anthropic_version"} or read_model(body).startswith("claude"):
        return "anthropic"
    return "openai-chat"


def read_settings(body: JsonObject) -> JsonObject:
    settings = {k: v for k, v in body.items() if k not in CONTENT_KEYS and v is not None}
    if isinstance(config := settings.pop("toolConfig", None), dict) and config.keys() - {"tools"}:
        settings["toolConfig"] = {key: config[key] for key in config if key != "tools"}
    return settings


def read_tool_entries(body: JsonObject) -> list[Any]:
    config = convert_value(body.get("toolConfig") or {}, dict, "toolConfig")
    return convert_value(body.get("tools") or config.get("tools") or [], list, "tools")


def read_lifetime(marker: Any) -> str | None:
    if not isinstance(marker, dict):
        return None
    return "long" if marker.get("ttl") in ("1h", "12h") else "short"


def read_tool_blocks(entries: list[Any]) -> Iterator[MarkedBlock]:
    index = 0
    for number, entry in enumerate(entries):
        for tool in read_tools(entry, f"tools[{number}]"):
            if not tool.deferred:
                yield make_tool_block(index, tool), None
            index += 1
        yield None, _read_marker(entry)


def read_text_blocks(body: JsonObject) -> Iterator[MarkedBlock]:
    """Yield the system text, including any leading system messages, then the other messages."""
    key = next((key for key in MESSAGE_KEYS if body.get(key) is not None), "messages")
    messages = _as_list(body.get(key), key)
    system = [
        part for name in SYSTEM_KEYS if name in body for part in _list_parts(body[name], name)
    ]
    opening = 0
    while opening < len(messages) and _read_role(messages[opening]) in _SYSTEM_ROLES:
        system += _list_parts(messages[opening], f"{key}[{opening}]")
        opening += 1
    index = int(_has_billing_header(body))
    for part in system[index:]:
        for block, marker in _read_part(part, "system", index, ""):
            index += block is not None
            yield block, marker
    for index, message in enumerate(messages[opening:]):
        role = _read_role(message)
        for part in _list_parts(message, f"{key}[{index + opening}]"):
            yield from _read_part(part, "messages", index, role)


def _has_billing_header(body: JsonObject) -> bool:
    """Whether the system text opens with a block that Anthropic removes. Others keep it."""
    text = _get_first(body.get("system")).get("text")
    if not (isinstance(text, str) and _BILLING_HEADER.fullmatch(text)):
        return False
    return "claude" in (read_model(body) or "claude").lower()


def _get_first(items: Any) -> JsonObject:
    return items[0] if isinstance(items, list) and items and isinstance(items[0], dict) else {}


def _read_role(message: Any) -> str:
    if not isinstance(message, dict) or ("parts" in message and not message.get("role")):
        return "user"
    role = message.get("role")
    if not isinstance(role, str):  # An item of the Responses API.
        return "tool" if str(message.get("type")).endswith("_output") else "assistant"
    return "assistant" if role == "model" else role


def _as_list(value: Any, field: str) -> list[Any]:
    if isinstance(value, list):
        return value
    if isinstance(value, str | dict):
        return [value]
    if value is None:
        return []
    raise BadInput(f"expected text or a list, got {type(value).__name__}", field)


def _list_parts(content: Any, field: str) -> list[Any]:
    """List the parts of a message, of a list of parts, or of plain text."""
    if not (isinstance(content, dict) and ("role" in content or "parts" in content)):
        return _as_list(content, field)
    parts = content.get("parts") or content.get("content")
    parts = parts if type(parts) is list else _as_list(parts, f"{field}.content")
    if len(content) == 2 and "content" in content:
        return parts
    if reasoning := next(filter(None, map(content.get, _REASONING_KEYS)), None):
        parts = [{"type": "reasoning", "reasoning": reasoning}, *parts]
    if calls := content.get("tool_calls") or content.get("function_call"):
        parts = parts + _as_list(calls, f"{field}.tool_calls")
    if "cache_control" in content:
        return [*parts, {"cachePoint": content["cache_control"]}]
    return parts


def _read_marker(part: JsonObject) -> str | None:
    if MARKER_KEYS.isdisjoint(part):
        return None
    return read_lifetime(part[min(MARKER_KEYS & part.keys())])


def _read_part(given: Any, part: str, index: int, role: str) -> list[MarkedBlock]:
    """Return the part's block, if it has one, and then each marker that it carries."""
    if isinstance(given, str):
        given = {"text": given}
    elif not isinstance(given, dict):
        raise BadInput(
            f"expected text or an object, got {dump_comparable(given)[:40]}", f"{part}[{index}]"
        )
    if isinstance(text := given.get("text"), str):
        kind = "tool_result" if role == "tool" else "text"
        # Empty text is no block, unless it has a marker, which lint must be able to point at.
        block = Block(part, index, role, text, kind, role) if text or _is_marked(given) else None
        return [(block, _read_marker(given))]
    inner = list_inner_parts(given)
    bare = strip_inner_markers(given) if inner else given
    fields = {k: v for k, v in bare.items() if v is not None and k not in MARKER_KEYS}
    lifetimes = filter(None, map(_read_marker, (*inner, given)))
    markers: list[MarkedBlock] = [(None, lifetime) for lifetime in lifetimes]
    if any(_is_marked(each) and each.get("text") == "" for each in inner):
        markers.append((Block(part, index, role, "", "text", role), markers.pop()[1]))
    return [(_make_block(fields, part, index, role), None), *markers]


def _is_marked(part: JsonObject) -> bool:
    return isinstance(part.get("cache_control"), dict)


def _make_block(fields: JsonObject, part: str, index: int, role: str) -> Block | None:
    if not fields:
        return None
    kind = _KINDS.get(str(fields.get("type")) if "type" in fields else next(iter(fields)), "other")
    if kind == "tool_result" and (text := _read_result_text(fields)) is not None:
        return Block(part, index, role, text, kind, role)
    return Block(part, index, role, dump_comparable(fields), kind, role, is_json=True)


def list_inner_parts(part: JsonObject) -> list[JsonObject]:
    """List the parts of a tool result, each of which can carry a marker of its own."""
    inner = part.get(_get_inner_key(part))
    return [each for each in inner if isinstance(each, dict)] if isinstance(inner, list) else []


def strip_inner_markers(part: JsonObject) -> JsonObject:
    if all(map(MARKER_KEYS.isdisjoint, inner := list_inner_parts(part))):
        return part
    return part | {_get_inner_key(part): list(map(strip_markers, inner))}


def _get_inner_key(part: JsonObject) -> str:
    return "output" if "output" in part else "content"


def _read_result_text(fields: JsonObject) -> str | None:
    """Return the text of a tool result that is only text, however the API wraps it."""
    inner = fields.get("toolResult", fields)
    content = inner.get(_get_inner_key(inner)) if isinstance(inner, dict) else None
    if isinstance(content, list) and len(content) == 1:
        content = _get_first(content).get("text")
    return content if isinstance(content, str) else None
