"""Random documents and histories, for every model family on every API that sells it.

The strict provider shares no code with the product, so it is an independent judge.
"""

import json
import os
import random
import tomllib
from pathlib import Path

import pytest

from prefixledger.cache import rules
from prefixledger.documents.document import Document
from prefixledger.lint import lint_prompt
from tests.strict_provider import turns
from tests.strict_provider.models import find_model
from tests.support.chats import Chat, prefix_of

CLAUDE = """3-haiku-20240307 3-5-haiku-20241022 3-7-sonnet-20250219 sonnet-4-20250514 opus-4-1
    sonnet-4-5 haiku-4-5 opus-4-5 sonnet-4-6 opus-4-6 opus-4-7 opus-4-8 mythos-preview sonnet-5
    opus-5 fable-5 haiku-5-5 sonnet-5-5 opus-5-5 fable-5-1 mythos-5-2 opus-5-6"""
OTHERS = """gpt-4o gpt-4.1 gpt-4.1-mini o1 o3 o4-mini o3-pro gpt-5 gpt-5-mini gpt-5-pro gpt-5-codex
    gpt-5.1 gpt-5.2 gpt-5.2-chat-latest gpt-5.3-codex gpt-5.4 gpt-5.4-pro gpt-5.5 gpt-5.6
    gpt-5.6-luna gpt-6-sol gpt-6-astra gpt-6.1-terra gpt-6.2-sol gpt-7 gemini-2.5-flash
    gemini-2.5-pro gemini-3-flash-preview gemini-3.1-pro-preview gemini-3.5-flash gemini-3.8-flash
    gemini-4-argon gemini-4-neon deepseek-chat llama-3.3-70b"""
BEDROCK = """amazon.nova-pro-v1:0 amazon.nova-2-lite-v1:0 meta.llama3-3-70b-instruct-v1:0
    mistral.pixtral-large-2502-v1:0 mistral.mistral-large-3-675b-instruct writer.palmyra-x5-v1:0
    qwen.qwen3-32b-v1:0 openai.gpt-oss-120b-1:0 openai.gpt-5.6-sol moonshotai.kimi-k3
    deepseek.r1-v1:0 deepseek.v3.2"""
DIRECT = [*(f"claude-{name}" for name in CLAUDE.split()), *OTHERS.split()]
ON_BEDROCK = [*(f"anthropic.claude-{name}-v1:0" for name in CLAUDE.split()), *BEDROCK.split()]
SOLD = [(model, api) for model in DIRECT for api in find_model(model).apis if "bedrock" not in api]
SOLD += [(f"us.{model}", "bedrock-converse") for model in ON_BEDROCK]
ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "800")) // 100

SCHEMA = {"type": "object", "properties": {"id": {"type": "string"}}}
CLOSED = SCHEMA | {"required": ["id"], "additionalProperties": False}
SOUND_TOOLS = [
    {"name": "brew"},
    {"name": "weigh", "description": "", "inputSchema": {"properties": {}}, "icons": []},
    {"type": "function", "function": {"name": "pour", "parameters": CLOSED, "strict": True}},
    {"toolSpec": {"name": "pack", "description": "For {{shop}}", "inputSchema": {"json": SCHEMA}}},
    {"slot": "more"},
]
RISKY_TOOLS = [
    {"name": "orders.search"},
    {"name": "x" * 70},
    {"name": "9lives"},
    {"name": "loose", "input_schema": SCHEMA, "strict": True},
    {"name": "either", "input_schema": {"anyOf": [SCHEMA, CLOSED]}},
    {"name": "rare", "defer_loading": True},
    {"type": "web_search_20250305", "name": "web_search"},
    {"type": "web_search"},
    {"googleSearch": {}},
]
SETTINGS = {
    "temperature": [0, 0.5, 1, 1.5],
    "top_p": [0.9],
    "top_k": [40],
    "stop": ["END", ["a", "b", "c", "d", "e", "f"]],
    "seed": [7],
    "max_tokens": [8, 2048, 200_000, "{{limit}}"],
    "max_completion_tokens": [3000],
    "tool_choice": [
        *("auto", "required", "none", {"type": "any"}, {"type": "tool", "name": "lookup"}),
        {"type": "function", "function": {"name": "absent"}},
    ],
    "parallel_tool_calls": [False],
    "reasoning_effort": ["none", "minimal", "low", "xhigh", "max"],
    "reasoning": [{"effort": "medium"}, {"effort": "none"}],
    "output_config": [{"effort": "high"}, {"effort": "max"}],
    "thinking": [
        *({"type": kind} for kind in ("adaptive", "disabled", "between_tools")),
        *({"type": "enabled", "budget_tokens": budget} for budget in (100, 1024, 9000)),
    ],
    "verbosity": ["low"],
    "frequency_penalty": [0.5],
    "prompt_cache_key": ["{{shop}}", "k" * 70],
    "prompt_cache_retention": ["24h", "in_memory"],
    "prompt_cache_options": [{"mode": "implicit"}, {"ttl": "12h"}],
    "cache_control": [{"type": "ephemeral"}],
    "service_tier": ["auto", "flex", "standard_only"],
    "metadata": [{"user_id": "{{shop}}"}, {"team": "tea"}],
    "generationConfig": [{"topK": 5, "candidateCount": 1}],
}
TEXTS = ["Be brief.", "", " \n", "For {{shop}}.", "Today is {{day}}.", "{{note}}", "At {{now}}."]
RATES = {"shop": "tenant", "day": "day", "note": "user", "more": "deployment", "limit": "tenant"}


