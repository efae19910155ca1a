"""Turns the data of genai-prices into our catalogue. No other module imports that library."""

import re
from collections import defaultdict
from decimal import Decimal

import msgspec
from genai_prices import data, types

from prefixledger.prices.catalogue import Card, Listing, Seller, Steps

MEDIA = ("audio", "image", "video")
RATE_NAMES = {
    "input_mtok": "input",
    "cache_read_mtok": "read",
    "cache_write_mtok": "write",
    "cache_write_1h_mtok": "write_long",
    "output_mtok": "output",
    **{f"input_{kind}_mtok": f"input_{kind}" for kind in MEDIA},
    **{f"cache_{kind}_read_mtok": f"read_{kind}" for kind in MEDIA},
    **{f"output_{kind}_mtok": f"output_{kind}" for kind in MEDIA},
}
NEVER = "(?!)"


def compile_sellers() -> dict[str, Seller]:
    return {
        provider.id: Seller(
            name=provider.id,
            name_pattern=_pattern(provider.provider_match),
            model_pattern=_pattern(provider.model_match),
            resells=provider.fallback_model_providers or [],
            encoded_listings=msgspec.Raw(msgspec.json.encode(list(map(_listing, provider.models)))),
        )
        for provider in data.providers
    }


def _listing(model: types.ModelInfo) -> Listing:
    dated = model.prices
    if isinstance(dated, types.ModelPrice):
        dated = [types.ConditionalPrice(prices=dated)]
    tariffs = defaultdict(list)
    for variant in model.price_variants or ():
        tariffs[" ".join(variant.when.values())].append(_card(variant))
    return Listing(model.id, _pattern(model.match), [_card(p) for p in reversed(dated)], tariffs)


def _card(entry: types.ConditionalPrice | types.PriceVariant) -> Card:
    listed = {key: rate for key, rate in vars(entry.prices).items() if rate is not None}
    if not listed and isinstance(entry, types.ConditionalPrice):
        listed = {"input_mtok": Decimal(0)}  # The library lists a free model with no rates at all.
    card = Card(
        {RATE_NAMES[key]: _steps(rate) for key, rate in listed.items() if key in RATE_NAMES}
    )
    match entry.constraint:
        case types.StartDateConstraint(start_date=since):
            card.since = since
        case types.TimeOfDateConstraint(start_time=start, end_time=end):
            card.hours = (start, end)
    return card


def _steps(rate: Decimal | types.TieredPrices) -> Steps:
    if isinstance(rate, Decimal):
        return [(0, rate)]
    return [(0, rate.base), *((tier.start, tier.price) for tier in rate.tiers)]


def _pattern(clause: types.MatchLogic | None) -> str:
    """The clause as a regular expression, for `re.match` on a lower-case name."""
    match clause:
        case types.ClauseEquals(equals=text):
            return re.escape(text.lower()) + "$"
        case types.ClauseStartsWith(starts_with=text):
            return re.escape(text.lower())
        case types.ClauseEndsWith(ends_with=text):
            return f".*{re.escape(text.lower())}$"
        case types.ClauseContains(contains=text):
            return f".*{re.escape(text.lower())}"
        case types.ClauseRegex(regex=regex):
            return f".*?(?:{regex.removeprefix('(?i)')})"
        case types.ClauseOr(or_=clauses):
            return "|".join(map(_pattern, clauses))
        case types.ClauseAnd(and_=clauses):
            return "".join(f"(?={_pattern(each)})" for each in clauses)
    return NEVER
