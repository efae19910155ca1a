"""What each model caches, signs and refuses. The first row whose pattern matches a name wins.

Sources: each provider's prompt caching guide (minimums, steps and lifetimes); Anthropic's
preserved thinking and migration guides; and, for the settings that a model refuses, the model
profiles of pydantic-ai 2.85 and the model table of LiteLLM 1.115.
"""

import re
from dataclasses import dataclass, replace
from functools import cache

CHAT, RESPONSES, CONVERSE = "openai-chat", "openai-responses", "bedrock-converse"


@dataclass(frozen=True)
class Model:
    family: str
    apis: tuple
    max_output: int = 10**9

    # Caching. The engine is "markers", "breakpoints", "steps", "units" or None.
    cache: str | None = "steps"
    minimum: int = 1024
    step: int = 128
    retentions: tuple = ()  # The values of OpenAI's `prompt_cache_retention`.
    caches_instructions: bool = True  # False if `instructions` is rendered after `input`.

    # Reasoning.
    reasons: bool = False  # Whether it reasons when the request does not say.
    thinking: tuple = ()  # The values of Claude's `thinking.type`.
    efforts: tuple = ()  # The effort values, or Gemini's thinking levels.
    efforts_need_thinking: tuple = ()
    always_thinks: bool = False
    binds: bool = False  # Whether reasoning is valid only after an unchanged prefix.
    keeps_reasoning: bool = True  # False if earlier turns' reasoning leaves the context.
    needs_signatures: bool = False

    # What a request may hold.
    sampling: bool = True
    temperature_with_top_p: bool = True
    stop: bool = True
    prefill: bool = True
    forced_tools: bool = True
    system: bool = True
    system_messages: bool = False
    chat_tools_with_reasoning: str = "always"  # Or "by default", or "never".
    text_after_result: bool = True

    # What differs on Bedrock Converse.
    bedrock_points: tuple = ()  # The sections that take a `cachePoint`.
    bedrock_ttls: tuple = ()
    bedrock_caches: bool = False
    bedrock_minimum: int = 0
    leading_assistant: bool = True
    result_status: bool = True


LOW_TO_HIGH = ("low", "medium", "high")
LOW_TO_XHIGH = (*LOW_TO_HIGH, "xhigh")
LOW_TO_MAX = (*LOW_TO_XHIGH, "max")

CLAUDE_3 = Model(
    "claude",
    ("anthropic", CONVERSE, CHAT),
    max_output=8192,
    cache="markers",
    thinking=("disabled",),
    keeps_reasoning=False,
    bedrock_points=("tools", "system", "messages"),
    bedrock_ttls=("5m",),
    bedrock_caches=True,
)
CLAUDE_4 = replace(CLAUDE_3, max_output=64_000, thinking=("enabled", "disabled"))
CLAUDE_4_5 = replace(CLAUDE_4, temperature_with_top_p=False, bedrock_ttls=("5m", "1h"))
CLAUDE_4_6 = replace(
    CLAUDE_4_5,
    max_output=128_000,
    thinking=("adaptive", "enabled", "disabled"),
    efforts=(*LOW_TO_HIGH, "max"),
    keeps_reasoning=True,
    prefill=False,
)
CLAUDE_4_7 = replace(
    CLAUDE_4_6, thinking=("adaptive", "disabled"), efforts=LOW_TO_MAX, sampling=False
)
CLAUDE_5 = replace(CLAUDE_4_7, minimum=512, reasons=True, system_messages=True)
OPUS_5 = replace(CLAUDE_5, efforts_need_thinking=("xhigh", "max"))
CLAUDE_5_5 = replace(OPUS_5, thinking=("adaptive",), binds=True, forced_tools=False)

