"""The token counts of a span, under the names and meanings that instrumentations give them."""

import re
from typing import Any

from prefixledger.documents.json_values import convert_value
from prefixledger.providers.usage.counts import TokenCounts, count_exclusive, reconcile
from prefixledger.providers.usage.schemas import TokenCount

SCOPE = "otel.scope.name"
# The conventions say that input includes the cache, but these pass on Bedrock's own count.
SCOPES_WITHOUT_CACHE = (
    "opentelemetry.instrumentation.botocore",
    "opentelemetry.instrumentation.bedrock",
    "@traceloop/instrumentation-bedrock",
)
COUNT_NAMES = {
    "input": (
        "gen_ai.usage.input_tokens",
        "gen_ai.usage.prompt_tokens",
        "llm.token_count.prompt",
        "ai.usage.inputTokens",
        "ai.usage.promptTokens",
    ),
    "read": (
        "gen_ai.usage.cache_read.input_tokens",
        "gen_ai.usage.cache_read_input_tokens",
        "gen_ai.usage.input_tokens.cached",
        "gen_ai.usage.prompt_tokens_details.cached_tokens",
        "gen_ai.usage.details.cache_read_tokens",
        "llm.token_count.prompt_details.cache_read",
        "ai.usage.inputTokenDetails.cacheReadTokens",
        "ai.usage.cachedInputTokens",
    ),
    "written": (
        "gen_ai.usage.cache_write.input_tokens",
        "gen_ai.usage.cache_write_input_tokens",
        "gen_ai.usage.cache_creation.input_tokens",
        "gen_ai.usage.cache_creation_input_tokens",
        "gen_ai.usage.input_tokens.cache_write",
        "gen_ai.usage.prompt_tokens_details.cache_creation_tokens",
        "gen_ai.usage.details.cache_write_tokens",
        "llm.token_count.prompt_details.cache_write",
        "ai.usage.inputTokenDetails.cacheWriteTokens",
    ),
    "output": (
        "gen_ai.usage.output_tokens",
        "gen_ai.usage.completion_tokens",
        "llm.token_count.completion",
        "ai.usage.outputTokens",
        "ai.usage.completionTokens",
    ),
    "total": (
        "gen_ai.usage.total_tokens",
        "llm.usage.total_tokens",
        "llm.token_count.total",
        "ai.usage.totalTokens",
    ),
    "compaction_input": ("anthropic.usage.compaction.input_tokens",),
    "compaction_output": ("anthropic.usage.compaction.output_tokens",),
}
# Claude Code's spans have names of their own, and an input that leaves the cache out.
CLAUDE_CODE_NAMES = {
    "input_tokens": "uncached",
    "cache_read_tokens": "read",
    "cache_creation_tokens": "written",
    "output_tokens": "output",
}
# The AI SDK before version 6 and LiteLLM have cache counts only inside a copy of the usage as text.
EMBEDDED_KEYS = ("ai.response.providerMetadata", "metadata.usage_object")
EMBEDDED_NAMES = {
    "input_tokens": "uncached",
    "cache_read_input_tokens": "read",
    "cached_tokens": "read",
    "cachedPromptTokens": "read",
    "cachedContentTokenCount": "read",
    "cacheReadInputTokens": "read",
    "cache_creation_input_tokens": "written",
    "cache_write_tokens": "written",
    "cacheCreationInputTokens": "written",
    "cacheWriteInputTokens": "written",
}
EMBEDDED_COUNT = re.compile(rf"""["']({"|".join(EMBEDDED_NAMES)})["']: ?([0-9]{{1,12}})""")
COUNT_KINDS = {name: kind for kind, names in COUNT_NAMES.items() for name in names}
KEYS = {*COUNT_KINDS, *CLAUDE_CODE_NAMES, *EMBEDDED_KEYS, "rpc.system"}


def find_counts(attributes: dict[str, Any]) -> dict[str, int]:
    """Return the counts that a span states, by their kind, such as "read"."""
    stated = _read_counts(attributes, COUNT_KINDS)
    if not stated:
        scope, service = f"{attributes.get(SCOPE)}", attributes.get("service.name")
        is_claude_code = "claude_code" in scope or service == "claude-code"
        return _read_counts(attributes, CLAUDE_CODE_NAMES) if is_claude_code else {}
    for key in EMBEDDED_KEYS:
        if key in attributes:
            return _add_embedded_counts(stated, f"{attributes[key]}")
    return stated


def count_span(attributes: dict[str, Any], stated: dict[str, int], model: str) -> TokenCounts:
    """Return the disjoint counts, given what `find_counts` found."""
    given = stated.get("uncached", stated.get("input", 0))
    read, written = stated.get("read"), stated.get("written")
    counts = count_exclusive(given, read=read, written=written, output=stated.get("output", 0))
    if "uncached" in stated or ((read or written) and _is_from_bedrock(attributes)):
        return counts  # Their total proves nothing, since it may be just input plus output.
    overlap = counts.read == counts.written  # OpenRouter reports a new Gemini cache as both.
    fits = counts.read + (0 if overlap else counts.written) <= given
    return reconcile(counts, includes_cache=fits, total=stated.get("total"), model=model)


def _is_from_bedrock(attributes: dict[str, Any]) -> bool:
    scope = f"{attributes.get(SCOPE)}"
    return scope.startswith(SCOPES_WITHOUT_CACHE) or attributes.get("rpc.system") == "aws-api"


def _add_embedded_counts(stated: dict[str, int], text: str) -> dict[str, int]:
    """Take the first of each count. Later ones belong to the call's passes."""
    found = {name: int(count) for name, count in reversed(EMBEDDED_COUNT.findall(text))}
    if "cache_read_input_tokens" not in found:
        found.pop("input_tokens", None)  # It leaves the cache out only in Anthropic's usage.
    embedded = _read_counts(found, EMBEDDED_NAMES)
    return stated | {kind: max(count, stated.get(kind, 0)) for kind, count in embedded.items()}


def _read_counts(attributes: dict[str, Any], kinds: dict[str, str]) -> dict[str, int]:
    """Return the counts by their kind. Of several names for one count, the largest is taken."""
    found: dict[str, int] = {}
    for name in filter(kinds.get, attributes):
        kind, count = kinds[name], attributes[name]
        if type(count) is not int or count < 0:
            count = convert_value(count, TokenCount, name, strict=False)
        if kind not in found or count > found[kind]:
            found[kind] = count
    return found
