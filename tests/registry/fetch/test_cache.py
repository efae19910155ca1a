import asyncio
import math
import time

import pytest
import time_machine

from registry.accounts.tokens import hash_secret
from registry.fetch import cache
from registry.fetch.cache import EVERYTHING, REUSE, FetchCache, ReuseRule, WholeResponse
from registry.fetch.valid_tokens import ValidToken


class Server:
    """The cache, in front of a view that numbers its responses. A path is also its prefix."""

    def __init__(self):
        self.cache = FetchCache()
        self.cache.last_contact = time.time()
        self.calls = 0
        self.status, self.is_reusable, self.get_side = 200, True, len
        self.meanwhile = lambda: None
        self.add_token("one")

    def add_token(self, secret, audience="agents", prefixes=("*",), until=math.inf):
        token = ValidToken(len(secret), secret, audience, frozenset(prefixes), until)
        self.cache.tokens.by_digest[hash_secret(secret)] = token

    async def run_view(self, fetch):
        self.calls += 1
        body = b"%d" % self.calls
        await asyncio.sleep(0)
        self.meanwhile()
        token = self.cache.tokens.get(fetch.digest)
        if not (token and token.covers_prefix(fetch.path)):
            return WholeResponse(403, [], b""), {}
        rule = ReuseRule(token.audience, fetch.path, (fetch.path, EVERYTHING), self.get_side)
        response = WholeResponse(self.status, [("ETag", '"tag"')], body)
        return response, {REUSE: rule} if self.is_reusable else {}

    async def fetch(self, url="a", token="one", etags=""):
        path, _, query = url.partition("?")
        fetch = self.cache.begin_fetch(f"Bearer {token}", path, query, etags)
        found = self.cache.get(fetch) or await self.cache.fill(fetch, lambda: self.run_view(fetch))
        return found.status, found.body

    def get(self, *arguments, **options):
        return asyncio.run(self.fetch(*arguments, **options))

    def get_together(self, requests):
        async def gather():
            fetches = [self.fetch(*request) for request in requests]
            return await asyncio.gather(*fetches, return_exceptions=True)

        return asyncio.run(gather())


@pytest.fixture
def server():
    return Server()


def test_a_marked_response_is_repeated_without_the_view(server):
    assert [server.get(), server.get()] == [(200, b"1"), (200, b"1")]
    assert server.cache.used_tokens == {3}


@pytest.mark.parametrize("url", ["b", "a?b"])
def test_another_address_reaches_the_view(server, url):
    server.get()
    assert server.get(url) == (200, b"2")


@pytest.mark.parametrize(("is_reusable", "status"), [(False, 200), (True, 404)])
def test_unmarked_responses_and_refusals_are_not_repeated(server, is_reusable, status):
    server.is_reusable, server.status = is_reusable, status
    server.get()
    assert server.get() == (status, b"2")


def test_a_response_is_shared_with_valid_tokens_of_its_audience_that_cover_its_prefix(server):
    server.add_token("narrow", prefixes=["a"])
    server.add_token("elsewhere", prefixes=["b"])
    server.add_token("expired", until=time.time() - 1)
    server.add_token("staging", audience="staging agents")
    server.get()
    assert server.get(token="narrow") == (200, b"1")
    assert server.get(token="staging") == (200, b"2")
    for token in ("elsewhere", "expired", "stranger", ""):
        assert server.get(token=token) == (403, b"")


def test_keys_share_a_response_only_where_the_view_puts_them_on_one_side(server):
    bodies = [server.get(f"b?api=gemini&key={key}")[1] for key in ("a", "bb", "c", "dd")]
    assert bodies == [b"1", b"2", b"1", b"2"]
    assert server.get("b?api=claude&key=a") == (200, b"3")


def test_a_write_to_one_prefix_leaves_the_responses_of_the_others(server):
    urls = ("a", "a?key=x", "b")
    assert [server.get(url)[1] for url in urls] == [b"1", b"2", b"3"]
    server.cache.invalidate("a")
    assert [server.get(url)[1] for url in urls * 2] == [b"4", b"5", b"3"] * 2


@pytest.mark.parametrize(
    ("held", "answer"),
    [('"tag"', (304, b"")), ('"x", W/"tag"', (304, b"")), ("*", (304, b"")), ('"x"', (200, b"1"))],
)
def test_a_conditional_fetch_is_answered_from_a_plain_one(server, held, answer):
    server.get()
    assert server.get(etags=held) == answer


def test_a_remembered_304_is_not_given_to_a_caller_who_lacks_the_body(server):
    server.status = 304
    server.get(etags='"tag"')
    assert server.get(etags='"tag"') == (304, b"")
    server.status = 200
    assert server.get() == (200, b"2")


@pytest.mark.parametrize("topic", [EVERYTHING, "a"])
def test_a_response_begun_before_a_write_is_not_kept(server, topic):
    server.meanwhile = lambda: server.cache.invalidate(topic)
    server.get()
    assert server.get() == (200, b"2")


@pytest.mark.parametrize("is_written_meanwhile", [False, True])
def test_5000_tokens_on_a_cold_cache_run_the_view_once(server, is_written_meanwhile):
    tokens = [f"agent-{number}" for number in range(5000)]
    for token in tokens:
        server.add_token(token, prefixes=["a", token])
    if is_written_meanwhile:
        server.meanwhile = lambda: server.cache.invalidate("a")
    assert set(server.get_together([("a", token) for token in tokens])) == {(200, b"1")}


def test_a_fetch_that_arrives_after_a_write_does_not_share_an_earlier_view(server):
    async def race():
        early = asyncio.create_task(server.fetch())
        await asyncio.sleep(0)
        server.cache.invalidate("a")
        return await server.fetch(), await early

    assert asyncio.run(race()) == ((200, b"2"), (200, b"1"))


def test_a_token_that_is_revoked_while_it_waits_is_refused(server):
    server.add_token("two")
    server.meanwhile = lambda: server.cache.tokens.by_digest.pop(hash_secret("two"), None)
    assert server.get_together([("a", "one"), ("a", "two")]) == [(200, b"1"), (403, b"")]


def test_a_valid_fetch_does_not_queue_behind_those_that_will_be_refused(server):
    server.add_token("elsewhere", prefixes=["b"])
    refused = [("a", "elsewhere"), ("a", "stranger")] * 50
    assert server.get_together([*refused, ("a", "one")])[-1] == (200, b"3")


def test_when_a_view_fails_the_next_fetch_takes_its_turn(server):
    server.meanwhile = lambda: 1 / (server.calls - 1)
    failure, *others = server.get_together([("a", "one")] * 3)
    assert isinstance(failure, ZeroDivisionError)
    assert others == [(200, b"2")] * 2


@pytest.mark.parametrize(("seconds", "body"), [(300, b"1"), (320, b"2")])
def test_responses_outlive_the_database_by_five_minutes(server, seconds, body):
    server.get()
    with time_machine.travel(server.cache.last_contact + seconds):
        assert server.get() == (200, body)


def test_memory_is_bounded(server, monkeypatch):
    monkeypatch.setattr(cache, "BUDGET_BYTES", 50_000)
    server.get_together([(f"a?model={number}", "one") for number in range(500)])
    assert len(server.cache.store.entries) < 100
