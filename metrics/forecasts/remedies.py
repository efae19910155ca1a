"""What a prefix could do to cost less, each priced by replaying its traffic."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import NamedTuple

from django.utils.text import Truncator

from metrics.accounting.causes import Cause
from metrics.forecasts.streams import Stream
from prefixledger.caching import Bill
from prefixledger.document import Document, Rate
from prefixledger.fix import Move, fix, list_moves, reorder
from prefixledger.layout import tokens_ahead
from prefixledger.prices import Rates
from prefixledger.prompt import Prompt
from prefixledger.replay import LIFETIMES
from prefixledger.rules import spell

# A smaller saving is within the error of the replay.
LEAST_SHARE = Decimal("0.01")
TRIM = 0.2
MOST_QUOTED = 3


def _with_cache(cache: str) -> Callable[[Document], Document]:
    return lambda document: Document.parse(document.data | {"cache": cache})


EDITS: dict[str, Callable[[Document], Document]] = {
    "short_lifetime": _with_cache("short"),
    "long_lifetime": _with_cache("long"),
    "no_cache": _with_cache("none"),
    "move_variable": fix,
    "reorder_variables": reorder,
}
_LIFETIME_KINDS = {"short": "short_lifetime", "long": "long_lifetime", "none": "no_cache"}


class Remedy(NamedTuple):
    kind: str
    weekly_usd: Decimal
    message: str


@dataclass
class Case:
    """A prefix's document and a period of its priced traffic. Amounts are input costs a week."""

    document: Document
    streams: list[tuple[Stream, Rates]]
    missed: dict[str, Decimal]  # By cause.
    versions: int  # How many served the period.

    def cost(self, document: Document, shrink: float = 1) -> Decimal:
        return sum(
            (
                _weekly(stream, stream.replay(Prompt.of(document, stream.model), shrink), rates)
                for stream, rates in self.streams
            ),
            Decimal(0),
        )

    @cached_property
    def current(self) -> Decimal:
        return self.cost(self.document)

    @cached_property
    def prompt(self) -> Prompt:
        return Prompt.of(self.document, self.streams[0][0].model)

    @cached_property
    def best_cache(self) -> str:
        """Judged with any clock already moved, or a busy prefix would be told to stop caching."""
        fixed = fix(self.document)
        return min(_LIFETIME_KINDS, key=lambda cache: self.cost(_with_cache(cache)(fixed)))

    @cached_property
    def with_best_cache(self) -> Document:
        return _with_cache(self.best_cache)(self.document)


def remedies(case: Case) -> list[Remedy]:
    kinds = (_lifetime, _quiet_paths, _variables, _model_switches, _churn, _length)
    found = [remedy for kind in kinds for remedy in kind(case)]
    return [remedy for remedy in found if remedy.weekly_usd > case.current * LEAST_SHARE]


def _weekly(stream: Stream, bill: Bill, rates: Rates) -> Decimal:
    return bill.times(7 * stream.calls / stream.days).cost(rates)


def _lifetime(case: Case) -> Iterator[Remedy]:
    best = case.best_cache
    markable = (stream for stream, _ in case.streams if stream.rule.needs_marker)
    if not (stream := next(markable, None)):
        return
    short, long = (stream.traffic.warmth[cache].shared for cache in LIFETIMES)
    gaps = f"{short:.0%} of the calls to {stream.model} come within "
    gaps += f"{spell(stream.rule.short_seconds)} of the one before"
    if stream.rule.long_seconds:
        gaps += f", and {long:.0%} within {spell(stream.rule.long_seconds)}"
    why = {
        "short": "the cheaper writes are enough to keep it warm",
        "long": "fewer calls would find the cache cold",
        "none": "too few writes are read, so it pays more than list",
    }
    message = f"Set `cache: {best}`, because {why[best]}: {gaps}."
    yield Remedy(_LIFETIME_KINDS[best], case.current - case.cost(case.with_best_cache), message)


