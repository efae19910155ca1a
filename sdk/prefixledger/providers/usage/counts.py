"""Converts each provider's `usage` to disjoint token counts. Its fields identify the provider."""

import re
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
NO_COUNTS = (None, None, None, None)
UNCLEAR_INPUT = (
    "these names do not say whether it includes cached tokens; "
    "call it prompt_tokens if it does, or uncached_tokens if it does not"
)
# These models count thinking as output, so only the cache can be missing from their counts.
THINKS_IN_OUTPUT = re.compile("claude|nova", re.IGNORECASE)


def count_usage(usage: ProviderUsage, model: str = "") -> TokenCounts:
    """Return the disjoint counts, whichever provider's format `usage` has."""
    count: Callable[[ProviderUsage, str], TokenCounts]
    if usage.prompt_tokens is not None:
        count = _count_chat
    elif usage.uncached_tokens is not None:
        count = _count_own
    elif usage.input_tokens is None:
        count = _count_gemini if usage.inputTokens is None else _count_camel_case
    elif (
        usage.input_tokens_details is not None
        or usage.cached_tokens is not None
        or usage.cached_input_tokens is not None
    ):
        count = _count_responses
    else:
        count = _count_anthropic if usage.input_token_details is None else _count_langchain
    return count(usage, model)


