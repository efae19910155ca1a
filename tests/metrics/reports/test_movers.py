"""What the report says of prices, and of calls that have none."""

from decimal import Decimal
from random import Random

import pytest

from tests.metrics.reports.test_weekly import CLOCK, RULES, STABLE, WEEK, report, warm
from tests.support.cast import sections
from tests.support.feed import SONNET, event

pytestmark = pytest.mark.slow

TIERED = "claude-haiku-5-5"
LIST_PRICE = {"input": "3", "read": "0.3", "write": "3.75", "write_long": "6", "output": "15"}


def set_price(feed, model=SONNET, since="2026-12-21", **rates):
    answer = feed.api.post("/prices", {"model": model, "since": since, **LIST_PRICE, **rates})
    assert answer.status_code == 201, answer.content


def with_usage(calls, **fields):
    return [call | {"usage": call["usage"] | fields} for call in calls]


def cost_by_kind(found):
    """The dollars of each kind of mover, apart from those of under a cent."""
    costs = {}
    for mover in found["movers"]:
        costs[mover["kind"]] = costs.get(mover["kind"], 0) + Decimal(mover["cost_change_usd"] or 0)
    return {kind: cost for kind, cost in costs.items() if abs(cost) >= Decimal("0.01")}


@pytest.fixture
def version(feed):
    """Its first call came earlier, so that both weeks begin with an expired cache."""
    version = feed.release(-2 * WEEK, STABLE).version
    feed.send(*warm(version, -2 * WEEK, 2))
    return version


def draw_calls(random, version, start):
    """A burst of calls that share a model, a tariff, a size and a way of using the cache."""
    size, hits = random.choice([1500, 6000]), random.choice([0, 0.5, 1])
    uncached, output = random.choice([40, 4000, 300_000]), random.choice([0, 50, 3000])
    model, tariff = random.choice([SONNET, TIERED]), random.choice(["standard", "batch"])
    writes, lifetime = random.random() < 0.7, random.choice(["5m", "1h"])
    for number in range(random.choice([1, 5, 30])):
        read = size * (random.random() < hits)
        written = (size - read) * writes
        counts = {"read": read, "written": written, "uncached": uncached + size - read - written}
        call = event(start + number, version, model=model, output=output, **counts)
        creation = {f"ephemeral_{lifetime}_input_tokens": written}
        yield from with_usage([call], service_tier=tariff, cache_creation=creation)


@pytest.mark.parametrize("seed", range(12))
def test_any_two_weeks_give_movers_that_are_possible_and_add_up(feed, cast, seed):
    random, repriced = Random(seed), seed % 3 == 0
    if repriced:
        set_price(feed, since=random.choice(["2026-12-17", "2026-12-21"]), input="1", output="40")
    for prefix in (cast.prefix, cast.add_prefix("payroll")):
        for day in (-7, -3, 0, 4):
            document = random.choice([STABLE, CLOCK, sections(rules=RULES[:900])])
            document = document | {"cache": random.choice(["short", "long"]), "tail": str(day)}
            version = feed.release(day * 1440, document, prefix=prefix).version
            feed.send(*draw_calls(random, version, day * 1440))
    found = report(feed)
    costs = [Decimal(mover["cost_change_usd"]) for mover in found["movers"]]
    assert sum(costs) == Decimal(found["cost_usd"]["change"])
    points = sum(mover["hit_rate_change"] for mover in found["movers"])
    assert points == pytest.approx(found["hit_rate"]["change"])
    assert repriced or "price" not in {mover["kind"] for mover in found["movers"]}
    spend = {name: report(feed, prefix=name)["cost_usd"] for name in ("support", "payroll")}
    for mover, cost in zip(found["movers"], costs, strict=True):
        own, rounding = spend.get(mover["prefix"], found["cost_usd"]), Decimal("0.00001")
        assert -Decimal(own["previous"]) - rounding <= cost <= Decimal(own["value"]) + rounding


@pytest.mark.parametrize("since", ["2026-12-17", "2026-12-21", "2026-12-24"])
@pytest.mark.parametrize("rates", [{"output": "30"}, {"input": "1", "read": "0", "write": "9"}])
def test_a_change_of_price_alone_is_all_price(feed, version, since, rates):
    set_price(feed, since=since, **rates)
    feed.send(*(call for day in range(-7, 7) for call in warm(version, day * 1440, 9, output=500)))
    found = report(feed)
    assert cost_by_kind(found).keys() == {"price"}


