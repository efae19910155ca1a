import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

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
