import pytest

from tests.strict_provider import turns
from tests.strict_provider.examples import (
    CHAT,
    CLAUDE,
    CONVERSE,
    GEMINI,
    MARKER,
    RESPONSES,
    SYSTEM,
    make_request,
    talk,
)

OPUS = "claude-opus-5-5"


def read(strict, api, request, **more):
    strict.send(api, request, **more)
    return strict.calls[-1].read_tokens


def ask(api, model, text, **changes):
    return make_request(api, model, [turns.user_message(api, text)], **changes)


def count_usage(api, response):
    """Return the total, read and written tokens that a response reports."""
    if api == CLAUDE:
        usage = response.usage
        cached = usage.cache_read_input_tokens, usage.cache_creation.ephemeral_5m_input_tokens
        return usage.input_tokens + sum(cached), *cached
    if api == CONVERSE:
        usage = response["usage"]
        cached = usage["cacheReadInputTokens"], usage["cacheWriteInputTokens"]
        return usage["inputTokens"] + sum(cached), *cached
    if api == GEMINI:
        usage = response.usage_metadata
        return usage.prompt_token_count, usage.cached_content_token_count or 0, 0
    name = "prompt_tokens" if api == CHAT else "input_tokens"
    details = getattr(response.usage, f"{name}_details")
    return getattr(response.usage, name), details.cached_tokens, details.cache_write_tokens or 0


@pytest.mark.parametrize(
    ("api", "model", "seconds"),
    [
        (CLAUDE, OPUS, 300),
        (CONVERSE, f"us.anthropic.{OPUS}", 300),
        (CONVERSE, "amazon.nova-pro-v1:0", 300),
        (RESPONSES, "gpt-6-sol", 1800),
        (RESPONSES, "gpt-5.5", 86_400),
        (CHAT, "gpt-5.4", 300),
        (CHAT, "deepseek-chat", 43_200),
        (CHAT, "a-model-of-our-own", 300),
        (GEMINI, "gemini-3.8-flash", 300),
    ],
)
def test_an_entry_is_reported_renewed_by_reads_and_expires(strict, api, model, seconds):
    for wait in (0, seconds - 60, seconds - 60, seconds + 1):
        strict.advance(wait)
        usage = count_usage(api, strict.send(api, make_request(api, model)))
        call = strict.calls[-1]
        assert usage == (call.input_tokens, call.read_tokens, call.written_tokens)

    assert [call.read_tokens > 4000 for call in strict.calls] == [False, True, True, False]


@pytest.mark.parametrize(("model", "is_cached"), [(OPUS, True), ("claude-haiku-4-5", False)])
def test_a_prefix_under_the_models_minimum_is_not_cached(strict, model, is_cached):
    strict.send(CLAUDE, make_request(CLAUDE, model, system=SYSTEM[:4000]))

    assert bool(strict.calls[0].written_tokens) == is_cached


@pytest.mark.parametrize(
    ("api", "model", "tokens"),
    [(CLAUDE, OPUS, 0), (RESPONSES, "gpt-6-sol", 0), (CHAT, "gpt-5.5", 4096), (CHAT, "o3", 5120)],
)
def test_only_step_caches_give_credit_for_part_of_a_block(strict, api, model, tokens):
    strict.send(api, make_request(api, model))

    assert read(strict, api, make_request(api, model, system=SYSTEM + "Be kind.")) == tokens


@pytest.mark.parametrize(("added", "is_found"), [(19, True), (20, False)])
def test_claude_looks_back_twenty_positions(strict, added, is_found):
    strict.send(CLAUDE, make_request(CLAUDE, OPUS))
    history = [turns.user_message(CLAUDE, "More.")] * added

    assert (
        bool(read(strict, CLAUDE, make_request(CLAUDE, OPUS, history, marked=False), **MARKER))
        == is_found
    )


def test_a_new_tool_choice_voids_claudes_messages_but_not_its_system_text(strict):
    request = ask(CLAUDE, OPUS, "Hello. " * 100) | MARKER
    strict.send(CLAUDE, request)

    assert (
        0
        < read(strict, CLAUDE, request, tool_choice={"type": "none"})
        < read(strict, CLAUDE, request)
    )


@pytest.mark.parametrize(
    ("api", "model", "more"), [(CLAUDE, OPUS, MARKER), (RESPONSES, "gpt-6.2-sol", {})]
)
def test_each_call_of_a_conversation_reads_the_whole_call_before_it(strict, api, model, more):
    talk(strict, api, model, "Hello.", "Where is my order?", "Thanks.", **more)

    totals = [call.input_tokens for call in strict.calls]
    assert [call.read_tokens for call in strict.calls] == [0, *totals[:-1]]


def test_gpt_reads_a_fixed_prefix_only_if_it_has_a_breakpoint(strict):
    marked = [
        {"type": "input_text", "text": SYSTEM, "prompt_cache_breakpoint": {"mode": "explicit"}}
    ]
    for text, system in [("A", SYSTEM), ("B", SYSTEM), ("C", marked), ("D", marked)]:
        strict.send(RESPONSES, ask(RESPONSES, "gpt-6-sol", text, system=system))
    strict.send(RESPONSES, ask(RESPONSES, "gpt-6-sol", "D", system=marked), prompt_cache_key="new")

    assert [bool(call.read_tokens) for call in strict.calls] == [False, False, False, True, False]


@pytest.mark.parametrize(("model", "is_cached"), [("gpt-6-sol", True), ("gpt-6.2-sol", False)])
def test_the_newest_gpt_models_do_not_cache_instructions(strict, model, is_cached):
    request = {"model": model, "instructions": SYSTEM, "input": "Hello."}
    strict.send(RESPONSES, request)

    assert bool(read(strict, RESPONSES, request)) == is_cached


def test_deepseek_stores_a_prefix_once_two_requests_have_shared_it(strict):
    reads = [read(strict, CHAT, ask(CHAT, "deepseek-chat", text)) for text in "ABC"]

    assert [bool(tokens) for tokens in reads] == [False, False, True]


@pytest.mark.parametrize("api", [CLAUDE, CHAT])
def test_an_alias_caches_as_its_model_does(strict, api):
    strict.aliases["support"] = OPUS
    system = [{"type": "text", "text": SYSTEM, **MARKER}] if api == CHAT else SYSTEM
    first, second = (strict.send(api, ask(api, "support", text, system=system)) for text in "AB")

    assert strict.calls[1].read_tokens == strict.calls[0].written_tokens > 0
    assert first.id != second.id
