"""Amazon Bedrock's Converse API. Blocks are read into the shapes of Anthropic's Messages API."""

import json
import struct
import zlib

from anthropic.types.beta.message_create_params import MessageCreateParamsBase as ClaudeParams

from . import claude
from .caching import Usage
from .converse_shapes import check_shape
from .prompts import Block, group_turns, list_ids
from .refusals import check_unsupported, refuse_if
from .replies import OUTPUT_TOKENS, TEXT, THOUGHT, choose_tool_call
from .shapes import Shapes

STREAM_TYPE = "application/vnd.amazon.eventstream"
_CLAUDE_FIELDS = Shapes(optional={ClaudeParams.__name__: ("model", "messages", "max_tokens")})
_SETTINGS = {
    "maxTokens": "max_tokens",
    "temperature": "temperature",
    "topP": "top_p",
    "stopSequences": "stop_sequences",
}


def answer(exchange):
    body, model = exchange.body, exchange.model
    check_shape(body)
    blocks, settings = _read_blocks(model, body), _read_settings(model, body)
    _check_conversation(model, body, blocks)
    _check_settings(model, body, settings)
    dropped, kept, signature = [], sum(block.kind == "reasoning" for block in blocks), None
    if model.family == "claude":
        claude.check_request(model, settings, blocks)
        dropped, kept, signature = claude.verify_thinking(model, settings, blocks)
    usage = _use_cache(exchange, settings, [block for block in blocks if block not in dropped])
    exchange.record(usage, kept, len(dropped))

    tools = [block.content for block in blocks if block.kind == "tool"]
    allowed = [] if settings.get("tool_choice") == {"type": "none"} else tools
    call = choose_tool_call(blocks, {tool["name"]: tool["input_schema"] for tool in allowed})
    content = []
    if signature or (model.reasons and model.family == "open"):
        thought = {"text": THOUGHT} | ({"signature": signature} if signature else {})
        content.append({"reasoningContent": {"reasoningText": thought}})
    use = call and {"toolUseId": call.id, "name": call.name, "input": call.arguments}
    content.append({"toolUse": use} if call else {"text": TEXT})
    return {
        "output": {"message": {"role": "assistant", "content": content}},
        "stopReason": "tool_use" if call else "end_turn",
        "usage": _format_usage(model, usage),
        "metrics": {"latencyMs": 1},
    }


def _read_blocks(model, body):
    lists = [
        ("tools", "tools", body.get("toolConfig", {}).get("tools", ()), "toolConfig.tools"),
        ("system", "system", body.get("system", ()), "system"),
    ]
    for index, message in enumerate(body.get("messages", ())):
        # "The content field in the Message object at messages.0 is empty."
        refuse_if(not message["content"], f"messages.{index}: the content field is empty.")
        lists.append(("messages", message["role"], message["content"], f"messages.{index}.content"))
    blocks = []
    for section, role, parts, place in lists:
        for index, part in enumerate(parts):
            path = f"{place}.{index}"
            if point := part.get("cachePoint"):
                _check_cache_point(model, section, point, parts[index - 1] if index else None, path)
                blocks[-1].marker = point.get("ttl", "5m")
            else:
                kind, content = _read_part(part)
                call_id = content.get("id") or content.get("tool_use_id")
                blocks.append(Block(section, role, kind, content, path, call_id))
        if parts and section != "tools":
            blocks[-1].ends_message = True
    return blocks


def _read_part(part):
    match part:
        case {"text": text}:
            return "text", {"type": "text", "text": text}
        case {"toolSpec": {"inputSchema": {"json": schema}, **rest}}:
            return "tool", rest | {"input_schema": schema}
        case {"toolUse": {"toolUseId": call_id, **rest}}:
            return "call", rest | {"type": "tool_use", "id": call_id}
        case {"toolResult": {"toolUseId": call_id, **rest}}:
            content = [_read_part(item)[1] for item in rest["content"]]
            return "result", rest | {
                "type": "tool_result",
                "tool_use_id": call_id,
                "content": content,
            }
        case {"reasoningContent": {"reasoningText": thought}}:
            return "reasoning", {"thinking": thought["text"], "signature": thought.get("signature")}
        case {"reasoningContent": {"redactedContent": data}}:
            return "reasoning", {"data": data}
    return next(iter(part)), part


def _check_cache_point(model, section, point, before, path):
    # BerriAI/litellm#39210.
    refuse_if(
        not model.bedrock_points,
        "You invoked an unsupported model or your request did not allow prompt caching.",
        403,
    )
    # Bedrock's prompt caching guide lists the sections and the lifetimes of each model.
    refuse_if(section not in model.bedrock_points, f"{path}: this model takes no cachePoint here.")
    refuse_if(
        "ttl" in point and point["ttl"] not in model.bedrock_ttls,
        f"{path}: this model does not support the ttl {point.get('ttl')!r}.",
    )
    # "There is nothing available to cache. Please remove the invalid cache point and try again."
    refuse_if(not before or "cachePoint" in before, f"{path}: there is nothing available to cache.")
    # langchain-aws's bedrock_converse.py, and pydantic-ai's providers/bedrock.py.
    refuse_if(
        model.family == "nova" and before.keys() & {"toolResult", "toolUse"},
        f"{path}: a cachePoint cannot follow a toolResult or a toolUse on this model.",
    )
    document = before.get("document")
    refuse_if(
        model.family == "claude"
        and document
        and not (document.get("format") == "pdf" or document.get("citations", {}).get("enabled")),
        f"{path}: a cachePoint cannot follow a document other than a PDF.",
    )


