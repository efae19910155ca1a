"""Each case changes one thing in a request that is accepted."""

import anthropic
import botocore.exceptions
import openai
import pytest
from google.genai import errors

from tests.strict_provider.examples import (
    CHAT,
    CLAUDE,
    CONVERSE,
    GEMINI,
    MARKER,
    POINT,
    RESPONSES,
    make_request,
)

SDK_ERRORS = (
    anthropic.APIStatusError,
    openai.APIStatusError,
    errors.ClientError,
    botocore.exceptions.ClientError,
)
OPUS, SONNET_4_5 = "claude-opus-5-5", "claude-sonnet-4-5"
BEDROCK_OPUS, NOVA = f"us.anthropic.{OPUS}", "us.amazon.nova-pro-v1:0"
LLAMA, FLASH = "us.meta.llama3-3-70b-instruct-v1:0", "gemini-3.8-flash"

HI = {"type": "text", "text": "Hi."}
ASK, SAY, RULE = ({"role": role, "content": "Hi."} for role in ("user", "assistant", "system"))
USE = {"type": "tool_use", "id": "a", "name": "find", "input": {}}
RESULT = {"type": "tool_result", "tool_use_id": "a", "content": "Found."}
SEARCH = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}}
HOUR = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
BUDGET = {"thinking": {"type": "enabled", "budget_tokens": 1024}}
OLD_VERSION = {"extra_headers": {"anthropic-version": "2023-06-01"}}
BREAKPOINT = {"prompt_cache_breakpoint": {"mode": "explicit"}}
CHAT_CALL = {"id": "a", "type": "function", "function": {"name": "find", "arguments": "{}"}}
CHAT_LOOP = [
    ASK,
    {"role": "assistant", "tool_calls": [CHAT_CALL]},
    {"role": "tool", "tool_call_id": "a", "content": "Found."},
]
TEXT = {"text": "Hi."}
TOOL_USE = {"toolUse": {"toolUseId": "a", "name": "find", "input": {}}}
TOOL_RESULT = {"toolResult": {"toolUseId": "a", "content": [TEXT]}}
CSV = {"document": {"name": "a", "format": "csv", "source": {"bytes": b"a,b"}}}
HOUR_POINT = {"cachePoint": {"type": "default", "ttl": "1h"}}
SPECS = make_request(CONVERSE, NOVA)["toolConfig"]["tools"]
FUNCTION_CALL = {"function_call": {"name": "find", "args": {}}}


def dialogue(*contents, key="content", roles=("user", "assistant")):
    return [{"role": roles[at % 2], key: content} for at, content in enumerate(contents)]


def messages(*contents):
    return {"messages": dialogue(*contents)}


def contents(*parts):
    return {"contents": dialogue(*parts, key="parts", roles=("user", "model"))}


def extra(**body):
    return {"extra_body": body}


def tools(api, model, name):
    request = make_request(api, model, tool=name)
    return {key: request[key] for key in ("tools", "toolConfig", "config") if key in request}


