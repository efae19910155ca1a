"""What the fields of each provider's `usage` mean. They alone decide its shape."""

from collections.abc import Callable
from typing import NamedTuple

from prefixledger.errors import BadInput
from prefixledger.usage.wire import InputDetails, LangChainDetails, Lifetimes, Pass, Usage


class Counts(NamedTuple):
    """Disjoint counts, in the order and with the meaning that they have in an `Event`."""

    uncached: int
    read: int
    written: int
    output: int
    written_long: int
    reported: bool


# A plain tuple is several times quicker to make than a named one.
RawCounts = tuple[int, int, int, int, int, bool]


NO_DETAILS = InputDetails()


def count(usage: Usage) -> RawCounts:
    """The disjoint counts, whichever shape `usage` has."""
    shape: Callable[[Usage], RawCounts]
    if usage.prompt_tokens is not None:
        shape = _chat
    elif usage.uncached_tokens is not None:
        shape = _own
    elif usage.input_tokens is None:
        shape = _gemini if usage.inputTokens is None else _bedrock
    elif usage.input_tokens_details is not None or usage.cached_tokens is not None:
        shape = _responses
    else:
        shape = _anthropic if usage.input_token_details is None else _langchain
    return shape(usage)


def exclusive(
    uncached: int, read: int | None, written: int | None, output: int, split: Lifetimes | None
) -> RawCounts:
    """Counts whose input figure leaves the cache out. None means that a field was not given."""
    if split is None:
        return uncached, read or 0, written or 0, output, 0, read is not None or written is not None
    long = split.long()
    return uncached, read or 0, max(written or 0, split.short() + long), output, long, True


def inclusive(
    total: int, read: int | None, written: int | None, output: int, split: Lifetimes | None
) -> RawCounts:
    """Counts whose input figure includes the cache. Where the parts exceed it, the reads stay."""
    _, read, written, _, long, reported = exclusive(total, read, written, output, split)
    rest = total - read
    if rest < 0:
        raise BadInput(
            f"usage: {read} cached tokens exceed the {total} input tokens that should include them"
        )
    if written > rest:
        written, long = rest, min(long, rest)
    return rest - written, read, written, output, long, reported


def _anthropic(u: Usage) -> RawCounts:
    # Zeros are refused too, or else only a log's misses would be counted.
    if u.cache_read_input_tokens is None and (
        either(u.cache_read_tokens, u.cache_write_tokens, u.read_tokens, u.write_tokens) is not None
    ):
        raise BadInput(
            "usage.input_tokens: these names do not say whether it includes cached tokens; "
            "call it prompt_tokens if it does, or uncached_tokens if it does not"
        )
    return count_pass(u, u.completion_tokens or 0)


def count_pass(p: Pass, output: int = 0) -> RawCounts:
    read, written = p.cache_read_input_tokens, p.cache_creation_input_tokens
    output = p.output_tokens or output
    return exclusive(p.input_tokens or 0, read, written, output, p.cache_creation)


def _chat(u: Usage) -> RawCounts:
    prompt, output = u.prompt_tokens or 0, u.completion_tokens or u.output_tokens or 0
    reasoning = u.completion_tokens_details and u.completion_tokens_details.reasoning_tokens
    if reasoning and u.total_tokens == prompt + output + reasoning:
        output += reasoning  # The total shows that this provider counts reasoning separately.
    details = u.prompt_tokens_details
    return _openai(u, prompt, details if isinstance(details, InputDetails) else NO_DETAILS, output)


def _responses(u: Usage) -> RawCounts:
    details = u.input_tokens_details or NO_DETAILS
    return _openai(u, u.input_tokens or 0, details, u.output_tokens or u.completion_tokens or 0)


def _openai(u: Usage, total: int, details: InputDetails, output: int) -> RawCounts:
    read = either(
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
    return inclusive(total, read, written, output, split or u.cache_creation)


def _langchain(u: Usage) -> RawCounts:
    details = u.input_token_details or LangChainDetails()
    read = either(details.cache_read, details.priority_cache_read, details.flex_cache_read)
    split = details if details.short() or details.long() else None
    return inclusive(u.input_tokens or 0, read, details.cache_creation, u.output_tokens or 0, split)


def _gemini(u: Usage) -> RawCounts:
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
    return inclusive(prompt + (tools or 0), read, 0, answer + thoughts, None)


def _bedrock(u: Usage) -> RawCounts:
    split = None
    if u.cacheDetails:
        long = sum(write.input_tokens for write in u.cacheDetails if write.ttl.endswith("h"))
        split = Lifetimes(sum(write.input_tokens for write in u.cacheDetails) - long, long)
    read, written = u.cacheReadInputTokens, u.cacheWriteInputTokens
    return exclusive(u.inputTokens or 0, read, written, u.outputTokens or 0, split)


def _own(u: Usage) -> RawCounts:
    read = either(u.read_tokens, u.cache_read_tokens)
    written = u.cache_write_tokens or u.write_tokens
    return exclusive(u.uncached_tokens or 0, read, written, u.output_tokens or 0, u.cache_creation)


def either(*names: int | None) -> int | None:
    """One count under several names: gateways repeat it, or leave a zero under the others."""
    for value in names:
        if value:
            return value
    return 0 if 0 in names else None