def draw_document(draw, model, api):
    tools = draw.sample(SOUND_TOOLS, draw.randint(0, 3))
    tools += draw.sample(RISKY_TOOLS, draw.random() < 0.25)
    names = draw.sample(list(SETTINGS), draw.choice([0, 1, 2, 3, 5]))
    if "tool_choice" in names:  # Only the agent knows whether a slot holds the chosen tool.
        tools = [tool for tool in tools if "slot" not in tool]
    # A gateway has settings of its own, so there an unknown name may well be right.
    is_gateway = api == "openai-chat" and find_model(model).apis[0] != api
    typo = (
        {"temprature": 0.2}
        if draw.random() < 0.05 and not is_gateway and "deepseek" not in model
        else {}
    )
    roles = draw.choice([[], [], ["user", "assistant"], ["user"], ["assistant"]])
    return {
        "model": model,
        "cache": draw.choice(["short", "long", "none"]),
        "params": {"max_tokens": 4000}
        | typo
        | {name: draw.choice(SETTINGS[name]) for name in names},
        "tools": [{"name": "lookup", "input_schema": SCHEMA}, *tools]
        if draw.random() < 0.7
        else [],
        "system": [{"text": text} for text in draw.choices(TEXTS[:-1], k=draw.randint(0, 5))],
        "messages": [{"role": role, "text": draw.choice(TEXTS[:-1])} for role in roles],
        "tail": draw.choice(TEXTS),
        "variables": RATES | {"now": "request"},
    }


def converse(draw, chat):
    """A few calls, between which values change and the history is stored, copied or added to."""
    for call in range(4):
        chat.values |= {"note": draw.choice(["", "A regular."]), "day": draw.randint(1, 2)}
        chat.values |= {"more": draw.choice([[], [{"name": "stir"}]]), "limit": 5000}
        chat.saves = draw.random() < 0.85
        if not call or not chat.waits or draw.random() < 0.3:
            chat.history.append(turns.user_message(chat.api, draw.choice(["Hi", "My order?"])))
        chat.waits = chat.call()
        if draw.random() < 0.5:
            chat.history = json.loads(turns.to_json(chat.history))


@pytest.mark.parametrize(("model", "api"), SOLD)
def test_each_request_is_accepted_or_was_a_lint_error(strict, model, api):
    for seed in range(ROUNDS):
        draw = random.Random(f"{model} {api} {seed}")
        data = draw_document(draw, model, api)
        errors = [f for f in lint_prompt(Document.parse(data), api=api) if f.severity == "error"]
        prefix = prefix_of(data)
        strict.reset()
        try:
            converse(draw, Chat(strict, api, lambda: prefix, model))  # noqa: B023
        except Exception as error:
            # Most refused settings are also left out, so that a fallback goes on working.
            if not any(f.rule == "refused-tool" or is_sent_anyway(f) for f in errors):
                pytest.fail(f"{error}\n{json.dumps(data)}")
        assert not any(call.reasoning_dropped for call in strict.calls), json.dumps(data)


def is_sent_anyway(finding):
    return finding.subject in ("tools", "temprature") or "choice `none`" in finding.reason


def test_those_models_cover_every_rule_of_the_table():
    table = tomllib.loads(Path(rules.__file__).with_suffix(".toml").read_text())
    rows = [
        rules.ModelSelector(tuple(row["models"]), row.get("platform", "")) for row in table["rules"]
    ]

    for row in rows:
        platform = "vertex" if row.platform == "vertex" else None
        assert any(row.matches(m, platform or rules.detect_platform(m, api)) for m, api in SOLD), (
            row
        )
