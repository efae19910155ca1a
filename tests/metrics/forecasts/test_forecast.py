import random
from collections import Counter
from datetime import date
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from metrics.events import repricing
from metrics.forecasts import sampling
from metrics.forecasts.forecast import forecast_change
from prefixledger.lint.fix import fix_document
from tests.support.prompts import document, rules
from tests.support.simulation import Call, cost, every

RULES = rules(5000)
STABLE = document("Hello.\n" + RULES)
CLOCK = document("It is {{now}}.\nHello.\n" + RULES)
BY_SHOP = document(RULES, "For {{shop}}.\n" + rules(1000))


def conversations(count, seed=1):
    """Of a few busy shops and many quiet ones, on two models, mostly by day."""
    draw, calls = random.Random(seed), []
    for number in range(count):
        second = 86_400 * draw.randrange(7) + draw.triangular(0, 80_000)
        model = draw.choices(["claude-sonnet-4-6", "gpt-6-sol", "gpt-4o"], [6, 2, 1])[0]
        shop = str(int(draw.paretovariate(0.7)))
        for _ in range(draw.randint(1, 5)):
            calls.append(Call(second, model, shop, str(number)))
            second += draw.expovariate(1 / 150)
    return sorted(calls)


def test_a_word_costs_once_a_clock_costs_daily_and_the_fix_ends_that(cast, simulation):
    simulation.serve(STABLE, every(240))
    word = forecast_change(cast.prefix, document("Welcome.\n" + RULES), STABLE)
    assert (round(word.one_off_usd, 3), word.daily_usd) == (Decimal("0.019"), 0)
    assert word.hit_rate_after == word.hit_rate_before
    clock = forecast_change(cast.prefix, CLOCK, STABLE)
    assert float(clock.daily_usd) == pytest.approx(360 * 5500 * 3.45e-6, rel=0.01)
    assert (round(clock.hit_rate_before, 2), clock.hit_rate_after) == (0.93, 0)
    assert forecast_change(cast.prefix, fix_document(CLOCK), STABLE).daily_usd < Decimal("0.01")
    assert clock.basis == (
        "A replay of 2,520 calls of the last 7 days, with token counts calibrated by usage."
    )


EDITS = [
    document(RULES, "For {{shop}}.\nAt {{now}}.\n" + rules(1000)),
    document("For {{shop}}.\n" + rules(1000), RULES),
    document("In {{cwd}}.", RULES, "For {{shop}}.\n" + rules(1000)),
    document(RULES, rules(3000), "For {{shop}}.\n" + rules(1000)),
    document(RULES, "For {{shop}}.\n" + rules(1000), cache="long"),
    document(RULES, "For {{shop}}.\n" + rules(1000), cache="none"),
    document(RULES, "For {{shop}}.\n" + rules(1000), tail="At {{now}}.\n" + rules(500)),
]


@pytest.mark.parametrize(("whole", "error"), [(20_000, 0.005), (500, 0.03)])
def test_the_forecast_is_what_sending_every_call_would_cost(
    cast, simulation, monkeypatch, whole, error
):
    monkeypatch.setattr(sampling, "FULL_REPLAY_CALLS", whole)
    monkeypatch.setattr(sampling, "SAMPLE_CALLS", 1500)
    calls = conversations(1000)
    simulation.serve(BY_SHOP, calls, scale=1.2)
    live = cost(BY_SHOP, calls, 1.2)
    for edited in EDITS:
        found = forecast_change(cast.prefix, edited, BY_SHOP)
        weekly = float(found.daily_usd) * len(calls) / found.calls_per_day
        assert live + weekly == pytest.approx(cost(edited, calls, 1.2), rel=error)
    assert ("a sample of" in found.basis) == (whole < len(calls))


@pytest.mark.parametrize("refills", [False, True])
def test_usage_shows_whether_a_clock_is_filled_once_in_a_conversation(cast, simulation, refills):
    calls = [call for call in conversations(500) if call.model.startswith("claude")]
    simulation.serve(CLOCK, calls, refills=refills)

    found = forecast_change(cast.prefix, STABLE, CLOCK)

    weekly = float(found.daily_usd) * len(calls) / found.calls_per_day
    saving = cost(STABLE, calls) - cost(CLOCK, calls, refills=refills)
    assert weekly == pytest.approx(saving, rel=0.02)


