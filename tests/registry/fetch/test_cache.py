import math
import time

import pytest
import time_machine
from django.http import HttpResponse
from django.test import RequestFactory

from registry.fetch import cache
from registry.fetch.cache import AUDIENCE, REUSABLE_UNTIL, SIDE, SUBJECT, FetchCache


class Server:
    """The layer, in front of a view that numbers its answers."""

    def __init__(self):
        self.layer = FetchCache(self.view)
        self.layer.last_contact = time.time()
        self.calls = 0
        self.marks = {REUSABLE_UNTIL: math.inf}
        self.status = 200
        self.meanwhile = lambda: None

    def view(self, environ, start):
        self.calls += 1
        self.meanwhile()
        environ.update({SUBJECT: environ["PATH_INFO"]} | self.marks)
        response = HttpResponse(str(self.calls), status=self.status, headers={"ETag": '"tag"'})
        start(f"{self.status} ", list(response.items()))
        return response

    def get(self, url="/a", token="one", method="GET", **headers):
        request = RequestFactory().generic(method, url, HTTP_AUTHORIZATION=token, **headers)
        statuses = []
        body = b"".join(self.layer(request.environ, lambda status, _: statuses.append(status)))
        return int(statuses[0][:3]), body


@pytest.fixture
def server():
    return Server()


def test_a_marked_answer_is_repeated_without_the_view(server):
    assert [server.get(), server.get()] == [(200, b"1"), (200, b"1")]


@pytest.mark.parametrize(
    "other", [{"token": "two"}, {"token": ""}, {"url": "/b"}, {"url": "/a?b"}, {"method": "POST"}]
)
def test_another_question_reaches_the_view(server, other):
    server.get()
    assert server.get(**other) == (200, b"2")


@pytest.mark.parametrize(("marks", "status"), [({}, 200), ({REUSABLE_UNTIL: math.inf}, 404)])
def test_unmarked_answers_and_refusals_are_not_repeated(server, marks, status):
    server.marks, server.status = marks, status
    server.get()
    assert server.get() == (status, b"2")


def test_a_token_shares_its_audiences_answers_once_a_view_has_let_it_in(server):
    server.marks[AUDIENCE] = "support agents"
    server.get("/a", "one")
    assert server.get("/b", "two") == (200, b"2")
    assert server.get("/a", "two") == (200, b"1")
    server.marks[AUDIENCE] = "billing agents"
    server.get("/c", "three")
    assert server.get("/a", "three") == (200, b"4")
    assert server.get("/a", "stranger") == (200, b"5")


def test_keys_share_an_answer_only_where_the_view_puts_them_on_one_side(server):
    assert [server.get(f"/a?key={key}")[1] for key in ("a", "b")] == [b"1", b"2"]
    server.marks[SIDE] = len
    bodies = [server.get(f"/b?api=gemini&key={key}")[1] for key in ("a", "bb", "c", "dd")]
    assert bodies == [b"3", b"4", b"3", b"4"]
    assert server.get("/b?api=claude&key=a") == (200, b"5")


def test_a_write_to_one_subject_leaves_the_answers_of_the_others(server):
    server.marks[SIDE] = len
    urls = ("/a", "/a?key=x", "/b")
    assert [server.get(url)[1] for url in urls] == [b"1", b"2", b"3"]
    server.layer.invalidate("/a")
    assert [server.get(url)[1] for url in urls * 2] == [b"4", b"5", b"3"] * 2


def test_an_expired_token_gets_nothing_from_its_audience(server):
    server.marks = {AUDIENCE: "agents", REUSABLE_UNTIL: time.time() + 60}
    server.get("/b", "expiring")
    server.marks[REUSABLE_UNTIL] = math.inf
    server.get("/a", "lasting")
    with time_machine.travel(time.time() + 61):
        assert server.get("/a", "expiring") == (200, b"3")


@pytest.mark.parametrize(
    ("held", "answer"),
    [('"tag"', (304, b"")), ('"x", W/"tag"', (304, b"")), ("*", (304, b"")), ('"x"', (200, b"1"))],
)
def test_a_conditional_fetch_is_answered_from_a_plain_one(server, held, answer):
    server.get()
    assert server.get(HTTP_IF_NONE_MATCH=held) == answer


def test_a_remembered_304_is_not_given_to_a_caller_who_lacks_the_body(server):
    server.status = 304
    server.get(HTTP_IF_NONE_MATCH='"tag"')
    assert server.get(HTTP_IF_NONE_MATCH='"tag"') == (304, b"")
    server.status = 200
    assert server.get() == (200, b"2")


@pytest.mark.parametrize("subject", ["", "/a"])
def test_an_answer_begun_before_a_write_is_not_kept(server, subject):
    server.meanwhile = lambda: server.layer.invalidate(subject)
    server.get()
    assert server.get() == (200, b"2")


@pytest.mark.parametrize(("seconds", "body"), [(300, b"1"), (320, b"2")])
def test_answers_outlive_the_database_by_five_minutes(server, seconds, body):
    server.get()
    server.layer.last_contact += cache.REFRESH_SECONDS - 1
    with time_machine.travel(server.layer.last_contact + seconds):
        assert server.get() == (200, body)


def test_a_token_passes_through_the_view_again_now_and_then(server):
    server.get()
    server.layer.last_contact += cache.REFRESH_SECONDS + 60
    assert server.get() == (200, b"2")


def test_memory_is_bounded(server, monkeypatch):
    monkeypatch.setattr(cache, "BUDGET_BYTES", 50_000)
    for key in range(500):
        server.get(f"/a?key={key}")
    assert len(server.layer.store.entries) < 100
