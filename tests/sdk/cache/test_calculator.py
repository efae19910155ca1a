import json
from decimal import Decimal

import pytest
from click.testing import CliRunner

from prefixledger.cache.calculator import Scenario, estimate_cost
from prefixledger.cli import main


def estimate(**given):
    return estimate_cost(Scenario(**{"prefix_tokens": 8000, "input_price": 2} | given))


@pytest.mark.parametrize(("cache", "share"), [("short", 0.217), ("long", 0.526)])
def test_caching_breaks_even_at_the_stable_share_that_it_names(cache, share):
    found = estimate(cache=cache).break_even_share
    assert round(found, 3) == share
    assert estimate(cache=cache, stable_share=found).saved_usd == 0


@pytest.mark.parametrize(("hit_rate", "before", "cost"), [(0.9, 152, 172), (0.4, 512, 632)])
def test_daily_cost_with_and_without_the_write_premium(hit_rate, before, cost):
    found = estimate(calls_per_day=50_000, hit_rate=hit_rate)
    assert (found.before_premium_usd, found.cost_usd, found.list_usd) == (before, cost, 800)


@pytest.mark.parametrize(("cache", "over_list"), [("short", 0.25), ("long", 1), ("none", 0)])
def test_a_prefix_called_less_often_than_its_lifetime_pays_over_list(cache, over_list):
    assert estimate(calls_per_day=12, cache=cache).saved_share == -over_list


def test_random_arrivals_sometimes_find_a_quiet_prefix_warm():
    assert estimate(calls_per_day=288, arrivals="random").hit_rate == pytest.approx(0.632, abs=1e-3)


def test_a_model_gives_its_prices_and_its_minimum():
    known = {"input_price": None, "model": "claude-haiku-4-5", "turn_tokens": 400}
    assert estimate(**known).cost_usd == Decimal("1.2")
    short = estimate(**known, prefix_tokens=4000)
    assert (short.saved_usd, short.hit_rate) == (0, 0)
    assert "under the minimum of 4,096" in short.assumptions[0]


def cost(line):
    return CliRunner().invoke(main, ["cost", "--prefix-tokens", "8000", *line.split()])


def test_the_command_answers_in_words_and_in_json():
    line = "--calls-per-day 50000 --input-price 2 --hit-rate 90%"
    assert "$172.00" in cost(line).output
    assert Decimal(json.loads(cost(f"{line} --json").output)["saved_usd"]) == 628


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("", "--input-price"),
        ("--model acme-1", "acme-1 has no known price"),
        ("--input-price nan", "--input-price"),
        ("--input-price 2 --calls-per-day 0", "--calls-per-day"),
        ("--input-price 2 --stable-share 90", "0.9 or 90%"),
    ],
)
def test_the_command_names_the_option_that_is_wrong(line, named):
    result = cost(line)
    assert result.exit_code == 2
    assert named in result.output
