"""Claude's rules, which hold on every API that sells it. Settings have their Messages API names.

Pages named here are under platform.claude.com/docs/en/.
"""

import re

from .prompts import group_turns, list_ids, remove_earlier_reasoning
from .refusals import (
    check_pairs,
    check_ranges,
    check_tool_names,
    check_unique,
    check_unsupported,
    refuse_if,
)
from .replies import THOUGHT
from .signatures import digest_prefixes, read_signature, sign

SAMPLING = ("temperature", "top_p", "top_k")


def read_marker(holder):
    marker = holder.get("cache_control")
    return marker and marker.get("ttl", "5m")


def read_thinking_mode(model, settings):
    default = "adaptive" if model.reasons else "disabled"
    return (settings.get("thinking") or {}).get("type", default)


def check_request(model, settings, blocks):
    _check_thinking(model, settings)
    _check_sampling(model, settings)
    _check_tools(model, settings, [block.content for block in blocks if block.section == "tools"])
    _check_blocks(blocks)
    check_markers(blocks)
    turns = group_turns(blocks)
    refuse_if(not turns, "messages: at least one message is required.")
    check_tool_results(turns)
    _check_turn_order(model, turns)
    _check_prefill(model, settings, *turns[-1])


def _check_thinking(model, settings):
    # build-with-claude/thinking and build-with-claude/effort, and each model's migration guide.
    mode = read_thinking_mode(model, settings)
    refuse_if(mode not in model.thinking, f"thinking.type.{mode} is not supported for this model.")
    if mode == "enabled":
        # The SDK's ThinkingConfigEnabledParam.
        limit = settings.get("max_tokens", model.max_output)
        check_ranges(settings["thinking"], budget_tokens=(1024, limit - 1))
    effort = (settings.get("output_config") or {}).get("effort")
    refuse_if(effort and effort not in model.efforts, f"This model has no effort {effort!r}.")
    refuse_if(
        effort in model.efforts_need_thinking and mode in ("disabled", "between_tools"),
        f"The effort {effort!r} is not supported when thinking is off.",
    )


def _check_sampling(model, settings):
    # about-claude/models/overview gives each model's largest output.
    check_ranges(settings, max_tokens=(0, model.max_output), temperature=(0, 1), top_p=(0, 1))
    # "each stop sequence must contain non-whitespace"
    refuse_if(
        any(not stop.strip() for stop in settings.get("stop_sequences") or ()),
        "stop_sequences: each stop sequence must contain non-whitespace.",
    )
    changed = {name: settings.get(name) for name in SAMPLING if settings.get(name) != 1}
    if not model.sampling:
        # The migration guides from Opus 4.7 on refuse any value but the default.
        check_unsupported(changed, SAMPLING)
    # The Sonnet 4.5 migration guide.
    refuse_if(
        not model.temperature_with_top_p
        and None not in (settings.get("temperature"), settings.get("top_p")),
        "temperature and top_p cannot both be specified for this model.",
    )
    if read_thinking_mode(model, settings) != "disabled":
        # build-with-claude/extended-thinking, "Feature compatibility".
        check_unsupported(changed, ("temperature", "top_k"), "when thinking is on")
        check_ranges(settings, top_p=(0.95, 1))


def _check_tools(model, settings, tools):
    # agents-and-tools/tool-use/define-tools; the length is that of LiteLLM's Anthropic adapter.
    names = [tool["name"] for tool in tools if "name" in tool]
    check_tool_names(names, r"[a-zA-Z0-9_-]{1,128}")
    check_unique(names, "Tool names")  # "tools: Tool names must be unique."
    for tool in tools:
        if (schema := tool.get("input_schema")) is not None:
            # The SDK's InputSchemaTyped.
            refuse_if(schema.get("type") != "object", "input_schema.type must be 'object'.")
            refuse_if(
                schema.keys() & {"oneOf", "allOf", "anyOf"},  # The API's own words follow.
                "input_schema does not support oneOf, allOf, or anyOf at the top level.",
            )
    # agents-and-tools/tool-use/tool-search-tool, "Error handling".
    refuse_if(
        tools and all(tool.get("defer_loading") for tool in tools),
        "At least one tool must have defer_loading=false.",
    )
    choice = settings.get("tool_choice") or {}
    refuse_if(
        choice.get("type", "none") != "none" and not tools,  # The API's own words follow.
        "tool_choice may only be specified while providing tools.",
    )
    if choice.get("type") in ("any", "tool"):
        refuse_if("name" in choice and choice["name"] not in names, "tool_choice names no tool.")
        # The Opus 5.5 migration guide, and build-with-claude/extended-thinking.
        refuse_if(not model.forced_tools, "A forced tool_choice is not supported for this model.")
        refuse_if(
            read_thinking_mode(model, settings) == "enabled",
            "Thinking may not be enabled when tool_choice forces tool use.",
        )


