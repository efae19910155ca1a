"""Sending simulated usage over REST, and reading the figures back."""

from datetime import UTC, datetime, timedelta

import pytest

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
