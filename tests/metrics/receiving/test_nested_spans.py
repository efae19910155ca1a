from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from itertools import permutations
from random import Random

import pytest
from django.db import connection, transaction
from django.utils import timezone
from hypothesis import given
from hypothesis import strategies as st

from metrics.api.usage import PROTOBUF
from metrics.events import nested_spans, retention
from metrics.events.calls import Call
from metrics.events.duplicates import merge_copies
from metrics.events.nested_spans import Span
from metrics.events.traces import MAX_TRACE_BYTES
from metrics.models import Event, RecentTrace
from metrics.receiving import inbox, otlp, sources
from metrics.rollups import pipeline
from prefixledger.providers.usage.traces import parse_spans
from tests.support.feed import SONNET, event
from tests.support.traces import export

pytestmark = pytest.mark.slow

READ = {"gen_ai.usage.cache_read.input_tokens": 8000}
WRITTEN = {"gen_ai.usage.cache_write.input_tokens": 1000}


def span(number, parent=None, tokens=10_000, output=100, response=None):
    return {
        "span": number,
        "gen_ai.request.model": SONNET,
        "gen_ai.usage.input_tokens": tokens,
        "gen_ai.usage.output_tokens": output,
        **({"parent": parent} if parent else {}),
        **({"gen_ai.response.id": response} if response else {}),
    }


def send(feed, *spans):
    body = export(*spans).SerializeToString()
    answer = feed.api.post("/usage/otlp/v1/traces", body, content_type=PROTOBUF)
    assert (answer.status_code, answer.content) == (200, b"")
    pipeline.process_all()
    return answer["Prefixledger-Batch"]


def totals(feed):
    return [feed.total[name] for name in ("requests", "input_tokens", "read_tokens")]


ONE_CALL, TWO_CALLS = [1, 10_000, 8000], [2, 20_000, 16_000]
TRACES = {
    "the inner has the id": ([span(1), span(2, 1), span(3, 2, response="r") | READ], ONE_CALL),
    "the outer has the id": ([span(1, response="r"), span(2, 1) | READ], ONE_CALL),
    "two ids": ([span(1, response="run") | READ, span(2, 1, response="r")], ONE_CALL),
    "a plain span between": ([span(1), {"span": 2, "parent": 1}, span(3, 2) | READ], ONE_CALL),
    "the outer leaves the cache out": ([span(1, tokens=2000), span(2, 1) | READ], ONE_CALL),
    "equal siblings": ([span(2, 1) | READ, span(3, 1) | READ], TWO_CALLS),
    "a sum with its last call's id": (
        [
            span(1, tokens=20_000, output=200, response="b"),
            span(2, 1) | READ,
            span(3, 1, response="b") | READ,
        ],
        TWO_CALLS,
    ),
    "another call inside": ([span(1) | READ, span(2, 1, tokens=500)], [2, 10_500, 8000]),
    "its own parent": ([span(1, 1) | READ, {"span": 2, "parent": 2}], ONE_CALL),
    "a reused span id": ([span(1, response="a") | READ, span(1, response="b") | READ], TWO_CALLS),
}


@pytest.mark.parametrize("name", TRACES)
@pytest.mark.parametrize("arrival", ["together", "outer first", "outer last"])
def test_a_call_counts_once_however_its_spans_arrive(feed, name, arrival):
    spans, expected = TRACES[name]
    apart = [[each] for each in (spans if arrival == "outer first" else spans[::-1])]
    for _ in range(2):
        for batch in [spans] if arrival == "together" else apart:
            send(feed, *batch)
        assert totals(feed) == expected
    assert not sources.list_conflicts(feed.cast.admin.actor)


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_nested_spans_keep_the_outer_label_and_merge_with_the_clients_copy(feed, order):
    steps = [
        lambda: send(feed, span(1) | {"gen_ai.prompt.name": "support"}),
        lambda: send(feed, span(2, 1, response="r")),
        lambda: feed.send(event(id="r", uncached=2000, read=8000)),
    ]
    for step in order:
        steps[step]()
    assert (feed.column("prefix"), totals(feed)) == ({"support": 1}, ONE_CALL)
    assert float(feed.total["cost_usd"]) == 0.0099