def test_a_price_that_stays_the_same_in_both_weeks_is_no_mover(feed, version):
    set_price(feed, since="2026-12-01", input="1")
    set_price(feed, since="2026-12-21", input="1")
    feed.send(*warm(version, -WEEK), *with_usage(warm(version, 0), service_tier="batch"))
    assert cost_by_kind(report(feed)).keys() == {"rate_mix"}


def test_a_move_to_batch_is_told_apart_from_a_rise_in_price(feed, version):
    set_price(
        feed, **{kind: str(Decimal(rate) * Decimal("1.1")) for kind, rate in LIST_PRICE.items()}
    )
    feed.send(*warm(version, -WEEK), *with_usage(warm(version, 0), service_tier="batch"))
    found = report(feed)
    before = float(found["cost_usd"]["previous"])
    shares = {kind: float(cost) / before for kind, cost in cost_by_kind(found).items()}
    assert shares == pytest.approx({"price": 0.1, "rate_mix": -0.55}, abs=0.01)


def test_a_release_that_lengthens_the_lifetime_pays_for_its_dearer_writes(feed, version):
    longer = feed.release(-60, STABLE | {"cache": "long"}).version
    before = [event(-WEEK + 120 * n, version, written=6000) for n in range(40)]
    after = [event(120 * n, longer, written=6000) for n in range(40)]
    feed.send(*before, *with_usage(after, cache_creation={"ephemeral_1h_input_tokens": 6000}))
    assert cost_by_kind(report(feed)).keys() == {"release"}


@pytest.mark.parametrize("change", ["gains a price", "is left", "is moved to", "gains one midweek"])
def test_unpriced_calls_are_not_taken_for_free_ones(feed, version, change):
    old, new = (warm(version, start + 500, model="in-house") for start in (-WEEK, 0))
    if change == "gains a price":
        set_price(feed, "in-house")
    elif change == "is left":
        new = warm(version, 500)
    elif change == "is moved to":
        old = warm(version, 500 - WEEK)
    else:
        set_price(feed, "in-house", "2026-12-17")
        feed.send(*warm(version, -1440, model="in-house"), *warm(version, 2880, model="in-house"))
    feed.send(*warm(version, -WEEK), *warm(version, 0), *old, *new)
    found = report(feed)
    spend = found["cost_usd"]
    assert {spend["previous_unpriced_requests"], spend["unpriced_requests"]} == {0, 100}
    assert (spend["change"], cost_by_kind(found)) == (None, {})
    assert "spend cannot be compared" in found["headline"]
    assert "(100 calls unpriced)" in report(feed, "2026-W52.md")


def test_a_steady_unpriced_prefix_has_unknown_movers_beside_the_known_ones(feed, cast, version):
    other = feed.release(-WEEK, STABLE, prefix=cast.add_prefix("payroll")).version
    feed.send(*warm(other, -WEEK, model="in-house"), *warm(other, 0, model="in-house"))
    feed.send(*warm(version, -WEEK, 200), *warm(version, 0, 400))
    found = report(feed)
    assert "known spend rose from $0.62 to $1.22" in found["headline"]
    assert {m["cost_change_usd"] for m in found["movers"] if m["prefix"] == "payroll"} == {None}


def test_a_model_that_gains_a_price_is_not_taken_for_a_cheaper_one(feed, version):
    set_price(feed, "in-house")
    feed.send(*warm(version, -WEEK), *warm(version, 0, 300))
    feed.send(*(call for at in (-WEEK, 0) for call in warm(version, at + 500, model="in-house")))
    assert "model_mix" not in cost_by_kind(report(feed))


def test_one_unpriced_call_does_not_hide_a_move_between_models(feed, version):
    dearer = warm(version, 0, model="claude-opus-4-8")
    feed.send(*warm(version, -WEEK), *dearer, event(9, version, model="in-house"))
    assert cost_by_kind(report(feed)).keys() == {"model_mix"}


def test_a_task_has_no_cost_if_some_calls_of_its_model_have_none(feed, version):
    set_price(feed, "in-house", "2026-12-22")
    feed.send(*(event(n, version, model="in-house", task=str(n), success=True) for n in (0, 1440)))
    [row] = report(feed)["tasks"]
    assert (row["cost_per_task_usd"], row["unpriced_requests"]) == (None, 1)


def test_the_headline_says_when_calls_without_cache_counts_moved_the_hit_rate(feed, version):
    silent = [event(n, version, usage={"prompt_tokens": 6400}) for n in range(100)]
    feed.send(*warm(version, -WEEK), *warm(version, 0), *silent)
    assert report(feed)["headline"].endswith("their share went from 0% to 50%.")
