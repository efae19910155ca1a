import random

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
        for seed in range(200)
    ]
    assert verdicts.count(VerdictOutcome.WORSE) >= 180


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