def _read_settings(model, body):
    config = body.get("inferenceConfig", {})
    settings = {name: config[key] for key, name in _SETTINGS.items() if key in config}
    for kind, choice in body.get("toolConfig", {}).get("toolChoice", {}).items():
        settings["tool_choice"] = {"type": kind, **choice}
    fields = body.get("additionalModelRequestFields") or {}
    if model.family == "claude":
        # Bedrock passes these fields on, and Claude refuses those that it does not know.
        untyped = (*claude.SAMPLING, "anthropic_beta")
        _CLAUDE_FIELDS.check({k: v for k, v in fields.items() if k not in untyped}, ClaudeParams)
    return settings | fields


def _check_conversation(model, body, blocks):
    # Unless another source is named, these come from pydantic-ai's providers/bedrock.py, which
    # also reports that Bedrock merges consecutive messages of one role.
    turns = group_turns(blocks)
    refuse_if(
        not turns or (turns[0][0] != "user" and not model.leading_assistant),
        "A conversation must start with a user message.",
    )
    refuse_if(
        "toolConfig" not in body and any(block.kind in ("call", "result") for block in blocks),
        "The toolConfig field must be defined when using toolUse and toolResult content blocks.",
    )
    claude.check_tool_results(turns)
    claude.check_markers(blocks)
    for role, turn in turns:
        path, results = turn[0].path, list_ids(turn, "result")
        # Anthropic's guide to mid-conversation system messages excludes Converse.
        refuse_if(role == "system", f"{path}: Converse takes no system role in messages.")
        refuse_if(
            results and len(turn) > len(results) and not model.text_after_result,
            f"{path}: conversation blocks and tool result blocks cannot be in the same turn.",
        )
        for block in turn:
            # "The text field in the ContentBlock object at messages.0.content.0 is blank."
            refuse_if(block.kind == "text" and not block.text.strip(), f"{block.path} is blank.")
            refuse_if(
                block.kind == "result" and "status" in block.content and not model.result_status,
                f"{block.path}: this model doesn't support the status field.",
            )
            refuse_if(
                results and block.kind in ("document", "video") and model.family == "claude",
                f"{block.path}: a {block.kind} cannot be in the same turn as a toolResult.",
            )


def _check_settings(model, body, settings):
    # Bedrock's table of supported models and features.
    refuse_if(
        body.get("system") and not model.system, "This model doesn't support system messages."
    )
    # pydantic-ai's providers/bedrock.py.
    check_unsupported(settings, [] if model.stop else ["stop_sequences"])
    if model.family == "gpt" or (model.family != "claude" and not model.sampling):
        check_unsupported(settings, claude.SAMPLING)
    # "This model doesn't support the toolConfig.toolChoice.any field."
    refuse_if(
        settings.get("tool_choice", {}).get("type") in ("any", "tool") and not model.forced_tools,
        "A forced toolChoice is not supported for this model.",
    )


def _use_cache(exchange, settings, blocks):
    model, cache, scope = exchange.model, exchange.cache, {"tools": ["bedrock", exchange.name]}
    if not model.bedrock_caches:
        return Usage(sum(block.tokens for block in blocks))
    if model.family == "claude":
        return claude.use_cache(exchange, settings, blocks)
    if model.cache == "markers":
        return cache.use_markers(blocks, scope, model.minimum)
    if model.cache == "breakpoints":
        return cache.use_breakpoints(blocks, scope, model.minimum, {})
    return cache.use_steps(blocks, scope, model)


def _format_usage(model, usage):
    counts = {
        "inputTokens": usage.uncached,
        "outputTokens": OUTPUT_TOKENS,
        "totalTokens": usage.total + OUTPUT_TOKENS,
    }
    if model.bedrock_caches:
        counts |= {"cacheReadInputTokens": usage.read, "cacheWriteInputTokens": usage.written}
    if model.cache == "markers":
        counts["cacheDetails"] = [
            {"ttl": ttl, "inputTokens": tokens} for ttl, tokens in usage.writes.items() if tokens
        ]
    return counts


def stream(response, body):
    events = [("messageStart", {"role": "assistant"})]
    for index, part in enumerate(response["output"]["message"]["content"]):
        events += [(name, {"contentBlockIndex": index, **data}) for name, data in _split_part(part)]
    events.append(("messageStop", {"stopReason": response["stopReason"]}))
    events.append(("metadata", {"usage": response["usage"], "metrics": response["metrics"]}))
    return b"".join(_encode_event(name, data) for name, data in events)


def _split_part(part):
    match part:
        case {"toolUse": {"input": arguments, **start}}:
            yield "contentBlockStart", {"start": {"toolUse": start}}
            yield "contentBlockDelta", {"delta": {"toolUse": {"input": json.dumps(arguments)}}}
        case {"reasoningContent": {"reasoningText": thought}}:
            for key, value in thought.items():
                yield "contentBlockDelta", {"delta": {"reasoningContent": {key: value}}}
        case _:
            yield "contentBlockDelta", {"delta": part}
    yield "contentBlockStop", {}


def _encode_event(name, data):
    """Frame one event in Amazon's binary event stream encoding."""
    fields = {":event-type": name, ":content-type": "application/json", ":message-type": "event"}
    headers = b"".join(
        bytes([len(key)]) + key.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for key, value in fields.items()
    )
    payload = json.dumps(data).encode()
    prelude = struct.pack(">II", len(headers) + len(payload) + 16, len(headers))
    message = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + payload
    return message + struct.pack(">I", zlib.crc32(message))


def format_error(message, status):
    names = {400: "Validation", 403: "AccessDenied", 404: "ResourceNotFound"}
    return {"__type": f"{names.get(status, 'InternalServer')}Exception", "message": message}
