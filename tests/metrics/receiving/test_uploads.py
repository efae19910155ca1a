import gzip
import io
import json
import uuid
from contextlib import suppress
from datetime import timedelta

import pytest
import time_machine

from metrics.events import retention
from metrics.models import Batch, Upload, UploadPart
from metrics.receiving import previews, uploads
from metrics.rollups import pipeline
from prefixledger.errors import BadInput
from prefixledger.providers.usage import files
from registry.errors import Forbidden
from tests.support.cast import at_once
from tests.support.feed import MONDAY, event, minute

pytestmark = pytest.mark.slow


def upload(cast, *records, earlier="", **options):
    file = io.BytesIO("\n".join(map(json.dumps, records)).encode())
    actor = cast.admin.actor
    held = previews.preview_upload(actor=actor, file=file, name="calls.jsonl", **options)
    uploads.load_preview(actor=actor, upload=held, earlier=earlier)
    pipeline.process_all()
    return uploads.list_uploads(actor).get(pk=held.pk)


def test_a_second_upload_changes_nothing(cast, feed):
    records = [event(read=500), event(read=500), {"usage": 1}, event(id="r", prefix="unknown")]
    for _ in range(2):
        loaded = upload(cast, *records, prefix="support")
        assert (loaded.accepted, loaded.refused) == (2, 2)
        assert [refusal["line"] for refusal in loaded.batches.get().refusals] == [3, 4]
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
        previews.preview_upload(actor=cast.admin.actor, file=io.BytesIO(content), name="x")


def test_a_file_of_too_many_lines_is_refused_before_any_is_read(cast, monkeypatch):
    monkeypatch.setattr(previews, "MAX_LINES", 3)
    monkeypatch.setattr(files, "read_record", None)
    with pytest.raises(BadInput, match="More than 3 records"):
        upload(cast, *[event()] * 4)


def test_an_upload_adds_nothing_to_what_the_command_line_sent(cast, feed):
    records = [event(read=500)] * 2
    [part] = files.read_parts(io.BytesIO(json.dumps(records).encode()))
    feed.send(*(json.loads(record) for _, record in part.records))
    upload(cast, *records)
    assert feed.total["requests"] == 2


TIMELESS = [event(time=None, read=size) for size in (500, 600, 700)]


@pytest.fixture
def billing(cast):
    assert cast.admin.api.post("/prefixes", {"name": "billing"}).status_code == 201


@pytest.mark.parametrize("ids", [False, True])
@pytest.mark.parametrize("change", [{"prefix": "billing"}, {"time": minute(1440)}])
@pytest.mark.parametrize("added", [[], [event(time=None, read=n) for n in range(9)]])
def test_a_file_with_another_prefix_or_time_replaces_its_first_load(
    cast, feed, billing, ids, change, added
):
    records = [each | {"id": f"r{n}"} for n, each in enumerate(TIMELESS)] if ids else TIMELESS
    first = {"prefix": "support", "time": MONDAY}
    upload(cast, *records, **first)
    upload(cast, *records, **first)
    with pytest.raises(uploads.AlreadyLoaded, match="prefix support and the time 2026-12-21 00:00"):
        upload(cast, *added, *records, **first | change)
    assert feed.total["requests"] == 3

    last = upload(cast, *added, *records, earlier="replace", **first | change)

    [row] = feed.rows("prefix,day")
    assert (row["prefix"], row["day"][:10]) == (last.prefix, f"{last.time:%Y-%m-%d}")
    assert row["requests"] == 3 + len(added)
    assert [each.voided for each in uploads.list_uploads(cast.admin.actor)] == [False, True, True]


def test_a_replaced_load_is_restored_only_once_its_replacement_is_voided(cast, feed):
    def change(upload, verb):
        return feed.api.post(f"/usage/uploads/{upload.pk}/{verb}", {"reason": "Why"})

    first = upload(cast, *TIMELESS, time=MONDAY)
    second = upload(cast, *TIMELESS, time=minute(1440), earlier="replace")
    assert "Void that upload first" in change(first, "restore").json()["detail"]
    assert change(second, "void").json()["voided"]
    assert change(first, "restore").json()["status"] == "queued"
    pipeline.process_all()
    assert feed.column("day") == {"2026-12-21": 3}


def test_a_file_read_in_the_other_date_order_replaces_its_first_load(feed):
    rows = "time,model,input_tokens\n11/12/2026 09:30,m,400\n"
    feed.upload(rows, date_order="day-first")
    with pytest.raises(uploads.AlreadyLoaded, match="the date order day-first"):
        feed.upload(rows, date_order="month-first")
    feed.upload(rows, date_order="month-first", earlier="replace")
    assert feed.column("day", **{"from": "2026-11-01T00:00:00Z"}) == {"2026-11-12": 1}


def test_restoring_a_tokens_period_leaves_out_the_loads_that_were_replaced(cast, feed):
    for prefix in (cast.prefix, cast.add_prefix("other")):
        address = f"/usage?upload={uuid.uuid4()}&prefix={prefix}&earlier=replace"
        feed.api.post(address, [event(id="r1", prefix=prefix.name)])
    period = {"from": "2000-01-01T00:00:00Z", "to": "2100-01-01T00:00:00Z", "reason": "Why"}
    for verb, refused in (("void", 0), ("restore", 1)):
        answer = feed.api.post(f"/usage/tokens/{cast.admin.token.pk}/{verb}", period)
        assert answer.json() == {"batches": 1, "refused": refused}
    pipeline.process_all()
    assert feed.column("prefix") == {"other": 1}


