import random
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from metrics.watch.sequential import Observation, VerdictOutcome, compare_reuse


def units(rate, count, *, seed=0, model="m", size=1.0):
    draw = random.Random(seed).random
    hits = (draw() < rate for _ in range(count))
    return [Observation(model, float(hit), 1, size * (0.1 if hit else 1.25)) for hit in hits]


@pytest.mark.parametrize("rate", [0.6, 0.95])
def test_a_fall_of_twenty_points_is_caught_within_200_units(rate):
    verdicts = [
        compare_reuse(
            units(rate, 1000, seed=seed), units(rate - 0.2, 200, seed=seed + 1000)
        ).outcome
        for seed in range(500)
    ]
    assert verdicts.count(VerdictOutcome.WORSE) >= 450


def test_an_unchanged_release_is_the_same_and_its_interval_holds_zero():
    found = compare_reuse(units(0.9, 1000), units(0.9, 2000, seed=1))
    assert found.outcome is VerdictOutcome.SAME
    assert found.low < 0 < found.high


def test_a_rise_is_better():
    assert compare_reuse(units(0.1, 500), units(0.95, 50, seed=1)).outcome is VerdictOutcome.BETTER


def test_less_reuse_at_a_lower_cost_is_not_worse():
    found = compare_reuse(units(0.95, 1000), units(0.7, 500, seed=1, size=0.2))
    assert found.high < 0
    assert found.outcome is VerdictOutcome.SAME


def test_a_few_calls_or_a_thin_baseline_are_too_little_data():
    assert compare_reuse(units(0.9, 1000), units(0.9, 5)).outcome is VerdictOutcome.TOO_LITTLE_DATA
    assert compare_reuse(units(1, 5), units(0, 500)).outcome is VerdictOutcome.TOO_LITTLE_DATA


@pytest.mark.parametrize(("smoke", "seconds_apart"), [(12, 1), (12, 600), (20, 60), (45, 2)])
@pytest.mark.parametrize("rate", [1, 0.98])
def test_a_smoke_test_ahead_of_real_traffic_is_never_worse(smoke, seconds_apart, rate):
    trial = [replace(unit, time=n * seconds_apart) for n, unit in enumerate(units(0, smoke))]
    real = [replace(unit, time=9000 + 20 * n) for n, unit in enumerate(units(rate, 200, seed=1))]
    baseline = units(rate, 1000)
    outcomes = {compare_reuse(baseline, trial + real[:count]).outcome for count in range(200)}
    assert VerdictOutcome.WORSE not in outcomes


@pytest.mark.parametrize(
    ("count", "seconds_apart", "is_fall_expected", "outcome"),
    [
        (24, 60, True, "too_little_data"),
        (25, 0, True, "worse"),
        (25, 20, False, "worse"),
        (99, 1, False, "too_little_data"),
        (100, 0, False, "worse"),
    ],
)
def test_a_fall_needs_enough_units_and_enough_time(count, seconds_apart, is_fall_expected, outcome):
    broken = [replace(unit, time=n * seconds_apart) for n, unit in enumerate(units(0, count))]
    broken[0] = replace(broken[0], time=-86_400)
    assert compare_reuse(units(1, 300), broken, is_fall_expected).outcome == outcome


def test_a_move_to_a_model_that_always_reused_less_is_not_worse():
    baseline = units(0.95, 900, model="a") + units(0.5, 300, model="b")
    assert (
        compare_reuse(baseline, units(0.5, 1000, seed=1, model="b")).outcome is VerdictOutcome.SAME
    )


def test_a_model_without_a_baseline_is_left_out():
    found = compare_reuse(units(0.9, 500), units(0, 300, model="new") + units(0.9, 300, seed=1))
    assert (found.outcome, found.units) == (VerdictOutcome.SAME, 300)


@given(st.lists(st.floats(0, 1), min_size=20), st.lists(st.floats(0, 1), min_size=1))
def test_the_interval_holds_the_observed_change(before, after):
    found = compare_reuse(
        [Observation("m", rate) for rate in before], [Observation("m", rate) for rate in after]
    )
    assert -1 <= found.low <= found.reuse_rate - found.baseline_reuse_rate <= found.high <= 1
