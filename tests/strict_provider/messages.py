"""Anthropic's Messages API."""

import json

from anthropic.types.beta.message_create_params import MessageCreateParamsBase as BetaParams
from anthropic.types.message_create_params import MessageCreateParamsBase as Params

from . import claude
from .prompts import Block, list_parts, remove_markers
from .refusals import check_unsupported, refuse_if
from .replies import OUTPUT_TOKENS, TEXT, THOUGHT, choose_tool_call, encode_events, make_id
from .shapes import Shapes

STREAM_TYPE = "text/event-stream"
_KINDS = {
    "tool_use": "call",
    "tool_result": "result",
    "thinking": "reasoning",
    "redacted_thinking": "reasoning",
}


def answer(exchange):
    body, model = exchange.body, exchange.model
    _check_shape(body, exchange.headers)
    blocks = list(_read_blocks(body))
    _place_automatic_marker(body, blocks)
    claude.check_request(model, body, blocks)
    dropped, kept, signature = claude.verify_thinking(model, body, blocks)
    usage = claude.use_cache(exchange, body, [block for block in blocks if block not in dropped])
    exchange.record(usage, kept, len(dropped))

    tools = [] if body.get("tool_choice") == {"type": "none"} else body.get("tools", [])
    functions = {tool["name"]: tool["input_schema"] for tool in tools if "input_schema" in tool}
    content = [{"type": "thinking", "thinking": THOUGHT, "signature": signature}] * bool(signature)
    if call := choose_tool_call(blocks, functions):
        content += [{"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments}]
    else:
        content += [{"type": "text", "text": TEXT}]
    reply = {"content": content, "stop_reason": "tool_use" if call else "end_turn"}
    is_warm_up = body["max_tokens"] == 0
    return {
        "id": make_id("msg_"),
        "type": "message",
        "role": "assistant",
        "model": exchange.name,
        **({"content": [], "stop_reason": "max_tokens"} if is_warm_up else reply),
        "stop_sequence": None,
        "usage": {
            "input_tokens": usage.uncached,
            "cache_read_input_tokens": usage.read,
            "cache_creation_input_tokens": usage.written,
            "cache_creation": {
                f"ephemeral_{ttl}_input_tokens": usage.writes[ttl] for ttl in ("5m", "1h")
            },
            "output_tokens": 0 if is_warm_up else OUTPUT_TOKENS,
        },
    }


def _check_shape(body, headers):
    version = headers.get("anthropic-version")
    refuse_if(not version, "anthropic-version: header is required.")
    if version >= "2026-10-21":
        # platform.claude.com/docs/en/api/versioning.
        check_unsupported(body, claude.SAMPLING, f"in API version {version}")
    shape = {key: value for key, value in body.items() if key not in (*claude.SAMPLING, "stream")}
    Shapes().check(shape, BetaParams if headers.get("anthropic-beta") else Params)
    for index, message in enumerate(body["messages"]):
        is_prefill = message["role"] == "assistant" and index == len(body["messages"]) - 1
        # "all messages must have non-empty content except for the optional final assistant message"
        refuse_if(
            not (message.get("content") or is_prefill or message.get("output_config")),
            f"messages.{index}: all messages must have non-empty content.",
        )


def _read_blocks(body):
    for index, tool in enumerate(body.get("tools", [])):
        yield Block(
            "tools", "tools", "tool", tool, f"tools.{index}", None, claude.read_marker(tool)
        )
    for index, part in enumerate(list_parts(body.get("system") or [])):
        yield _read_block("system", "system", part, f"system.{index}")
    for number, message in enumerate(body["messages"]):
        for index, part in enumerate(list_parts(message.get("content") or [])):
            path = f"messages.{number}.content.{index}"
            yield _read_block("messages", message["role"], part, path)


def _read_block(section, role, part, path):
    kind, marker = _KINDS.get(part["type"], part["type"]), claude.read_marker(part)
    if kind == "result":
        inner = list_parts(part.get("content") or [])
        marker = marker or next(filter(None, map(claude.read_marker, inner)), None)
        part = part | {"content": [remove_markers(item) for item in inner]}
    return Block(section, role, kind, part, path, part.get("id") or part.get("tool_use_id"), marker)


def _place_automatic_marker(body, blocks):
    # build-with-claude/prompt-caching, "Automatic caching".
    cacheable = [block for block in blocks if block.kind != "reasoning"]
    if cacheable and (lifetime := claude.read_marker(body)):
        refuse_if(
            sum(bool(block.marker) for block in blocks) >= 4,
            "cache_control: 4 cache markers leave no slot for automatic caching.",
        )
        refuse_if(
            cacheable[-1].marker not in (None, lifetime),
            "cache_control: the last block has a cache marker with another ttl.",
        )
        cacheable[-1].marker = lifetime


def stream(message, body):
    opening = {"content": [], "stop_reason": None, "usage": message["usage"] | {"output_tokens": 1}}
    events = [{"type": "message_start", "message": message | opening}]
    for index, block in enumerate(message["content"]):
        empty, deltas = _split_block(block)
        events += [
            {"type": "content_block_start", "index": index, "content_block": block | empty},
            *({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas),
            {"type": "content_block_stop", "index": index},
        ]
    delta = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    usage = {key: value for key, value in message["usage"].items() if key != "cache_creation"}
    events += [{"type": "message_delta", "delta": delta, "usage": usage}, {"type": "message_stop"}]
    return encode_events(events)


def _split_block(block):
    if block["type"] == "tool_use":
        delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
        return {"input": {}}, [delta]
    keys = [key for key in block if key != "type"]
    return dict.fromkeys(keys, ""), [{"type": f"{key}_delta", key: block[key]} for key in keys]


def format_error(message, status):
    kind = {400: "invalid_request_error", 404: "not_found_error"}.get(status, "api_error")
    return {"type": "error", "error": {"type": kind, "message": message}}
