"""OpenAI's Chat Completions API, which gateways, DeepSeek and self-hosted servers also speak."""

import json
import time
from dataclasses import replace

from openai.types.chat.completion_create_params import CompletionCreateParamsBase as Params

from . import claude, gpt
from .prompts import Block, find_current_turn, group_turns, list_ids, list_parts
from .refusals import check_pairs, check_ranges, check_unsupported, refuse_if
from .replies import OUTPUT_TOKENS, TEXT, THOUGHT, choose_tool_call, encode_events, make_id
from .shapes import Shapes

STREAM_TYPE = "text/event-stream"
format_error = gpt.format_error

# A reply's message is sent back as it came, with keys that the request types lack.
_OPENAI = Shapes(
    extra=frozenset({"annotations", "index", "parsed", "parsed_arguments"}), allows_null=True
)
_SHAPES = {
    "gpt": _OPENAI,
    "claude": replace(_OPENAI, extra=_OPENAI.extra | {"cache_control", "thinking", "top_k"}),
}
_COMPATIBLE = replace(_OPENAI, allows_unknown=True)


def answer(exchange):
    body, model = exchange.body, exchange.model
    shape = {key: value for key, value in body.items() if key != "stream"}
    _SHAPES.get(model.family, _COMPATIBLE).check(shape, Params)
    refuse_if(not body["messages"], "messages: at least one message is required.")
    blocks = list(_read_blocks(body, model))
    functions = [tool["function"] for tool in body.get("tools") or () if "function" in tool]
    serve = {"gpt": _serve_gpt, "claude": _serve_claude, "deepseek": _serve_deepseek}
    usage = serve.get(model.family, _serve_compatible)(exchange, blocks, functions)
    kept = sum(bool(message.get("reasoning_content")) for message in body["messages"])
    exchange.record(usage, kept)

    allowed = [] if body.get("tool_choice") == "none" else functions
    call = choose_tool_call(blocks, {item["name"]: item.get("parameters") for item in allowed})
    message = {"role": "assistant", "content": None if call else TEXT, "refusal": None}
    if call:
        function = {"name": call.name, "arguments": json.dumps(call.arguments)}
        message["tool_calls"] = [{"id": call.id, "type": "function", "function": function}]
    if model.family == "deepseek" and _is_deepseek_thinking(exchange):
        message["reasoning_content"] = THOUGHT
    return {
        "id": make_id("chatcmpl-"),
        "object": "chat.completion",
        "created": int(time.time()),
        "model": exchange.name,
        "choices": [
            {"index": 0, "message": message, "finish_reason": "tool_calls" if call else "stop"}
        ],
        "usage": _format_usage(model, usage),
    }


def _read_blocks(body, model):
    def read_marker(part):
        return claude.read_marker(part) if model.family == "claude" else gpt.read_marker(part, body)

    for index, tool in enumerate(body.get("tools") or ()):
        yield Block("tools", "tools", "tool", tool, f"tools.{index}", marker=read_marker(tool))
    section = "system"
    for index, message in enumerate(body["messages"]):
        role, path = message["role"], f"messages.{index}"
        if role not in ("system", "developer"):
            section = "messages"
        calls = message.get("tool_calls") or ()
        parts = list_parts(message.get("content") or ([] if calls else ""))
        blocks = [
            Block(section, role, part["type"], part, path, marker=read_marker(part))
            for part in parts
        ]
        blocks += [Block(section, role, "call", call, path, call["id"]) for call in calls]
        if role == "tool":
            result = {"id": message["tool_call_id"], "content": [b.content for b in blocks]}
            blocks = [Block(section, role, "result", result, path, result["id"], blocks[-1].marker)]
        blocks[-1].marker = blocks[-1].marker or read_marker(message)
        blocks[-1].ends_message = True
        yield from blocks


def _check_messages(body, blocks):
    for index, message in enumerate(body["messages"]):
        # The SDK's ChatCompletionAssistantMessageParam, and the API's "empty array" error.
        refuse_if(
            message.get("content") is None
            and not any(message.get(key) for key in ("tool_calls", "function_call", "refusal")),
            f"messages.{index}.content is required unless the message calls a tool.",
        )
        for key in ("content", "tool_calls"):
            refuse_if(message.get(key) == [], f"messages.{index}.{key}: empty array.")
    # "An assistant message with 'tool_calls' must be followed by tool messages responding to each"
    calls = []
    for _, turn in group_turns(blocks):
        check_pairs(calls, list_ids(turn, "result"), turn[0].path)
        calls = list_ids(turn, "call")
    check_pairs(calls, [], "messages")


def _serve_gpt(exchange, blocks, functions):
    body, model = exchange.body, exchange.model
    effort, output_format = body.get("reasoning_effort"), body.get("response_format") or {}
    _check_messages(body, blocks)
    gpt.check_request(
        model,
        body,
        blocks,
        effort=effort,
        verbosity=body.get("verbosity"),
        functions=functions,
        output_format=output_format | output_format.get("json_schema", {}),
    )
    _check_gpt_settings(model, body)
    _check_gpt_tools(model, body, functions)
    return gpt.use_cache(exchange, blocks, [effort, body.get("verbosity"), output_format])


