"""OpenAI's Responses API."""

import json
import time
from dataclasses import replace

from openai.types.responses.response_create_params import ResponseCreateParamsBase as Params

from . import gpt
from .prompts import Block, list_ids, list_parts, remove_earlier_reasoning
from .refusals import check_pairs, check_ranges, check_unique, check_unsupported, refuse_if
from .replies import OUTPUT_TOKENS, TEXT, choose_tool_call, encode_events, make_id
from .shapes import Shapes
from .signatures import digest_prefixes, read_signature, sign

STREAM_TYPE = "text/event-stream"
format_error = gpt.format_error

# The examples in OpenAI's guides leave out these keys, which the SDK's types require.
_SHAPES = Shapes(
    optional={
        "FunctionToolParam": ("strict", "parameters"),
        "ResponseInputImageParam": ("detail",),
        "ResponseOutputMessageParam": ("id", "status", "type"),
        "ResponseOutputTextParam": ("annotations",),
        "ResponseReasoningItemParam": ("id",),
    },
    allows_null=True,
)
_KINDS = {"function_call": "call", "function_call_output": "result"}
# The items of one reply share an id after their prefix. It starts with this if the model reasoned.
_REASONED = "r5"


def answer(exchange):
    body, model = exchange.body, exchange.model
    _SHAPES.check({key: value for key, value in body.items() if key != "stream"}, Params)
    reasoning, text = body.get("reasoning") or {}, body.get("text") or {}
    items = _list_items(exchange)
    _check_items(items)
    blocks = list(_read_blocks(body, items))
    functions = [tool for tool in body.get("tools") or () if tool["type"] == "function"]
    _check_request(model, body, blocks, functions)
    found, whole = digest_prefixes(blocks, text.get("format"))
    dropped = [block for block, prefix in found if _is_dropped(exchange, block, prefix)]
    shown = _list_shown_blocks(model, body, [block for block in blocks if block not in dropped])
    usage = gpt.use_cache(exchange, shown, [reasoning.get("effort"), text])
    exchange.record(usage, len(found) - len(dropped), len(dropped))

    allowed = [] if body.get("tool_choice") == "none" else functions
    call = choose_tool_call(blocks, {item["name"]: item.get("parameters") for item in allowed})
    reasons = gpt.is_reasoning(model, reasoning.get("effort"))
    is_warm_up = (body.get("prompt_cache_options") or {}).get("prewarm")
    output = [] if is_warm_up else _make_output(call, sign(prefix=whole) if reasons else None)
    response = _format_response(exchange, output, usage)
    if body.get("store") is not False:
        exchange.stored[response["id"]] = items + output
        exchange.stored.update({item["id"]: item for item in output})
    return response


def _list_items(exchange):
    items = exchange.body.get("input") or []
    if isinstance(items, str):
        items = [{"role": "user", "content": items}]
    earlier = exchange.body.get("previous_response_id")
    refuse_if(earlier and earlier not in exchange.stored, f"Response {earlier!r} was not found.")
    refuse_if(not (items or earlier), "One of 'input' or 'previous_response_id' must be provided.")
    return exchange.stored.get(earlier, []) + items


def _check_items(items):
    ids = [item["id"] for item in items if item.get("id")]
    check_unique(ids, "The ids of items")  # "Duplicate item found with id ..."
    for index, (item, after) in enumerate(zip(items, [*items[1:], {}], strict=False)):
        # openai/openai-python#2561 and the Agents SDK's guide to running agents give both halves.
        suffix = (item.get("id") or "").partition("_")[2]
        refuse_if(
            suffix.startswith(_REASONED) and f"rs_{suffix}" not in ids,
            f"Item '{item.get('id')}' was provided without its required 'reasoning' item.",
        )
        refuse_if(
            item.get("type") == "reasoning" and (not after or _read_role(after) != "assistant"),
            f"input.{index}: 'reasoning' was provided without its required following item.",
        )
        if "role" in item and isinstance(item.get("content"), list):
            for part in item["content"]:
                # "Invalid value: 'input_text'. Supported values are: 'output_text' and 'refusal'."
                refuse_if(
                    item["role"] == "assistant" and part["type"].startswith("input_"),
                    f"input.{index}: an assistant message cannot hold {part['type']!r}.",
                )


def _read_role(item):
    return item.get("role") or ("tool" if item.get("type", "").endswith("_output") else "assistant")


def _read_blocks(body, items):
    for index, tool in enumerate(body.get("tools") or ()):
        yield Block("tools", "tools", "tool", tool, f"tools.{index}")
    if text := body.get("instructions"):
        yield Block("system", "system", "text", {"text": text}, "instructions", ends_message=True)
    section = "system"
    for index, item in enumerate(items):
        role, path = _read_role(item), f"input.{index}"
        if role not in ("system", "developer"):
            section = "messages"
        kind = _KINDS.get(item.get("type"), item.get("type", "message"))
        if kind in ("message", "result"):
            parts = list_parts(item.get("content") or item.get("output") or "")
            blocks = [_read_part(section, role, part, path, body) for part in parts]
        else:
            ignored = ("status",) if kind == "reasoning" else ("status", "id")
            content = {key: value for key, value in item.items() if key not in ignored}
            blocks = [Block(section, role, kind, content, path, item.get("call_id"))]
        if kind == "result":
            result = {"id": item.get("call_id"), "output": [block.content for block in blocks]}
            blocks = [Block(section, role, kind, result, path, result["id"], blocks[-1].marker)]
        blocks[-1].ends_message = True
        yield from blocks


def _read_part(section, role, part, path, body):
    kind, content = ("text", {"text": part["text"]}) if "text" in part else (part["type"], part)
    return Block(section, role, kind, content, path, marker=gpt.read_marker(part, body))