def test_both_loads_can_be_kept_and_each_restored(cast, feed):
    first = upload(cast, *TIMELESS, time=MONDAY)
    upload(cast, *TIMELESS, time=minute(1440), earlier="keep")
    for verb, calls in (("void", 3), ("restore", 6)):
        feed.api.post(f"/usage/uploads/{first.pk}/{verb}", {"reason": "Why"})
        pipeline.process_all()
        assert feed.total["requests"] == calls


def test_another_file_or_a_load_that_doubles_nothing_needs_no_answer(cast, feed):
    upload(cast, *TIMELESS, time=MONDAY, prefix="misspelt")
    upload(cast, *TIMELESS, time=MONDAY)
    upload(cast, *TIMELESS, time=MONDAY, prefix="support")
    upload(cast, TIMELESS[0], event(time=None), event(time=None, read=1), time=minute(1440))
    assert feed.column("prefix") == {"support": 3, None: 3}


@pytest.mark.parametrize(
    "other", [{"service_tier": "priority"}, {"conversation": "c1"}, {"requests": 5}]
)
def test_a_different_file_with_the_same_counts_is_not_taken_for_a_reload(feed, other):
    call = {"model": "gpt-5.4", "usage": {"prompt_tokens": 900, "completion_tokens": 10}}
    feed.upload(json.dumps(call), time=minute(0))
    feed.upload(json.dumps(call | other), time=minute(1440))
    assert Batch.objects.filter(voided=False, accepted=1).count() == 2


def test_a_load_whose_lines_are_all_refused_replaces_nothing(cast, feed):
    upload(cast, *TIMELESS, time=MONDAY, prefix="support")
    upload(cast, *TIMELESS, time=MONDAY, prefix="misspelt", earlier="replace")
    assert feed.column("prefix") == {"support": 3}


def hold(person, **options):
    file = io.BytesIO(json.dumps(TIMELESS).encode())
    return previews.preview_upload(actor=person.actor, file=file, name="calls.json", **options)


def test_only_its_sender_or_an_admin_replaces_a_load(cast, feed):
    upload(cast, *TIMELESS, time=MONDAY)
    held = hold(cast.editor, time=minute(1440))
    with pytest.raises(uploads.AlreadyLoaded, match="by someone else"):
        uploads.load_preview(actor=cast.editor.actor, upload=held)
    with pytest.raises(Forbidden, match="Ask an admin"):
        uploads.load_preview(actor=cast.editor.actor, upload=held, earlier="replace")
    assert Batch.objects.get().voided is False


@pytest.mark.django_db(transaction=True)
def test_two_people_loading_one_file_at_once_do_not_double_it(cast, feed):
    def load(person, time):
        held = hold(person, time=time)

        def confirm():
            with suppress(uploads.AlreadyLoaded):
                uploads.load_preview(actor=person.actor, upload=held)

        return confirm

    at_once(load(cast.editor, MONDAY), load(cast.owner, minute(1440)))
    pipeline.process_all()
    assert feed.total["requests"] == 3


def test_a_preview_counts_for_nothing_and_is_dropped_after_an_hour(cast, feed):
    held = hold(cast.admin, time=MONDAY)
    assert (held.preview["accepted"], held.preview["groups"][0]["hit_rate"]) == (3, 0.6)
    assert not Batch.objects.exists()
    assert not uploads.list_uploads(cast.admin.actor)
    with time_machine.travel(held.created_at + timedelta(minutes=61)):
        retention.purge_expired()
    assert (Upload.objects.count(), UploadPart.objects.count()) == (0, 0)


def test_the_parts_of_a_file_are_one_upload_that_takes_no_more_once_voided(cast, feed):
    pk = uuid.uuid4()
    address = f"/usage?upload={pk}&name=calls.csv"
    for n in range(2):
        assert feed.api.post(address, [event(id=f"r{n}")]).status_code == 202
    assert cast.editor.api.post(address, [event()]).status_code == 409
    pipeline.process_all()
    [row] = feed.api.get("/usage/uploads").json()["results"]
    assert (row["name"], row["sender"], row["accepted"]) == ("calls.csv", "admin", 2)
    assert (row["status"], row["voided"]) == ("done", False)

    feed.api.post(f"/usage/uploads/{pk}/void", {"reason": "Why"})

    assert feed.api.post(address, [event()]).status_code == 409
    pipeline.process_all()
    assert feed.total["requests"] == 0


def test_calls_that_came_by_another_route_are_not_given_a_second_prefix_unasked(feed, billing):
    feed.send(event(id="r1", prefix="support"))
    address, call = f"/usage?upload={uuid.uuid4()}&prefix=billing", event(id="r1", prefix="billing")
    assert feed.api.post(address, [call]).json()["code"] == "stored_elsewhere"
    assert feed.api.post(f"{address}&earlier=keep", [call]).status_code == 202