@pytest.mark.parametrize("inner_first", [False, True])
def test_voiding_the_inner_span_leaves_the_outer_as_it_was_sent(feed, inner_first):
    spans = {"outer": span(1), "inner": span(2, 1, response="r") | READ | WRITTEN}
    batches = {name: send(feed, spans[name]) for name in sorted(spans, reverse=not inner_first)}
    for action, expected in (("void", [1, 10_000, 0, 0]), ("restore", [*ONE_CALL, 1000])):
        answer = feed.api.post(f"/usage/batches/{batches['inner']}/{action}", {"reason": "A test"})
        assert answer.status_code == 200
        pipeline.process_all()
        assert [*totals(feed), feed.total["write_tokens"]] == expected


def test_the_outer_spans_version_gives_the_inner_spans_writes_their_lifetime(feed):
    release = feed.release(-1, {"cache": "long", "system": [{"name": "a", "text": "Be brief."}]})
    send(feed, span(2, 1) | READ | WRITTEN)
    send(feed, span(1) | {"gen_ai.prompt.version": release.version.digest})
    assert (totals(feed), float(feed.total["cost_usd"])) == (ONE_CALL, 0.0129)


@pytest.mark.parametrize("name", TRACES)
def test_voiding_some_of_a_traces_batches_leaves_what_the_others_alone_give(feed, name):
    def stored():
        pipeline.process_all()
        return sorted(Event.objects.values_list(), key=repr)

    def try_alone(spans):
        with transaction.atomic():
            for each in spans:
                send(feed, each)
            found = stored()
            transaction.set_rollback(True)
        return found

    random, (outer, *inner) = Random(name), TRACES[name][0]
    spans = random.sample([outer | {"gen_ai.prompt.name": "support"}, *inner], len(inner) + 1)
    without = [try_alone(spans[:n] + spans[n + 1 :]) for n in range(len(spans))]
    whole = try_alone(spans)
    # The last batch arrives while the first is voided.
    batches = [send(feed, each) for each in spans[:-1]]
    feed.void(batches[0])
    batches.append(send(feed, spans[-1]))
    RecentTrace.objects.all().delete()
    for batch, expected in zip(batches, without, strict=True):
        feed.void(batch)
        assert stored() == expected
        feed.void(batch, "restore")
    assert stored() == whole


@pytest.mark.django_db(transaction=True)
def test_two_batches_of_one_trace_can_arrive_at_once(feed):
    def accept(attributes):
        spans = otlp.read_protobuf_spans(export(attributes).SerializeToString())
        parsed = parse_spans(enumerate(spans), received=timezone.now().timestamp())
        inbox.accept_batch(actor=actor, events=parsed.events)
        connection.close()

    actor = feed.cast.admin.actor
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(accept, [span(1), span(2, 1), span(3, 2), span(4, 3) | READ]))
    pipeline.process_all()
    assert totals(feed) == ONE_CALL


def test_a_traces_spans_are_kept_for_a_day_and_up_to_a_size(feed):
    for start in range(1, 6000, 2000):
        send(feed, *(span(number) for number in range(start, start + 2000)))
    assert len(RecentTrace.objects.get().spans) < 2 * MAX_TRACE_BYTES
    RecentTrace.objects.update(received_at=timezone.now() - timedelta(hours=25))
    retention.purge_expired()
    assert (RecentTrace.objects.count(), feed.total["requests"]) == (0, 6000)


@st.composite
def traces(draw):
    """An agent's calls, each inside some wrappers, under a span that may add them up."""
    sizes = draw(st.lists(st.sampled_from([1000, 1700]), min_size=1, max_size=3))
    total = Call(0, sum(sizes), digest=-1) if draw(st.booleans()) else None
    spans = [Span("agent", "", total)]
    for size in sizes:
        parent = "agent"
        for is_model in [*draw(st.lists(st.booleans(), max_size=3)), True]:
            call = Call(0, size, digest=len(spans)) if is_model else None
            spans.append(Span(f"{len(spans)}", parent, call, draw(st.booleans())))
            parent = spans[-1].id
    return draw(st.permutations(spans)), sizes


@given(traces())
def test_any_tree_in_any_order_counts_each_call_once(trace):
    spans, sizes = trace
    stored = {}
    for count, each in enumerate(spans):
        for copy in nested_spans.add_spans(spans[:count], [each])[0]:
            stored[copy.digest] = merge_copies([*stored.get(copy.digest, []), copy])
    counted = [row.input for rows in stored.values() for row in rows if row.prefix_id >= 0]
    assert sorted(counted) == sorted(sizes)
