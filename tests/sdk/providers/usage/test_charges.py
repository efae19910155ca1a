"""Refusals, searches and deferred calls, priced as the providers' manuals say."""

import json
from decimal import Decimal

import pytest
from anthropic.types.beta import BetaMessage

from prefixledger.client.events import encode_event, read_labels
from prefixledger.providers.usage import extract_usage
from tests.sdk.prices.test_prices import bill
from tests.support.reading import events, one

OPUS, SONNET = "claude-opus-4-8", "claude-sonnet-4-6"
REFUSED = {"input_tokens": 20_000, "output_tokens": 0}
RESPONSES = {"input_tokens": 0, "input_tokens_details": {"cached_tokens": 0}, "output_tokens": 0}
BILLED = [("bio", True), ("frontier_llm", True), ("reasoning_extraction", True)]
FREE = [("cyber", False), ("general_harms", False), (None, False)]


@pytest.mark.parametrize(("category", "billed"), BILLED + FREE)
@pytest.mark.parametrize("more", [{}, {"iterations": [REFUSED | {"type": "message"}]}])
def test_the_category_decides_whether_an_early_refusal_is_billed(category, billed, more):
    stop = {"stop_reason": "refusal", "stop_details": {"category": category, "explanation": "No."}}
    whole = {"model": OPUS, "usage": REFUSED | more, **stop}
    streamed = {"model": OPUS, "events": [{"usage": REFUSED | more}, {"delta": stop}]}
    assert bill(whole) == bill(streamed) == bill(extract_usage(whole)) == Decimal("0.1") * billed


@pytest.mark.parametrize(("category", "billed"), BILLED[:1] + FREE[:1])
def test_a_model_that_declined_before_a_fallback_is_billed_by_its_category(category, billed):
    hops = [
        REFUSED | {"type": "message", "model": OPUS},
        {"type": "fallback_message", "model": SONNET, "input_tokens": 1000, "output_tokens": 100},
    ]
    block = {"type": "fallback", "trigger": {"type": "refusal", "category": category}}
    usage = {"input_tokens": 1000, "output_tokens": 100, "iterations": hops}
    whole = {"model": SONNET, "usage": usage, "content": [block, {"type": "text", "text": "Hush"}]}
    streamed = {"model": SONNET, "events": [{"content_block": block}, {"usage": usage}]}
    recorded = extract_usage(BetaMessage.model_construct(**whole))
    assert "Hush" not in json.dumps(recorded)
    expected = Decimal("0.0045") + Decimal("0.1") * billed
    assert bill(whole) == bill(streamed) == bill(recorded) == expected


def grounded(model):
    candidates = [{"groundingMetadata": {"webSearchQueries": ["tea", "green tea"]}}]
    usage = {"promptTokenCount": 1}
    return {"model": model, "usageMetadata": usage, "candidates": candidates}


SEARCHED = {"input_tokens": 0, "server_tool_use": {"web_search_requests": 3}}
OUTPUT = [
    {"type": "web_search_call", "action": {"type": "search", "query": "tea"}},
    {"type": "web_search_call", "action": {"type": "open_page"}},
    {"type": "file_search_call"},
]
GPT = {"model": "gpt-5.4", "usage": RESPONSES}
XAI = RESPONSES | {"server_side_tool_usage_details": {"web_search_calls": 2}}
INTERACTION = {
    "total_input_tokens": 1,
    "grounding_tool_count": [{"type": "google_search", "count": 2}],
}


@pytest.mark.parametrize(
    ("record", "usd"),
    [
        ({"model": SONNET, "usage": SEARCHED}, "0.03"),
        ({"model": SONNET, "usage": SEARCHED, "batch": True}, "0.03"),
        ({"model": SONNET, "usage": SEARCHED | {"inference_geo": "us"}}, "0.03"),
        (GPT | {"tool_usage": {"web_search": {"num_requests": 2}}}, "0.02"),
        (GPT | {"output": OUTPUT}, "0.0125"),
        (GPT | {"output": OUTPUT, "tool_usage": {"web_search": {"num_requests": 0}}}, "0.0025"),
        ({"model": "grok-4.3", "usage": XAI}, "0.01"),
        (grounded("gemini-3.5-flash"), "0.028"),
        (grounded("gemini-2.5-flash"), "0.035"),
        ({"model": "gemini-3.5-flash", "usage": INTERACTION}, "0.028"),
    ],
)
def test_each_search_adds_its_fee(record, usd):
    recorded = extract_usage(record)
    assert "tea" not in json.dumps(recorded)
    assert round(bill(record), 4) == round(bill(recorded), 4) == Decimal(usd)


def test_a_call_with_several_passes_pays_for_its_searches_once():
    passes = [{"type": kind, "input_tokens": 5} for kind in ("compaction", "message")]
    found = events({"usage": SEARCHED | {"iterations": passes}})
    assert [event.media for event in found] == ["web_searches=3", ""]


@pytest.mark.parametrize(("window", "usd"), [("soonest", "0.2"), ("2h", "0.14"), ("8h", "0.12")])
def test_a_completion_window_in_the_request_gives_its_discount(window, usd):
    request = {"model": "gpt-6.2-sol", "background_options": {"completion_window": window}}
    response = {"usage": RESPONSES | {"input_tokens": 100_000}, "service_tier": "default"}
    sent = json.loads(encode_event(response, read_labels(request)))
    assert bill(sent | {"time": None}) == Decimal(usd)


def test_geminis_deferred_tier_costs_half():
    call = {"model": "gemini-3.5-flash", "usage": {"total_input_tokens": 100_000}}
    assert bill(call | {"service_tier": "deferred"}) == bill(call) / 2
    off_peak = {"promptTokenCount": 1, "trafficType": "ON_DEMAND_OFFPEAK"}
    assert one({"usageMetadata": off_peak}).tariff == "deferred"
