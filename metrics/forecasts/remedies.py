"""The ways to make a prefix cheaper, each priced by replaying its traffic."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import NamedTuple

from django.utils.text import Truncator

from metrics.forecasts.streams import CallStream
from metrics.models import MissCause
from prefixledger.cache.model import Bill
from prefixledger.cache.prompt import Prompt
from prefixledger.cache.replay import LIFETIMES
from prefixledger.cache.rules import format_lifetime
from prefixledger.cache.spans import count_ahead
from prefixledger.documents.document import Document
from prefixledger.documents.slots import Rate
from prefixledger.lint.fix import MovedText, fix_document, list_moves, reorder_by_rate
from prefixledger.prices import RateCard

# A smaller saving is within the error of the replay.
MIN_SHARE = Decimal("0.01")
TRIM = 0.2
MAX_QUOTED = 3


def _with_cache(cache: str) -> Callable[[Document], Document]:
    return lambda document: Document.parse(document.data | {"cache": cache})


EDITS: dict[str, Callable[[Document], Document]] = {
    "short_lifetime": _with_cache("short"),
    "long_lifetime": _with_cache("long"),
    "no_cache": _with_cache("none"),
    "move_variable": fix_document,
    "reorder_variables": reorder_by_rate,
}
_LIFETIME_KINDS = {"short": "short_lifetime", "long": "long_lifetime", "none": "no_cache"}


class Remedy(NamedTuple):
    kind: str
    weekly_usd: Decimal
    message: str


@dataclass
class AdviceContext:
    """A prefix's document and a period of its priced traffic. Amounts are input costs a week."""

    document: Document
    streams: list[tuple[CallStream, RateCard]]
    missed: dict[str, Decimal]  # By cause.
    versions: int  # How many served the period.

    def price(self, document: Document, shrink: float = 1) -> Decimal:
        total = Decimal(0)
        for stream, rates in self.streams:
            bill = stream.replay(Prompt.from_document(document, stream.model), shrink)
            total += _price_week(stream, bill, rates)
        return total

    @cached_property
    def current(self) -> Decimal:
        return self.price(self.document)

    @cached_property
    def prompt(self) -> Prompt:
        return Prompt.from_document(self.document, self.streams[0][0].model)

    @cached_property
    def best_cache(self) -> str:
        """The cheapest setting with variables already moved, since a clock would favour `none`."""
        fixed = fix_document(self.document)
        return min(_LIFETIME_KINDS, key=lambda cache: self.price(_with_cache(cache)(fixed)))

    @cached_property
    def with_best_cache(self) -> Document:
        return _with_cache(self.best_cache)(self.document)


def find_remedies(context: AdviceContext) -> list[Remedy]:
    kinds = (
        _advise_lifetime,
        _advise_quiet_paths,
        _advise_variables,
        _advise_model_switches,
        _advise_fewer_releases,
        _advise_length,
    )
    found = [remedy for kind in kinds for remedy in kind(context)]
    return [remedy for remedy in found if remedy.weekly_usd > context.current * MIN_SHARE]


def _price_week(stream: CallStream, bill: Bill, rates: RateCard) -> Decimal:
    return bill.times(7 * stream.calls / stream.days).cost(rates)


def _price_saving(stream: CallStream, bill: Bill, rates: RateCard) -> Decimal:
    """Return what caching saves in a week against the list price. It is negative for a loss."""
    return _price_week(stream, Bill(bill.input), rates) - _price_week(stream, bill, rates)


def _advise_lifetime(context: AdviceContext) -> Iterator[Remedy]:
    best = context.best_cache
    markable = (stream for stream, _ in context.streams if stream.rule.needs_marker)
    if not (stream := next(markable, None)):
        return
    short, long = (stream.traffic.warmth[cache].shared for cache in LIFETIMES)
    gaps = f"{short:.0%} of the calls to {stream.model} come within "
    gaps += f"{format_lifetime(stream.rule.short_seconds)} of the one before"
    if stream.rule.long_seconds:
        gaps += f", and {long:.0%} within {format_lifetime(stream.rule.long_seconds)}"
    why = {
        "short": "the cheaper writes are enough to keep it warm",
        "long": "fewer calls would find the cache cold",
        "none": "too few writes are read, so it pays more than list",
    }
    message = f"Set `cache: {best}`, because {why[best]}: {gaps}."
    saving = context.current - context.price(context.with_best_cache)
    yield Remedy(_LIFETIME_KINDS[best], saving, message)


