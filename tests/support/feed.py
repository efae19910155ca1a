"""Sending simulated usage over REST, and reading the figures back."""

import io
from datetime import UTC, datetime, timedelta

import pytest

from metrics.receiving import previews, uploads
from metrics.rollups import pipeline
from registry import clock

MONDAY = datetime(2026, 12, 21, tzinfo=UTC)
SONNET = "claude-sonnet-4-6"


def minute(number):
    return MONDAY + timedelta(minutes=number)


def event(at=0, version=None, *, read=0, written=0, uncached=400, output=0, **labels):
    """A call to Claude, `at` minutes into Monday."""
    usage = {
        "input_tokens": uncached,
        "cache_read_input_tokens": read,
        "cache_creation_input_tokens": written,
        "output_tokens": output,
    }
    named = {"version": version.digest} if version else {}
    return {"model": SONNET, "time": minute(at).isoformat(), "usage": usage, **named, **labels}


class Feed:
    def __init__(self, cast):
        self.cast = cast
        self.api = cast.admin.api

    def release(self, at, document, **options):
        with clock.freeze_time(minute(at)):
            return self.cast.release(document, **options)

    def post(self, *events, by=None, **headers):
        answer = (by.api if by else self.api).post("/usage", events, headers=headers)
        assert answer.status_code == 202, answer.content
        return answer.json()

    def send(self, *events, **options):
        receipt = self.post(*events, **options)
        pipeline.process_all()
        return receipt

    def upload(self, content, earlier="", **options):
        """Preview and load a file as the admin. Return the preview."""
        actor = self.cast.admin.actor
        file = io.BytesIO(content if isinstance(content, bytes) else content.encode())
        held = previews.preview_upload(actor=actor, file=file, name="usage", **options)
        preview = held.preview
        uploads.load_preview(actor=actor, upload=held, earlier=earlier)
        pipeline.process_all()
        return preview

    def void(self, batch, verb="void"):
        answer = self.api.post(f"/usage/batches/{batch}/{verb}", {"reason": "A test"})
        assert answer.status_code == 200, answer.content
        return answer.json()

    def rows(self, by="", path="/hit-rate", person=None, **query):
        span = {"from": minute(-7 * 1440).isoformat(), "to": minute(14 * 1440).isoformat()}
        answer = (person.api if person else self.api).get(path, {"by": by, **span, **query})
        assert answer.status_code == 200, answer.content
        return answer.json()["results"]

    def column(self, key, figure="requests", **query):
        return {row[key]: row[figure] for row in self.rows(key, **query)}

    @property
    def total(self):
        return self.rows()[0]

    @property
    def misses(self):
        return {row["cause"]: row["tokens"] for row in self.rows(path="/misses")}


@pytest.fixture
def feed(cast):
    return Feed(cast)
