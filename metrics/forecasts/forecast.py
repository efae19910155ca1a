"""Forecasting a change's cost, by replaying the last week's traffic with and without it."""

from collections.abc import Iterable, Iterator
from datetime import timedelta
from decimal import Decimal
from typing import Any

from msgspec import Struct, to_builtins

from metrics.events.pricing import PriceBook
from metrics.forecasts.recorded import RecordedTraffic, load_traffic
from metrics.forecasts.streams import CallStream
from metrics.rollups.figures import divide
from prefixledger.cache import replay
from prefixledger.cache.model import Bill
from prefixledger.cache.prompt import Prompt
from prefixledger.cache.rules import format_lifetime
from prefixledger.cache.spans import count_ahead, make_spans
from prefixledger.diff import impact
from prefixledger.diff.divergence import find_divergence
from prefixledger.diff.impact import CostImpact
from prefixledger.documents.document import Document
from prefixledger.lint.variables import check_undeclared_slots
from prefixledger.money import round_usd
from prefixledger.providers.model_ids import normalise_model
from registry import clock
from registry.models import Prefix
from registry.prompts import sections

PERIOD = timedelta(days=7)


class Forecast(Struct, frozen=True):
    """A positive amount is an increase in cost. None means that there is no price or no traffic."""

    one_off_usd: Decimal | None
    daily_usd: Decimal | None
    per_thousand_calls_usd: Decimal | None
    hit_rate_before: float | None
    hit_rate_after: float | None
    basis: str
    assumptions: list[str]
    calls_per_day: float
    models: list[CostImpact]

    def as_json(self) -> dict[str, Any]:
        return dict(to_builtins(self))


def forecast_change(prefix: Prefix, document: Document, live: Document | None) -> Forecast:
    """Forecast the cost of serving `document`, which may be unsaved, in place of `live`."""
    now, book = clock.now(), PriceBook()
    traffic = load_traffic(prefix, now - PERIOD, now, live or document)
    if not traffic.streams:
        return _forecast_without_traffic(document, live, book)
    replays = [_replay_model(stream, document, live, book) for stream in traffic.streams]
    models, before, after = (list(column) for column in zip(*replays, strict=True))
    daily, calls = _sum_known(model.daily_usd for model in models), traffic.calls / traffic.days
    streams = zip(traffic.streams, models, strict=True)
    priced = sum(each.calls / each.days for each, model in streams if model.daily_usd is not None)
    notes = [note for model in models for note in model.assumptions]
    notes += [*_list_lookback_assumptions(traffic, document), *_list_slot_assumptions(document)]
    return Forecast(
        one_off_usd=_sum_known(model.one_off_usd for model in models),
        daily_usd=daily,
        per_thousand_calls_usd=None if daily is None else round_usd(daily * Decimal(1000 / priced)),
        hit_rate_before=_combine_hit_rates(before),
        hit_rate_after=_combine_hit_rates(after),
        basis=_describe_basis(traffic, live),
        assumptions=list(dict.fromkeys(notes)),
        calls_per_day=round(calls, 1),
        models=models,
    )


def _replay_model(
    stream: CallStream, document: Document, live: Document | None, book: PriceBook
) -> tuple[CostImpact, Bill, Bill]:
    """Return the impact on one model's calls, and their daily bills before and after."""
    old = Prompt.from_document(live or sections.EMPTY, stream.model)
    new = Prompt.from_document(document, _pick_new_model(stream.model, document, live))
    calls, scale = stream.calls / stream.days, stream.sizes.scale
    before = (stream.replay(old) if live else stream.billed).times(calls)
    after = stream.replay(new).times(calls)
    kept, rewritten = impact.count_kept_and_rewritten(old, new, scale)
    notes = list(_list_model_assumptions(stream, new))
    one_off = daily = per_thousand = None
    old_rates = stream.average_rates(book, old.model)
    new_rates = stream.average_rates(book, new.model)
    if old_rates and new_rates:
        in_use = stream.count_live_entries(document.cache) if find_divergence(old, new) else None
        one_off = round_usd(impact.price_rewrite(new, kept, new_rates, scale, in_use))
        increase = after.cost(new_rates) - before.cost(old_rates)
        daily, per_thousand = round_usd(increase), round_usd(increase * Decimal(1000 / calls))
    else:
        unpriced = old.model if new_rates else new.model
        notes.append(f"{unpriced} has no price, so no cost is counted.")
    found = CostImpact(
        model=new.model,
        kept_tokens=round(kept),
        rewritten_tokens=round(rewritten),
        one_off_usd=one_off,
        daily_usd=daily,
        per_thousand_calls_usd=per_thousand,
        assumptions=tuple(notes),
    )
    return found, before, after


