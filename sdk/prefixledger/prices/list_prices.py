"""Reads a model's rates from genai-prices, and fills the gaps that it leaves."""

from datetime import UTC, date, datetime, time
from decimal import Decimal

from genai_prices.types import ModelInfo, ModelPrice, PriceVariant, TieredPrices

from prefixledger.prices.rates import Fee, ListPrice, RateCard
from prefixledger.prices.tariffs import get_tariff_factor

MEDIA = ("audio", "image", "video")
# The library's name for each rate, by the name that it has in `RateCard` or `UsageEvent.media`.
RATE_NAMES = {
    "input": "input_mtok",
    "read": "cache_read_mtok",
    "write": "cache_write_mtok",
    "write_long": "cache_write_1h_mtok",
    "output": "output_mtok",
    **{f"input_{kind}": f"input_{kind}_mtok" for kind in MEDIA},
    **{f"read_{kind}": f"cache_{kind}_read_mtok" for kind in MEDIA},
    **{f"output_{kind}": f"output_{kind}_mtok" for kind in MEDIA},
}
# The long-lifetime write as a multiple of the short one: 2x against 1.25x, and 2.5x against 1.25x.
LONG_WRITE_FACTORS = {"claude": Decimal("1.6"), "gpt": Decimal(2)}
# The library's name for the fee of a thousand uses, by the tool's name in `UsageEvent.media`.
FEE_NAMES = {"web_searches": "web_searches_kcount", "file_searches": "storage_searches_kcount"}
# What the makers charge for a thousand web searches, for the resellers and models with no figure.
SEARCH_FEES = {"claude": Decimal(10), "gpt": Decimal(10), "grok": Decimal(5)}
# These pay for a call that searches, however often it does.
ONE_FEE_A_CALL = ("gemini-1", "gemini-2")
# OpenAI renamed its priority tier, and the list has some models under only one of the names.
OTHER_NAMES = {"fast": {"service_tier": "priority"}, "priority": {"service_tier": "fast"}}

TieredRate = dict[int, Decimal]
"""One rate, by the input size that a call must exceed. The base rate is at 0."""


def read_price(listing: ModelInfo, tariff: str, at: datetime) -> ListPrice | None:
    steps: dict[str, TieredRate] | None = _read_standard(listing, at)
    # A tariff's own rates replace others, so they go before the factors that scale them.
    for word in sorted(tariff.split(), key=lambda word: not _list_variants(listing, word)):
        steps = steps and _apply_tariff(steps, listing, word, at)
    if not steps or "input" not in steps:
        return None
    thresholds = sorted({start for each in steps.values() for start in each} - {0})
    tiers = [_pick_tier(steps, start) for start in [0, *thresholds]]
    cards = tuple(_make_rate_card(tier, listing.id) for tier in tiers)
    return ListPrice(cards, tuple(thresholds), tuple(tiers), _read_fees(listing, at))


def _read_fees(listing: ModelInfo, at: datetime) -> dict[str, Fee]:
    """Tariffs apply to tokens alone, so a fee is the same under each."""
    prices, once = listing.get_prices(at), any(name in listing.id for name in ONE_FEE_A_CALL)
    usual = next((fee for family, fee in SEARCH_FEES.items() if family in listing.id), None)
    fees = {"web_searches": usual} if usual else {}
    for tool, name in FEE_NAMES.items():
        if isinstance(fee := getattr(prices, name, None), Decimal):
            fees[tool] = fee
    return {tool: Fee(fee / 1000, once) for tool, fee in fees.items()}


def _read_standard(listing: ModelInfo, at: datetime) -> dict[str, TieredRate]:
    prices = listing.get_prices(at)
    # The library lists a free model with no rates at all.
    return {"input": {0: Decimal(0)}} if prices == ModelPrice() else _read_tiers(prices)


def _read_tiers(prices: ModelPrice) -> dict[str, TieredRate]:
    steps = {}
    for kind, name in RATE_NAMES.items():
        rate = getattr(prices, name, None)
        if isinstance(rate, TieredPrices):
            steps[kind] = {0: rate.base} | {tier.start: tier.price for tier in rate.tiers}
        elif rate is not None:
            steps[kind] = {0: rate}
    return steps


def _list_variants(listing: ModelInfo, word: str) -> list[PriceVariant]:
    """Return the rates that the library lists for one word of a tariff."""
    variants = listing.price_variants or ()
    named = [each for each in variants if [*each.when.values()] == [word]]
    return named or [each for each in variants if each.when == OTHER_NAMES.get(word)]


def _apply_tariff(
    steps: dict[str, TieredRate], listing: ModelInfo, word: str, at: datetime
) -> dict[str, TieredRate] | None:
    variants = _list_variants(listing, word)
    for variant in variants:
        if not variant.constraint or variant.constraint.active(at):
            return steps | _read_tiers(variant.prices)
    if variants:
        factors = _find_earliest_factors(listing, min(variants, key=_get_start_date))
    elif (factor := get_tariff_factor(word, listing.id)) is not None:
        factors = dict.fromkeys(steps, factor)
    else:
        return None
    return {
        kind: {start: rate * factors.get(kind, 1) for start, rate in each.items()}
        for kind, each in steps.items()
    }


def _get_start_date(variant: PriceVariant) -> date:
    return getattr(variant.constraint, "start_date", date.min)


def _find_earliest_factors(listing: ModelInfo, variant: PriceVariant) -> dict[str, Decimal]:
    """Return a variant's rates as multiples of the standard ones, for calls before its date."""
    start = datetime.combine(_get_start_date(variant), time(), UTC)
    standard = _pick_tier(_read_standard(listing, start), 0)
    return {
        kind: round(rate / standard[kind], 6).normalize()
        for kind, rate in _pick_tier(_read_tiers(variant.prices), 0).items()
        if standard.get(kind)
    }


def _pick_tier(steps: dict[str, TieredRate], above: int) -> dict[str, Decimal]:
    return {
        kind: each[max(start for start in each if start <= above)] for kind, each in steps.items()
    }


def _make_rate_card(rates: dict[str, Decimal], model: str) -> RateCard:
    plain = rates["input"]
    write = rates.get("write", plain)
    long_factor = next((f for family, f in LONG_WRITE_FACTORS.items() if family in model), 1)
    return RateCard(
        input=plain,
        read=rates.get("read", plain),
        write=write,
        write_long=rates.get("write_long", write * long_factor if write > plain else write),
        output=rates.get("output", Decimal(0)),
    )
