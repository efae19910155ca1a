"""Whether a release reuses less than its baseline, by a test that may be read at any moment.

The test bets against "nothing changed". While that holds, the stake cannot be expected to grow, so
the chance that it ever reaches ODDS is at most 1 / ODDS, however often one looks.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import log, log1p, sqrt
from statistics import fmean

from metrics.calibration.sizes import count_odd
from metrics.models import VerdictOutcome

ODDS = 100
TOLERANCE = 0.03
"""A fall in reuse rate this small is no change."""
TUNED_FALL = 0.17
"""The fall past the tolerance that the bets are sized to catch soonest."""
MIN_BASELINE = 20
"""The observations that a model's baseline needs before anything is compared with it."""
TRIAL_UNITS = 20
"""A release's first units may be a smoke test, so they are no evidence of a fall."""
MIN_UNITS = 25
MIN_SECONDS = 300
BUSY_UNITS = 100
"""A fall must last `MIN_SECONDS`, unless there are this many units, which no smoke test has."""
SAME_WITHIN = 0.10
Z = 2.576  # 99%, two-sided.


@dataclass(frozen=True, slots=True)
class Observation:
    """A conversation, or a call that has none. Calls of one conversation hit and miss together."""

    model: str
    reuse: float
    calls: int = 1
    input_cost: float = 1.0
    time: float = 0.0


@dataclass(frozen=True)
class ReuseComparison:
    outcome: VerdictOutcome
    units: int = 0
    baseline_units: int = 0
    reuse_rate: float | None = None
    baseline_reuse_rate: float | None = None
    low: float | None = None
    high: float | None = None
    """With `low`, the 99% interval of the change in reuse rate."""
    cost_ratio: float | None = None
    """Input cost per call, as a multiple of the baseline's."""


class _ReuseStats:
    def __init__(self, units: Sequence[Observation]) -> None:
        rates = [unit.reuse for unit in units]
        self.size, self.mean = len(rates), fmean(rates)
        # Adding one hit and one miss keeps a short run of equal rates from looking certain.
        padded = [*rates, 0.0, 1.0]
        centre = fmean(padded)
        self.error = sqrt(fmean((rate - centre) ** 2 for rate in padded) / len(padded))
        self.margin = max(TOLERANCE, 1.8 * self.error)  # A small baseline needs a wider one.
        calls = sum(unit.calls for unit in units)
        self.cost_per_call = sum(unit.input_cost for unit in units) / calls


def compare_reuse(
    baseline: Iterable[Observation], watched: Iterable[Observation], is_fall_expected: bool = False
) -> ReuseComparison:
    """Judge `watched`, in order of time, on the models for which there is a baseline.

    `is_fall_expected` says that the release's own text would explain a fall, however brief.
    """
    by_model = _summarize_by_model(baseline)
    bases = {model: stats for model, stats in by_model.items() if stats.size >= MIN_BASELINE}
    units = [unit for unit in watched if unit.model in bases]
    if not units:
        return ReuseComparison(VerdictOutcome.TOO_LITTLE_DATA)
    pairs = [(bases[model], sample) for model, sample in _summarize_by_model(units).items()]
    rate = fmean(unit.reuse for unit in units)
    expected = fmean(bases[unit.model].mean for unit in units)
    error = sqrt(
        sum((new.size / len(units)) ** 2 * (old.error**2 + new.error**2) for old, new in pairs)
    )
    low, high = max(-1, rate - expected - Z * error), min(1, rate - expected + Z * error)
    usual_cost = sum(bases[unit.model].cost_per_call * unit.calls for unit in units)
    cost_ratio = sum(unit.input_cost for unit in units) / usual_cost if usual_cost else 1.0
    return ReuseComparison(
        outcome=_decide_outcome(units, bases, low, high, cost_ratio, is_fall_expected),
        units=len(units),
        baseline_units=sum(old.size for old, _ in pairs),
        reuse_rate=rate,
        baseline_reuse_rate=expected,
        low=low,
        high=high,
        cost_ratio=cost_ratio,
    )


def _decide_outcome(
    units: Sequence[Observation],
    bases: dict[str, _ReuseStats],
    low: float,
    high: float,
    cost_ratio: float,
    is_fall_expected: bool,
) -> VerdictOutcome:
    if len(units) < MIN_UNITS:
        return VerdictOutcome.TOO_LITTLE_DATA
    floors = {model: base.mean - base.margin for model, base in bases.items()}
    miss_floors = {model: 1 - base.mean - base.margin for model, base in bases.items()}
    fell = (
        high < 0
        and is_below_floors((unit.reuse, floors[unit.model]) for unit in units[TRIAL_UNITS:])
        and _is_still_low(units, bases)
        and (is_fall_expected or len(units) >= BUSY_UNITS or _has_lasted(units, floors))
    )
    rose = low > 0 and is_below_floors((1 - unit.reuse, miss_floors[unit.model]) for unit in units)
    if fell and cost_ratio > 1:
        return VerdictOutcome.WORSE
    if rose and cost_ratio < 1:
        return VerdictOutcome.BETTER
    if fell or rose or low > -SAME_WITHIN:
        return VerdictOutcome.SAME
    return VerdictOutcome.TOO_LITTLE_DATA


def _is_still_low(units: Sequence[Observation], bases: dict[str, _ReuseStats]) -> bool:
    """Return whether the later half shows at least half of the fall, as a bad start would not."""
    falls = [bases[unit.model].mean - unit.reuse for unit in units]
    return fmean(falls[len(falls) // 2 :]) >= fmean(falls) / 2


def _has_lasted(units: Sequence[Observation], floors: dict[str, float]) -> bool:
    """Return whether the low units, without the first and last few, span enough time."""
    times = [unit.time for unit in units if unit.reuse < floors[unit.model]]
    odd = count_odd(len(times))
    return times[-1 - odd] - times[odd] >= MIN_SECONDS


def is_below_floors(observations: Iterable[tuple[float, float]]) -> bool:
    """Test whether values from 0 to 1, each paired with a floor, are below it on average."""
    stake = 0.0
    for value, floor in observations:
        if floor <= 0:
            continue
        # Under a low floor the tuned bet would risk more than the whole stake.
        bet = min(TUNED_FALL / floor, 0.5) / (1 - floor)
        stake += log1p(bet * (floor - value))
        if stake >= log(ODDS):
            return True
    return False


def _summarize_by_model(units: Iterable[Observation]) -> dict[str, _ReuseStats]:
    groups = defaultdict(list)
    for unit in units:
        groups[unit.model].append(unit)
    return {model: _ReuseStats(group) for model, group in groups.items()}
