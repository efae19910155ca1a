import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from prefixledger.errors import BadInput
from prefixledger.providers.usage import extract_usage
from tests.support.reading import counts, events, one, read, refusal

SPLIT = {"ephemeral_5m_input_tokens": 2000, "ephemeral_1h_input_tokens": 1000}
CHAT = {"prompt_tokens": 10_000, "completion_tokens": 50}
RESPONSES = {"input_tokens": 10_000, "output_tokens": 50}
ANTHROPIC = {"input_tokens": 1000, "cache_read_input_tokens": 6000, "output_tokens": 50}

# One call, in the words of each provider that reports writes by lifetime.
WITH_WRITES = {
    "anthropic": ANTHROPIC | {"cache_creation_input_tokens": 3000, "cache_creation": SPLIT},
    "anthropic, split alone": ANTHROPIC | {"cache_creation": SPLIT},
    "responses": RESPONSES | {"input_tokens_details": {
        "cached_tokens": 6000, "cache_write_tokens": 3000,
        "cache_write_tokens_details": {"ttl_30m_tokens": 2000, "ttl_12h_tokens": 1000},
    }},
    "litellm": CHAT | {
        "cache_read_input_tokens": 6000, "cache_creation_input_tokens": 3000,
        "prompt_tokens_details": {
            "cached_tokens": 6000, "cache_creation_tokens": 3000,
            "cache_creation_token_details": SPLIT,
        },
    },
    "bedrock": {
        "inputTokens": 1000, "cacheReadInputTokens": 6000, "cacheWriteInputTokens": 3000,
        "cacheDetails": [{"ttl": "1h", "inputTokens": 1000}, {"ttl": "5m", "inputTokens": 2000}],
        "outputTokens": 50,
    },
    "langchain": RESPONSES | {
        "input_token_details": {"cache_read": 6000, "cache_creation": 0, **SPLIT},
    },
}  # fmt: skip
READS_ONLY = {
    "chat": CHAT | {"prompt_tokens_details": {"cached_tokens": 6000}},
    "chat with reasoning apart": {
        "prompt_tokens": 10_000, "completion_tokens": 20, "total_tokens": 10_050,
        "completion_tokens_details": {"reasoning_tokens": 30}, "cached_tokens": 6000,
    },
    "deepseek": CHAT | {"prompt_cache_hit_tokens": 6000, "prompt_cache_miss_tokens": 4000},
    "deepseek, twice": CHAT | {
        "prompt_cache_hit_tokens": 6000, "prompt_tokens_details": {"cached_tokens": 6000},
    },
    "mistral": CHAT | {"num_cached_tokens": 6000},
    "gemini": {
        "promptTokenCount": 9000, "toolUsePromptTokenCount": 1000, "cachedContentTokenCount": 6000,
        "candidatesTokenCount": 20, "thoughtsTokenCount": 30,
    },
    "gemini sdk": {
        "prompt_token_count": 10_000, "cached_content_token_count": 6000,
        "candidates_token_count": 50, "thoughts_token_count": None,
    },
    "gemini interactions": {
        "total_input_tokens": 10_000, "total_cached_tokens": 6000,
        "total_output_tokens": 20, "total_thought_tokens": 30,
    },
    "nova": {"inputTokens": 4000, "cacheReadInputTokenCount": 6000, "outputTokens": 50},
    "ours": {"uncached_tokens": 4000, "read_tokens": 6000, "output_tokens": 50},
}  # fmt: skip


@pytest.mark.parametrize("shape", WITH_WRITES)
def test_shapes_with_writes_give_the_same_disjoint_counts(shape):
    assert counts(one({"usage": WITH_WRITES[shape]})) == (1000, 6000, 3000, 1000, 50)


@pytest.mark.parametrize("shape", READS_ONLY)
def test_shapes_without_writes_give_the_same_disjoint_counts(shape):
    assert counts(one({"usage": READS_ONLY[shape]})) == (4000, 6000, 0, 0, 50)


def test_the_provider_does_not_decide_the_shape():
    event = one({"provider": "anthropic", "usage": READS_ONLY["chat"]})
    assert (event.uncached, event.read) == (4000, 6000)


