import gzip
import json
import math
from decimal import Decimal
from itertools import accumulate, pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from prefixledger.cache.model import Bill, CacheSpan, PromptCache
from prefixledger.cache.prompt import Prompt
from prefixledger.cache.replay import LIFETIMES, TrafficProfile, WarmShares, replay_traffic
from prefixledger.cache.rules import CacheRule, get_rule
from prefixledger.cache.spans import count_ahead, make_spans
from prefixledger.diff.impact import count_kept_and_rewritten
from prefixledger.documents.slots import Rate
from prefixledger.prices import RateCard
from prefixledger.providers.usage import count_response

CLAUDE = get_rule("claude-sonnet-4-6")
CARD = RateCard(*map(Decimal, ("2", "0.2", "2.5", "4", "10")))


def bills(rule, *calls, every=1):
    cache = PromptCache(rule)
    return [cache.send(spans, every * number) for number, spans in enumerate(calls)]


def test_a_prefix_is_written_once_and_then_read():
    first, second = bills(
        CLAUDE, *([CacheSpan("p", 20_000, "short"), CacheSpan(q, 400)] for q in "ab")
    )
    assert (first, second) == (Bill(400, 0, 20_000), Bill(400, 20_000, 0))
    assert [bill.cost(CARD) / 2 * 10**6 for bill in (first, second)] == [25_400, 2_400]


def test_a_clock_makes_caching_dearer_than_not_caching():
    def cost(span):
        return sum(bill.cost(CARD) for bill in bills(CLAUDE, *[[span]] * 10, every=120))

    assert cost(CacheSpan("v1", 5000, "short")) == Decimal("0.0215")
    assert cost(CacheSpan("v2", 5000, "short", Rate.REQUEST)) == Decimal("0.125")
    assert cost(CacheSpan("v2", 5000)) == Decimal("0.10")


@pytest.mark.parametrize(
    ("marker", "every", "read"), [("short", 300, 2000), ("short", 301, 0), ("long", 301, 2000)]
)
def test_each_read_renews_an_entry_for_its_lifetime(marker, every, read):
    assert bills(CLAUDE, *[[CacheSpan("p", 2000, marker)]] * 20, every=every)[-1].read == read


def test_a_marker_under_the_minimum_does_nothing():
    assert bills(CLAUDE, *[[CacheSpan("p", 1023, "short")]] * 2) == [Bill(1023)] * 2


def test_writes_are_long_up_to_the_last_long_marker():
    [bill] = bills(CLAUDE, [CacheSpan("a", 8000, "long"), CacheSpan("b", 2000, "short")])
    assert bill.cost(CARD) == Decimal("0.037")


@pytest.mark.parametrize(
    ("model", "read"), [("claude-sonnet-4-6", 0), ("gpt-4o", 2944), ("gpt-5.5", 2048), ("x", 3000)]
)
def test_only_a_step_cache_keeps_an_unmarked_opening(model, read):
    calls = ([CacheSpan("same", 3000), CacheSpan(edit, 3000, "short")] for edit in "ab")
    assert bills(get_rule(model), *calls)[1].read == read


@pytest.mark.parametrize(("added", "read"), [(19, 2000), (20, 0)])
def test_a_marker_looks_back_twenty_positions_counting_itself(added, read):
    longer = [
        CacheSpan("p", 2000),
        *(CacheSpan(n, 10) for n in range(added - 1)),
        CacheSpan("end", 10, "short"),
    ]
    assert bills(CLAUDE, [CacheSpan("p", 2000, "short")], longer)[1].read == read


@given(
    st.lists(st.tuples(st.sampled_from([1, 200, 400, 4000]), st.integers(0, 2)), min_size=1),
    st.sampled_from(["claude-sonnet-4-6", "gpt-4o", "gpt-6-sol"]),
    st.sampled_from([*LIFETIMES, None]),
    st.sampled_from([500, 3000]),
)
def test_replaying_shares_of_warm_calls_equals_sending_every_call(steps, model, marker, size):
    rule, times = get_rule(model), list(accumulate(gap for gap, _ in steps))
    tenants = [tenant for _, tenant in steps]

    def spans(tenant):
        return [CacheSpan("shared", size, marker), CacheSpan(tenant, 700, marker, Rate.TENANT)]

    def warm(times, lifetime):
        return sum(b - a <= rule.lifetime(lifetime) for a, b in pairwise(times)) / len(steps)

    own = [[time for time, t in zip(times, tenants, strict=True) if t == n] for n in range(3)]
    warmth = {c: WarmShares(warm(times, c), sum(warm(each, c) for each in own)) for c in LIFETIMES}
    mean = replay_traffic(
        rule, spans(0), TrafficProfile(1, warmth, turn=50, variant_rate=Rate.TENANT)
    )
    cache = PromptCache(rule)
    sent = [
        cache.send([*spans(tenant), CacheSpan(time, 50, rate=Rate.REQUEST)], time)
        for time, tenant in zip(times, tenants, strict=True)
    ]
    assert mean.times(len(steps)) == pytest.approx(list(map(sum, zip(*sent, strict=True))))


def predictions(shared_data, *, claude):
    """For each recording that starts cold, the predicted and the reported read of every call."""
    for entry in json.loads((shared_data / "pairs/catalog.json").read_text()):
        is_claude = "claude" in entry["model"] and entry["provider"] != "openrouter"
        if entry["first_call_read_zero"] and is_claude == claude:
            lines = (shared_data / "pairs" / entry["file"]).read_text().splitlines()
            yield list(predict(map(json.loads, lines), PromptCache(get_rule(entry["model"]))))


def predict(calls, cache):
    earlier = []
    for call in calls:
        prompt, real = Prompt.from_request(call["request"], call["model"]), count_response(call)
        scale = (real.uncached + real.read + real.written) / count_ahead(prompt)
        if prompt.rule.needs_marker:
            yield cache.send(make_spans(prompt, scale)).read, real.read
        else:  # A step cache also keeps part of a block, which takes a comparison of the texts.
            kept = (count_kept_and_rewritten(other, prompt, scale)[0] for other in earlier)
            yield max(kept, default=0), real.read
        earlier.append(prompt)


@pytest.mark.parametrize(("claude", "score"), [(True, (20, 42, 42, 42)), (False, (20, 51, 46, 42))])
def test_recordings_that_start_cold_are_predicted_call_by_call(shared_data, claude, score):
    recordings = list(predictions(shared_data, claude=claude))
    calls = [call for recording in recordings for call in recording]
    hit_or_miss = sum(bool(predicted) == bool(real) for predicted, real in calls)
    close = sum(abs(predicted - real) <= 0.05 * real for predicted, real in calls)
    assert (len(recordings), len(calls), hit_or_miss, close) == score


@pytest.mark.parametrize(
    ("reference", "lifetime"), [("no_expiry", 10**9), ("ttl_300s", 300), ("ttl_60s", 60)]
)
def test_the_mooncake_trace_gives_its_reference_hits(shared_data, reference, lifetime):
    name = "mooncake-conversation-full.jsonl.gz"
    cache, read = PromptCache(CacheRule(engine="step", short_seconds=lifetime)), 0
    with gzip.open(shared_data / "traces" / name) as lines:
        for call in map(json.loads, lines):
            blocks = enumerate(call["hash_ids"])
            spans = [CacheSpan(key, min(512, call["input_length"] - 512 * n)) for n, key in blocks]
            read += cache.send(spans, call["timestamp"] / 1000).read
    expected = json.loads((shared_data / "traces/reference.json").read_text())[name][reference]
    assert math.isclose(read, expected["hit_tokens"], abs_tol=0.5)
