"""Which settings each API has, and what each calls the settings that they share."""

import re
from collections.abc import Callable
from typing import Any

# Each portable setting, with its path in every API that has it.
SETTING_PATHS = {
    "max_tokens": {
        "anthropic": "max_tokens",
        "openai-chat": "max_completion_tokens",
        "openai-responses": "max_output_tokens",
        "gemini": "generationConfig.maxOutputTokens",
        "bedrock-converse": "inferenceConfig.maxTokens",
    },
    "temperature": {
        "openai-chat": "temperature",
        "openai-responses": "temperature",
        "gemini": "generationConfig.temperature",
        "bedrock-converse": "inferenceConfig.temperature",
    },
    "top_p": {
        "openai-chat": "top_p",
        "openai-responses": "top_p",
        "gemini": "generationConfig.topP",
        "bedrock-converse": "inferenceConfig.topP",
    },
    "top_k": {"gemini": "generationConfig.topK"},
    "stop": {
        "anthropic": "stop_sequences",
        "openai-chat": "stop",
        "gemini": "generationConfig.stopSequences",
        "bedrock-converse": "inferenceConfig.stopSequences",
    },
    "tool_choice": {
        "anthropic": "tool_choice",
        "openai-chat": "tool_choice",
        "openai-responses": "tool_choice",
        "gemini": "toolConfig.functionCallingConfig",
        "bedrock-converse": "toolConfig.toolChoice",
    },
    "reasoning_effort": {
        "anthropic": "output_config.effort",
        "openai-chat": "reasoning_effort",
        "openai-responses": "reasoning.effort",
        "gemini": "generationConfig.thinkingConfig.thinkingLevel",
        "bedrock-converse": "outputConfig.effort",
    },
    "thinking": {
        "anthropic": "thinking",
        "bedrock-converse": "additionalModelRequestFields.thinking",
    },
    "verbosity": {"openai-chat": "verbosity", "openai-responses": "text.verbosity"},
    "seed": {"openai-chat": "seed", "gemini": "generationConfig.seed"},
    "frequency_penalty": {
        "openai-chat": "frequency_penalty",
        "gemini": "generationConfig.frequencyPenalty",
    },
    "presence_penalty": {
        "openai-chat": "presence_penalty",
        "gemini": "generationConfig.presencePenalty",
    },
}

_SDK_OPTIONS = "extra_body extra_headers extra_query timeout stream"
_OPENAI = f"""{_SDK_OPTIONS} metadata moderation parallel_tool_calls prompt_cache_key
    prompt_cache_options prompt_cache_retention safety_identifier service_tier store stream_options
    top_logprobs user"""
_GEMINI = """audioTimestamp audioTranscriptionConfig automaticContinuation automaticFunctionCalling
    cacheControl cachedContent candidateCount continuationToken enableEnhancedCivicAnswers
    frequencyPenalty generationConfig generationOutputConfig httpOptions imageConfig labels logprobs
    maxOutputTokens mediaResolution modelArmorConfig modelSelectionConfig presencePenalty
    responseJsonSchema responseLogprobs responseMimeType responseModalities responseSchema
    routingConfig safetySettings serviceTier shouldReturnHttpResponse speechConfig stopSequences
    store thinkingConfig toolConfig topK topP"""

# The other settings of each API, as its Python SDK names them. Gemini's takes either case.
_OTHER_SETTINGS = {
    "anthropic": f"""{_SDK_OPTIONS} betas billing_policy compaction container context_management
        diagnostics fallback_credit_token fallbacks inference_geo mcp_servers metadata output_config
        output_format resumption server_timeout_minutes service_tier speed thread user_profile_id
        workspace_id""",
    "openai-chat": f"""{_OPENAI} audio function_call functions logit_bias logprobs
        max_tokens modalities n prediction response_format web_search_options""",
    "openai-responses": f"""{_OPENAI} access_programs background background_options
        context_management conversation image include max_tool_calls previous_response_id prompt
        reasoning storage_routing text truncation""",
    "gemini": f"{_GEMINI} {re.sub('[A-Z]', lambda capital: f'_{capital[0].lower()}', _GEMINI)}",
    "bedrock-converse": """additionalModelRequestFields additionalModelResponseFieldPaths
        guardrailConfig inferenceConfig outputConfig performanceConfig projectIdentifier
        promptVariables requestMetadata serviceTier toolConfig""",
}
SETTING_KEYS = {
    api: {
        *own.split(),
        *(paths[api].split(".")[0] for paths in SETTING_PATHS.values() if api in paths),
    }
    for api, own in _OTHER_SETTINGS.items()
}

# Where two APIs give one name different meanings, the value says whose setting it is.
_VALUE_TESTS: dict[tuple[str, str], Callable[[Any], bool]] = {
    ("anthropic", "service_tier"): lambda value: value in ("auto", "standard_only"),
    ("anthropic", "metadata"): lambda value: isinstance(value, dict) and {*value} <= {"user_id"},
    ("anthropic", "context_management"): lambda value: isinstance(value, dict),
    ("openai-chat", "service_tier"): lambda value: value != "standard_only",
    ("openai-responses", "service_tier"): lambda value: value != "standard_only",
    ("openai-responses", "context_management"): lambda value: isinstance(value, list),
    ("gemini", "service_tier"): lambda value: value in ("standard", "flex", "priority"),
    ("gemini", "serviceTier"): lambda value: isinstance(value, str),
    ("gemini", "logprobs"): lambda value: not isinstance(value, bool),
    ("bedrock-converse", "serviceTier"): lambda value: isinstance(value, dict),
}


def has_setting(api: str, key: str, value: Any) -> bool:
    fits = _VALUE_TESTS.get((api, key))
    return key in SETTING_KEYS[api] and (not fits or fits(value))


def is_known_setting(key: str) -> bool:
    return any(key in keys for keys in SETTING_KEYS.values())