def test_a_sample_keeps_a_busy_model_warm_and_a_quiet_one_cold(cast, simulation, monkeypatch):
    monkeypatch.setattr(sampling, "FULL_REPLAY_CALLS", 300)
    monkeypatch.setattr(sampling, "SAMPLE_CALLS", 300)
    simulation.serve(STABLE, sorted(every(200) + every(3000, model="claude-opus-4-5")))
    busy, quiet = forecast_change(cast.prefix, CLOCK, STABLE).models
    assert float(busy.daily_usd) == pytest.approx(432 * 5500 * 3.45e-6, rel=0.02)
    assert quiet.daily_usd < Decimal("0.01")


@given(st.dictionaries(st.integers(0, 671), st.integers(1, 20_000), min_size=1))
def test_a_sample_is_bounded_and_stands_for_every_call(counts):
    weights = sampling.choose_quarters(Counter(counts), back=4)
    assert sum(counts[q] * weights[q] for q in weights) == pytest.approx(sum(counts.values()))
    assert sum(counts[q] for q in weights) <= 50_000


def test_open_conversations_add_to_the_one_off_cost(cast, simulation):
    calls = [Call(604_800 - 60 * n, conversation=f"{n % 4}-{n // 40}") for n in range(1440, 0, -1)]
    simulation.serve(STABLE, calls)
    found = forecast_change(cast.prefix, document("Welcome.\n" + RULES), STABLE)
    assert float(found.one_off_usd) == pytest.approx((5500 + 3.6 * 1620) * 3.45e-6, rel=0.02)
    assert found.calls_per_day == 1440


def test_calls_follow_the_document_to_another_model(cast, simulation):
    simulation.serve(STABLE, every(240, model="claude-sonnet-4-6-20260217"))
    found = forecast_change(
        cast.prefix, document("Hello.\n" + RULES, model="claude-haiku-4-5"), STABLE
    )
    assert [(m.model, m.kept_tokens) for m in found.models] == [("claude-haiku-4-5", 0)]
    assert found.daily_usd < 0 < found.one_off_usd


def test_it_names_what_it_assumed_and_never_prices_the_unknown(cast, simulation):
    simulation.serve(STABLE, every(240, days=1, model="acme-1"))
    edited = document("For {{shop}} at {time}.", RULES, tools=[{"slot": "user"}])
    found = forecast_change(cast.prefix, edited, STABLE)
    assert (found.daily_usd, found.one_off_usd) == (None, None)
    for words in ("acme-1 has no price", "`{time}`", "tells users apart", "tool slot `user`"):
        assert words in " ".join(found.assumptions)
    prices = {"input": Decimal(2), "read": Decimal(1), "output": Decimal(9)}
    repricing.set_price(actor=cast.admin.actor, model="acme-1", since=date(2026, 1, 1), **prices)
    assert forecast_change(cast.prefix, edited, STABLE).daily_usd > 0


def test_with_no_traffic_it_says_so_and_prices_a_thousand_calls(cast):
    found = forecast_change(cast.prefix, CLOCK, STABLE)
    assert found.basis.startswith("No traffic")
    assert found.daily_usd is None
    assert float(found.per_thousand_calls_usd) == pytest.approx(5500 * 3.45e-3, rel=0.01)


def test_a_first_release_is_set_against_what_was_billed(cast, simulation):
    simulation.send(cast.save(CLOCK), every(240, days=1))
    found = forecast_change(cast.prefix, STABLE, None)
    assert found.daily_usd < 0
    assert found.hit_rate_before == 0


def test_reads_ahead_of_a_clock_calibrate_a_cache_that_reports_no_writes(cast, simulation):
    live = document(rules(2000), "At {{now}}.", RULES)
    simulation.serve(live, every(240, days=1, model="acme-1"), scale=1.2)
    assert forecast_change(cast.prefix, fix_document(live), live).hit_rate_after == pytest.approx(
        0.95, abs=0.005
    )