def test_reads_beyond_the_input_are_right_for_anthropic_and_refused_for_openai():
    anthropic = {"input_tokens": 400, "cache_read_input_tokens": 9600}
    assert counts(one({"usage": anthropic})) == (400, 9600, 0, 0, 0)
    openai = {"prompt_tokens": 400, "prompt_tokens_details": {"cached_tokens": 9600}}
    assert "9600 cached tokens exceed the 400" in refusal({"usage": openai})


@given(st.integers(0, 9999), st.integers(0, 9999), st.integers(0, 9999))
def test_an_inclusive_input_keeps_its_total_and_its_reads(rest, cached, written):
    details = {"cached_tokens": cached, "cache_write_tokens": written}
    event = one({"usage": {"prompt_tokens": rest + cached, "prompt_tokens_details": details}})
    assert (event.read, event.written) == (cached, min(written, rest))
    assert event.uncached == rest - event.written


@pytest.mark.parametrize(
    ("usage", "reported"),
    [
        (CHAT, False),
        (CHAT | {"prompt_tokens_details": None}, False),
        (CHAT | {"prompt_tokens_details": {"cached_tokens": 0}}, True),
        (RESPONSES | {"cache_read_input_tokens": None}, False),
        (RESPONSES | {"cache_read_input_tokens": 0}, True),
        ({"inputTokens": 5}, False),
        ({"promptTokenCount": 5}, True),
    ],
)
def test_a_missing_cache_field_is_not_a_zero_except_at_gemini(usage, reported):
    assert one({"usage": usage}).reported is reported


@pytest.mark.parametrize("n", [0, 5])
def test_names_that_do_not_say_what_the_input_includes_are_refused(n):
    assert "prompt_tokens if it does" in refusal({"usage": RESPONSES | {"cache_read_tokens": n}})


NAMINGS = [
    (
        "input_tokens",
        "cache_read_input_tokens",
        "cache_creation_input_tokens",
        "output_tokens",
        "total_tokens",
    ),
    ("input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens", "total_tokens"),
    (
        "input_tokens",
        "cached_input_tokens",
        "cache_write_input_tokens",
        "output_tokens",
        "total_tokens",
    ),
    (
        "prompt_tokens",
        "cached_tokens",
        "cache_creation_input_tokens",
        "completion_tokens",
        "total_tokens",
    ),
    ("inputTokens", "cacheReadInputTokens", "cacheWriteInputTokens", "outputTokens", "totalTokens"),
    ("input", "cacheRead", "cacheWrite", "output", "totalTokens"),
]
SIZES = st.integers(0, 3) | st.integers(0, 99_999)


@given(
    st.sampled_from(NAMINGS), st.tuples(SIZES, SIZES, SIZES, SIZES), st.booleans(), st.booleans()
)
def test_a_total_decides_what_the_input_includes(names, sizes, with_reads, with_writes):
    uncached, cached, written, output = sizes[0] + 1, *sizes[1:]
    stated = uncached + cached * with_reads + written * with_writes
    total = uncached + cached + written + output
    usage = dict(zip(names, (stated, cached, written, output, total), strict=True))
    assert counts(one({"usage": usage})) == (uncached, cached, written, 0, output)


@pytest.mark.parametrize(
    ("usage", "expected"),
    [
        (ANTHROPIC | {"total_tokens": 1050}, (1000, 6000, 0, 0, 50)),
        (CHAT | {"cached_tokens": 6000, "total_tokens": 4050}, (4000, 6000, 0, 0, 50)),
        (CHAT | {"cached_tokens": 6000, "total_tokens": 10_080}, (4000, 6000, 0, 0, 80)),
        (CHAT | {"total_tokens": 0}, (10_000, 0, 0, 0, 50)),
        (CHAT | {"total_tokens": 10_425, "prompt_audio_seconds": 3}, (10_000, 0, 0, 0, 50)),
        (
            {
                "promptTokenCount": 9,
                "candidatesTokenCount": 5,
                "thoughtsTokenCount": 3,
                "totalTokenCount": 14,
            },
            (9, 0, 0, 0, 5),
        ),
    ],
    ids=["cache left out", "cache taken off", "thinking", "no total", "audio", "thoughts twice"],
)
def test_totals_that_mean_something_else_bend_no_count(usage, expected):
    assert counts(one({"usage": usage})) == expected