def _check_blocks(blocks):
    owners = {"call": "assistant", "reasoning": "assistant", "result": "user"}
    for block in blocks:
        # "text content blocks must be non-empty", "... must contain non-whitespace text"
        refuse_if(
            block.kind == "text" and not block.text.strip(),
            f"{block.path}: text content blocks must contain non-whitespace text.",
        )
        # "`tool_use` blocks can only be in `assistant` messages", and likewise for the others.
        refuse_if(
            block.section == "messages" and owners.get(block.kind, block.role) != block.role,
            f"{block.path}: this block cannot be in a {block.role} message.",
        )
        # "tool_use.id: String should match pattern '^[a-zA-Z0-9_-]+$'"
        refuse_if(
            block.kind == "call" and not re.fullmatch(r"[a-zA-Z0-9_-]+", block.id),
            f"{block.path}: the id of a tool call must match [a-zA-Z0-9_-]+.",
        )
    check_unique(list_ids(blocks, "call"), "tool_use ids")  # "`tool_use` ids must be unique"


def check_markers(blocks):
    # build-with-claude/prompt-caching, and Bedrock's prompt caching guide.
    marked = [block for block in blocks if block.marker]
    refuse_if(len(marked) > 4, f"At most 4 cache markers are allowed. Found {len(marked)}.")
    lifetimes = [block.marker for block in marked]
    refuse_if(lifetimes != sorted(lifetimes), "A 1h cache marker must not come after a 5m one.")
    for block in marked:
        refuse_if(
            block.kind == "reasoning" or block.content.get("defer_loading"),
            f"{block.path}: thinking and deferred tools cannot have a cache marker.",
        )


def check_tool_results(turns):
    # agents-and-tools/tool-use/handle-tool-calls: the next turn answers each call.
    calls = []
    for _, turn in turns:
        check_pairs(calls, list_ids(turn, "result"), turn[0].path)
        check_unique(list_ids(turn, "result"), "The ids of tool results")
        calls = list_ids(turn, "call")
    check_pairs(calls, [], "messages")


def _check_turn_order(model, turns):
    previous, pending = None, set()
    for role, turn in turns:
        path, results = turn[0].path, len(list_ids(turn, "result"))
        # agents-and-tools/tool-use/handle-tool-calls.
        refuse_if(
            any(block.kind != "result" for block in turn[:results]),
            f"{path}: tool results must come first in their turn.",
        )
        # agents-and-tools/tool-use/server-tools, which also covers a paused turn.
        refuse_if(
            pending and role != "assistant" and len(turn) > results,
            f"{path}: only tool results may follow a server tool that has no result yet.",
        )
        # build-with-claude/mid-conversation-system-messages.
        if role == "system":
            refuse_if(not model.system_messages, f"{path}: this model takes no system role.")
            refuse_if(previous != "user", f"{path}: a system message must follow a user turn.")
        refuse_if(
            previous == "system" and role != "assistant",
            f"{path}: only an assistant turn may follow a system message.",
        )
        pending |= {block.content["id"] for block in turn if block.kind == "server_tool_use"}
        pending -= {block.content.get("tool_use_id") for block in turn}
        previous = role


def _check_prefill(model, settings, role, turn):
    is_paused = any(block.kind == "server_tool_use" for block in turn)
    if role != "assistant" or is_paused:
        return
    # api/errors, "Prefill not supported", and build-with-claude/extended-thinking.
    refuse_if(
        not model.prefill or read_thinking_mode(model, settings) != "disabled",
        "Assistant prefill is not supported here. The conversation must end with a user message.",
    )
    refuse_if(
        turn[-1].text != turn[-1].text.rstrip(),  # The API's own words follow.
        "The final assistant content cannot end with trailing whitespace.",
    )


def verify_thinking(model, settings, blocks):
    """Return the blocks to drop, the number kept, and the reply's signature if the model thinks.

    The rules are those of build-with-claude/preserved-thinking/prefix-checks.
    """
    binding = (settings.get("thinking") or {}).get("block_binding") or {}
    found, whole = digest_prefixes(blocks)
    dropped, previous = [], None
    for block, prefix in found:
        signed = read_signature(
            block.content.get("signature") or block.content.get("data", ""),
            block.content.get("thinking", ""),
            f"{block.path}: Invalid `signature` in `thinking` block.",
        )
        # The first block may follow any other, since thinking can be left out from the start.
        if not model.binds or (signed.prefix == prefix and previous in (None, signed.previous)):
            previous = signed.id
            continue
        refuse_if(
            binding.get("prefix_mismatch_behavior") != "drop_block",
            f"{block.path}: Invalid `signature` in `thinking` block. "
            "The block is bound to a different conversation.",
        )
        dropped.append(block)
    thinks = read_thinking_mode(model, settings) in ("adaptive", "enabled")
    return dropped, len(found) - len(dropped), sign(THOUGHT, whole, previous) if thinks else None


def use_cache(exchange, settings, blocks):
    """Read and write the cache. build-with-claude/prompt-caching lists what voids it."""
    model, api = exchange.model, exchange.call.api
    output = settings.get("output_config") or {}
    voiding = {
        "tools": [api, exchange.name],
        "system": [settings.get("speed") == "fast", output.get("format")],
        "messages": [
            settings.get("tool_choice") or {"type": "auto"},
            read_thinking_mode(model, settings),
            (settings.get("thinking") or {}).get("budget_tokens"),
            output.get("effort"),
            any(block.kind == "image" for block in blocks),
        ],
    }
    shown = [block for block in blocks if not block.content.get("defer_loading")]
    return exchange.cache.use_markers(
        shown if model.keeps_reasoning else remove_earlier_reasoning(shown),
        voiding,
        max(model.minimum, model.bedrock_minimum if api == "bedrock-converse" else 0),
        joins_tool_runs=api == "anthropic",
    )