def _quiet_paths(case: Case) -> Iterator[Remedy]:
    """Only those that the best lifetime leaves, so that no dollar is promised twice."""
    for stream, rates in case.streams:
        bill = stream.replay(Prompt.of(case.document, stream.model))
        best = stream.replay(Prompt.of(case.with_best_cache, stream.model))
        paid, at_list = _weekly(stream, bill, rates), _weekly(stream, Bill(bill.input), rates)
        cured = _weekly(stream, best, rates) <= _weekly(stream, Bill(best.input), rates)
        cache = "long" if case.document.cache == "long" else "short"
        cold = 1 - stream.traffic.warmth[cache].shared
        if paid > at_list > 0 and cold > 0.4 and not cured:
            yield Remedy(
                "quiet_path",
                paid - at_list,
                f"{stream.model} is a quiet path: {cold:.0%} of its calls find the cache expired, "
                f"and it pays {paid / at_list - 1:.0%} over list. Send these calls to a busier "
                "model, send them together, or leave them unmarked.",
            )


def _variables(case: Case) -> Iterator[Remedy]:
    rates = {slot.name: slot.rate for block in case.prompt.blocks for slot in block.slots}
    fixed, reordered = fix(case.document), reorder(case.document)
    after_fix = case.cost(fixed)
    moves = list_moves(case.document)
    slots = (slot for move in moves for slot in case.document.engine.slots(move.text))
    names = list(dict.fromkeys(f"`{slot.name}`" for slot in slots if slot.rate == Rate.REQUEST))
    yield Remedy(
        "move_variable",
        case.current - after_fix,
        f"Move {', '.join(names)} to the tail: nothing behind a per-request variable is read. "
        f"This moves {_quote_moves(moves)}.",
    )
    if after_fix - (cost := case.cost(reordered)) > case.current * LEAST_SHARE:
        names = [f"`{name}`" for name, rate in rates.items() if rate > Rate.DEPLOYMENT]
        yield Remedy(
            "reorder_variables",
            case.current - cost,
            f"Move {', '.join(names)} behind the fixed text, so that all calls share it. "
            "Only the sentences that hold a variable move.",
        )


def _quote_moves(moves: list[Move]) -> str:
    quoted = [f'"{Truncator(move.text).chars(120)}" ({move.place})' for move in moves[:MOST_QUOTED]]
    more = len(moves) - MOST_QUOTED
    return ", ".join(quoted) + (f" and {more} more" if more > 0 else "")


def _model_switches(case: Case) -> Iterator[Remedy]:
    yield Remedy(
        "model_switch",
        case.missed.get(Cause.MODEL_SWITCH, Decimal(0)),
        "Keep each conversation on one model: a cache belongs to its model, so every switch "
        "pays for the prefix and the history again.",
    )


def _churn(case: Case) -> Iterator[Remedy]:
    rewriting = case.missed.get(Cause.RELEASE, Decimal(0))
    saved = sum(
        _weekly(stream, Bill(stream.billed.input), rates) - _weekly(stream, stream.billed, rates)
        for stream, rates in case.streams
    )
    if case.versions > 2 and rewriting > saved:
        yield Remedy(
            "frequent_releases",
            rewriting * (case.versions - 1) / case.versions,
            f"Release edits together: with {case.versions} versions in this period, rewriting "
            "the cache cost more than caching saved.",
        )


def _length(case: Case) -> Iterator[Remedy]:
    """Worth saying only where a modest trim would beat a cache that never missed."""
    saving = case.current - case.cost(case.document, 1 - TRIM)
    if case.prompt.blocks and saving > max(sum(case.missed.values()), case.current / 10):
        size = tokens_ahead(case.prompt) * case.streams[0][0].sizes.scale
        largest = max(case.prompt.blocks, key=lambda block: block.tokens)
        yield Remedy(
            "length",
            saving,
            f"Shorten the prefix: cutting {TRIM:.0%} of its {size:,.0f} tokens would save more "
            f"than ending every miss. Its largest block is `{largest.name}`.",
        )