GPT_4 = Model("gpt", (CHAT, RESPONSES), retentions=("in_memory",))
O_SERIES = replace(
    GPT_4, max_output=100_000, reasons=True, efforts=LOW_TO_HIGH, keeps_reasoning=False
)
GPT_5 = replace(
    O_SERIES,
    max_output=128_000,
    retentions=("in_memory", "24h"),
    efforts=("minimal", *LOW_TO_HIGH),
    stop=False,
)
GPT_5_2 = replace(GPT_5, reasons=False, efforts=("none", *LOW_TO_XHIGH))
GPT_5_PRO = replace(GPT_5, apis=(RESPONSES,), efforts=("medium", "high", "xhigh"))
GPT_5_4 = replace(GPT_5_2, apis=(CHAT, RESPONSES, CONVERSE), chat_tools_with_reasoning="never")
GPT_5_5 = replace(
    GPT_5_4, reasons=True, step=2048, retentions=("24h",), chat_tools_with_reasoning="by default"
)
GPT_5_6 = replace(
    GPT_5_5,
    cache="breakpoints",
    efforts=("none", *LOW_TO_MAX),
    binds=True,
    keeps_reasoning=True,
    chat_tools_with_reasoning="never",
    bedrock_caches=True,
)

# Google does not document the step of its implicit cache, so the default stands in for it.
GEMINI_2_5 = Model("gemini", ("gemini", CHAT), minimum=2048, reasons=True)
GEMINI_3 = replace(
    GEMINI_2_5, minimum=4096, efforts=("minimal", *LOW_TO_HIGH), needs_signatures=True
)
GEMINI_3_6 = replace(GEMINI_3, prefill=False, text_after_result=False)

DEEPSEEK = Model("deepseek", (CHAT,), cache="units", minimum=0)
NOVA = Model(
    "nova",
    (CONVERSE,),
    cache="markers",
    bedrock_points=("system", "messages"),
    bedrock_caches=True,
    leading_assistant=False,
)
SELF_HOSTED = Model("open", (CHAT,), minimum=0, step=16)
OPEN = replace(SELF_HOSTED, apis=(CHAT, RESPONSES, CONVERSE))
LLAMA = replace(OPEN, text_after_result=False, leading_assistant=False)