def _check_gpt_settings(model, body):
    # The SDK's CompletionCreateParamsBase describes each of these.
    check_unsupported(body, ["max_tokens"] if model.efforts else [])
    check_unsupported(body, [] if model.stop else ["stop"])
    check_ranges(
        body, max_tokens=(1, model.max_output), max_completion_tokens=(1, model.max_output)
    )
    refuse_if(isinstance(body.get("stop"), list) and len(body["stop"]) > 4, "stop holds at most 4.")
    refuse_if(body.get("reasoning_effort") == "max", "The effort 'max' needs the Responses API.")
    refuse_if(body.get("top_logprobs") and not body.get("logprobs"), "top_logprobs needs logprobs.")
    # "Setting 'max_tokens' and 'max_completion_tokens' at the same time is not supported."
    if body.get("max_completion_tokens"):
        check_unsupported(body, ["max_tokens"], "together with 'max_completion_tokens'")
    # "The 'metadata' parameter is only allowed when 'store' is enabled."
    refuse_if(body.get("metadata") and not body.get("store"), "metadata needs store.")


def _check_gpt_tools(model, body, functions):
    if not body.get("tools"):
        # "'tool_choice' is only allowed when 'tools' are specified."
        check_unsupported(body, ["tool_choice", "parallel_tool_calls"], "without 'tools'")
    # "Invalid 'tools': array too long. Expected an array with maximum length 128"
    refuse_if(len(functions) > 128, "tools holds at most 128.")
    choice = body.get("tool_choice")
    refuse_if(
        isinstance(choice, dict)
        and "function" in choice
        and choice["function"]["name"] not in [function["name"] for function in functions],
        "tool_choice names no tool.",
    )
    # BerriAI/litellm#34569, and pydantic-ai's providers/openai.py for GPT-5.4 and GPT-5.5.
    effort = body.get("reasoning_effort")
    is_refused = {"always": False, "by default": effort is not None, "never": True}
    refuse_if(
        functions
        and gpt.is_reasoning(model, effort)
        and is_refused[model.chat_tools_with_reasoning],
        "Function tools with reasoning_effort are not supported for this model in "
        "/v1/chat/completions. Use /v1/responses or set reasoning_effort to 'none'.",
    )


def _serve_claude(exchange, blocks, functions):
    """Act as a gateway that passes `cache_control` on, as LiteLLM and OpenRouter do."""
    body = exchange.body
    _check_messages(body, blocks)
    settings = {
        key: body[key] for key in (*claude.SAMPLING, "thinking") if body.get(key) is not None
    }
    if (choice := body.get("tool_choice")) not in (None, "auto", "none"):
        named = isinstance(choice, dict) and choice.get("function")
        settings["tool_choice"] = {"type": "tool", **named} if named else {"type": "any"}
    tools = [
        replace(block, content={"name": item["name"], "input_schema": item.get("parameters")})
        for block, item in zip(blocks, functions, strict=False)
    ]
    # A gateway moves system messages to `system`, and tool messages to user turns.
    system = [replace(b, section="system") for b in blocks if b.role in ("system", "developer")]
    turns = [
        replace(block, role="assistant" if block.role == "assistant" else "user")
        for block in blocks
        if block.role in ("user", "assistant", "tool")
    ]
    if turns:
        turns[-1].marker = turns[-1].marker or claude.read_marker(body)
    claude.check_request(exchange.model, settings, tools + system + turns)
    return claude.use_cache(exchange, settings, blocks[: len(tools)] + system + turns)


def _is_deepseek_thinking(exchange):
    mode = (exchange.body.get("thinking") or {}).get("type")
    return mode == "enabled" if mode else exchange.model.reasons


def _serve_deepseek(exchange, blocks, functions):
    body = exchange.body
    _check_messages(body, blocks)
    # api-docs.deepseek.com/api/create-chat-completion lists the roles and the formats.
    refuse_if(any(block.role == "developer" for block in blocks), "Unknown role 'developer'.")
    refuse_if(
        (body.get("response_format") or {}).get("type") == "json_schema",
        "This response_format type is unavailable now.",
    )
    if _is_deepseek_thinking(exchange):
        # api-docs.deepseek.com/guides/thinking_mode, and pydantic-ai's providers/deepseek.py.
        refuse_if(
            body.get("tool_choice") not in (None, "auto", "none"),
            "Thinking mode does not support this tool_choice.",
        )
        current = {block.path for block in find_current_turn(blocks)[1] if block.kind == "call"}
        for index, message in enumerate(body["messages"]):
            refuse_if(
                f"messages.{index}" in current and message.get("reasoning_content") is None,
                f"messages.{index}: reasoning_content must be passed back in thinking mode.",
            )
    return exchange.cache.use_units(blocks, {"tools": exchange.name})


def _serve_compatible(exchange, blocks, functions):
    """Accept whatever is well formed, as vLLM and llama-server do."""
    return exchange.cache.use_steps(blocks, exchange.name, exchange.model)


def _format_usage(model, usage):
    details = {"cached_tokens": usage.read}
    if model.cache in ("markers", "breakpoints"):
        details["cache_write_tokens"] = usage.written
    hits = {"prompt_cache_hit_tokens": usage.read, "prompt_cache_miss_tokens": usage.uncached}
    return {
        "prompt_tokens": usage.total,
        "completion_tokens": OUTPUT_TOKENS,
        "total_tokens": usage.total + OUTPUT_TOKENS,
        "prompt_tokens_details": details,
        **(hits if model.family == "deepseek" else {}),
    }


def stream(completion, body):
    (choice,) = completion["choices"]
    delta = dict(choice["message"])
    if "tool_calls" in delta:
        delta["tool_calls"] = [{"index": 0, **call} for call in delta["tool_calls"]]
    chunk = completion | {"object": "chat.completion.chunk", "usage": None}
    chunks = [
        chunk | {"choices": [{"index": 0, "delta": part, "finish_reason": reason}]}
        for part, reason in [(delta, None), ({}, choice["finish_reason"])]
    ]
    if (body.get("stream_options") or {}).get("include_usage"):
        chunks.append(chunk | {"choices": [], "usage": completion["usage"]})
    return encode_events(chunks) + b"data: [DONE]\n\n"
