"""What a price would do to the recorded calls, worked out before it is saved."""

from datetime import UTC, date, datetime, time
from decimal import Decimal
from difflib import SequenceMatcher
from typing import NamedTuple

from django.db.models import F, QuerySet, Sum

from metrics.events import retention
from metrics.events.calls import UNATTRIBUTED, Call
from metrics.events.pricing import PriceBook, picos_to_usd
from metrics.models import Bucket, Event, Price, Rollup
from metrics.periods import quarter_of, start_of
from prefixledger.prices import RateCard
from registry import access, clock, validation
from registry.access import Actor

SAMPLE_CALLS = 10_000
MAX_MODELS = 1000
MODELS_OFFERED = 10


class PriceEffect(NamedTuple):
    matched_calls: int
    matched_totals: int
    """Rows of polled or sent totals."""
    sampled_calls: int
    """The latest of the matched calls. The two costs are theirs."""
    cost_before_usd: Decimal | None
    cost_after_usd: Decimal | None
    unpriced_before: int
    rates_before: RateCard | None
    rates_after: RateCard | None
    warning: str | None
    seen_models: list[str]
    """If nothing matched, the models that were seen, the most similar first."""


def preview_price(*, actor: Actor, model: str, since: date, **rates: Decimal | None) -> PriceEffect:
    access.require_admin(actor, "set prices")
    price = Price(model=model, since=since, **rates)
    validation.check_row(price)
    before, after = PriceBook(), PriceBook(proposed=price)
    period = {"model": model, "start__gte": _start_of_day(since)}
    if later := Price.objects.filter(model=model, since__gt=since).order_by("since").first():
        period["start__lt"] = _start_of_day(later.since)
    unsealed = start_of(retention.get_cutoff_quarter(purged=True))
    rollups = Rollup.objects.filter(**period).filter(start__gte=unsealed)
    matched = rollups.days().aggregate(calls=Sum("requests"))["calls"] or 0
    totals = Bucket.objects.filter(**period).count()
    calls = _load_latest_calls(model, rollups)
    old, new = ([book.price_call(call) for call in calls] for book in (before, after))
    at = _start_of_day(since) if later else max(_start_of_day(since), clock.now())
    old_price, new_price = (book.get_price(model, at=at) for book in (before, after))
    seen = [] if matched or totals else _list_similar_models(model)
    return PriceEffect(
        matched_calls=matched,
        matched_totals=totals,
        sampled_calls=sum(call.batch_requests if call.extra else 1 for call in calls),
        cost_before_usd=_sum_costs(old),
        cost_after_usd=_sum_costs(new),
        unpriced_before=old.count(None),
        rates_before=old_price.rates() if old_price else None,
        rates_after=new_price.rates() if new_price else None,
        warning=None if matched or totals else _describe_no_match(price, seen),
        seen_models=seen,
    )


def list_seen_models() -> list[str]:
    """Return the models of recorded calls and totals, the most used first."""
    tokens = ((Rollup.objects.days(), "input_tokens"), (Bucket.objects.all(), "input"))
    ranked = (
        rows.values("model").annotate(n=Sum(column)).order_by("-n") for rows, column in tokens
    )
    return list(dict.fromkeys(row["model"] for rows in ranked for row in rows[:MAX_MODELS]))


def _list_similar_models(model: str) -> list[str]:
    def similarity(name: str) -> float:
        return SequenceMatcher(None, name.lower(), model.lower()).ratio()

    return sorted(list_seen_models(), key=similarity, reverse=True)[:MODELS_OFFERED]


def _describe_no_match(price: Price, seen: list[str]) -> str:
    problem = f"No recorded call matches the price of {price}."
    if price.model in seen:
        return f"{problem} The model's calls so far were made on other days."
    return f"{problem} The models seen include {', '.join(seen)}." if seen else problem


def _start_of_day(day: date) -> datetime:
    return datetime.combine(day, time(), UTC)


def _sum_costs(picos: list[int | None]) -> Decimal | None:
    known = [each for each in picos if each is not None]
    return picos_to_usd(sum(known)) if known else None


def _load_latest_calls(model: str, rollups: QuerySet[Rollup]) -> list[Call]:
    """The rollups say in which periods the calls are, since events have no index by model."""
    prefixes, quarters, count = set(), set(), 0
    latest = rollups.filter(daily=False).order_by("-start")[:SAMPLE_CALLS]
    for prefix, start, requests in latest.values_list("prefix", "start", "requests"):
        prefixes.add(prefix or UNATTRIBUTED)
        quarters.add(quarter_of(start.timestamp()))
        if (count := count + requests) >= SAMPLE_CALLS:
            break
    events = Event.objects.filter(prefix_id__in=prefixes, quarter__in=quarters, labels__model=model)
    counts = ("time", "input", "read", "written", "written_long", "output", "media", "extra")
    rows = events.values(*counts, provider=F("labels__provider"), tariff=F("labels__tariff"))
    return [Call(model=model, **row) for row in rows.order_by("-time")[:SAMPLE_CALLS]]
