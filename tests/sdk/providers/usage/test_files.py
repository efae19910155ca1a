import gzip
import io
import json
from datetime import UTC, datetime

import pytest

from prefixledger.errors import BadInput
from prefixledger.providers.usage import files
from prefixledger.providers.usage.date_order import AmbiguousDates
from prefixledger.providers.usage.parsing import MissingTime
from tests.support.reading import RECEIVED, counts, read

HEADER = "time,model,input_tokens,cache_read_input_tokens,output_tokens"
ROW = "2026-12-21T09:30:00Z,m,400,20000,90"
CSV = f"{HEADER}\n{ROW}\n"
USAGE = {"input_tokens": 400, "cache_read_input_tokens": 20_000, "output_tokens": 90}
RECORD = {"time": "2026-12-21T09:30:00Z", "model": "m", "usage": USAGE}


def load(content, **options):
    """The events that the server would make of a file, and its refused lines."""
    file = io.BytesIO(content.encode() if isinstance(content, str) else content)
    parts = list(files.read_parts(file, **options))
    sent = b"\n".join(record for part in parts for _, record in part.records)
    return [event for _, event in read(sent).events], [r for part in parts for r in part.rejected]


SAME_CALL = {
    "json lines": json.dumps(RECORD) + "\n",
    "json": json.dumps([RECORD], indent=1),
    "gzip": gzip.compress(CSV.encode()),
    "two gzip members": gzip.compress(f"{HEADER}\n".encode()) + gzip.compress(ROW.encode()),
    "bom and crlf": "\ufeff" + CSV.replace("\n", "\r\n"),
    "utf-16 with tabs": CSV.replace(",", "\t").encode("utf-16"),
    "semicolons": CSV.replace(",", ";").replace("20000", "20.000"),
    "thousands": CSV.replace("20000", '"20,000"').replace("400", "400.0"),
    "an exact exponent": CSV.replace("20000", "2.0000E+04"),
    "header case": f"{HEADER.title().replace('_', ' ')}\n{ROW}",
    "title and empty rows": f"Usage for December,,\n\n{HEADER}\n,,,,\n{ROW}\n\n",
    "day first": CSV.replace("2026-12-21T09:30:00Z", "21/12/2026 09:30"),
    "date and time apart": f"date,{HEADER}\n{ROW.replace('T', ',')}",
    "a column of prompts": f'{HEADER},prompt\n{ROW},"one,\n""two"""',
    "openai's names": "created,model,usage.prompt_tokens,usage.prompt_tokens_details.cached_tokens,"
    "usage.completion_tokens\n1797845400,m,20400,20000,90",
    "bedrock's names": "timestamp,modelId,inputTokens,cacheReadInputTokens,cacheWriteInputTokens,"
    "outputTokens\n1797845400,m,400,20000,,90",
    "usage as json": f"time|model|usage\n1797845400|m|{json.dumps(USAGE)}",
}


@pytest.mark.parametrize("form", SAME_CALL)
def test_a_file_as_people_save_it_gives_the_clean_files_event(form):
    [clean], _ = load(CSV)
    assert (counts(clean), clean.time) == ((400, 20_000, 0, 0, 90), RECEIVED)
    assert load(SAME_CALL[form]) == ([clean], [])


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        (ROW.replace("20000", "20.000"), "cache_read_input_tokens: expected a whole number"),
        (ROW.replace("20000", "2E+04"), "cache_read_input_tokens: expected a whole number"),
        (ROW.replace("20000", "20,000"), "6 cells under a header of 5"),
        (ROW.replace("2026-12-21T09:30:00Z", "26-12-21"), "time: 26-12-21 could be"),
        ("Total,,400,20000,90", "model: missing"),
    ],
)
def test_a_doubtful_row_is_refused_with_its_line(row, reason):
    kept, [(line, why)] = load(f"Title\n{CSV}{row}\n")
    assert (len(kept), line) == (1, 4)
    assert why.startswith(reason)


def dated(*dates):
    return "\n".join([HEADER, *(ROW.replace("2026-12-21T09:30:00Z", date) for date in dates)])


def days(content, **options):
    kept, refused = load(content, **options)
    assert refused == []
    return [f"{datetime.fromtimestamp(event.time, UTC):%b %d}" for event in kept]


@pytest.mark.parametrize(
    "dates",
    [
        ["8/1/2026", "8/8/2026", "2026-08-09", "8/13/2026"],
        ["8/1/26 1:05 PM", "8/8/26 1:05 PM", "8/9/26 1:05 PM", "8/13/26 1:05 PM"],
        ["01/08/2026 09:30", "08/08/2026 09:30", "2026/08/09 09:30", "13/08/2026 09:30"],
        ["1.8.2026", "8.8.2026", "2026. 08. 09. 09:30", "13.8.2026"],
    ],
)
@pytest.mark.parametrize("order", ["", "day-first", "month-first"])
def test_the_last_row_can_settle_the_order_of_all_the_dates(dates, order, monkeypatch):
    monkeypatch.setattr(files, "PART_SIZE", 1)
    assert days(dated(*dates), date_order=order) == ["Aug 01", "Aug 08", "Aug 09", "Aug 13"]


