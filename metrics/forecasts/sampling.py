"""A bounded sample of a prefix's calls that keeps the true gaps between them.

Thinning calls would stretch every gap and make a warm cache look cold. So whole quarter-hours are
taken, each with the earlier calls that warmed the cache for it, and weighted to stand for the rest.
"""

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

from metrics.events import queries
from metrics.events.calls import Call
from metrics.periods import QUARTER, quarter_of

FULL_REPLAY_CALLS = 20_000  # Up to this many calls, all are replayed.
SAMPLE_CALLS = 6_000
LOOKBACK_ROWS = 24_000  # Rows that PostgreSQL may scan for what came before the sample.
MIN_PICKS = 2

WeightedCalls = Iterable[tuple[Call, float]]
"""Calls in time order. One with no weight only warms the cache."""


class QuarterSummary(NamedTuple):
    """What the rollups know of one model's calls in one quarter-hour."""

    model: str
    calls: int
    first: float
    last: float
    input: int


def choose_lookback(outlines: Sequence[QuarterSummary], lifetime: int) -> int:
    """How many seconds ahead of a sampled quarter-hour can be read: a lifetime, if affordable."""
    counts, back = _count_by_quarter(outlines), -(-lifetime // QUARTER)
    if counts.total() > LOOKBACK_ROWS:
        sampled = max(SAMPLE_CALLS, MIN_PICKS * max(counts.values()))
        back = max(min(back, LOOKBACK_ROWS // sampled), 1)
    return back * QUARTER


def sample_calls(prefix_id: int, outlines: Sequence[QuarterSummary], seconds: int) -> WeightedCalls:
    weights = choose_quarters(_count_by_quarter(outlines), seconds // QUARTER)
    # Past the context, the rollups still say when each model was last used.
    last_uses = sorted(
        (Call(o.last, 0, model=o.model) for o in outlines if quarter_of(o.first) not in weights),
        key=lambda call: call.time,
    )
    loaded = queries.load_calls({prefix_id: weights}, seconds)
    for call in heapq.merge(loaded, last_uses, key=lambda call: call.time):
        if not call.extra:
            yield call, weights.get(call.quarter, 0)


def _count_by_quarter(outlines: Sequence[QuarterSummary]) -> Counter[int]:
    counts: Counter[int] = Counter()
    for outline in outlines:
        counts[quarter_of(outline.first)] += outline.calls
    return counts


def choose_quarters(counts: Counter[int], back: int) -> dict[int, float]:
    """The quarter-hours to replay, each with the number of calls that one of its calls stands for.

    Quiet ones hold most of the cold calls and cost little, so they are taken first.
    """
    if counts.total() <= FULL_REPLAY_CALLS:
        return dict.fromkeys(counts, 1)
    weights: dict[int, float] = {}
    scanned: set[int] = set()
    busy, calls_left, rows_left = {}, SAMPLE_CALLS / 2, LOOKBACK_ROWS / 4
    for quarter, count in reversed(counts.most_common()):
        context = set(range(quarter - back, quarter)) - scanned
        rows = sum(counts[earlier] for earlier in context)
        if count <= calls_left and rows <= rows_left:
            weights[quarter], calls_left, rows_left = 1, calls_left - count, rows_left - rows
            scanned |= context
        else:
            busy[quarter] = count
    return weights | _pick_by_size(busy)


def _pick_by_size(counts: Mapping[int, int]) -> dict[int, float]:
    """Pick at even steps through the calls, from the quietest quarter-hour to the busiest."""
    total = sum(counts.values())
    picks = max(SAMPLE_CALLS * total // sum(count**2 for count in counts.values()), MIN_PICKS)
    step, weights, taken = total / picks, {}, 0
    for (quarter, count), end in zip(counts.items(), accumulate(counts.values()), strict=True):
        if (due := int(end / step + 0.5)) > taken:
            weights[quarter], taken = (due - taken) * step / count, due
    return weights


def synthesize_calls(outlines: Sequence[QuarterSummary]) -> Iterator[tuple[Call, float]]:
    """Evenly spread calls, for a model that is too small a part of the traffic to be sampled."""
    for model, count, first, last, tokens in outlines:
        yield Call(first, tokens // count, model=model), 1
        later = min(count - 1, 3)  # Three steps through a quarter-hour are all within a lifetime.
        for step in range(1, later + 1):
            time = first + (last - first) * step / later
            yield Call(time, tokens // count, model=model), (count - 1) / later
