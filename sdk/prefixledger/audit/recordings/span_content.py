"""Rebuilds a request from a span's content, in the conventions that instrumentations use."""

import re
from typing import Any

from prefixledger.audit.recordings.recorded import CUT, pick_field, read_request_body
from prefixledger.documents.tools import JsonObject
from prefixledger.errors import BadInput
from prefixledger.providers.usage.json_records import decode_cell
from prefixledger.providers.usage.streams import as_object
from prefixledger.providers.usage.traces import NOT_MODEL_CALLS

MODEL_KEYS = ("gen_ai.request.model", "gen_ai.response.model", "llm.model_name", "ai.model.id")

_WHOLE_REQUESTS = ("input.value", "gcp.vertex.agent.llm_request")
_MESSAGES = ("gen_ai.input.messages", "ai.prompt.messages")
_TOOLS = ("gen_ai.tool.definitions", "ai.prompt.tools")
# OpenInference and OpenLLMetry give each field of each message an attribute of its own.
_FLAT_MESSAGE = re.compile(r"(?:llm\.input_messages|gen_ai\.prompt)\.(\d{1,6})\.(?:message\.)?(.+)")
_FLAT_TOOL = re.compile(r"(?:llm\.tools|llm\.request\.functions)\.(\d{1,6})\.(.+)")
_MESSAGE_EVENT = re.compile(r"gen_ai\.(system|user|assistant|tool)\.message")


def is_model_call(attributes: JsonObject) -> bool:
    """Whether a span without usage is a model call, as a stream's span can be."""
    operation = pick_field(
        attributes, "ai.operationId", "gen_ai.operation.name", "llm.request.type"
    )
    is_llm = attributes.get("openinference.span.kind", "LLM") == "LLM"
    has_model = pick_field(attributes, *MODEL_KEYS) is not None
    return is_llm and has_model and str(operation) not in NOT_MODEL_CALLS


def read_span_body(
    attributes: JsonObject, events: list[tuple[str, JsonObject]]
) -> JsonObject | None:
    for key in _WHOLE_REQUESTS:
        whole = read_request_body(decode_cell(attributes.get(key)))
        # A framework puts its own objects there, which are not a provider's messages.
        messages = pick_field(whole or {}, "messages", "contents", "input")
        if whole and (isinstance(messages, str) or _has_roles(messages)):
            return whole
    for name, details in events:
        if name == "gen_ai.client.inference.operation.details":
            attributes = attributes | details
    messages = (
        _read_list(pick_field(attributes, *_MESSAGES))
        or list(map(_join_flat_message, _group_flat(attributes, _FLAT_MESSAGE)))
        or [
            {"role": role[1], "content": str(fields.get("content", ""))}
            for name, fields in events
            if (role := _MESSAGE_EVENT.fullmatch(name))
        ]
    )
    if not messages:
        return None
    if system := attributes.get("gen_ai.system_instructions"):
        is_json = isinstance(system, list) or str(system).startswith("[{")
        messages = [
            {"role": "system", "parts": _read_list(system) if is_json else [system]},
            *messages,
        ]
    tools = _read_list(pick_field(attributes, *_TOOLS)) or [
        tool.get("tool.json_schema") or tool for tool in _group_flat(attributes, _FLAT_TOOL)
    ]
    return {"tools": list(map(_read_tool, tools)), "messages": list(map(_read_message, messages))}


def _has_roles(messages: Any) -> bool:
    return isinstance(messages, list) and any("role" in as_object(each) for each in messages)


def _read_list(value: Any) -> list[Any]:
    if not value:
        return []
    if not isinstance(decoded := decode_cell(value), list):
        raise BadInput(CUT)
    return decoded


def _group_flat(attributes: JsonObject, pattern: re.Pattern[str]) -> list[JsonObject]:
    groups: dict[int, JsonObject] = {}
    for key, value in attributes.items():
        if flat := pattern.fullmatch(key):
            groups.setdefault(int(flat[1]), {})[flat[2]] = value
    if groups and max(groups) >= len(groups):
        raise BadInput(CUT)
    return [groups[index] for index in sorted(groups)]


def _join_flat_message(fields: JsonObject) -> JsonObject:
    # Sorting by length first puts part 2 before part 10.
    keys = sorted(fields, key=lambda key: (key.startswith("tool_call"), len(key), key))
    texts = (str(fields[key]) for key in keys if key != "role" and not key.endswith(".type"))
    return {"role": fields.get("role", "user"), "content": list(texts)}


def _read_message(message: Any) -> Any:
    """The GenAI conventions keep a part's text under `content`, where providers say `text`."""
    parts = as_object(message).get("parts")
    if not isinstance(parts, list):
        return message
    texts = (
        part.get("content", part) if as_object(part).get("type") == "text" else part
        for part in parts
    )
    return {"role": message.get("role") or "user", "content": list(texts)}


def _read_tool(given: Any) -> JsonObject:
    tool = decode_cell(given)
    if not isinstance(tool, dict):
        raise BadInput(CUT)
    for key in ("parameters", "input_schema"):
        if isinstance(tool.get(key), str):
            tool = tool | {key: _read_tool(tool[key])}
    return tool