@pytest.mark.parametrize(
    ("others", "reason"), [([], "no other line"), (["8/13/2026", "14/8/2026"], "both orders")]
)
def test_dates_that_show_no_order_give_nothing_until_it_is_named(others, reason, monkeypatch):
    monkeypatch.setattr(files, "PART_SIZE", 1)
    content = dated("8/8/2026", "8/1/2026", *others)
    with pytest.raises(AmbiguousDates, match=f"line 3: .*{reason}"):
        next(files.read_parts(io.BytesIO(content.encode())))
    assert days(content, date_order="day-first")[1] == "Jan 08"
    assert days(content, date_order="month-first")[1] == "Aug 01"


def test_a_new_cache_column_refuses_only_rows_that_would_be_priced_as_uncached():
    header = f"{HEADER},total_tokens,Cache tier 2 tokens"
    kept, refused = load(f"{header}\n{ROW},20490,7\n{ROW.replace('20000', '0')},490,7")
    assert [event.read for event in kept] == [20_000]
    assert [(line, why.split(":")[0]) for line, why in refused] == [
        (3, "usage.Cache_tier_2_tokens")
    ]


def test_a_rows_id_is_the_one_that_it_was_first_loaded_under():
    assert load(CSV)[0][0].id == "row-9f0891fc527fc7236ad70ca8ebfb87ee-1"


def test_two_columns_for_one_count_must_agree():
    kept, refused = load(f"{HEADER},Input Tokens\n{ROW},400\n{ROW},20400\n")
    assert (len(kept), refused) == (1, [(3, "input_tokens: two columns give different counts")])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("name,count\na,1", "neither JSON nor CSV"),
        (b"PK\x03\x04\x00\x00binary", "neither JSON nor CSV"),
        (CSV.replace("cache_read_input_tokens", "Cache hit tokens"), "'Cache hit tokens' would be"),
        (CSV.replace("output_tokens", "answer_tokens"), "'answer_tokens' would be"),
        (f'{CSV}"never closed', "line 3: not CSV"),
        (gzip.compress(CSV.encode())[:-9], "gzip data is damaged"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(content, message):
    with pytest.raises(BadInput, match=message):
        load(content)


def test_identical_rows_are_two_calls_whose_ids_survive_edits_and_growth():
    def ids(*rows):
        return {event.id for event in load("\n".join([HEADER, *rows]))[0]}

    other = ROW.replace("400", "401")
    assert len(ids(ROW, ROW)) == 2
    assert ids(ROW, "damaged", ROW) < ids(other, ROW, other, ROW, ROW)


def test_a_file_without_times_asks_for_one():
    content = json.dumps(RECORD) + "\n" + json.dumps(RECORD | {"time": None, "created": 0})
    with pytest.raises(MissingTime, match="line 2"):
        load(content)
    assert [event.time for event in load(content, time=1.7e9)[0]] == [RECEIVED, 1.7e9]


def test_labels_go_only_to_calls_that_lack_them_and_leave_ids_alone():
    content = json.dumps([RECORD, RECORD | {"version": "v"}])
    labelled, _ = load(content, labels={"prefix": "support"})
    assert [(event.prefix, event.version) for event in labelled] == [("support", ""), ("", "v")]
    assert [event.id for event in labelled] == [event.id for event in load(content)[0]]


def test_a_large_file_is_read_a_part_at_a_time(monkeypatch):
    monkeypatch.setattr(files, "PART_SIZE", 10)
    file = io.BytesIO((CSV + f"{ROW}\n" * 100_000).encode())
    assert len(next(files.read_parts(file)).records) == 10
    assert file.tell() < len(file.getvalue()) / 2


SILENT = {"input_tokens": 100, "cache_read_input_tokens": 900, "output_tokens": 0}
REFUSAL = {"stop_reason": "refusal"}


@pytest.mark.parametrize(
    ("usage", "more", "released_id"),
    [
        ({}, {}, "2e4ca262"),
        ({"server_tool_use": {"web_search_requests": 2}}, {}, "2e4ca262"),
        ({}, REFUSAL, "baa8be35"),
        ({"input_tokens": 7}, REFUSAL | {"stop_details": {"category": "bio"}}, "0440f909"),
        ({"iterations": [SILENT | {"type": "message", "input_tokens": 8}]}, REFUSAL, "a969ff5a"),
        ({"input_tokens": 9, "service_tier": "deferred"}, {}, "9f0745c1"),
        ({"input_tokens": 10, "service_tier": "batch"}, {}, "f0f3526b"),
    ],
)
def test_a_row_keeps_the_id_that_the_released_version_gave_it(usage, more, released_id):
    row = {"model": "claude-sonnet-4-6", "time": "2026-12-21T09:00:00Z", "usage": SILENT | usage}
    [part] = files.read_parts(io.BytesIO(json.dumps(row | more).encode()))
    assert json.loads(part.records[0][1])["id"].startswith(f"row-{released_id}")
