import json
import subprocess
import sys
from datetime import UTC, datetime
from decimal import Decimal

import genai_prices
import pytest
from genai_prices.data import providers

from prefixledger.prices import ListPrice, RateCard, cost, get_tariff_factor, price_of
from tests.support.reading import events

TODAY = datetime(2027, 1, 2, 12, tzinfo=UTC)
EARLIER = datetime(2025, 11, 6, 12, tzinfo=UTC)
CARD = RateCard(*map(Decimal, ("2", "0.2", "2.5", "4", "10")))


def rates(model, provider="", tariff="", at=TODAY, tokens=0):
    return [float(rate) for rate in price_of(model, provider, tariff, at).rates(tokens)]


def bill(record, card=None, at=TODAY):
    total = 0
    for e in events(record):
        price = ListPrice((card,)) if card else price_of(e.model, e.provider, e.tariff, at)
        size = e.uncached + e.read + e.written
        kinds = ("uncached", "read", "written", "written_long", "output")
        total += cost(price.rates(size), **{kind: getattr(e, kind) for kind in kinds})
        media = price.surcharge(e.media, size)
        total += media.input + media.output
    return total


COMPACTED = [
    {"type": "compaction", "input_tokens": 60_000, "output_tokens": 1000},
    {"type": "message", "input_tokens": 500, "output_tokens": 50},
]
SPLIT = {"ephemeral_5m_input_tokens": 2000, "ephemeral_1h_input_tokens": 8000}
DETAILS = {"cached_tokens": 6000, "cache_write_tokens": 3000}


@pytest.mark.parametrize(
    ("usage", "usd"),
    [
        ({"prompt_tokens": 10_000, "prompt_tokens_details": DETAILS}, "0.0107"),
        ({"input_tokens": 400, "cache_read_input_tokens": 9600}, "0.00272"),
        ({"input_tokens": 500, "output_tokens": 50, "iterations": COMPACTED}, "0.1315"),
        (
            {"input_tokens": 0, "cache_creation_input_tokens": 10_000, "cache_creation": SPLIT},
            "0.037",
        ),
    ],
)
def test_each_token_is_charged_once_at_its_own_rate(usage, usd):
    assert bill({"usage": usage}, CARD) == Decimal(usd)


@pytest.mark.parametrize(
    ("part", "plain_tokens"), [("uncached", 20_400), ("read", 2400), ("written", 25_400)]
)
def test_a_prefix_costs_a_tenth_when_read_and_a_quarter_more_when_written(part, plain_tokens):
    sonnet = price_of("claude-sonnet-4-6", at=TODAY).rates()
    paid = cost(sonnet, uncached=400) + cost(sonnet, **{part: 20_000})
    assert paid == cost(sonnet, uncached=plain_tokens)


@pytest.mark.parametrize(
    ("model", "provider", "price"),
    [
        ("Claude-Sonnet-4-6", "", 3),
        ("claude-sonnet-4-6", "our-gateway", 3),
        ("anthropic/claude-sonnet-4-6", "", 3),
        ("claude-sonnet-4-5@20250929", "", 3),
        ("global.anthropic.claude-sonnet-4-6", "", 3),
        ("eu.anthropic.claude-sonnet-4-6", "anthropic", 3.3),
        ("bedrock/us.anthropic.claude-sonnet-4-6", "", 3.3),
        ("arn:aws:bedrock:us-east-1:1:inference-profile/us.anthropic.claude-sonnet-4-6", "", 3.3),
        ("models/gemini-3.5-flash", "gcp.gemini", 1.5),
        ("gpt-4o-2024-08-06", "azure.ai.openai", 2.5),
    ],
)
def test_a_model_is_found_under_the_names_it_goes_by(model, provider, price):
    assert rates(model, provider)[0] == price


@pytest.mark.parametrize(
    ("model", "tariff"),
    [
        ("acme.m9", ""),
        ("", ""),
        ("claude-sonnet-99", ""),
        ("whisper-1", ""),
        ("gpt-4", "ultrafast"),
    ],
)
def test_what_is_not_known_has_no_price(model, tariff):
    assert price_of(model, tariff=tariff) is None


@pytest.mark.parametrize(
    ("known", "sibling"),
    [
        ("claude-opus-4-1-20250805", "claude-opus-4-10"),
        ("claude-sonnet-4-6[1m]", "claude-sonnet-4-6-mini"),
        ("us.anthropic.claude-haiku-4-5-20251001-v1:0", "us.anthropic.claude-opus-4-70-v1:0"),
        ("gemini-3.6-flash-preview-05-20", "gemini-3.6-flash-lite"),
        ("gemini-2.0-flash-001", "gemini-3.5-flash-2"),
        ("gpt-5-nano-2025-08-07", "gpt-5-nano-pro"),
        ("deepseek-r1-0528", "deepseek-r1-distill-llama-70b"),
        ("openai/ft:gpt-4o-2024-08-06:acme::1", "gpt-4o-mini-audio-2"),
    ],
)
def test_a_dated_name_has_its_models_price_and_a_sibling_has_none(known, sibling):
    assert price_of(known)
    assert price_of(sibling) is None


def test_prices_follow_the_date_the_hour_and_the_size_of_the_call():
    assert rates("gpt-5.6-sol", at=TODAY.replace(2026, 9))[0] == 4
    assert rates("gpt-5.6-sol", tokens=272_000)[0] == 5
    assert rates("gpt-5.6-sol", tokens=272_001)[0] == 10
    peak, quiet = (rates("deepseek-v4-pro", at=TODAY.replace(hour=hour))[0] for hour in (2, 12))
    assert peak == 2 * quiet


