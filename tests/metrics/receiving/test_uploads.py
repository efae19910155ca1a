import gzip
import io
import json

import pytest

from metrics.models import Batch
from metrics.receiving import uploads
from metrics.rollups import pipeline
from prefixledger.errors import BadInput
from prefixledger.providers.usage import files
from tests.support.feed import MONDAY, event


def upload(cast, *records, **options):
    file = io.BytesIO("\n".join(map(json.dumps, records)).encode())
    loaded = uploads.load_upload(actor=cast.admin.actor, file=file, **options)
    pipeline.process_all()
    return loaded


def test_a_second_upload_changes_nothing(cast, feed):
    records = [event(read=500), event(read=500), {"usage": 1}, event(id="r", prefix="unknown")]
    for _ in range(2):
        loaded = upload(cast, *records, prefix="support")
        assert (loaded.accepted, loaded.refused) == (2, 2)
        assert [refusal["line"] for refusal in loaded.refusals] == [3, 4]
        assert feed.column("prefix") == {"support": 2}


def test_a_file_without_times_stores_nothing_until_it_is_given_one(cast, feed, monkeypatch):
    monkeypatch.setattr(files, "PART_SIZE", 1)
    records = [event(), event(time=None)]
    with pytest.raises(BadInput, match="line 2 has none") as refusal:
        upload(cast, *records)
    assert refusal.value.field == "time"
    assert not Batch.objects.exists()
    assert upload(cast, *records, time=MONDAY).accepted == 2
    assert feed.total["requests"] == 2


def test_dates_that_show_no_order_store_nothing_until_it_is_chosen(cast, feed):
    with pytest.raises(BadInput, match="on line 2, its date could be") as refusal:
        upload(cast, event(), event(time="1/2/2027"))
    assert (refusal.value.field, Batch.objects.exists()) == ("date_order", False)
    upload(cast, event(time="1/2/2027"), date_order="month-first")
    assert feed.column("day") == {"2027-01-02": 1}


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"", "holds no calls"), (gzip.compress(b"\n" * 2**20) * 1000, "More than 1,000,000")],
    ids=["empty", "endless"],
)
def test_an_empty_or_endless_file_is_refused(cast, content, message):
    with pytest.raises(BadInput, match=message):
        uploads.load_upload(actor=cast.admin.actor, file=io.BytesIO(content))


def test_a_file_of_too_many_lines_is_refused_before_any_is_read(cast, monkeypatch):
    monkeypatch.setattr(uploads, "MAX_LINES", 3)
    monkeypatch.setattr(files, "read_record", None)
    with pytest.raises(BadInput, match="More than 3 records"):
        upload(cast, *[event()] * 4)


def test_an_upload_adds_nothing_to_what_the_command_line_sent(cast, feed):
    records = [event(read=500)] * 2
    [part] = files.read_parts(io.BytesIO(json.dumps(records).encode()))
    feed.send(*(json.loads(record) for _, record in part.records))
    upload(cast, *records)
    assert feed.total["requests"] == 2