# The API, the change, part of the refusal, a model that refuses, and a model that accepts, if any.
CASES = [
    (CLAUDE, extra(temperature=0.2), "API version", SONNET_4_5, None),
    (CLAUDE, extra(temperature=0.2) | OLD_VERSION, "temperature", OPUS, SONNET_4_5),
    (CLAUDE, extra(prompt_cache_key="a"), "prompt_cache_key: Extra", OPUS, None),
    (CLAUDE, {"messages": [ASK | {"note": 1}]}, "messages.0.note: Extra", OPUS, None),
    (CLAUDE, messages([HI | {"note": 1}]), "content.0.note: Extra", OPUS, None),
    (CLAUDE, messages(" "), "non-whitespace", OPUS, None),
    (CLAUDE, messages("Hi.", [], "Hi."), "non-empty", OPUS, None),
    (CLAUDE, messages([HI | MARKER] * 4), "At most 4", OPUS, None),
    (CLAUDE, messages([HI | MARKER] * 3) | MARKER, "no slot", OPUS, None),
    (CLAUDE, messages([HI | HOUR]), "1h cache marker", OPUS, None),
    (CLAUDE, messages("Hi.", [USE], "Hi."), "no tool result", OPUS, None),
    (CLAUDE, messages([RESULT]), "answers no tool call", OPUS, None),
    (CLAUDE, messages("Hi.", [USE], [HI, RESULT]), "come first", OPUS, None),
    (CLAUDE, messages("Hi.", [SEARCH, USE], [RESULT, HI]), "server tool", OPUS, None),
    (CLAUDE, messages("Hi.", [SEARCH], "Hi."), "server tool", OPUS, None),
    (CLAUDE, {"messages": [ASK, RULE]}, "system role", "claude-sonnet-5", OPUS),
    (CLAUDE, {"messages": [ASK, RULE, ASK]}, "follow a system message", OPUS, None),
    (CLAUDE, {"messages": [ASK, SAY]}, "prefill", "claude-sonnet-4-6", SONNET_4_5),
    (CLAUDE, {"tool_choice": {"type": "any"}}, "forced", OPUS, "claude-opus-5"),
    (CLAUDE, {"tool_choice": {"type": "auto"}, "tools": []}, "providing tools", SONNET_4_5, None),
    (CLAUDE, {"tool_choice": {"type": "any"}} | BUDGET, "forces tool use", SONNET_4_5, None),
    (CLAUDE, BUDGET, "thinking.type.enabled", "claude-opus-4-7", SONNET_4_5),
    (CLAUDE, BUDGET | {"max_tokens": 1024}, "budget_tokens", SONNET_4_5, None),
    (CLAUDE, {"thinking": {"type": "disabled"}}, "disabled", OPUS, "claude-haiku-5-5"),
    (CLAUDE, {"thinking": {"type": "between_tools"}}, "between_tools", OPUS, "claude-sonnet-5-5"),
    (CLAUDE, {"output_config": {"effort": "low"}}, "effort", "claude-haiku-4-5", OPUS),
    (CLAUDE, tools(CLAUDE, OPUS, "a.b"), "Tool name", OPUS, None),
    (CLAUDE, {}, "no model", "gpt-5.4", OPUS),
    (CHAT, {"max_tokens": 100}, "max_tokens", "o3", "gpt-4.1"),
    (CHAT, {}, "Function tools", "gpt-5.6-sol", "gpt-5.5"),
    (CHAT, {"reasoning_effort": "low"}, "Function tools", "gpt-5.4", "gpt-5.2"),
    (CHAT, {"reasoning_effort": "none"}, "no effort", "gpt-6.2-sol", "gpt-5.6-sol"),
    (CHAT, {"temperature": 0.2}, "temperature", "gpt-5.5", "gpt-5.4"),
    (CHAT, {"stop": ["END"]}, "stop", "o3", "gpt-4o"),
    (CHAT, {"tools": None, "tool_choice": "auto"}, "without 'tools'", "gpt-4o", None),
    (CHAT, tools(CHAT, "gpt-4o", "a.b"), "Tool name", "gpt-4o", "our-own"),
    (CHAT, extra(top_k=5), "top_k: Extra", "gpt-4o", "our-own"),
    (CHAT, messages([HI | MARKER]), "cache_control: Extra", "gpt-4o", f"anthropic/{OPUS}"),
    (CHAT, messages([HI | BREAKPOINT]), "prompt_cache_breakpoint", "gpt-5.5", "our-own"),
    (CHAT, {"prompt_cache_options": {"ttl": "12h"}}, "ttl", "gpt-6-sol", None),
    (CHAT, {"messages": [*CHAT_LOOP[:2], ASK, CHAT_LOOP[2]]}, "no tool result", "gpt-4o", None),
    (CHAT, {"messages": CHAT_LOOP}, "reasoning_content", "deepseek-reasoner", "deepseek-chat"),
    (CHAT, {"tool_choice": "required"}, "forced", OPUS, SONNET_4_5),
    (RESPONSES, {"prompt_cache_options": {"ttl": "12h"}}, "options", "gpt-5.5", "gpt-6-sol"),
    (RESPONSES, {"prompt_cache_retention": "24h"}, "retention", "gpt-4o", "gpt-5.4"),
    (RESPONSES, {"prompt_cache_retention": "in_memory"}, "retention", "gpt-5.5", "gpt-5.4"),
    (RESPONSES, {"reasoning": {"effort": "low"}}, "no effort", "gpt-4.1", "gpt-5"),
    (RESPONSES, {"max_output_tokens": 8}, "max_output_tokens", "gpt-5", None),
    (RESPONSES, extra(max_tokens=100), "max_tokens: Extra", "gpt-5", None),
    (RESPONSES, {"input": [ASK | {"note": 1}]}, "input.0.note: Extra", "gpt-5", None),
    (RESPONSES, {"input": dialogue([HI])}, "input.0.content.0.type", "gpt-5", None),
    (RESPONSES, {"input": dialogue("Hi.", [TEXT | {"type": "input_text"}])}, "hold", "gpt-5", None),
    (RESPONSES, {"tools": [], "tool_choice": "required"}, "needs tools", "gpt-5", None),
    (RESPONSES, {"tools": [{"type": "function", "name": "a" * 65}]}, "Tool name", "gpt-5", None),
    (GEMINI, contents([TEXT], [TEXT]), "ending with a model turn", FLASH, "gemini-3.5-flash"),
    (GEMINI, contents([TEXT], [FUNCTION_CALL], [TEXT]), "function response", FLASH, None),
    (GEMINI, contents([TEXT | {"thought_signature": b"x"}]), "Corrupted", FLASH, None),
    (GEMINI, contents([{"text": ""}]), "must not be empty", FLASH, None),
    (GEMINI, {"contents": [{"role": "system", "parts": [TEXT]}]}, "role", FLASH, None),
    (GEMINI, {"config": {"presence_penalty": 1}}, "presence_penalty", FLASH, None),
    (
        GEMINI,
        {"config": {"thinking_config": {"thinking_level": "minimal"}}},
        "level",
        FLASH,
        "gemini-3.6-flash",
    ),
    (
        GEMINI,
        {"config": {"tool_config": {"function_calling_config": {"mode": "AUTO"}}}},
        "without function_declarations",
        FLASH,
        None,
    ),
    (GEMINI, tools(GEMINI, FLASH, "1st"), "Tool name", FLASH, None),
    (CONVERSE, {"system": [TEXT, POINT]}, "prompt caching", LLAMA, NOVA),
    (
        CONVERSE,
        {"system": [TEXT, HOUR_POINT]},
        "ttl",
        "anthropic.claude-sonnet-4-20250514-v1:0",
        BEDROCK_OPUS,
    ),
    (CONVERSE, messages([TEXT], [TOOL_USE], [TOOL_RESULT, POINT]), "follow", NOVA, BEDROCK_OPUS),
    (CONVERSE, messages([TEXT], [TOOL_USE], [TOOL_RESULT, TEXT]), "same turn", LLAMA, NOVA),
    (CONVERSE, messages([TEXT, CSV, POINT]), "document", BEDROCK_OPUS, NOVA),
    (
        CONVERSE,
        {"toolConfig": {"tools": [*SPECS, POINT]}},
        "no cachePoint here",
        NOVA,
        BEDROCK_OPUS,
    ),
    (CONVERSE, messages([POINT, TEXT]), "nothing available", BEDROCK_OPUS, None),
    (CONVERSE, {"messages": dialogue([TEXT], [TEXT], [TEXT])[1:]}, "start", NOVA, BEDROCK_OPUS),
    (CONVERSE, {"inferenceConfig": {"temperature": 0.2}}, "temperature", BEDROCK_OPUS, NOVA),
    (CONVERSE, {"inferenceConfig": {"temperature": 1.5}}, "out of range", NOVA, None),
    (
        CONVERSE,
        {"inferenceConfig": {"stopSequences": ["END"]}},
        "stop",
        "qwen.qwen3-32b-v1:0",
        NOVA,
    ),
    (CONVERSE, {"additionalModelRequestFields": {"seed": 1}}, "seed: Extra", BEDROCK_OPUS, None),
    (CONVERSE, tools(CONVERSE, NOVA, "a.b"), "must match", NOVA, None),
]


@pytest.mark.parametrize(("api", "change", "words", "refusing", "accepting"), CASES)
def test_a_request_is_refused_where_its_model_refuses_it(
    strict, api, change, words, refusing, accepting
):
    with pytest.raises(SDK_ERRORS, match=words):
        strict.send(api, make_request(api, refusing) | change)
    assert strict.calls[0].status in (400, 403, 404)
    assert strict.calls[0].input_tokens is None

    if accepting:
        strict.send(api, make_request(api, accepting) | change)
        assert strict.calls[1].refusal is None