def count_exclusive(
    total: int,
    *,
    read: int | None,
    written: int | None,
    output: int,
    split: WritesByLifetime | None = None,
) -> TokenCounts:
    """Count usage whose `total` excludes cached tokens. None means that a field was absent."""
    if split is None:
        reported = read is not None or written is not None
        return TokenCounts(total, read or 0, written or 0, output, 0, reported)
    long = split.long()
    return TokenCounts(
        total, read or 0, max(written or 0, split.short() + long), output, long, True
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
    return reconcile(counts, includes_cache=True)


def reconcile(
    counts: TokenCounts,
    *,
    includes_cache: bool,
    total: int | None = None,
    reasoning: int = 0,
    model: str = "",
) -> TokenCounts:
    """Make `counts` disjoint. On entry, its `uncached` is the input count as it was stated.

    `includes_cache` is what the format means by that count, but gateways do not always keep to it.
    So the stated `total` of input and output decides, where there is one. It also shows whether
    `reasoning` must be added to the output.
    """
    cached = counts.read + counts.written
    left_out = 0 if includes_cache else cached
    if total and total != counts.uncached + left_out + counts.output:
        left_out, thinking = _explain_total(counts, total, left_out, reasoning, model)
        counts.output += thinking
    if left_out != cached:
        rest = counts.uncached + left_out - counts.read
        if rest < 0:
            raise BadInput(
                f"usage: {counts.read} cached tokens exceed the {counts.uncached} input tokens "
                "that should include them"
            )
        if counts.written > rest:
            counts.written, counts.written_long = rest, min(counts.written_long, rest)
        counts.uncached = rest - counts.written
    return counts


def _explain_total(
    counts: TokenCounts, total: int, usual: int, reasoning: int, model: str
) -> tuple[int, int]:
    """Return the cached tokens that the input leaves out, and the thinking that the output does."""
    cached, gap = counts.read + counts.written, total - counts.uncached - counts.output
    for left_out in (usual, 0, cached, counts.written, counts.read):
        if gap - left_out in (0, reasoning) and cached <= counts.uncached + left_out:
            return left_out, gap - left_out
    for uncounted in (0, cached, counts.read):  # Some totals leave the cache out themselves.
        if gap + uncounted in (0, reasoning):
            return usual, gap + uncounted
    may_be_thinking = counts.uncached and not (counts.output and THINKS_IN_OUTPUT.search(model))
    if gap > usual and may_be_thinking:
        return usual, gap - usual
    raise BadInput(
        f"usage: the counts do not add up to the total of {total} tokens: {counts.uncached} input, "
        f"{counts.read} read from the cache, {counts.written} written and {counts.output} output"
    )


def _count_anthropic(u: ProviderUsage, model: str) -> TokenCounts:
    counts = count_pass(u, u.completion_tokens or 0)
    if written := u.cache_write_input_tokens or u.cache_creation_tokens:
        counts.written, counts.reported = max(counts.written, written), True
    if (u.cache_read_tokens, u.read_tokens, u.cache_write_tokens, u.write_tokens) != NO_COUNTS:
        # Zeros are refused too, or else only a log's misses would be counted.
        if u.cache_read_input_tokens is None and not u.total_tokens:
            raise BadInput(UNCLEAR_INPUT, "usage.input_tokens")
        counts.read = counts.read or u.cache_read_tokens or u.read_tokens or 0
        counts.written = counts.written or u.cache_write_tokens or u.write_tokens or 0
        counts.reported = True
    if u.total_tokens:
        return reconcile(counts, includes_cache=False, total=u.total_tokens, model=model)
    return counts


def count_pass(p: schemas.PassUsage, output: int = 0) -> TokenCounts:
    return count_exclusive(
        p.input_tokens or 0,
        read=p.cache_read_input_tokens,
        written=p.cache_creation_input_tokens,
        output=p.output_tokens or output,
        split=p.cache_creation,
    )


def _count_chat(u: ProviderUsage, model: str) -> TokenCounts:
    details = u.prompt_tokens_details
    details = details if isinstance(details, InputDetails) else NO_DETAILS
    output = u.completion_tokens or u.output_tokens or 0
    return _count_openai(u, u.prompt_tokens or 0, details, output, model)


def _count_responses(u: ProviderUsage, model: str) -> TokenCounts:
    if u.cached_input_tokens is not None and not u.total_tokens and "claude" in model:
        raise BadInput(UNCLEAR_INPUT, "usage.input_tokens")
    details, output = u.input_tokens_details or NO_DETAILS, u.output_tokens or u.completion_tokens
    return _count_openai(u, u.input_tokens or 0, details, output or 0, model)


def _count_openai(
    u: ProviderUsage, prompt: int, details: InputDetails, output: int, model: str
) -> TokenCounts:
    read = details.cached_tokens or pick_count(
        details.cached_tokens,
        details.cached_read_tokens,
        u.prompt_cache_hit_tokens,
        u.num_cached_tokens,
        u.cached_tokens,
        u.cached_input_tokens,
        u.cache_read_input_tokens,
        u.cache_read_tokens,
    )
    written = (
        details.cache_creation_tokens
        or u.cache_creation_input_tokens
        or u.cache_write_tokens
        or u.cache_write_input_tokens
        or u.cache_creation_tokens
        or details.cache_creation_input_tokens
        or details.cached_creation_tokens
        or details.cached_write_tokens
        or details.caching_tokens
        or details.cache_write_tokens
    )
    split = details.cache_write_tokens_details or details.cache_creation_token_details
    if requesty := details.caching_token_details:
        split = WritesByLifetime(ephemeral_1h_input_tokens=requesty.caching_1h_tokens)
    counts = count_exclusive(
        prompt, read=read, written=written, output=output, split=split or u.cache_creation
    )
    reasoning = u.completion_tokens_details and u.completion_tokens_details.reasoning_tokens
    total = None if u.prompt_audio_seconds else u.total_tokens  # Mistral's includes the audio.
    reconcile(counts, includes_cache=True, total=total, reasoning=reasoning or 0, model=model)
    # Reads and writes overlap at some providers, but never at Anthropic.
    if counts.written < (u.cache_creation_input_tokens or 0):
        raise BadInput(
            f"the {prompt} input tokens cannot include these, and no total_tokens shows what "
            "they leave out; send Anthropic's own usage, or a total of all tokens",
            "usage.cache_creation_input_tokens",
        )
    return counts


def _count_langchain(u: ProviderUsage, model: str) -> TokenCounts:
    d = u.input_token_details or schemas.LangChainDetails()
    counts = count_exclusive(
        u.input_tokens or 0,
        read=pick_count(d.cache_read, d.priority_cache_read, d.flex_cache_read),
        written=pick_count(d.cache_creation, d.priority_cache_creation, d.flex_cache_creation),
        output=u.output_tokens or 0,
        split=d if d.short() or d.long() else None,
    )
    return reconcile(counts, includes_cache=True, total=u.total_tokens, model=model)


def _count_gemini(u: ProviderUsage, model: str) -> TokenCounts:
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
    counts = count_exclusive(prompt + (tools or 0), read=read, written=0, output=answer + thoughts)
    total = u.totalTokenCount or u.total_token_count or u.total_tokens
    # Where the answer's count already includes the thoughts, the total takes them off again.
    return reconcile(counts, includes_cache=True, total=total, reasoning=-thoughts, model=model)


def _count_camel_case(u: ProviderUsage, model: str) -> TokenCounts:
    """Count Bedrock's usage, whose input leaves the cache out, or the AI SDK's."""
    split = None
    if u.cacheDetails:
        long = sum(write.input_tokens for write in u.cacheDetails if write.ttl.endswith("h"))
        short = sum(write.input_tokens for write in u.cacheDetails) - long
        split = WritesByLifetime(ephemeral_5m_input_tokens=short, ephemeral_1h_input_tokens=long)
    details = u.inputTokenDetails or schemas.AiSdkDetails()
    counts = count_exclusive(
        u.inputTokens or 0,
        read=pick_count(
            u.cacheReadInputTokens,
            u.cacheReadInputTokenCount,
            details.cacheReadTokens,
            u.cachedInputTokens,
        ),
        written=pick_count(
            u.cacheWriteInputTokens,
            u.cacheWriteInputTokenCount,
            u.cacheCreationInputTokens,
            details.cacheWriteTokens,
        ),
        output=u.outputTokens or 0,
        split=split,
    )
    is_version_5 = u.cachedInputTokens is not None and not u.inputTokenDetails
    if (
        is_version_5
        and "claude" in model
        and (u.totalTokens or 0) <= counts.uncached + counts.output
    ):
        raise BadInput(
            "before version 6, the AI SDK leaves Claude's cache out of this count and the total, "
            "unless a gateway has added it; send the result's providerMetadata too",
            "usage.inputTokens",
        )
    includes_cache = is_version_5 or u.inputTokenDetails is not None
    return reconcile(
        counts,
        includes_cache=includes_cache,
        total=u.totalTokens,
        reasoning=u.reasoningTokens or 0,
        model=model,
    )


def _count_own(u: ProviderUsage, _model: str) -> TokenCounts:
    read = pick_count(
        u.read_tokens, u.cache_read_tokens, u.cache_read_input_tokens, u.cached_tokens
    )
    written = (
        u.cache_write_tokens
        or u.write_tokens
        or u.cache_creation_input_tokens
        or u.cache_creation_tokens
    )
    total, output = u.uncached_tokens or 0, u.output_tokens or 0
    return count_exclusive(total, read=read, written=written, output=output, split=u.cache_creation)


def pick_count(*counts: int | None) -> int | None:
    """Pick one count that has several names. Gateways repeat it, or put zero under the others."""
    for value in counts:
        if value:
            return value
    return 0 if 0 in counts else None
