"""A record of usage or of a request log is refused before it is decoded, if it is too large."""

import gzip
import io
import json

import pytest

from prefixledger.audit import audit_log
from prefixledger.errors import BadInput
from prefixledger.providers.usage import json_records
from prefixledger.providers.usage.files import check_size, read_parts
from prefixledger.providers.usage.streams import merge_event
from tests.support.memory import allocating_under, repeat_items

CALL = '{"model": "m", "usage": {"input_tokens": 1}}'
MANY = repeat_items("{}", 500_000)  # Decoded, these take 36 MB.
REFUSAL = "more than 10,000 JSON values in one record"


@pytest.fixture(autouse=True)
def lower_limits(monkeypatch):
    monkeypatch.setattr(json_records, "MAX_RECORD_VALUES", 10_000)
    monkeypatch.setattr(json_records, "CHUNK", 2**12)


def read(text):
    return list(read_parts(io.BytesIO(gzip.compress(text.encode(), 1)), time=1.8e9))


@pytest.mark.parametrize("shape", ["%s", "[%s]"])
def test_one_huge_record_is_refused_early(shape):
    text = shape % f'{{"a": [{MANY}]}}'
    with allocating_under(12), pytest.raises(BadInput, match="Record 1 holds more than 10,000"):
        read(text)


@pytest.mark.parametrize("key", ["unknown", "iterations", "cacheDetails"])
def test_a_huge_line_is_refused_and_the_rest_are_kept(key):
    text = f'{CALL}\n{{"usage": {{"{key}": [{MANY}]}}}}\n{CALL}'
    with allocating_under(12):
        [part] = read(text)
    assert (len(part.records), part.rejected) == (2, [(2, REFUSAL)])


def test_the_limit_is_on_each_record_of_an_array():
    [part] = read(f"[{repeat_items(CALL, 4000)}]")
    assert (len(part.records), part.rejected) == (4000, [])


def test_a_mistake_early_in_a_long_array_is_named():
    with pytest.raises(BadInput, match="Record 2 is not valid JSON"):
        read(f"[{CALL}, oops, {repeat_items(CALL, 4000)}]")


@pytest.mark.parametrize("row", ["ab," * 500_000, ("ab," * 1000 + '"\n",') * 500], ids=["1", "500"])
def test_a_csv_row_is_limited_however_many_lines_it_spans(row):
    text = f"model,input_tokens\nm,1\n{row}"
    with allocating_under(12), pytest.raises(BadInput, match=r"line 3: the row has more than"):
        read(text)


def test_json_in_a_csv_cell_is_limited():
    [part] = read(f'model;usage\nm;"{{""a"": [{MANY}]}}"')
    assert part.rejected == [(2, REFUSAL)]


def test_an_endless_line_is_not_a_csv_header():
    with pytest.raises(BadInput, match="neither JSON nor CSV"):
        read("model,input_tokens" + ",ab" * 100_000)


def test_a_part_of_a_file_ends_when_its_records_are_large():
    line = json.dumps(json.loads(CALL) | {"id": "a" * 3 * 2**20})
    assert [len(part.records) for part in read(f"{CALL}\n" + f"{line}\n" * 4)] == [4, 1]


@pytest.mark.parametrize(("wrappers", "accepted"), [(10, 1), (11, 0)])
def test_wrappers_are_opened_only_so_deep(wrappers, accepted):
    [part] = read('{"data":' * wrappers + CALL + "}" * wrappers)
    assert len(part.records) == accepted


def test_a_stream_s_counts_are_not_copied_for_each_event():
    body = {}
    merge_event(body, {"usage": dict.fromkeys(map(str, range(100_000)), 1)})
    with allocating_under(1):
        merge_event(body, {"usage": {"0": 2}})
    assert body["usage"]["0"] == 2


@pytest.mark.parametrize(
    "record", [f'{{"messages": [{MANY}]}}', f'{{"body": "[{MANY}]"}}'], ids=["a", "b"]
)
def test_an_audit_skips_a_huge_request(record):
    report = audit_log(io.BytesIO(f'{{"messages": ["Hi"]}}\n{record}'.encode()))
    assert (report.calls, report.skipped.examples) == (1, [(2, REFUSAL)])


@pytest.mark.parametrize(("shape", "separator"), [("%s", "\n"), ("[%s]", ",")])
def test_records_of_little_but_brackets_share_one_limit_on_the_server(shape, separator):
    def check(messages):
        text = shape % separator.join([json.dumps({"messages": messages})] * 20)
        check_size(io.BytesIO(text.encode()), max_bytes=2**20, max_lines=100)

    check([{"role": "user", "content": "Hello"}] * 1000)
    check([{"role": "user", "content": "[1]," * 9000}])
    with pytest.raises(BadInput, match=r"record 2 .* more than 10,000 lists and objects"):
        check([[]] * 9000)
