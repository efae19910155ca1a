"""The pollers, against a local server that follows both providers' documentation."""

import json
import threading
from datetime import datetime, timedelta
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest
from django.core.exceptions import ImproperlyConfigured

from metrics import tasks
from metrics.events import mappings
from metrics.models import Bucket, Organisation
from metrics.polling.coverage import measure_coverage
from tests.support.feed import MONDAY, SONNET, event, minute

KEY = "admin-key-for-tests"
HOUR = timedelta(hours=1)
WEEK = (MONDAY, MONDAY + timedelta(days=7))


def anthropic(uncached=1000, read=9000, **more):
    nulls = dict.fromkeys(["workspace_id", "cache_creation", "inference_geo", "service_tier"])
    counts = {"uncached_input_tokens": uncached, "cache_read_input_tokens": read}
    return nulls | counts | {"api_key_id": "key_1", "model": SONNET, "output_tokens": 0} | more


def openai(uncached=1000, read=9000, **more):
    nulls = dict.fromkeys(["project_id", "batch", "input_cache_write_tokens"])
    counts = {"input_tokens": uncached + read, "input_cached_tokens": read}
    return nulls | counts | {"api_key_id": "key_1", "model": "gpt-4o", "output_tokens": 0} | more


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        api = self.server
        address = urlsplit(self.path)
        query = parse_qs(address.query)
        api.queries.append(query)
        fault = api.faults.pop(0) if api.faults else None
        status, headers, body = fault or (200, {}, self.page(address.path, query))
        self.send_response(status)
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def page(self, path, query):
        assert query["bucket_width"] == ["1h"]
        assert {"api_key_id", "model"} < set(query["group_by[]"])
        if path == "/v1/organizations/usage_report/messages":
            assert (self.headers["x-api-key"], self.headers["anthropic-version"]) == (
                KEY,
                "2023-06-01",
            )
            assert self.headers["anthropic-beta"] == "fast-mode-2026-02-01"
            since = datetime.fromisoformat(query["starting_at"][0])
        else:
            assert path == "/v1/organization/usage/completions"
            assert self.headers["Authorization"] == f"Bearer {KEY}"
            since = datetime.fromtimestamp(int(query["start_time"][0]), MONDAY.tzinfo)
        first, limit = int(query.get("page", [0])[0]), int(query["limit"][0])
        assert limit <= 168
        hours = [since + n * HOUR for n in range((datetime.now(since.tzinfo) - since) // HOUR + 1)]
        data = [
            (
                {"starting_at": hour.isoformat()}
                if "starting_at" in query
                else {"start_time": int(hour.timestamp())}
            )
            | {"results": self.server.usage.get(hour, [])}
            for hour in hours[first : first + limit]
        ]
        more = first + limit < len(hours)
        return {"data": data, "has_more": more, "next_page": str(first + limit) if more else None}

    def log_message(self, *_):
        pass


@pytest.fixture
def api(db, settings, monkeypatch, time_machine):
    server = HTTPServer(("127.0.0.1", 0), Handler)
    server.usage, server.faults, server.queries = {}, [], []

    def poll(at, provider="anthropic"):
        settings.POLL = f"{provider}:ADMIN_KEY@http://127.0.0.1:{server.server_port}"
        time_machine.move_to(minute(at), tick=False)
        tasks.poll_providers()
        return Organisation.objects.get()

    server.poll = poll
    monkeypatch.setenv("ADMIN_KEY", KEY)
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    yield server
    server.shutdown()
    server.server_close()


def reads():
    return list(Bucket.objects.order_by("start").values_list("read", flat=True))


@pytest.mark.parametrize("result", [anthropic, openai])
def test_polls_page_reread_and_catch_up(api, result):
    provider = result.__name__
    api.usage = {MONDAY - 500 * HOUR: [result(read=1)], MONDAY: [result(read=2)]}
    api.poll(30, provider)
    assert (reads(), len(api.queries)) == ([1, 2], 5)

    api.usage[MONDAY] = [result(read=3)]
    api.poll(35, provider)
    assert reads() == [1, 2], "It was not due yet."
    api.poll(90, provider)
    assert reads() == [1, 3]

    api.usage[MONDAY + 100 * HOUR] = [result(read=4)]
    assert api.poll(60 * 24 * 40, provider).error == ""
    assert reads() == [1, 3, 4]


@pytest.mark.parametrize(("result", "start"), [(anthropic, "starting_at"), (openai, "start_time")])
def test_failures_back_off_and_a_catch_up_resumes(api, result, start):
    poll = partial(api.poll, provider=result.__name__)
    api.usage = {MONDAY - 700 * HOUR: [result(read=1)], MONDAY: [result(read=2)]}
    api.faults = [None, (429, {"Retry-After": "300"}, {}), (529, {}, {}), (500, {}, {})]
    assert (poll(0).due_at, reads()) == (minute(5), [1])
    assert poll(4).failures == 1
    assert poll(5).due_at == minute(7)
    assert poll(7).due_at == minute(11)
    organisation = poll(11)
    assert (organisation.failures, organisation.error, reads()) == (0, "", [1, 2])
    assert api.queries[-1][start] > api.queries[0][start]


@pytest.mark.parametrize(
    ("answer", "error"),
    [
        ((401, {}, {"error": {"message": f"Bad key {KEY}"}}), "It needs an admin key"),
        ((302, {"Location": "/elsewhere"}, {}), "answered 302"),
        ((200, {}, {"data": "none"}), "not a page of usage"),
        ((200, {}, {"data": [{"results": [{}]}]}), "no start"),
        ((200, {}, {"data": [], "has_more": True, "next_page": "again"}), "do not lead to an end"),
    ],
)
def test_a_failure_is_shown_without_the_key(api, caplog, answer, error):
    api.faults = [answer] * 2
    assert error in api.poll(0).error
    assert KEY not in str(Organisation.objects.values().get()) + caplog.text


def test_a_missing_key_or_a_key_in_place_of_its_name_is_explained(api, monkeypatch, settings):
    monkeypatch.delenv("ADMIN_KEY")
    assert "no key in ADMIN_KEY" in api.poll(0).error
    settings.POLL = "anthropic:sk-ant-admin"
    with pytest.raises(ImproperlyConfigured, match="not the key"):
        tasks.poll_providers()


def test_openais_inclusive_and_null_counts_become_disjoint(api):
    writes = {"input_cache_write_tokens": 600, "input_cache_write_12h_tokens": 200, "batch": True}
    api.usage = {MONDAY: [openai(**writes), openai(input_cached_tokens=None, api_key_id=None)]}
    api.poll(30, "openai")
    columns = ("key", "uncached", "read", "written", "written_long", "reported", "tariff")
    assert list(Bucket.objects.order_by("pk").values_list(*columns)) == [
        ("key_1", 400, 9000, 600, 200, True, "batch"),
        ("", 10_000, 0, 0, 0, False, ""),
    ]


def map_key(cast, value):
    mappings.set_mapping(actor=cast.admin.actor, kind="key", value=value, prefix=cast.prefix)


def test_buckets_show_coverage_and_never_add_to_events(api, cast, feed):
    assert measure_coverage(*WEEK) is None
    api.usage = {MONDAY: [anthropic(), anthropic(api_key_id="key_2")]}
    api.poll(30)
    other_model = event(prefix="support", uncached=99_999, model="gpt-4o")
    feed.send(event(prefix="support", uncached=4000), event(uncached=1000), other_model)
    assert measure_coverage(*WEEK) == (20_000, 5000, 4000)
    assert measure_coverage(*WEEK, [cast.prefix.pk]) is None

    map_key(cast, "key_1")
    assert measure_coverage(*WEEK, [cast.prefix.pk]) == (10_000, 4000, 10_000)
    assert feed.api.get("/usage/coverage").json()["share"] == 0.5
    assert cast.owner.api.get("/usage/coverage").status_code == 403
    assert feed.total["requests"] == 3


def test_a_mapped_workspace_follows_the_release_timeline(api, cast, feed):
    first, second = (
        feed.release(at, {"system": [{"name": "a", "text": text}]})
        for at, text in [(-5, "a"), (90, "b")]
    )
    api.usage = {
        MONDAY + hour * HOUR: [
            anthropic(read=read, workspace_id="shop"),
            anthropic(api_key_id=None),
        ]
        for hour, read in enumerate([9000, 4000, 0])
    }
    api.poll(200)
    map_key(cast, "shop")
    rows = feed.rows(path="/usage/billed", person=cast.viewer)
    assert [(r["release"], r["inferred"], r["spans_release"], r["hit_rate"]) for r in rows] == [
        (first.pk, True, False, 0.9),
        (first.pk, True, True, 0.8),
        (second.pk, True, False, 0),
    ]
    assert float(rows[0]["cost_usd"]) == 0.0057
    assert feed.rows(path="/usage/billed")[-1]["prefix"] is None
    assert feed.rows(path="/usage/billed", person=cast.outsider) == []


SEARCHES = {"server_tool_use": {"web_search_requests": 2}}


@pytest.mark.parametrize(
    ("result", "group", "usd"),
    [
        (anthropic, {"model": "claude-opus-4-8", "speed": "fast"}, 10),
        (anthropic, {"model": "claude-sonnet-4-5", "context_window": "0-200k"}, 3),
        (anthropic, {"model": "claude-sonnet-4-5", "context_window": "200k-1M"}, 6),
        (anthropic, SEARCHES, 3.02),
        (openai, {"model": "gpt-6.2-sol", "service_tier": "fast"}, 4),
        (openai, {"model": "gpt-6.2-sol", "completion_window": "2h"}, 1.4),
        (openai, {"model": "gpt-6.2-sol", "completion_window": "8h"}, 1.2),
        (openai, {"model": "gpt-6.2-sol", "completion_window": "unlabeled"}, 2),
    ],
)
def test_a_poll_asks_for_and_prices_each_tariff(api, feed, result, group, usd):
    api.usage = {MONDAY: [result(uncached=10**6, read=0, **group)]}
    api.poll(30, result.__name__)
    assert group.keys() - SEARCHES.keys() <= set(api.queries[0]["group_by[]"])
    assert [float(row["cost_usd"]) for row in feed.rows(path="/usage/billed")] == [usd]


def test_sent_totals_are_not_added_to_a_poll_of_the_same_traffic(api, feed):
    api.usage = {MONDAY: [anthropic()], MONDAY + HOUR: [anthropic()]}
    api.poll(200)
    feed.send(event(uncached=15_000, requests=9), event(model="other", uncached=7, requests=2))
    assert [row["input_tokens"] for row in feed.rows(path="/usage/billed")] == [20_000, 7]
