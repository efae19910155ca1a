import json

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from prefixledger.errors import BadInput
from prefixledger.providers.usage import json_records, schemas
from prefixledger.providers.usage.envelopes import WRAPPERS
from prefixledger.providers.usage.event import MAX_COUNT, MAX_LABEL
from tests.support.reading import RECEIVED, counts, one, read, refusal

USAGE = {"usage": {"input_tokens": 5}}
GOOD = json.dumps({"model": "m", **USAGE})


@pytest.mark.parametrize(
    ("record", "reason"),
    [
        ({"usage": None}, "usage: missing"),
        ({"usage": {}}, "usage: no input count"),
        ({"usage": []}, "usage: expected"),
        ({"model": None}, "model: missing"),
        ({"model": ["m"]}, "model: expected"),
        ({"usage": {"input_tokens": -1}}, "usage.input_tokens: "),
        ({"usage": {"input_tokens": 1.5}}, "usage.input_tokens: "),
        ({"usage": {"input_tokens": True}}, "usage.input_tokens: "),
        ({"usage": {"input_tokens": "many"}}, "usage.input_tokens: "),
        ({"usage": {"input_tokens": 10**30}}, "usage.input_tokens: "),
        ({"usage": {"input_tokens": float("nan")}}, "usage.input_tokens: "),
        ({"usage": {"input_tokens": MAX_COUNT, "cache_read_input_tokens": 1}}, "usage: more than"),
        ({"usage": {"input_tokens": 2_000_000_000}}, "usage: more than one call can have"),
        ({"usage": {"input_tokens": 5, "output_tokens": 9_000_000}}, "usage: more than one call"),
        ({"time": RECEIVED + 25 * 3600}, "time: 2026-12-22 10:30 UTC is more than 24 hours in the"),
        ({"caller": "a\0b"}, "caller: "),
        ({"caller": "\ud800"}, "caller: "),
        ({"task": "t" * 201}, "task: "),
        ({"success": "perhaps"}, "success: "),
        ({"time": "soon"}, "time: "),
        ({"time": "9999-01-01T00:00:00Z"}, "time: "),
        ({"time": float("inf")}, "time: "),
        ({"time": "01/02/2026 10:00"}, "time: 01/02/2026 could be day first or month first"),
        ({"time": "26-12-21 10:00"}, "time: 26-12-21 could be day first or year first"),
        ({"time": "21 Dec 2026 09:30 CST"}, "time: "),
        ({"time": "December 2026"}, "time: "),
    ],
)
def test_a_refusal_names_the_field(record, reason):
    assert refusal(USAGE | record).startswith(reason)


@pytest.mark.parametrize(
    "time",
    [
        "2026-12-22T09:30:00Z",
        "2026-12-22T10:30:00.000000000+01:00",
        "2026-12-22 09:30:00",
        "2026-12-22 09:30:00 UTC",
        "22/12/2026 09:30",
        "12/22/2026 9:30 AM",
        "22.12.2026 09:30:00",
        "Tue, 22 Dec 2026 09:30:00 GMT",
        "Tue Dec 22 2026 10:30:00 GMT+0100 (Central European Time)",
        1_797_931_800,
        1_797_931_800_000,
        "1797931800",
    ],
)
def test_spellings_of_one_time_agree_and_beat_the_bodys_own(time):
    assert one(USAGE | {"time": time, "created": 1_700_000_000}).time == 1_797_931_800


def test_without_a_time_the_bodys_own_stands_and_then_that_of_receipt():
    assert one(USAGE | {"time": 0, "created": 1_700_000_000}).time == 1_700_000_000
    assert one(USAGE | {"created": 0}).time == RECEIVED


def test_labels_may_be_numbers_and_a_responses_conversation_an_object():
    event = one(USAGE | {"id": 7, "prefix": "p", "version": 3, "conversation": {"id": "conv_1"}})
    assert (event.id, event.version, event.conversation) == ("7", "3", "conv_1")


def test_long_ids_stay_distinct():
    first, second = (one(USAGE | {"id": "x" * 500 + end}).id for end in "ab")
    assert first != second
    assert len(first) <= MAX_LABEL


def test_damage_in_text_that_is_dropped_loses_no_call():
    assert one(USAGE | {"content": "\ud800 \0", "score": float("nan")}).uncached == 5
    assert read(GOOD.encode()[:-1] + b', "content": "\xff"}').rejected == []


@pytest.mark.parametrize(
    "bad", ["{", "[1]", "null", "[" * 50_000, "{" + '"usage":{' * 9000, "9" * 9000], ids=len
)
def test_a_bad_line_spoils_no_other(bad):
    parsed = read("\n".join([bad, GOOD, "", bad, GOOD]).encode())
    assert [line for line, _ in parsed.events] == [2, 5]
    assert [line for line, _ in parsed.rejected] == [1, 4]


@pytest.mark.parametrize(
    "text",
    [
        f"{GOOD}\r\n{GOOD}\r\n",
        f"\ufeff{GOOD}\n{GOOD}",
        f"{GOOD}{GOOD}",
        f"[{GOOD},{GOOD}]",
        f"[\n{GOOD},\n{GOOD}\n]\n",
        json.dumps([json.loads(GOOD)] * 2, indent=2),
        (json.dumps(json.loads(GOOD), indent=2) + "\n") * 2,
    ],
)
def test_layouts_of_json_agree(text):
    assert [(line, event.uncached) for line, event in read(text.encode()).events] == [
        (1, 5),
        (2, 5),
    ]


def test_an_array_is_read_across_chunks():
    size = 3 * json_records.CHUNK // len(GOOD)
    assert len(read(("[" + ",\n".join([GOOD] * size) + "]").encode()).events) == size


@pytest.mark.parametrize("end", [',{"model": "m', ",", ""])
def test_an_array_that_was_cut_short_is_an_error(end):
    with pytest.raises(BadInput, match="Record 2 is not valid JSON"):
        read(f"[{GOOD}{end}".encode())


NAMES = sorted(
    {
        f.encode_name
        for shape in (schemas.UsageRecord, schemas.ProviderUsage)
        for f in msgspec.structs.fields(shape)
    }
    | {*WRAPPERS, "events", "input", "output", "outputBodyJson", "call_type", "request_tags"}
)
VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-1, 2**32)
    | st.floats()
    | st.text("a@\0\ud800", max_size=3),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(NAMES), inner, max_size=4)
    ),
)


@given(st.sampled_from([USAGE, {}]), st.dictionaries(st.sampled_from(NAMES), VALUES, max_size=3))
def test_any_record_is_refused_or_can_be_stored(base, record):
    for _, event in read(json.dumps({"model": "m"} | base | record).encode()).events:
        assert min(counts(event)) >= 0
        assert event.written_long <= event.written
        assert b"\\u0000" not in msgspec.json.encode(event)
