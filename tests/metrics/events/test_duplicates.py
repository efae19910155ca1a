from functools import reduce

from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import astuple

from metrics.events.calls import MERGED, Call
from metrics.events.duplicates import merge_copies
from metrics.receiving import sources
from tests.support.feed import event


@st.composite
def copies(draw):
    named, read = draw(st.integers(0, 2)), draw(st.integers(0, 100))
    written = draw(st.integers(0, 100 - read))
    return Call(
        time=draw(st.integers(0, 3)),
        model=draw(st.sampled_from(["m", "m-2026"])),
        input=draw(st.sampled_from([100, 101])),
        read=read,
        written=written,
        written_long=draw(st.integers(0, written)),
        named_prefix_id=named,
        prefix_id=named,
        version_id=draw(st.integers(0, 2)) if named else 0,
        conversation=draw(st.none() | st.integers(-1, 1)),
        success=draw(st.none() | st.booleans()),
    )


@given(st.lists(copies(), min_size=1, max_size=6), st.randoms())
def test_copies_merge_alike_in_any_order_and_grouping(calls, random):
    shuffled = random.sample(calls * 2, 2 * len(calls))
    one_by_one = reduce(lambda rows, call: merge_copies([*rows, call]), shuffled, [])
    assert set(map(astuple, one_by_one)) == set(map(astuple, merge_copies(calls)))
    assert all(row.read + row.written <= row.input for row in one_by_one)


def test_an_unattributed_copy_stops_counting_only_with_a_single_match():
    loose, one, two = (Call(0, 100, named_prefix_id=n, prefix_id=n) for n in range(3))
    assert [row.prefix_id for row in merge_copies([loose, one])] == [MERGED, 1]
    assert [row.prefix_id for row in merge_copies([loose, one, two])] == [0, 1, 2]


def test_one_id_counts_once_and_rows_without_one_all_count(feed):
    feed.send(*[event(id="r1", read=2000)] * 3, *[event(read=500)] * 2)
    assert (feed.total["requests"], feed.total["read_tokens"]) == (3, 3000)


def test_copies_keep_the_largest_counts_the_earliest_time_and_the_known_version(feed):
    version = feed.cast.save("You sell tea.")
    feed.send(event(1440, version, id="r1", output=1))
    feed.send(event(0, id="r1", output=80))
    [row] = feed.rows("day,version")
    assert (row["day"], row["version"]) == ("2026-12-21", version.digest)
    assert (row["requests"], row["output_tokens"]) == (1, 80)


def test_one_id_with_two_input_counts_is_two_calls_in_conflict(feed):
    feed.send(event(id="r1", uncached=400), event(id="r1", uncached=500), event(id="r2"))
    assert feed.total["requests"] == 3
    assert sorted(row.input for row in sources.list_conflicts(feed.cast.admin.actor)) == [400, 500]


def test_an_idempotency_key_makes_a_resend_safe_for_that_account(feed):
    key = {"Idempotency-Key": "monday"}
    for sender in (feed.cast.admin, feed.cast.admin, feed.cast.agent):
        feed.send(event(), event(), by=sender, **key)
    assert feed.total["requests"] == 4
    feed.send(event(output=9), **key)
    assert feed.total["requests"] == 5


def test_a_named_caller_beats_the_name_of_the_agent_that_sent_a_copy(feed):
    feed.send(event(id="r1"), event(id="r1", caller="a-bot"), by=feed.cast.agent)
    assert feed.column("caller") == {"a-bot": 1}
