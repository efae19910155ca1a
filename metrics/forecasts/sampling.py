"""A bounded sample of a prefix's calls that keeps the true gaps between them.

Thinning calls would stretch every gap and make a warm cache look cold. So whole quarter-hours are
taken, each with the earlier calls that warmed the cache for it, and weighted to stand for the rest.
"""

import heapq
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from operator import attrgetter
from typing import NamedTuple

from metrics.events import queries
from metrics.events.calls import Call
from metrics.periods import QUARTER, quarter_of

FULL_REPLAY_CALLS = 20_000  # Up to this many calls, all are replayed.
SAMPLE_CALLS = 6_000
LOOKBACK_ROWS = 24_000  # Rows that PostgreSQL may scan for what came before the sample.
MIN_PICKS = 2


class QuarterSummary(NamedTuple):
    """What the rollups know of one model's calls in one quarter-hour."""

    model: str
    calls: int
    first: float
    last: float
    input: int


def choose_lookback(summaries: Sequence[QuarterSummary], lifetime: int) -> int:
    """Return the seconds to load before each sampled quarter-hour: a lifetime, if affordable."""
    counts, back = _count_by_quarter(summaries), -(-lifetime // QUARTER)
    if counts.total() > LOOKBACK_ROWS:
        sampled = max(SAMPLE_CALLS, MIN_PICKS * max(counts.values()))
        back = max(min(back, LOOKBACK_ROWS // sampled), 1)
    return back * QUARTER


def sample_calls(
    prefix_id: int, summaries: Sequence[QuarterSummary], lookback: int
) -> Iterator[tuple[Call, float]]:
    """Yield calls by time, each with its weight. A call with no weight only warms the cache."""
    weights = choose_quarters(_count_by_quarter(summaries), lookback // QUARTER)
    # Beyond the look-back, the rollups still say when each model was last used.
    skipped = (each for each in summaries if quarter_of(each.first) not in weights)
    by_time = attrgetter("time")
    last_uses = sorted((Call(each.last, 0, model=each.model) for each in skipped), key=by_time)
    loaded = queries.load_calls({prefix_id: weights}, lookback)
    for call in heapq.merge(loaded, last_uses, key=by_time):
        if not call.extra:
            yield call, weights.get(call.quarter, 0)


def _count_by_quarter(summaries: Sequence[QuarterSummary]) -> Counter[int]:
    counts: Counter[int] = Counter()
    for summary in summaries:
        counts[quarter_of(summary.first)] += summary.calls
    return counts


def choose_quarters(counts: Counter[int], back: int) -> dict[int, float]:
    """Choose the quarter-hours to replay, and how many calls each of their calls stands for.

    Quiet ones hold most of the cold calls and cost little to load, so they are taken first.
    """
    if counts.total() <= FULL_REPLAY_CALLS:
        return dict.fromkeys(counts, 1)
    weights: dict[int, float] = {}
    scanned: set[int] = set()
    busy, calls_left, rows_left = {}, SAMPLE_CALLS / 2, LOOKBACK_ROWS / 4
    for quarter, count in reversed(counts.most_common()):
        earlier_quarters = set(range(quarter - back, quarter)) - scanned
        rows = sum(counts[earlier] for earlier in earlier_quarters)
        if count <= calls_left and rows <= rows_left:
            weights[quarter], calls_left, rows_left = 1, calls_left - count, rows_left - rows
            scanned |= earlier_quarters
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


def synthesize_calls(summaries: Sequence[QuarterSummary]) -> Iterator[tuple[Call, float]]:
    """Yield evenly spread calls, for a model with too small a share of traffic to be sampled."""
    for each in summaries:
        size = each.input // each.calls
        yield Call(each.first, size, model=each.model), 1
        later = min(each.calls - 1, 3)  # A third of a quarter-hour is within every lifetime.
        for step in range(1, later + 1):
            time = each.first + (each.last - each.first) * step / later
            yield Call(time, size, model=each.model), (each.calls - 1) / later
