import csv
import random
from datetime import datetime
from decimal import Decimal

import pytest

from metrics.forecasts import advice as advising
from metrics.forecasts.advice import get_advice, open_change
from registry.errors import Conflict, Forbidden
from registry.models import Prefix
from tests.support.feed import MONDAY
from tests.support.prompts import document, rules
from tests.support.simulation import NEXT_MONDAY, Call, cost, every

RULES = rules(5000)
STABLE = document(RULES)
CLOCK = document("It is {{now}}.\n" + RULES)


def advised(**options):
    found = get_advice(Prefix.objects.all(), MONDAY, NEXT_MONDAY, **options)
    assert found == sorted(found, key=lambda each: -each.weekly_usd)
    return found


def savings():
    return {each.kind: float(each.weekly_usd) for each in advised()}


@pytest.mark.parametrize(
    ("cache", "gap", "kind", "better"),
    [
        ("short", 600, "long_lifetime", "long"),
        ("short", 7200, "no_cache", "none"),
        ("none", 240, "short_lifetime", "short"),
    ],
)
def test_the_best_lifetime_is_advised_with_its_saving(simulation, cache, gap, kind, better):
    live, calls = document(RULES, cache=cache), every(gap)
    simulation.serve(live, calls)
    expected = cost(live, calls) - cost(document(RULES, cache=better), calls)
    assert savings()[kind] == pytest.approx(expected, rel=0.01)
    assert "quiet_path" not in savings()


def test_a_quiet_model_beside_a_busy_one_is_named(simulation):
    simulation.serve(STABLE, sorted(every(280) + every(4000, model="claude-opus-4-5")))
    [quiet] = [each for each in advised() if each.kind == "quiet_path"]
    assert quiet.message.startswith("claude-opus-4-5 is a quiet path")
    assert float(quiet.weekly_usd) == pytest.approx(152 * 5500 * 1.25e-6, rel=0.01)


def test_a_clock_is_the_first_advice_and_one_step_opens_its_fix(cast, simulation):
    simulation.serve(CLOCK, every(240))
    best = advised()[0]
    assert (best.kind, best.editable) == ("move_variable", True)
    assert 'This moves "It is {{now}}." (system[0] ' in best.message
    assert "no_cache" not in savings()
    assert float(best.weekly_usd) == pytest.approx(2520 * 5500 * 3.45e-6, rel=0.01)
    with pytest.raises(Forbidden):
        open_change(actor=cast.viewer.actor, prefix=cast.prefix, kind=best.kind)
    change = open_change(actor=cast.editor.actor, prefix=cast.prefix, kind=best.kind)
    assert (change.version.document.tail, change.reason) == ("It is {{now}}.", best.message)
    assert round(Decimal(change.forecast["daily_usd"]) * 7 + best.weekly_usd, 3) == 0

    cast.release(change.version)
    assert best.kind not in savings()
    with pytest.raises(Conflict):
        open_change(actor=cast.editor.actor, prefix=cast.prefix, kind=best.kind)


def test_a_slower_variable_on_top_is_moved_behind_the_fixed_text(simulation):
    calls = [call._replace(tenant=str(n % 50)) for n, call in enumerate(every(240))]
    simulation.serve(document("For {{shop}}.\n" + RULES), calls)
    assert advised()[0].kind == "reorder_variables"


def test_conversations_that_switch_models_are_told_to_stay(simulation):
    models = ["claude-sonnet-4-6", "claude-opus-4-5"]
    calls = [Call(n // 2 * 900 + n % 2, models[n % 2], "", str(n // 2)) for n in range(200)]
    simulation.serve(STABLE, calls)
    assert savings()["model_switch"] > 3


def test_a_prefix_that_changes_faster_than_it_is_read_is_told_so(simulation):
    for number in range(5):
        version = simulation.release(document(f"{number}\n{RULES}"), second=number * 60)
        simulation.send(version, [Call(number * 60 + 1)])
    assert savings()["frequent_releases"] == pytest.approx(4 * 5500 * 3.45e-6, rel=0.01)


def test_a_prefix_that_always_hits_can_only_be_shortened(simulation):
    simulation.serve(document(rules(20_000)), every(240))
    assert savings() == {"length": pytest.approx(2520 * 4400 * 0.3e-6, rel=0.01)}


def test_a_request_replays_only_the_dearest_and_then_reads_what_is_stored(
    cast, simulation, monkeypatch, django_assert_num_queries
):
    monkeypatch.setattr(advising, "REQUEST_BUDGET", 1.5 * advising.REPLAY_OVERHEAD)
    simulation.serve(CLOCK, every(240, days=1))
    simulation.serve(CLOCK, every(240, days=2), prefix=cast.add_prefix("dearer"))
    assert {each.prefix for each in advised()} == {"dearer"}
    assert advising.count_pending(Prefix.objects.all(), MONDAY, NEXT_MONDAY) == 1
    advising.refresh_period_advice(MONDAY.isoformat(), NEXT_MONDAY.isoformat())
    with django_assert_num_queries(4):
        assert {each.prefix for each in advised()} == {"dearer", "support"}


def test_late_usage_brings_the_advice_up_to_date(simulation):
    version, calls = simulation.release(CLOCK), every(240, days=2)
    simulation.send(version, calls[:360])
    before = savings()["move_variable"]
    simulation.send(version, calls[360:])
    assert savings()["move_variable"] == pytest.approx(2 * before, rel=0.01)


@pytest.mark.parametrize("trace", ["azure-2023-code.csv", "azure-2023-conv.csv"])
@pytest.mark.parametrize("kept", [2, 5, 12, 40, 1000])
def test_lifetime_advice_matches_a_brute_force_replay_of_real_arrivals(
    simulation, shared_data, trace, kept
):
    with (shared_data / "traces" / trace).open() as file:
        times = [datetime.fromisoformat(row["TIMESTAMP"]) for row in csv.DictReader(file)]
    seconds = sorted(
        (time - times[0]).total_seconds() for time in random.Random(kept).sample(times, kept)
    )
    costs = {"none": kept * 1.0}
    for cache, lifetime, write in [("short", 300, 1.25), ("long", 3600, 2)]:
        expires, costs[cache] = -1, 0
        for second in seconds:
            costs[cache] += 0.1 if second <= expires else write
            expires = second + lifetime
    best, live = min(costs, key=costs.get), max(costs, key=costs.get)
    simulation.serve(document(rules(20_000), cache=live), [Call(second) for second in seconds], 1)
    found = savings()
    kind = {"short": "short_lifetime", "long": "long_lifetime", "none": "no_cache"}[best]
    assert found[kind] == pytest.approx((costs[live] - costs[best]) * 22_000 * 3e-6, rel=1e-3)