@pytest.mark.parametrize(
    ("record", "reason"),
    [
        ({"usage": {"input": None, "output": 50, "total": 2050}}, "do not add up"),
        ({"usage": CHAT | {"total_tokens": 500}}, "do not add up to the total of 500"),
        ({"model": "claude-sonnet-4-6", "usage": CHAT | {"total_tokens": 18_050}}, "do not add up"),
        ({"usage": CHAT | {"cache_creation_input_tokens": 12_000}}, "cannot include these"),
    ],
)
def test_counts_that_do_not_add_up_are_refused(record, reason):
    assert reason in refusal(record)


@pytest.mark.parametrize(
    ("more", "name"),
    [
        ({"usage": CHAT | {"kvCacheTokens": 6000}}, "usage.kvCacheTokens"),
        ({"usage": CHAT | {"cached_tokens": 0, "cache_hits": "6000"}}, "usage.cache_hits"),
        ({"usage": CHAT | {"cache": {"write": 0, "read": 6000}}}, "usage.cache.read"),
        (
            {"usage": CHAT | {"prompt_tokens_details": {"CACHED": 6}}},
            "usage.prompt_tokens_details.CACHED",
        ),
        ({"tokens_cached": 6000}, "tokens_cached"),
        ({"timings": {"cache_n": 6000}}, "timings.cache_n"),
        (
            {"providerMetadata": {"anthropic": {"cacheCreationInputTokens": 9}}},
            "providerMetadata.anthropic.cacheCreationInputTokens",
        ),
        ({"usage": None, "response": {"usage": CHAT | {"from_cache": 6000}}}, "usage.from_cache"),
    ],
)
def test_cached_tokens_under_an_unknown_name_are_never_priced_as_uncached(more, name):
    record = {"usage": CHAT} | more
    assert refusal(record).startswith(f"{name}: this seems to count cached tokens")
    with pytest.raises(BadInput, match=name):
        extract_usage(record)


@pytest.mark.parametrize(
    "more",
    [
        {"usage": CHAT | {"cached_tokens": 6000, "cached_video_tokens": 7, "total_tokens": 10_050}},
        {"usage": CHAT | {"kv_cache_tokens": 0, "new_tokens": 7}},
        {"usage": CHAT | {"prompt_cache_miss_tokens": 10_000, "noCacheTokens": 10_000}},
        {"usage": CHAT | {"cache_write_cost": 2, "cache_ttl": 300, "cache_hit": True}},
        {"cache_scope": "1", "prompt_cache_key": "42", "metadata": {"cache_version": 3}},
        {"diagnostics": {"cache_miss_reason": {"cache_missed_input_tokens": 9000}}},
        {"input": {"cached_tokens": 5}, "content": [{"input": {"cached_tokens": 5}}]},
    ],
)
def test_other_new_fields_refuse_nothing(more):
    assert one({"usage": CHAT} | more).output == 50


def a_pass(kind, tokens, output, **more):
    return {"type": kind, "input_tokens": tokens, "output_tokens": output, **more}


def test_compaction_and_advisor_passes_are_billed_beside_the_call():
    iterations = [
        a_pass("compaction", 60_000, 1000),
        a_pass("message", 200, 20),
        a_pass("advisor_message", 700, 7, model="advisor"),
        a_pass("message", 300, 30),
    ]
    usage = {"input_tokens": 500, "output_tokens": 50, "iterations": iterations}
    assert [
        (e.id, e.model, e.uncached, e.output, e.extra) for e in events({"id": "r", "usage": usage})
    ] == [
        ("r", "m", 500, 50, False),
        ("r#1", "m", 60_000, 1000, True),
        ("r#3", "advisor", 700, 7, True),
    ]


def test_a_refusal_before_any_output_is_not_billed():
    assert one({"stop_reason": "refusal", "usage": {"input_tokens": 9}}).tariff == "unbilled"
    assert one({"stop_reason": "refusal", "usage": RESPONSES}).tariff == ""
    hops = [a_pass("message", 9, 0, model="first"), a_pass("fallback_message", 9, 4, model="m")]
    served, declined = events({"usage": {"input_tokens": 9, "iterations": hops}})
    assert (served.model, served.tariff, served.output) == ("m", "", 4)
    assert (declined.model, declined.tariff) == ("first", "unbilled")


