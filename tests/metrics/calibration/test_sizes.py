from random import Random

import pytest
from django.core.management import call_command

from metrics.calibration.sizes import SampledCall, SizeEstimate, measure_history_share, measure_size
from metrics.models import Calibration, Miss
from metrics.periods import quarter_of
from metrics.rollups import pipeline, rebuilding
from prefixledger.cache.rules import get_rule
from prefixledger.documents.document import Document
from prefixledger.documents.slots import Rate
from tests.support.feed import SONNET, event, minute

PLAIN = SizeEstimate(get_rule(SONNET), lifetime=300, estimate=4000)
READS = [
    SampledCall(0, 0, 5400, 0, 1),
    SampledCall(1, 4992, 5400, 0, 1),
    SampledCall(2, 5120, 5900, 0, 1),
]


@pytest.mark.parametrize(
    ("sample", "layout", "expected"),
    [
        ([SampledCall(0, 0, 5400, 5200), SampledCall(999, 3000, 5400, 2000)], PLAIN, (5000, True)),
        (READS, PLAIN, (4992, True)),
        (READS, PLAIN._replace(fastest=Rate.TENANT), (4992, True)),
        (READS, PLAIN._replace(fastest=Rate.REQUEST), (4000, False)),
        ([SampledCall(0, 0, 3000, 0), SampledCall(999, 64, 3000, 0)], PLAIN, (3000, False)),
        (
            [SampledCall(0, 0, 500, 0), SampledCall(9, 0, 1500, 1400)],
            PLAIN._replace(estimate=300),
            (300, False),
        ),
    ],
)
def test_a_version_is_as_large_as_its_first_calls_show(sample, layout, expected):
    assert measure_size(sample, layout)[:2] == expected


def test_the_history_share_comes_from_hits_alone():
    sample = [
        SampledCall(0, 0, 9000, 5000),
        SampledCall(1, 5000, 6000, 0),
        SampledCall(2, 6000, 8000, 0),
    ]
    assert measure_history_share(sample, 5000) == 0.25
    assert measure_history_share(sample[:1], 5000) is None


def test_a_clock_spoils_what_follows_the_last_cache_point_ahead_of_it():
    half = "Answer briefly and kindly. " * 500
    sections = [{"name": "rules", "text": half}, {"name": "clock", "text": half + "{{now}}"}]
    document = Document.parse({"system": sections, "variables": {"now": "request"}})
    assert SizeEstimate.from_document(document, SONNET).stable_share == pytest.approx(0.5, abs=0.01)
    assert SizeEstimate.from_document(document, "gpt-4.1").stable_share == pytest.approx(
        1, abs=0.01
    )


def test_only_the_first_200_calls_count_and_late_ones_rebook_the_rest(feed):
    version = feed.release(0, "You sell tea.").version
    feed.send(*(event(60 * n, version, written=5000 if n < 201 else 3000) for n in range(1, 251)))
    assert Calibration.objects.get().tokens == 5000
    feed.send(*(event(60 * n + 30, version, written=2000) for n in range(30)))
    assert feed.misses == {"release": 2000, "expired": 279 * 2000}


def test_a_version_that_never_caches_is_sized_like_the_last_one_measured(feed):
    document = {"system": [{"name": "rules", "text": "Answer briefly and kindly. " * 300}]}
    cached, never = (feed.cast.save(document | {"cache": cache}) for cache in ("short", "none"))
    feed.send(event(1, never, uncached=9000))
    feed.send(event(0, cached, written=2500))
    assert feed.misses["not_marked"] == 2500


SIZE = 6000
STEPS = SizeEstimate(get_rule("deepseek-chat"), lifetime=300, estimate=5200)
MARKERS = PLAIN._replace(estimate=5200)
# The layout, whether calls hit, the calls in a conversation, and whether they have its id.
TRAFFIC = {
    "single calls": (MARKERS, True, 1, False),
    "single calls that never hit": (MARKERS, False, 1, False),
    "short conversations": (MARKERS, True, 3, False),
    "long conversations": (MARKERS, True, 70, False),
    "long conversations that never hit": (MARKERS, False, 70, True),
    "one conversation": (MARKERS, True, 200, True),
    "tenants with no variant": (MARKERS._replace(fastest=Rate.TENANT), True, 3, True),
    "an estimate that is far too low": (MARKERS._replace(estimate=5), True, 3, True),
    "steps": (STEPS, True, 2, False),
    "steps in long conversations": (STEPS, True, 70, False),
    "steps that never hit": (STEPS, False, 3, True),
}