def _pick_new_model(model: str, document: Document, live: Document | None) -> str:
    """Calls that use the live document's model follow it to a new one."""
    old, new = normalise_model((live and live.model) or ""), normalise_model(document.model or "")
    return document.model or model if old == normalise_model(model) != new else model


def _forecast_without_traffic(
    document: Document, live: Document | None, book: PriceBook
) -> Forecast:
    current = live or sections.EMPTY
    old = Prompt.from_document(current, current.model or document.model)
    new = Prompt.from_document(document, document.model or current.model)
    price = book.get_price(new.model)
    found = impact.price_change(old, new, rates=price.rates(new.tokens) if price else None)
    what = "the extra cost" if live else "the prefix's cost"
    return Forecast(
        one_off_usd=found.one_off_usd,
        daily_usd=None,
        per_thousand_calls_usd=found.per_thousand_calls_usd,
        hit_rate_before=impact.estimate_mean_bill(old).hit_rate,
        hit_rate_after=impact.estimate_mean_bill(new).hit_rate,
        basis=f"No traffic in the last 7 days: {what} is given per thousand calls on a warm "
        "cache, from estimated token counts.",
        assumptions=[*found.assumptions, *_list_slot_assumptions(document)],
        calls_per_day=0,
        models=[found],
    )


def _describe_basis(traffic: RecordedTraffic, live: Document | None) -> str:
    calls = f"{traffic.calls:,} call{'s' * (traffic.calls > 1)}"
    if traffic.replayed < traffic.calls:
        calls = f"a sample of {traffic.replayed:,} of the {calls}"
    period = f"the last {traffic.days:.2g} days" if traffic.days >= 1.05 else "the last day"
    calibrated = all(stream.sizes.measured for stream in traffic.streams)
    counts = "token counts calibrated by usage" if calibrated else "estimated token counts"
    against = "" if live else " Nothing is live, so it is set against what those calls were billed."
    return f"A replay of {calls} of {period}, with {counts}.{against}"


def _list_model_assumptions(stream: CallStream, prompt: Prompt) -> Iterator[str]:
    rule, scale = prompt.rule, stream.sizes.scale
    if rule.assumption:
        yield rule.assumption
    if prompt.model != stream.model:
        yield f"Calls to {stream.model} are assumed to move to {prompt.model}; output is left out."
    if not stream.replayed:
        yield f"Calls to {stream.model} were replayed from their quarter-hourly sums."
    if not 0.5 < scale < 2:
        yield (
            f"Usage on {stream.model} shows {scale:.2g} times the estimated size, and every block "
            "is scaled by that. A typical size for each variable would place the difference."
        )
    if (size := round(count_ahead(prompt) * scale)) < rule.minimum:
        yield f"About {size:,} tokens are under the minimum of {rule.minimum:,} on {prompt.model}."
    yield from replay.list_assumptions(make_spans(prompt), stream.traffic)


def _list_lookback_assumptions(traffic: RecordedTraffic, document: Document) -> Iterator[str]:
    for stream in traffic.streams:
        if stream.traffic.variant_rate and stream.rule.lifetime(document.cache) > traffic.lookback:
            idle = format_lifetime(traffic.lookback)
            yield f"At this volume, a variant idle for over {idle} may count as cold."


def _list_slot_assumptions(document: Document) -> Iterator[str]:
    prompt = Prompt.from_document(document)
    if slots := [f"`{fault.subject}`" for fault in check_undeclared_slots(document, prompt)]:
        yield f"Undeclared, and so assumed never to change: {', '.join(slots[:10])}."
    for block in prompt.blocks:
        if block.kind == "slot" and block.slots[0].tokens is None:
            yield f"The tool slot `{block.name}` has no typical size, and is assumed to be small."


def _sum_known(amounts: Iterable[Decimal | None]) -> Decimal | None:
    known = [amount for amount in amounts if amount is not None]
    return round_usd(sum(known)) if known else None


def _combine_hit_rates(bills: list[Bill]) -> float | None:
    return divide(sum(bill.read for bill in bills), sum(bill.input for bill in bills))