@pytest.mark.parametrize(
    ("body", "usage", "tariff"),
    [
        ({}, {"service_tier": "standard", "inference_geo": "global"}, ""),
        ({}, {"service_tier": "batch", "inference_geo": "us"}, "batch us"),
        ({}, {"speed": "fast"}, "fast"),
        ({}, {"trafficType": "ON_DEMAND_FLEX"}, "flex"),
        ({"service_tier": "priority"}, {}, "priority"),
        ({"serviceTier": {"type": "flex"}}, {}, "flex"),
    ],
)
def test_settings_that_change_the_price_become_the_tariff(body, usage, tariff):
    assert one(body | {"usage": RESPONSES | usage}).tariff == tariff


@pytest.mark.parametrize(
    "diagnosis",
    [
        {"diagnostics": {"cache_miss_reason": {"type": "tools_changed"}}},
        {"prompt_cache_diagnostics": {"type": "cache_miss", "reason": "tools_changed"}},
    ],
)
def test_the_providers_own_reason_for_a_miss_is_kept(diagnosis):
    assert one(diagnosis | {"usage": RESPONSES}).miss_reason == "tools_changed"


def test_every_recorded_response_and_stream_is_read_to_its_providers_total(shared_data):
    totals = 0
    for path in [*shared_data.glob("usage/*"), *shared_data.glob("streams/*")]:
        bodies = [json.loads(line) for line in path.read_text().splitlines()]
        parsed = read(path.read_bytes())
        calls = [event for _, event in parsed.events if not event.extra]
        assert parsed.rejected == []
        for body, call in zip(bodies, calls, strict=True):
            last = body.get("events", [body])[-1]
            usage = last.get("response", last).get("usage") or last.get("usageMetadata", {})
            total = (
                usage.get("total_tokens")
                or usage.get("totalTokens")
                or usage.get("totalTokenCount")
            )
            if total and "prompt_audio_seconds" not in usage:
                assert call.uncached + call.read + call.written + call.output == total, body
                totals += 1
    assert totals > 700


@pytest.mark.parametrize(
    ("details", "long"),
    [
        ({"cached_tokens": 8000, "cache_creation_input_tokens": 1000}, 0),
        ({"cached_tokens": 8000, "cached_creation_tokens": 1000}, 0),
        ({"cached_read_tokens": 8000, "cached_write_tokens": 1000}, 0),
        ({"cached_tokens": 8000, "caching_tokens": 1000, "caching_token_details": {}}, 0),
        (
            {
                "cached_tokens": 8000,
                "caching_tokens": 1000,
                "caching_token_details": {"caching_5m_tokens": 400, "caching_1h_tokens": 600},
            },
            600,
        ),
    ],
)
def test_gateways_names_for_writes_are_read(details, long):
    usage = {"prompt_tokens": 10_000, "completion_tokens": 100, "prompt_tokens_details": details}
    assert counts(one({"usage": usage})) == (1000, 8000, 1000, long, 100)


@pytest.mark.parametrize(
    "usage",
    [
        {"inputTokens": 1000, "cacheReadInputTokens": 8000, "cacheCreationInputTokens": 1000},
        {"input_tokens": 1000, "cache_read_input_tokens": 8000, "cache_creation_tokens": 1000},
        {"prompt_tokens": 10_000, "cache_read_tokens": 8000, "cache_creation_tokens": 1000},
    ],
)
def test_other_spellings_of_anthropics_writes_are_read(usage):
    assert counts(one({"usage": usage})) == (1000, 8000, 1000, 0, 0)


@pytest.mark.parametrize("name", ["cache_breakpoints", "cacheable_tokens", "redis_cache_hits"])
def test_a_new_field_does_not_refuse_the_misses_of_a_feed_and_keep_its_hits(name):
    usage = {"prompt_tokens": 100, "prompt_tokens_details": {"cached_tokens": 0, name: 2}}
    assert counts(one({"usage": usage})) == (100, 0, 0, 0, 0)


def test_a_count_of_zero_does_not_excuse_cached_tokens_under_another_name():
    usage = {"prompt_tokens": 100, "cached_tokens": 0, "kv_cache_tokens": 80}
    assert refusal({"usage": usage}).startswith("usage.kv_cache_tokens: this seems")