# Patterns are searched for in the lower-case name, with its dots replaced by dashes.
MODELS = {
    r"claude-3-5-haiku|claude-haiku-3-5": replace(CLAUDE_3, minimum=2048),
    r"claude-3-haiku": replace(CLAUDE_3, minimum=2048, max_output=4096, bedrock_points=()),
    r"claude-3-7|claude-sonnet-4(?!-[1-9]\b)": CLAUDE_4,
    r"claude-3": CLAUDE_3,
    r"claude-opus-4-1\b": replace(CLAUDE_4, max_output=32_000, temperature_with_top_p=False),
    r"claude-opus-4(?!-[1-9]\b)": replace(CLAUDE_4, max_output=32_000),
    r"claude-sonnet-4-5": CLAUDE_4_5,
    r"claude-haiku-4-5": replace(CLAUDE_4_5, minimum=4096),
    r"claude-opus-4-5": replace(
        CLAUDE_4_5, minimum=4096, efforts=LOW_TO_HIGH, keeps_reasoning=True
    ),
    r"claude-sonnet-4-6": CLAUDE_4_6,
    r"claude-opus-4-6": replace(CLAUDE_4_6, minimum=4096),
    r"claude-opus-4-7": replace(CLAUDE_4_7, minimum=2048, bedrock_minimum=4096),
    r"claude-opus-4-8": replace(CLAUDE_4_7, system_messages=True),
    r"claude-mythos-preview": replace(
        CLAUDE_4_7, minimum=2048, reasons=True, thinking=("adaptive", "enabled")
    ),
    r"claude-sonnet-5(?!-[1-9]\b)": replace(CLAUDE_4_7, reasons=True),
    r"claude-opus-5(?!-[1-9]\b)": OPUS_5,
    r"claude-(fable|mythos)-5(?!-[1-9]\b)": replace(CLAUDE_5, thinking=("adaptive",)),
    r"claude-haiku-5-5": replace(OPUS_5, binds=True),
    r"claude-sonnet-5-5": replace(CLAUDE_5_5, thinking=("adaptive", "between_tools")),
    r"claude-(opus|sonnet|haiku|fable|mythos)-[5-9]": CLAUDE_5_5,
    r"gpt-oss": replace(OPEN, reasons=True, stop=False),
    r"gpt-4-1\b": replace(GPT_4, max_output=32_768, retentions=("in_memory", "24h")),
    r"gpt-4o": replace(GPT_4, max_output=16_384),
    r"gpt-[34]": replace(GPT_4, cache=None),
    r"(^|[/:])o[13]-pro": replace(O_SERIES, apis=(RESPONSES,)),
    r"(^|[/:])(o1|o3-mini)\b": O_SERIES,
    r"(^|[/:])o[34]\b": replace(O_SERIES, stop=False),
    r"gpt-5-chat": replace(GPT_4, max_output=16_384),
    r"gpt-5-\d-chat": replace(GPT_5, max_output=16_384, efforts=("medium",)),
    r"gpt-5-pro": replace(GPT_5_PRO, max_output=272_000, efforts=("high",)),
    r"gpt-5-5-pro": replace(GPT_5_PRO, step=2048, retentions=("24h",)),
    r"gpt-5-[24]-pro": GPT_5_PRO,
    r"gpt-5-3-codex": replace(GPT_5_2, apis=(RESPONSES,)),
    r"gpt-5(-\d)?-codex": replace(GPT_5_PRO, efforts=LOW_TO_XHIGH),
    r"gpt-5-1\b": replace(GPT_5_2, efforts=("none", *LOW_TO_HIGH)),
    r"gpt-5-[23]\b": GPT_5_2,
    r"gpt-5-4\b": GPT_5_4,
    r"gpt-5-5\b": GPT_5_5,
    r"gpt-(5-6|6-sol|6-luna|6-1-terra)\b": GPT_5_6,
    r"gpt-5": GPT_5,
    r"gpt-6(?!-[2-9]\b)": replace(GPT_5_6, efforts=LOW_TO_MAX),
    r"gpt-[6-9]": replace(GPT_5_6, efforts=LOW_TO_MAX, caches_instructions=False),
    r"gemini-(1|2-0)": replace(GEMINI_2_5, cache=None, reasons=False),
    r"gemini-2-5-pro": replace(GEMINI_2_5, always_thinks=True),
    r"gemini-2-5-flash-lite": replace(GEMINI_2_5, reasons=False),
    r"gemini-2-5": GEMINI_2_5,
    r"gemini-3-pro": replace(GEMINI_3, efforts=("low", "high"), always_thinks=True),
    r"gemini-3-1-pro": replace(GEMINI_3, efforts=LOW_TO_HIGH, always_thinks=True),
    r"gemini-3-(5-flash-lite|6)": GEMINI_3_6,
    r"gemini-(3-[78]|4-argon|4-carbon)": replace(GEMINI_3_6, efforts=LOW_TO_HIGH),
    r"gemini-3": GEMINI_3,
    r"gemini-4": replace(GEMINI_3_6, efforts=LOW_TO_XHIGH),
    r"gemini-": replace(GEMINI_3_6, efforts=("minimal", *LOW_TO_XHIGH)),
    r"deepseek-chat": DEEPSEEK,
    r"deepseek-(reasoner|flash|v4)": replace(DEEPSEEK, reasons=True),
    r"deepseek-r1": replace(OPEN, reasons=True, forced_tools=False),
    r"deepseek-v3-2": replace(OPEN, stop=False),
    r"\bnova-": NOVA,
    r"amazon-ergo": replace(NOVA, bedrock_points=("system",)),
    r"llama": replace(LLAMA, forced_tools=False),
    r"palmyra": replace(LLAMA, result_status=False),
    r"pixtral": LLAMA,
    r"titan-text|mistral-7b|mixtral": replace(OPEN, system=False, leading_assistant=False),
    r"kimi-k3": replace(OPEN, stop=False, bedrock_caches=True),
    r"glm-5-[3-9]": replace(
        OPEN, stop=False, bedrock_caches=True, bedrock_points=("system", "messages")
    ),
    r"grok": replace(OPEN, stop=False, sampling=False),
    r"mistral-large-3|ministral|magistral|devstral|voxtral": replace(OPEN, stop=False),
    r"gemma": replace(OPEN, apis=(*OPEN.apis, "gemini"), stop=False, efforts=("minimal", "high")),
    r"qwen|kimi|glm|minimax|nemotron": replace(OPEN, stop=False),
    r"cohere|jamba": replace(OPEN, leading_assistant=False),
    r"mistral|deepseek|gpt-": OPEN,
}


@cache
def find_model(name):
    """Return the facts of a model, given its name on any platform."""
    name = name.lower().replace(".", "-")
    return next((row for key, row in MODELS.items() if re.search(key, name)), SELF_HOSTED)
