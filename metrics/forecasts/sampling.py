"""A bounded sample of a prefix's calls that keeps the true gaps between them.

Thinning calls would stretch every gap and make a warm cache look cold. So whole quarter-hours are
taken, each with the earlier calls that warmed the cache for it, and weighted to stand for the rest.
"""

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

from metrics.accounting import events
from metrics.accounting.calls import Call
from metrics.periods import QUARTER, quarter_of

WHOLE = 20_000  # Up to this many calls, all are replayed.
SAMPLE = 6_000
CONTEXT = 24_000  # Rows that PostgreSQL may scan for what came before the sample.
LEAST_PICKS = 2

Weighted = Iterable[tuple[Call, float]]
"""Calls in time order. One with no weight only warms the cache."""


class Outline(NamedTuple):
    """What the rollups know of one model's calls in one quarter-hour."""

    model: str
    calls: int
    first: float
    last: float
    input: int


def reach(outlines: Sequence[Outline], lifetime: int) -> int:
    """How many seconds ahead of a sampled quarter-hour can be read: a lifetime, if affordable."""
    counts, back = _counts(outlines), -(-lifetime // QUARTER)
    if counts.total() > CONTEXT:
        sampled = max(SAMPLE, LEAST_PICKS * max(counts.values()))
        back = max(min(back, CONTEXT // sampled), 1)
    return back * QUARTER


def sample(prefix_id: int, outlines: Sequence[Outline], seconds: int) -> Weighted:
    weights = choose(_counts(outlines), seconds // QUARTER)
    # Past the context, the rollups still say when each model was last used.
    last_uses = sorted(
        (Call(o.last, 0, model=o.model) for o in outlines if quarter_of(o.first) not in weights),
        key=lambda call: call.time,
    )
    loaded = events.load({prefix_id: weights}, seconds)
    for call in heapq.merge(loaded, last_uses, key=lambda call: call.time):
        if not call.extra:
            yield call, weights.get(call.quarter, 0)


def _counts(outlines: Sequence[Outline]) -> Counter[int]:
    counts: Counter[int] = Counter()
    for outline in outlines:
        counts[quarter_of(outline.first)] += outline.calls
    return counts


def choose(counts: Counter[int], back: int) -> dict[int, float]:
    """The quarter-hours to replay, each with the number of calls that one of its calls stands for.

    Quiet ones hold most of the cold calls and cost little, so they are taken first.
    """
    if counts.total() <= WHOLE:
        return dict.fromkeys(counts, 1)
    weights: dict[int, float] = {}
    scanned: set[int] = set()
    busy, calls_left, rows_left = {}, SAMPLE / 2, CONTEXT / 4
    for quarter, count in reversed(counts.most_common()):
        context = set(range(quarter - back, quarter)) - scanned
        rows = sum(counts[earlier] for earlier in context)
        if count <= calls_left and rows <= rows_left:
            weights[quarter], calls_left, rows_left = 1, calls_left - count, rows_left - rows
            scanned |= context
        else:
            busy[quarter] = count
    return weights | _by_size(busy)


def _by_size(counts: Mapping[int, int]) -> dict[int, float]:
    """Pick at even steps through the calls, from the quietest quarter-hour to the busiest."""
    total = sum(counts.values())
    picks = max(SAMPLE * total // sum(count**2 for count in counts.values()), LEAST_PICKS)
    step, weights, taken = total / picks, {}, 0
    for (quarter, count), end in zip(counts.items(), accumulate(counts.values()), strict=True):
        if (due := int(end / step + 0.5)) > taken:
            weights[quarter], taken = (due - taken) * step / count, due
    return weights


def stand_ins(outlines: Sequence[Outline]) -> Iterator[tuple[Call, float]]:
    """Evenly spread calls, for a model that is too small a part of the traffic to be sampled."""
    for model, count, first, last, tokens in outlines:
        yield Call(first, tokens // count, model=model), 1
        later = min(count - 1, 3)  # Three steps through a quarter-hour are all within a lifetime.
        for step in range(1, later + 1):
            time = first + (last - first) * step / later
            yield Call(time, tokens // count, model=model), (count - 1) / later
