from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from metrics.calibration.profiles import CacheProfile
from metrics.events.calls import Call
from metrics.rollups.cache_runs import list_entries
from metrics.rollups.causes import MissClassifier
from prefixledger.cache.rules import get_rule

PREFIX = CacheProfile(get_rule("claude-sonnet-4-6"), lifetime=300, size=5000)


def remember(classifier, call, version, profile):
    entries = list_entries(call, version) if profile.size else ()
    classifier.remember(call, version, entries, call.time + profile.lifetime)


def call(time=0, read=0, size=5400, model="a", **fields):
    written = max(5000 - read, 0) if size >= 5000 else 0
    return Call(time, size, read, model=model, **{"written": written, **fields})


def causes(*calls, profile=PREFIX, first=False, versions=()):
    """The missed tokens of the last call, by cause."""
    classifier, versions = MissClassifier(), versions or [1] * len(calls)
    for earlier, version in zip(calls[:-1], versions, strict=False):
        remember(classifier, earlier, version, profile)
    found = Counter()
    for miss in classifier.find_misses(calls[-1], versions[-1], profile, first):
        found[miss.cause] += miss.end - miss.start
    return found


@pytest.mark.parametrize(
    ("calls", "expected"),
    [
        ([call(), call(10, read=5000)], {}),
        ([call(), call(10, read=4960)], {}),
        ([call(), call(10, written=0)], {"not_marked": 5000}),
        ([call(), call(10, drift=True)], {"drift": 5000}),
        ([call(), call(10, model="b")], {"model_switch": 5000}),
        ([call(), call(301, model="b")], {"expired": 5000}),
        ([call(), call(301)], {"expired": 5000}),
        ([call(cache_scope=1), call(10, cache_scope=2)], {"expired": 5000}),
        ([call(variant=1), call(10, variant=2)], {"variable": 5000}),
        ([call(variant=1), call(10, variant=1)], {"unexplained": 5000}),
        ([call(), call(10, reported=False)], {}),
        ([call(), call(10, size=900)], {}),
    ],
)
def test_a_missed_prefix_is_booked_to_the_first_cause_that_fits(calls, expected):
    assert causes(*calls) == expected


def test_a_releases_first_call_blames_the_release_only_ahead_of_the_clock():
    clocked = replace(PREFIX, stable=2000)
    assert causes(call(), profile=clocked, first=True) == {"release": 2000, "variable": 3000}
    assert causes(call(), call(9, read=1900), profile=clocked) == {"variable": 3100}


@pytest.mark.parametrize(
    ("fields", "versions", "cause"),
    [
        ({}, [2, 1], "release"),
        ({"model": "b"}, [1, 1], "model_switch"),
        ({"time": -400}, [1, 1], "expired"),
        ({"cache_scope": 2}, [1, 1], "expired"),
        ({"variant": 7}, [1, 1], "variable"),
        ({}, [1, 1], "unexplained"),
    ],
)
def test_history_is_judged_by_the_conversation_and_leaves_out_the_tail(fields, versions, cause):
    previous = call(size=8050, tail=50, conversation=1, **fields)
    turn = call(10, read=5000, size=9000, conversation=1)
    assert causes(previous, turn, versions=versions) == {cause: 3000}


def test_without_a_conversation_the_history_is_an_estimate():
    profile = replace(PREFIX, history_share=0.5, max_history=32_768)
    misses = MissClassifier().find_misses(call(size=7000), 1, profile, first=False)
    assert [(miss.end, miss.estimated) for miss in misses] == [(5000, False), (6000, True)]


def test_no_history_is_assumed_of_a_call_far_longer_than_the_others():
    profile = replace(PREFIX, history_share=0.5, max_history=32_768)
    assert causes(call(size=900_000), profile=profile) == {"expired": 5000}


def test_a_prefix_under_the_models_minimum_is_too_short():
    assert causes(call(size=950), profile=replace(PREFIX, size=900)) == {"too_short": 900}


def test_a_step_caches_rounding_is_no_miss():
    steps = CacheProfile(get_rule("gpt-4.1"), lifetime=300, size=2040)
    assert causes(call(), call(1, read=1920, written=0), profile=steps) == {}


counts = st.integers(0, 12_000)


@given(counts, counts, counts, counts, st.none() | counts, st.sampled_from([None, 1]))
def test_misses_run_without_a_gap_from_the_read_to_within_the_input(
    read, rest, history, size, stable, conversation
):
    profile = replace(PREFIX, size=size, stable=stable, history_share=0.7, max_history=8192)
    classifier = MissClassifier()
    remember(classifier, call(size=history, conversation=conversation), 1, profile)
    turn = call(1, read, read + rest, written=0, conversation=conversation)
    position = read
    for miss in classifier.find_misses(turn, 1, profile, first=False):
        assert position == miss.start < miss.end <= turn.input
        position = miss.end
