"""Converts each provider's `usage` to disjoint token counts. Its fields identify the provider."""

from collections.abc import Callable

import msgspec

from prefixledger.errors import BadInput
from prefixledger.providers.usage import schemas
from prefixledger.providers.usage.schemas import InputDetails, ProviderUsage, WritesByLifetime


class TokenCounts(msgspec.Struct, gc=False):
    """Disjoint counts, with the same meaning as in a `UsageEvent`."""

    uncached: int
    read: int
    written: int
    output: int
    written_long: int
    reported: bool


NO_DETAILS = InputDetails()


def count_usage(usage: ProviderUsage) -> TokenCounts:
    """Return the disjoint counts, whichever provider's format `usage` has."""
    count: Callable[[ProviderUsage], TokenCounts]
    if usage.prompt_tokens is not None:
        count = _count_chat
    elif usage.uncached_tokens is not None:
        count = _count_own
    elif usage.input_tokens is None:
        count = _count_gemini if usage.inputTokens is None else _count_bedrock
    elif usage.input_tokens_details is not None or usage.cached_tokens is not None:
        count = _count_responses
    else:
        count = _count_anthropic if usage.input_token_details is None else _count_langchain
    return count(usage)


def count_exclusive(
    total: int,
    *,
    read: int | None,
    written: int | None,
    output: int,
    split: WritesByLifetime | None = None,
) -> TokenCounts:
    """Count usage whose `total` excludes cached tokens. None means that a field was absent."""
    short, long = (0, 0) if split is None else (split.short(), split.long())
    return TokenCounts(
        uncached=total,
        read=read or 0,
        written=max(written or 0, short + long),
        output=output,
        written_long=long,
        reported=read is not None or written is not None or split is not None,
    )


def count_inclusive(
    total: int,
    *,
    read: int | None,
    written: int | None,
    output: int,
    split: WritesByLifetime | None = None,
) -> TokenCounts:
    """Count usage whose `total` includes cached tokens. Writes are capped to fit the total."""
    counts = count_exclusive(total, read=read, written=written, output=output, split=split)
    rest = total - counts.read
    if rest < 0:
        raise BadInput(
            f"usage: {read} cached tokens exceed the {total} input tokens that should include them"
        )
    if counts.written > rest:
        counts.written, counts.written_long = rest, min(counts.written_long, rest)
    counts.uncached = rest - counts.written
    return counts


def _count_anthropic(u: ProviderUsage) -> TokenCounts:
    # Zeros are refused too, or else only a log's misses would be counted.
    ambiguous = u.cache_read_tokens, u.cache_write_tokens, u.read_tokens, u.write_tokens
    if u.cache_read_input_tokens is None and pick_count(*ambiguous) is not None:
        raise BadInput(
            "usage.input_tokens: these names do not say whether it includes cached tokens; "
            "call it prompt_tokens if it does, or uncached_tokens if it does not"
        )
    return count_pass(u, u.completion_tokens or 0)


def count_pass(p: schemas.PassUsage, output: int = 0) -> TokenCounts:
    return count_exclusive(
        p.input_tokens or 0,
        read=p.cache_read_input_tokens,
        written=p.cache_creation_input_tokens,
        output=p.output_tokens or output,
        split=p.cache_creation,
    )


def _count_chat(u: ProviderUsage) -> TokenCounts:
    prompt, output = u.prompt_tokens or 0, u.completion_tokens or u.output_tokens or 0
    reasoning = u.completion_tokens_details and u.completion_tokens_details.reasoning_tokens
    if reasoning and u.total_tokens == prompt + output + reasoning:
        output += reasoning  # The total shows that this provider counts reasoning separately.
    details = u.prompt_tokens_details
    details = details if isinstance(details, InputDetails) else NO_DETAILS
    return _count_openai(u, prompt, details, output)


def _count_responses(u: ProviderUsage) -> TokenCounts:
    output = u.output_tokens or u.completion_tokens or 0
    return _count_openai(u, u.input_tokens or 0, u.input_tokens_details or NO_DETAILS, output)


def _count_openai(u: ProviderUsage, total: int, details: InputDetails, output: int) -> TokenCounts:
    read = pick_count(
        details.cached_tokens,
        u.prompt_cache_hit_tokens,
        u.num_cached_tokens,
        u.cached_tokens,
        u.cache_read_input_tokens,
        u.cache_read_tokens,
    )
    written = (
        details.cache_creation_tokens
        or u.cache_creation_input_tokens
        or u.cache_write_tokens
        or details.cache_write_tokens
    )
    split = details.cache_write_tokens_details or details.cache_creation_token_details
    return count_inclusive(
        total, read=read, written=written, output=output, split=split or u.cache_creation
    )


def _count_langchain(u: ProviderUsage) -> TokenCounts:
    details = u.input_token_details or schemas.LangChainDetails()
    read = pick_count(details.cache_read, details.priority_cache_read, details.flex_cache_read)
    split = details if details.short() or details.long() else None
    total, written, output = u.input_tokens or 0, details.cache_creation, u.output_tokens or 0
    return count_inclusive(total, read=read, written=written, output=output, split=split)


def _count_gemini(u: ProviderUsage) -> TokenCounts:
    """Gemini omits every count that is zero, so a missing cache field is a miss."""
    prompt = u.promptTokenCount or u.prompt_token_count or u.total_input_tokens or 0
    read = u.cachedContentTokenCount or u.cached_content_token_count or u.total_cached_tokens or 0
    tools = u.toolUsePromptTokenCount or u.tool_use_prompt_token_count or u.total_tool_use_tokens
    answer = u.candidatesTokenCount or u.candidates_token_count or u.total_output_tokens or 0
    thoughts = u.thoughtsTokenCount or u.thoughts_token_count or u.total_thought_tokens or 0
    if not (prompt or answer or thoughts):
        raise BadInput(
            "usage: no input count (input_tokens, prompt_tokens, promptTokenCount or inputTokens)"
        )
    return count_inclusive(prompt + (tools or 0), read=read, written=0, output=answer + thoughts)


def _count_bedrock(u: ProviderUsage) -> TokenCounts:
    split = None
    if u.cacheDetails:
        long = sum(write.input_tokens for write in u.cacheDetails if write.ttl.endswith("h"))
        short = sum(write.input_tokens for write in u.cacheDetails) - long
        split = WritesByLifetime(ephemeral_5m_input_tokens=short, ephemeral_1h_input_tokens=long)
    return count_exclusive(
        u.inputTokens or 0,
        read=u.cacheReadInputTokens,
        written=u.cacheWriteInputTokens,
        output=u.outputTokens or 0,
        split=split,
    )


def _count_own(u: ProviderUsage) -> TokenCounts:
    read = pick_count(u.read_tokens, u.cache_read_tokens)
    written = u.cache_write_tokens or u.write_tokens
    total, output = u.uncached_tokens or 0, u.output_tokens or 0
    return count_exclusive(total, read=read, written=written, output=output, split=u.cache_creation)


def pick_count(*counts: int | None) -> int | None:
    """Pick one count that has several names. Gateways repeat it, or put zero under the others."""
    for value in counts:
        if value:
            return value
    return 0 if 0 in counts else None
