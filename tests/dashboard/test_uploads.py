import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from metrics.models import Batch, Upload
from metrics.rollups import pipeline
from tests.support.feed import event

LINES = b'{"model": "m", "usage": {"input_tokens": 5, "output_tokens": 1}}\n{"model": "m"}'
FORM = {"time": "2026-12-21T09:30", "prefix": "support"}


@pytest.fixture
def client(cast, signed_in):
    return signed_in(cast.admin)


def preview(client, **form):
    file = SimpleUploadedFile("<b>calls.jsonl", LINES)
    return client.post("/admin/sources/upload/", {"file": file, **form}, follow=True)


def submit(client, address, **form):
    page = client.post(address, form, follow=True)
    pipeline.process_all()
    return page


def test_an_upload_asks_for_a_time_and_shows_a_preview_before_it_loads(client, feed):
    assert "time" in preview(client).context["form"].errors
    page = preview(client, **FORM)
    assert "Line 2:" in page.text
    assert "Load the file" in page.text
    assert not Batch.objects.exists()

    listed = submit(client, page.wsgi_request.path).text

    assert "Calls accepted: 1. Lines refused: 1." in listed
    assert "&lt;b&gt;calls.jsonl" in listed
    assert "uploaded &lt;b&gt;calls.jsonl" in client.get("/admin/audit/").text
    assert "already loaded" in submit(client, page.wsgi_request.path).text
    assert feed.column("prefix", "input_tokens") == {"support": 5}


def test_a_cancelled_preview_leaves_nothing(client):
    address = preview(client, **FORM).wsgi_request.path
    submit(client, f"{address}discard/")
    assert not Upload.objects.exists()
    assert submit(client, address).status_code == 404


def test_a_second_load_offers_to_replace_one_made_since_the_preview(client, feed):
    later = preview(client, **FORM | {"time": "2026-12-22T09:30"}).wsgi_request.path
    submit(client, preview(client, **FORM).wsgi_request.path)
    assert "Replace the earlier load" in submit(client, later).text
    assert feed.column("day") == {"2026-12-21": 1}
    submit(client, later, earlier="replace")
    assert feed.column("day") == {"2026-12-22": 1}


def test_a_batch_is_found_by_its_id_or_sender_and_voided_with_a_reason(cast, client, feed):
    batch = feed.send(event(), by=cast.agent)["batch"]
    feed.send(event())
    for search in (batch, "agent"):
        [found] = client.get("/admin/sources/batches/", {"q": search}).context["page"]
        assert str(found.pk) == batch
    address = f"/admin/sources/batches/{batch}/void/"
    assert submit(client, address).status_code == 400
    assert f"{batch}/restore/" in submit(client, address, reason="A load test").text
    assert feed.total["requests"] == 1
