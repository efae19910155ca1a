"""The price of a model at a moment, under a tariff."""

from datetime import UTC, datetime, time
from decimal import Decimal
from functools import lru_cache
from math import prod

from prefixledger.prices.catalogue import Card, Listing, Steps
from prefixledger.prices.names import find_listing
from prefixledger.prices.rates import Price, Rates

QUARTER_HOUR = 900
LONGEST_NAME = 200

# What a word of a tariff does to every rate, where the catalogue has no card for it.
FACTORS = {
    "batch": Decimal("0.5"),
    "flex": Decimal("0.5"),
    "us": Decimal("1.1"),
    "unbilled": Decimal(0),
}
# The long-lifetime write as a multiple of the short one: 2x against 1.25x, and 2.5x against 1.25x.
LONG_WRITE_FACTORS = {"claude": Decimal("1.6"), "gpt": Decimal(2)}


def price_of(
    model: str, provider: str = "", tariff: str = "", at: datetime | None = None
) -> Price | None:
    """The list price at `at` (default: now), or None if it is not known.

    `tariff` holds words such as "batch" or "fast us". A price holds for a whole quarter-hour.
    """
    if len(model) > LONGEST_NAME:
        return None
    quarter = (at or datetime.now(UTC)).timestamp() // QUARTER_HOUR
    return _price(model, provider, tariff, quarter)


def tariff_factor(tariff: str, model: str = "") -> Decimal | None:
    """What a tariff usually does to standard rates, or None if that differs from model to model."""
    # Anthropic's priority tier is a commitment, billed at standard rates.
    words = set(tariff.split()) - ({"priority"} if "claude" in model else set())
    return prod((FACTORS[w] for w in words), start=Decimal(1)) if words <= {*FACTORS} else None


@lru_cache(maxsize=16384)
def _price(model: str, provider: str, tariff: str, quarter: float) -> Price | None:
    listing = find_listing(model, provider)
    if listing is None:
        return None
    at = datetime.fromtimestamp(quarter * QUARTER_HOUR, UTC)
    steps: dict[str, Steps] | None = _standard(listing, at)
    # Cards replace rates, so they go before the factors that scale them.
    for word in sorted(tariff.split(), key=lambda word: word not in listing.tariffs):
        steps = steps and _under_tariff(steps, listing, word, at)
    if not steps or "input" not in steps:
        return None
    thresholds = sorted({start for each in steps.values() for start, _ in each} - {0})
    tiers = [_tier(steps, start) for start in [0, *thresholds]]
    return Price(tuple(_rates(t, listing.name) for t in tiers), tuple(thresholds), tuple(tiers))


def _standard(listing: Listing, at: datetime) -> dict[str, Steps]:
    return next((card for card in listing.standard if card.applies(at)), listing.standard[-1]).steps


def _under_tariff(
    steps: dict[str, Steps], listing: Listing, word: str, at: datetime
) -> dict[str, Steps] | None:
    cards = listing.tariffs.get(word, [])
    if current := next((card for card in cards if card.applies(at)), None):
        return steps | current.steps
    if cards:
        factors = _first_known_factors(listing, min(cards, key=lambda card: card.since))
    elif (factor := tariff_factor(word, listing.name)) is not None:
        factors = dict.fromkeys(steps, factor)
    else:
        return None
    return {
        kind: [(start, rate * factors.get(kind, 1)) for start, rate in each]
        for kind, each in steps.items()
    }


def _first_known_factors(listing: Listing, card: Card) -> dict[str, Decimal]:
    """A card is dated by when it was checked, so earlier calls get the proportions it had then."""
    standard = _standard(listing, datetime.combine(card.since, time(), UTC))
    return {
        kind: round(card.steps[kind][0][1] / each[0][1], 6).normalize()
        for kind, each in standard.items()
        if kind in card.steps and each[0][1]
    }


def _tier(steps: dict[str, Steps], above: int) -> dict[str, Decimal]:
    return {
        kind: [rate for start, rate in each if start <= above][-1] for kind, each in steps.items()
    }


def _rates(rates: dict[str, Decimal], model: str) -> Rates:
    plain = rates["input"]
    write = rates.get("write", plain)
    long_factor = next((f for family, f in LONG_WRITE_FACTORS.items() if family in model), 1)
    return Rates(
        input=plain,
        read=rates.get("read", plain),
        write=write,
        write_long=rates.get("write_long", write * long_factor if write > plain else write),
        output=rates.get("output", Decimal(0)),
    )
