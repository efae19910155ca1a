"""How often the weekly report and the watch are right, on simulated traffic with a known truth.

Run it as `pytest -s benchmarks/attribution.py`.
"""

import os
import random
from collections import Counter
from statistics import fmean

import pytest

from metrics.watch.sequential import (
    TOLERANCE,
    TRIAL_UNITS,
    Observation,
    VerdictOutcome,
    compare_reuse,
    is_below_floors,
)
from tests.metrics.scenarios import ODD_SHARE
from tests.metrics.trials import trial

pytest_plugins = ["tests.conftest"]  # It starts a throwaway PostgreSQL cluster.

SCENARIOS = int(os.environ.get("SCENARIOS", "240"))
FIRST_SEED = int(os.environ.get("FIRST_SEED", "3600"))
RUNS = 2000


@pytest.mark.django_db
def test_the_guilty_release_is_named() -> None:
    runs, first, blamed, booked, true, off = (Counter[str]() for _ in range(6))
    for seed in range(FIRST_SEED, FIRST_SEED + SCENARIOS):
        result = trial(seed)
        kind, missed = result.scenario.kind, result.scenario.missed
        runs[kind] += 1
        first[kind] += result.named_first
        blamed[kind] += result.blamed_harmless
        booked.update(result.booked)
        true.update(missed)
        wrong = [c for c in missed if abs(result.booked.get(c, 0) / missed[c] - 1) > 0.05]
        off.update(wrong)
        if wrong or result.blamed_harmless or not result.named_first:
            print(f"seed {seed}, {kind}, causes off {wrong}: {result.report.headline}")
    print(f"\n{'scenario':32} runs  named first  harmless blamed")
    for kind in runs:
        print(f"{kind:32} {runs[kind]:4} {first[kind]:12} {blamed[kind]:16}")
    print(f"\n{'cause':14} {'true tokens':>14}  booked/true  scenarios over 5% off")
    for cause in true:
        print(f"{cause:14} {true[cause]:14,} {booked[cause] / true[cause]:12.4f} {off[cause]:10}")
    assert first.total() >= 0.98 * SCENARIOS
    assert blamed.total() < 0.01 * SCENARIOS
    assert all(abs(booked[cause] / true[cause] - 1) <= 0.05 for cause in true)


@pytest.mark.parametrize("rate", [0.5, 0.7, 0.9, 0.98])
def test_the_watch_is_calm_and_quick(rate: float) -> None:
    """Each unit wholly hits or misses, which is the noisiest that a unit can be.

    The odd units are uncached calls, on both sides. Twelve more come ahead of an unchanged release.
    """
    draw = random.Random(f"{FIRST_SEED} {rate}").random
    miss, hit = Observation("m", 0, input_cost=1.25), Observation("m", 1, input_cost=0.1)

    def units(chance: float, count: int) -> list[Observation]:
        return [hit if draw() < chance * (1 - ODD_SHARE) else miss for _ in range(count)]

    def could_ever_alarm() -> bool:
        """`worse` needs this and more, so it bounds the false alarms of looking at every call."""
        floor = fmean(unit.reuse for unit in units(rate, 1000)) - TOLERANCE
        watched = [miss] * 12 + units(rate, 10_000)
        return is_below_floors((unit.reuse, floor) for unit in watched[TRIAL_UNITS:])

    def catches() -> bool:
        return (
            compare_reuse(units(rate, 1000), units(rate - 0.2, 200)).outcome is VerdictOutcome.WORSE
        )

    false, caught = (sum(run() for _ in range(RUNS)) for run in (could_ever_alarm, catches))
    print(
        f"\nreuse rate {rate}: {false} false alarms and {caught} falls caught in {RUNS} runs each"
    )
    assert false < 0.01 * RUNS
    assert caught >= 0.9 * RUNS
