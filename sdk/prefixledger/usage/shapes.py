"""What the fields of each provider's `usage` mean. They alone decide its shape."""

from collections.abc import Callable
from typing import NamedTuple

from prefixledger.errors import BadInput
from prefixledger.usage.wire import InputDetails, LangChainDetails, Lifetimes, Pass, Usage


class Counts(NamedTuple):
    """Disjoint counts, with the meaning that they have in an `Event`."""

    uncached: int
    read: int
    written: int
    output: int
    written_long: int
    reported: bool


NO_DETAILS = InputDetails()


def count(usage: Usage) -> Counts:
    """The disjoint counts, whichever shape `usage` has."""
    shape: Callable[[Usage], Counts]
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
    total: int,
    *,
    read: int | None,
    written: int | None,
    output: int,
    split: Lifetimes | None = None,
) -> Counts:
    """Counts whose input figure leaves the cache out. None means that a field was not given."""
    short, long = (0, 0) if split is None else (split.short(), split.long())
    return Counts(
        uncached=total,
        read=read or 0,
        written=max(written or 0, short + long),
        output=output,
        written_long=long,
        reported=read is not None or written is not None or split is not None,
    )


def inclusive(
    total: int,
    *,
    read: int | None,
    written: int | None,
    output: int,
    split: Lifetimes | None = None,
) -> Counts:
    """Counts whose input figure includes the cache. Where the parts exceed it, the reads stay."""
    given = exclusive(total, read=read, written=written, output=output, split=split)
    rest = total - given.read
    if rest < 0:
        raise BadInput(
            f"usage: {read} cached tokens exceed the {total} input tokens that should include them"
        )
    written = min(given.written, rest)
    return Counts(
        uncached=rest - written,
        read=given.read,
        written=written,
        output=output,
        written_long=min(given.written_long, rest),
        reported=given.reported,
    )


def _anthropic(u: Usage) -> Counts:
    # Zeros are refused too, or else only a log's misses would be counted.
    if u.cache_read_input_tokens is None and (
        either(u.cache_read_tokens, u.cache_write_tokens, u.read_tokens, u.write_tokens) is not None
    ):
        raise BadInput(
            "usage.input_tokens: these names do not say whether it includes cached tokens; "
            "call it prompt_tokens if it does, or uncached_tokens if it does not"
        )
    return count_pass(u, u.completion_tokens or 0)


def count_pass(p: Pass, output: int = 0) -> Counts:
    return exclusive(
        p.input_tokens or 0,
        read=p.cache_read_input_tokens,
        written=p.cache_creation_input_tokens,
        output=p.output_tokens or output,
        split=p.cache_creation,
    )


def _chat(u: Usage) -> Counts:
    prompt, output = u.prompt_tokens or 0, u.completion_tokens or u.output_tokens or 0
    reasoning = u.completion_tokens_details and u.completion_tokens_details.reasoning_tokens
    if reasoning and u.total_tokens == prompt + output + reasoning:
        output += reasoning  # The total shows that this provider counts reasoning separately.
    details = u.prompt_tokens_details
    return _openai(u, prompt, details if isinstance(details, InputDetails) else NO_DETAILS, output)


def _responses(u: Usage) -> Counts:
    details = u.input_tokens_details or NO_DETAILS
    return _openai(u, u.input_tokens or 0, details, u.output_tokens or u.completion_tokens or 0)


def _openai(u: Usage, total: int, details: InputDetails, output: int) -> Counts:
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
    return inclusive(
        total, read=read, written=written, output=output, split=split or u.cache_creation
    )


def _langchain(u: Usage) -> Counts:
    details = u.input_token_details or LangChainDetails()
    read = either(details.cache_read, details.priority_cache_read, details.flex_cache_read)
    split = details if details.short() or details.long() else None
    return inclusive(
        u.input_tokens or 0,
        read=read,
        written=details.cache_creation,
        output=u.output_tokens or 0,
        split=split,
    )


def _gemini(u: Usage) -> Counts:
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
    return inclusive(prompt + (tools or 0), read=read, written=0, output=answer + thoughts)


def _bedrock(u: Usage) -> Counts:
    split = None
    if u.cacheDetails:
        long = sum(write.input_tokens for write in u.cacheDetails if write.ttl.endswith("h"))
        short = sum(write.input_tokens for write in u.cacheDetails) - long
        split = Lifetimes(ephemeral_5m_input_tokens=short, ephemeral_1h_input_tokens=long)
    return exclusive(
        u.inputTokens or 0,
        read=u.cacheReadInputTokens,
        written=u.cacheWriteInputTokens,
        output=u.outputTokens or 0,
        split=split,
    )


def _own(u: Usage) -> Counts:
    read = either(u.read_tokens, u.cache_read_tokens)
    written = u.cache_write_tokens or u.write_tokens
    return exclusive(
        u.uncached_tokens or 0,
        read=read,
        written=written,
        output=u.output_tokens or 0,
        split=u.cache_creation,
    )


def either(*names: int | None) -> int | None:
    """One count under several names: gateways repeat it, or leave a zero under the others."""
    for value in names:
        if value:
            return value
    return 0 if 0 in names else None
