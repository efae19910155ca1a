"""One odd call, of any size and time, changes no clear verdict and moves no size."""

import os
from itertools import pairwise
from random import Random

import pytest
from django.db import transaction

from metrics.forecasts.forecast import forecast_change
from metrics.models import Calibration, Verdict
from metrics.watch import verdicts
from prefixledger.documents.document import Document
from registry import clock
from registry.prompts import prefixes
from tests.support.feed import SONNET, event, minute

pytestmark = pytest.mark.slow

RULES = "Answer briefly and kindly. " * 1000
SIZE, DAY = 6000, 1440
ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "300")) // 100


@pytest.fixture
def releases(feed, cast):
    prefixes.set_policy(actor=cast.owner.actor, prefix=cast.prefix, auto_rollback=True)
    return feed.release(0, f"Hello. {RULES}"), feed.release(300, f"Welcome. {RULES}")


def ordinary_calls(random, release, start, hit_rate, count=500):
    """Simulated calls, two a minute, of which the first is cold."""
    for number in range(count):
        usage = {"read" if number and random.random() < hit_rate else "written": SIZE}
        yield event(start + number / 2, release.version, uncached=random.randint(20, 900), **usage)


def make_odd_call(random, release):
    size = random.choice([12, 900_000, round(2 ** random.uniform(3, 19.5))])
    read = random.choice([0, 0, random.randint(0, size)])
    written = random.choice([0, size - read])
    at = random.choice([random.uniform(-9 * DAY, 9 * DAY), random.uniform(0, 400), 0, 300])
    model = random.choice([SONNET, SONNET, SONNET, "claude-haiku-4-5"])
    counts = {"read": read, "written": written, "uncached": size - read - written}
    return event(at, release.version, model=model, **counts)


def judge(release, at=600):
    with clock.freeze_time(minute(at)):
        verdicts.judge_due_releases()
    return Verdict.objects.get(release=release).outcome


def list_sizes():
    return list(Calibration.objects.filter(model=SONNET).values_list("tokens", flat=True))


@pytest.mark.parametrize("seed", range(ROUNDS))
@pytest.mark.parametrize(("hit_rate", "outcome"), [(0.97, "same"), (0, "worse")])
def test_any_one_call_among_a_thousand_changes_nothing(feed, releases, seed, hit_rate, outcome):
    random, (old, new) = Random(f"{seed} {outcome}"), releases
    feed.send(*ordinary_calls(random, old, 0, 0.97), *ordinary_calls(random, new, 300, hit_rate))
    for _ in range(6):
        with transaction.atomic():
            feed.send(odd := make_odd_call(random, random.choice(releases)))
            assert judge(new) == outcome, odd
            assert list_sizes() == pytest.approx([SIZE, SIZE], rel=0.02), odd
            transaction.set_rollback(True)


def test_a_title_does_not_keep_a_broken_release_live(feed, cast, releases):
    old, new = releases
    feed.send(*ordinary_calls(Random(0), old, 0, 1), event(300, new.version, uncached=12))
    feed.send(*ordinary_calls(Random(0), new, 301, 0, count=40))
    assert judge(new) == "worse"
    assert cast.environment().live.version == old.version
    assert sum(feed.misses.values()) == 41 * SIZE


def test_a_title_in_the_baseline_does_not_condemn_an_equal_release(feed, releases):
    old, new = releases
    feed.send(event(0, old.version, uncached=12), *ordinary_calls(Random(0), old, 1, 0.8))
    feed.send(*ordinary_calls(Random(0), new, 300, 0.8))
    assert judge(new) == "same"


def test_huge_calls_in_the_baseline_do_not_make_a_broken_release_look_cheap(feed, releases):
    old, new = releases
    huge = [event(n, old.version, read=SIZE, uncached=900_000) for n in range(1, 4)]
    feed.send(*huge, *ordinary_calls(Random(0), old, 0, 1, count=100))
    feed.send(*ordinary_calls(Random(0), new, 300, 0, count=40))
    assert judge(new) == "worse"


@pytest.mark.parametrize(("stray", "start"), [(-8 * DAY, 300), (9 * DAY, 300), (300, 9 * DAY)])
def test_one_call_days_away_from_the_rest_does_not_end_the_watch(feed, releases, stray, start):
    old, new = releases
    calls = list(ordinary_calls(Random(0), new, start, 0, count=60))
    feed.send(*ordinary_calls(Random(0), old, 0, 1), event(stray, new.version, written=SIZE))
    feed.send(*calls[:5])
    assert judge(new, start + 5) == "too_little_data"
    feed.send(*calls[5:])
    assert judge(new, start + 40) == "worse"


def test_an_early_call_does_not_use_up_the_warm_up(feed, releases):
    old, new = releases
    feed.send(*ordinary_calls(Random(0), old, 0, 1), event(-DAY, new.version, written=SIZE))
    feed.send(*(event(300 + n / 1000, new.version, written=SIZE) for n in range(150)))
    assert judge(new) == "too_little_data"


def test_a_smoke_test_does_not_roll_back_a_healthy_release(feed, cast, releases):
    old, new = releases
    feed.send(*ordinary_calls(Random(0), old, 0, 1))
    feed.send(*(event(300 + n, new.version, uncached=SIZE + 20) for n in range(12)))
    assert judge(new, 315) == "too_little_data"
    calls = list(ordinary_calls(Random(0), new, 320, 1, count=400))
    for start, end in pairwise([0, 5, 15, 30, 100, 400]):
        feed.send(*calls[start:end])
        outcome = judge(new, 320 + end)
    assert (outcome, cast.environment().live) == ("same", new)


@pytest.mark.parametrize(
    "odd",
    [
        [{"at": 10 + n, "uncached": 12} for n in range(10)],
        [{"at": 10 + n, "uncached": 12, "model": "claude-haiku-4-5"} for n in range(10)],
        [{"at": -5 * DAY, "written": SIZE}],
        [{"at": -9 * DAY, "written": SIZE}],
        [{"at": 10, "read": SIZE, "uncached": 900_000}],
    ],
)
def test_odd_calls_do_not_bend_a_forecast(feed, cast, odd):
    version = (release := feed.release(0, RULES)).version
    clocked = Document.parse(
        {"system": [{"text": "{{now}}" + RULES}], "variables": {"now": "request"}}
    )

    def forecast_daily_cost():
        with clock.freeze_time(minute(300)):
            return float(forecast_change(cast.prefix, clocked, version.document).daily_usd)

    feed.send(*ordinary_calls(Random(0), release, 0, 1))
    expected = forecast_daily_cost()
    feed.send(*(event(version=version, **fields) for fields in odd))
    assert forecast_daily_cost() == pytest.approx(expected, rel=0.02)