def simulate_sample(random, layout, hits, turns, has_ids):
    calls = []
    for number in range(200):
        is_first = number % turns == 0
        cached = SIZE if is_first else calls[-1].input
        sent = cached + (random.randint(30, 90) if is_first else random.randint(200, 1500))
        read = int(layout.rule.count_cacheable(cached)) if hits and number else 0
        written = sent - read if layout.rule.needs_marker else 0
        conversation = has_ids * (1 + number // turns)
        calls.append(SampledCall(number * 10, read, sent, written, conversation=conversation))
    return calls


def make_odd_call(random):
    size = round(2 ** random.uniform(3, 20))
    read = random.choice([0, 0, random.randint(0, size)])
    return SampledCall(random.uniform(-500, 2000), read, size, random.choice([0, size - read]))


@pytest.mark.parametrize("traffic", TRAFFIC)
def test_odd_calls_move_no_size(traffic):
    layout, hits, *_ = TRAFFIC[traffic]
    for seed in range(40):
        random = Random(seed)
        calls = simulate_sample(random, *TRAFFIC[traffic])
        tokens, measured, _ = measure_size(calls, layout)
        assert measured == (hits or layout.rule.needs_marker)
        assert tokens == pytest.approx(SIZE if measured else layout.estimate, rel=0.02)
        odd = [make_odd_call(random) for _ in range(random.choice([1, 4, 10]))]
        mixed = sorted(calls + odd)[:200]
        assert measure_size(mixed, layout).tokens == pytest.approx(tokens, rel=0.02), seed
        share = measure_history_share(calls, tokens)
        assert measure_history_share(mixed, tokens) == pytest.approx(share, abs=0.05), seed


@pytest.mark.parametrize("count", [1, 2, 3, 10, 100])
def test_titles_do_not_set_the_size_of_a_version_with_few_calls(count):
    calls = simulate_sample(Random(0), MARKERS, False, 1, False)[:count]
    titles = [SampledCall(call.time - 1, 0, 12, 0) for call in calls]
    assert measure_size(sorted(calls + titles), MARKERS).tokens == pytest.approx(SIZE, rel=0.02)
    assert measure_size(titles, MARKERS)[:2] == (MARKERS.estimate, False)


def test_reads_of_only_the_first_section_do_not_set_the_size():
    calls = [SampledCall(n, SIZE if n % 4 else 2000, SIZE + 8, 0) for n in range(200)]
    assert measure_size(calls, MARKERS).tokens == SIZE


def test_turns_of_a_fixed_size_are_not_taken_for_the_prefix(feed):
    version = feed.release(0, "Answer briefly and kindly. " * 600).version
    turns = [(n, sent, read) for n in range(30) for sent, read in ((4700, 3072), (6200, 4608))]
    feed.send(
        *(
            event(at, version, model="deepseek-chat", conversation=f"c{n}")
            | {"usage": {"prompt_tokens": sent, "prompt_cache_hit_tokens": read if at else 0}}
            for at, (n, sent, read) in enumerate(turns)
        )
    )
    assert feed.misses == {"release": 3072}


@pytest.mark.parametrize("model", [SONNET, "claude-haiku-4-5"])
def test_requests_for_a_title_change_no_cause_and_no_avoidable_cost(feed, model):
    version = feed.release(0, "Answer briefly and kindly. " * 1000).version
    feed.send(*(event(15 * n, version, written=6000) for n in range(30)))
    expected = feed.misses, feed.total["avoidable_usd"]
    feed.send(*(event(15 * n - 1, version, uncached=300, model=model) for n in range(30)))
    assert (feed.misses, feed.total["avoidable_usd"]) == expected


def test_a_title_does_not_hide_the_call_that_warmed_the_next_period(feed):
    version = feed.release(0, "Answer briefly and kindly. " * 1000).version
    feed.send(event(13, version, written=6000), event(14, version, uncached=12))
    feed.send(event(16, version, written=6000))
    rebuilding.rebuild_periods(version.prefix_id, [quarter_of(minute(16).timestamp())])
    assert feed.misses == {"release": 6000, "unexplained": 6000}


def test_preparing_the_database_corrects_the_sizes_of_an_earlier_release(feed):
    version = feed.release(0, "You sell tea.").version
    feed.send(*(event(60 * n, version, written=6000) for n in range(10)))
    expected = feed.misses
    Calibration.objects.update(tokens=12, min_input=12, max_history=None)
    Miss.objects.all().delete()
    call_command("prepare")
    pipeline.process_all()
    assert (Calibration.objects.get().tokens, feed.misses) == (6000, expected)