def test_the_librarys_gaps_are_filled():
    assert rates("gpt-6.2-sol") == [2, 0.1, 2.5, 5, 10]
    assert rates("claude-sonnet-4-6", tariff="us") == [3.3, 0.33, 4.125, 6.6, 16.5]
    assert rates("claude-sonnet-4-6", tariff="batch", at=TODAY.replace(2026, 9, 1))[0] == 1.5
    assert rates("claude-sonnet-4-6", tariff="batch us")[0] == 1.65
    assert rates("gemini-3.5-flash", tariff="batch")[0] == 0.75
    assert rates("us.anthropic.claude-sonnet-4-6", tariff="batch")[0] == 1.65
    assert rates("gpt-5.6-sol", tariff="priority", at=TODAY.replace(2026, 7))[0] == 10
    assert rates("claude-sonnet-4-6", tariff="unbilled") == [0] * 5


@pytest.mark.parametrize("at", [TODAY, datetime(2025, 8, 1, 2, tzinfo=UTC)])
def test_list_prices_agree_with_the_library(at):
    compared = 0
    usage = genai_prices.Usage(input_tokens=300_000, cache_read_tokens=200_000, output_tokens=1000)
    for provider in providers:
        for model in provider.models[:: 1 + len(provider.models) // 150]:
            listed = provider.find_model(model.id)
            if listed and (price := price_of(model.id, provider.id, at=at)):
                theirs = listed.calc_price(usage, provider, genai_request_timestamp=at)
                paid = cost(price.rates(300_000), uncached=100_000, read=200_000, output=1000)
                assert paid == theirs.input_price + theirs.output_price, (provider.id, model.id)
                compared += 1
    assert compared > 1000


def test_a_premium_tariff_has_no_usual_factor():
    assert get_tariff_factor("batch us") == Decimal("0.55")
    assert get_tariff_factor("priority", "claude-sonnet-4-6") == 1
    assert get_tariff_factor("priority", "gpt-4o") is None
    assert get_tariff_factor("fast us", "claude-sonnet-4-6") is None


def modality(kind, tokens, key="tokenCount"):
    return [{"modality": "TEXT", key: 1}, {"modality": kind, key: tokens}]


GEMINI_AUDIO = {"input_audio_tokens": 700, "cache_read_tokens": 400, "cache_audio_read_tokens": 300}


@pytest.mark.parametrize(
    ("model", "usage", "theirs"),
    [
        (
            "gemini-2.5-flash",
            {"promptTokenCount": 1000, "candidatesTokenCount": 500, "cachedContentTokenCount": 400,
             "promptTokensDetails": modality("AUDIO", 700),
             "cacheTokensDetails": modality("AUDIO", 300)},
            GEMINI_AUDIO,
        ),
        (
            "gemini-2.5-flash",
            {"prompt_token_count": 1000, "candidates_token_count": 500,
             "cached_content_token_count": 400,
             "prompt_tokens_details": modality("AUDIO", 700, "token_count"),
             "cache_tokens_details": modality("AUDIO", 300, "token_count")},
            GEMINI_AUDIO,
        ),
        (
            "gemini-3-pro-image-preview",
            {"promptTokenCount": 1000, "candidatesTokenCount": 500,
             "candidatesTokensDetails": modality("IMAGE", 400)},
            {"output_image_tokens": 400},
        ),
        (
            "gpt-audio",
            {"prompt_tokens": 1000, "prompt_tokens_details": {"audio_tokens": 700},
             "completion_tokens": 500, "completion_tokens_details": {"audio_tokens": 400}},
            {"input_audio_tokens": 700, "output_audio_tokens": 400},
        ),
    ],
)  # fmt: skip
def test_audio_and_images_are_charged_at_their_own_rates(model, usage, theirs):
    counts = genai_prices.Usage(input_tokens=1000, output_tokens=500, **theirs)
    expected = genai_prices.calc_price(counts, model, genai_request_timestamp=EARLIER)
    assert bill({"model": model, "usage": usage}, at=EARLIER) == expected.total_price


def test_cached_audio_saves_against_the_audio_price():
    # Audio is $1 and $0.10 when read; text is $0.30 and $0.03.
    extra = price_of("gemini-2.5-flash", at=EARLIER).surcharge("read_audio=1000000")
    assert extra == (Decimal("0.07"), Decimal("0.7"), 0)


def test_the_library_is_not_imported_until_a_price_is_needed():
    program = (
        "import sys, prefixledger.client, prefixledger.prices;"
        "assert 'genai_prices' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


# By line, with the reasons that docs/reference/accuracy.md gives.
DIFFERENCES = {
    66: "an advisor pass",
    76: "num_cached_tokens",
    99: "an earlier price",
    103: "an output price since corrected",
}


def test_costs_agree_with_a_second_implementation_except_where_documented(shared_data):
    lines = (shared_data / "expected/genai-prices.jsonl").read_text().splitlines()
    differing = {
        number
        for number, case in enumerate(map(json.loads, lines), start=1)
        if bill({"model": None, "provider": case["provider"]} | case["body"], at=EARLIER)
        != Decimal(case["input_price"]) + Decimal(case["output_price"])
    }
    assert differing == DIFFERENCES.keys()