def _advise_quiet_paths(context: AdviceContext) -> Iterator[Remedy]:
    """Skip models that the best lifetime would fix, so that no saving is counted twice."""
    for stream, rates in context.streams:
        bill = stream.replay(Prompt.from_document(context.document, stream.model))
        best = stream.replay(Prompt.from_document(context.with_best_cache, stream.model))
        paid = _price_week(stream, bill, rates)
        at_list = _price_week(stream, Bill(bill.input), rates)
        cache = "long" if context.document.cache == "long" else "short"
        cold = 1 - stream.traffic.warmth[cache].shared
        if paid > at_list > 0 and cold > 0.4 and _price_saving(stream, best, rates) < 0:
            yield Remedy(
                "quiet_path",
                paid - at_list,
                f"{stream.model} is a quiet path: {cold:.0%} of its calls find the cache expired, "
                f"and it pays {paid / at_list - 1:.0%} over list. Send these calls to a busier "
                "model, send them together, or leave them unmarked.",
            )


def _advise_variables(context: AdviceContext) -> Iterator[Remedy]:
    rates = {slot.name: slot.rate for block in context.prompt.blocks for slot in block.slots}
    fixed, reordered = fix_document(context.document), reorder_by_rate(context.document)
    after_fix = context.price(fixed)
    moves = list_moves(context.document)
    slots = (slot for move in moves for slot in context.document.engine.slots(move.text))
    names = list(dict.fromkeys(f"`{slot.name}`" for slot in slots if slot.rate == Rate.REQUEST))
    yield Remedy(
        "move_variable",
        context.current - after_fix,
        f"Move {', '.join(names)} to the tail: nothing behind a per-request variable is read. "
        f"This moves {_quote_moves(moves)}.",
    )
    if after_fix - (cost := context.price(reordered)) > context.current * MIN_SHARE:
        names = [f"`{name}`" for name, rate in rates.items() if rate > Rate.DEPLOYMENT]
        yield Remedy(
            "reorder_variables",
            context.current - cost,
            f"Move {', '.join(names)} behind the fixed text, so that all calls share it. "
            "Only the sentences that hold a variable move.",
        )


def _quote_moves(moves: list[MovedText]) -> str:
    quoted = [f'"{Truncator(move.text).chars(120)}" ({move.place})' for move in moves[:MAX_QUOTED]]
    more = len(moves) - MAX_QUOTED
    return ", ".join(quoted) + (f" and {more} more" if more > 0 else "")


def _advise_model_switches(context: AdviceContext) -> Iterator[Remedy]:
    yield Remedy(
        "model_switch",
        context.missed.get(MissCause.MODEL_SWITCH, Decimal(0)),
        "Keep each conversation on one model: a cache belongs to its model, so every switch "
        "pays for the prefix and the history again.",
    )


def _advise_fewer_releases(context: AdviceContext) -> Iterator[Remedy]:
    rewriting = context.missed.get(MissCause.RELEASE, Decimal(0))
    saved = sum(_price_saving(stream, stream.billed, rates) for stream, rates in context.streams)
    if context.versions > 2 and rewriting > saved:
        yield Remedy(
            "frequent_releases",
            rewriting * (context.versions - 1) / context.versions,
            f"Release edits together: with {context.versions} versions in this period, rewriting "
            "the cache cost more than caching saved.",
        )


def _advise_length(context: AdviceContext) -> Iterator[Remedy]:
    """Advise this only where a modest trim would save more than a cache that never missed."""
    saving = context.current - context.price(context.document, 1 - TRIM)
    if context.prompt.blocks and saving > max(sum(context.missed.values()), context.current / 10):
        size = count_ahead(context.prompt) * context.streams[0][0].sizes.scale
        largest = max(context.prompt.blocks, key=lambda block: block.tokens)
        yield Remedy(
            "length",
            saving,
            f"Shorten the prefix: cutting {TRIM:.0%} of its {size:,.0f} tokens would save more "
            f"than ending every miss. Its largest block is `{largest.name}`.",
        )