def _check_request(model, body, blocks, functions):
    # "No tool output found for function call ...", "No tool call found for function call output"
    check_pairs(list_ids(blocks, "call"), list(filter(None, list_ids(blocks, "result"))), "input")
    if model.family != "gpt":
        return
    text = body.get("text") or {}
    gpt.check_request(
        model,
        body,
        blocks,
        effort=(body.get("reasoning") or {}).get("effort"),
        verbosity=text.get("verbosity"),
        functions=functions,
        output_format=text.get("format") or {},
    )
    # "Invalid 'max_output_tokens': integer below minimum value. Expected a value >= 16"
    check_ranges(body, max_output_tokens=(16, float("inf")))
    # The SDK's ResponseCreateParamsBase.
    check_unsupported(body, ["prompt"], "any longer")
    if body.get("conversation"):
        check_unsupported(body, ["previous_response_id"], "together with 'conversation'")
    # "Tool choice 'required' must be specified with 'tools' parameter."
    choice = body.get("tool_choice")
    refuse_if(
        choice not in (None, "auto", "none") and not body.get("tools"), "tool_choice needs tools."
    )
    refuse_if(
        isinstance(choice, dict)
        and choice["type"] == "function"
        and choice["name"] not in [function["name"] for function in functions],
        "tool_choice names no tool.",
    )


def _is_dropped(exchange, block, prefix):
    """Newer models silently drop reasoning whose prefix changed (guides/keep-prefix-unchanged)."""
    item = block.content
    if "encrypted_content" not in item:
        # "Item with id ... not found. Items are not persisted when `store` is set to false."
        refuse_if(item.get("id") not in exchange.stored, f"{block.path}: Item not found.", 404)
        item = exchange.stored[item["id"]]
    refusal = f"{block.path}: The encrypted content could not be verified."
    signed = read_signature(item["encrypted_content"], "", refusal)
    return exchange.model.binds and signed.prefix != prefix


def _list_shown_blocks(model, body, blocks):
    """Return the blocks that the model sees, in the order in which it sees them."""
    # The SDK's Reasoning.context.
    context = (body.get("reasoning") or {}).get("context")
    if context == "current_turn" or (context != "all_turns" and not model.keeps_reasoning):
        blocks = remove_earlier_reasoning(blocks)
    if model.caches_instructions:
        return blocks
    # pydantic/pydantic-ai#14095 measured that `instructions` follows `input` from GPT-6.2 on.
    last = [replace(block, ends_message=False) for block in blocks if block.path == "instructions"]
    return [block for block in blocks if block.path != "instructions"] + last


def _make_output(call, signature):
    suffix = make_id(_REASONED if signature else "")
    if call:
        item = {"id": f"fc_{suffix}", "type": "function_call", "call_id": call.id}
        item |= {"name": call.name, "arguments": json.dumps(call.arguments)}
    else:
        item = {"id": f"msg_{suffix}", "type": "message", "role": "assistant"}
        item["content"] = [{"type": "output_text", "text": TEXT, "annotations": []}]
    thought = {"id": f"rs_{suffix}", "type": "reasoning", "summary": []}
    thoughts = [thought | {"encrypted_content": signature}] if signature else []
    return [*thoughts, item | {"status": "completed"}]


def _format_response(exchange, output, usage):
    body = exchange.body
    details = {"cached_tokens": usage.read, "cache_write_tokens": usage.written}
    if exchange.model.cache == "breakpoints":
        details["cache_write_tokens_details"] = {
            f"ttl_{ttl}_tokens": usage.writes[ttl] for ttl in ("30m", "12h")
        }
    output_tokens = OUTPUT_TOKENS if output else 0
    return {
        "id": make_id("resp_"),
        "object": "response",
        "created_at": int(time.time()),
        "status": "completed",
        "model": exchange.name,
        "output": output,
        "metadata": body.get("metadata") or {},
        "parallel_tool_calls": body.get("parallel_tool_calls") is not False,
        "tool_choice": body.get("tool_choice") or "auto",
        "tools": body.get("tools") or [],
        "usage": {
            "input_tokens": usage.total,
            "input_tokens_details": details,
            "output_tokens": output_tokens,
            "output_tokens_details": {"reasoning_tokens": OUTPUT_TOKENS // 2 * (len(output) > 1)},
            "total_tokens": usage.total + output_tokens,
        },
    }


def stream(response, body):
    opening = response | {"status": "in_progress", "output": [], "usage": None}
    events = [("created", {"response": opening})]
    for index, item in enumerate(response["output"]):
        place = {"output_index": index, "item_id": item["id"]}
        events += [(name, place | event) for name, event in _split_item(item)]
    events.append(("completed", {"response": response}))
    return encode_events(
        {"type": f"response.{name}", "sequence_number": number, **event}
        for number, (name, event) in enumerate(events)
    )


def _split_item(item):
    if item["type"] == "message":
        (part,) = item["content"]
        yield "output_item.added", {"item": item | {"content": []}}
        yield "content_part.added", {"content_index": 0, "part": part | {"text": ""}}
        yield "output_text.delta", {"content_index": 0, "delta": part["text"], "logprobs": []}
        yield "output_text.done", {"content_index": 0, "text": part["text"], "logprobs": []}
        yield "content_part.done", {"content_index": 0, "part": part}
    elif item["type"] == "function_call":
        yield "output_item.added", {"item": item | {"arguments": ""}}
        yield "function_call_arguments.delta", {"delta": item["arguments"]}
        yield "function_call_arguments.done", {"arguments": item["arguments"], "name": item["name"]}
    else:
        yield "output_item.added", {"item": item | {"encrypted_content": None}}
    yield "output_item.done", {"item": item}
