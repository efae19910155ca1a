from collections import Counter

import pytest

from tests.metrics.scenarios import KINDS
from tests.metrics.trials import trial

pytestmark = pytest.mark.slow


def test_the_report_finds_the_truth_in_one_scenario_of_each_kind(db):
    """benchmarks/attribution.py runs twenty of each."""
    booked, true = Counter(), Counter()
    for seed in range(len(KINDS)):
        result = trial(seed)
        report, movers = result.report, result.report.movers
        assert result.named_first, (result.scenario.kind, report.headline)
        assert not result.blamed_harmless, (result.scenario.kind, movers[:3])
        assert sum(mover.cost_change_usd for mover in movers) == report.cost_usd.change
        assert sum(mover.hit_rate_change for mover in movers) == pytest.approx(
            report.hit_rate.change
        )
        booked.update(result.booked)
        true.update(result.scenario.missed)
    # A rare cause rests on a few dozen calls here. The benchmark holds each to 5% alone.
    assert dict(booked) == pytest.approx(dict(true), rel=0.05, abs=true.total() / 1000)
