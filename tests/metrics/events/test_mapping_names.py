import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from metrics.models import Bucket, Organisation
from tests.support.feed import event, minute


@pytest.fixture
def usage(feed):
    feed.send(
        *(event(n, caller="web-chat") for n in range(3)),
        event(3, caller="web-chat", key="key_1"),
        event(4, caller="Digest"),
        event(5, caller="labelled", prefix="support"),
    )


def add_mapping(feed, value, kind="caller"):
    answer = feed.api.post("/mappings", {"kind": kind, "value": value, "prefix": "support"})
    assert answer.status_code == 201
    return answer.json()


def list_names(feed):
    return [tuple(row.values()) for row in feed.api.get("/mappings/names").json()["results"]]


def test_the_names_on_offer_are_those_of_calls_with_no_prefix(feed, usage):
    digest = ("caller", "Digest", 1)
    assert list_names(feed) == [("caller", "web-chat", 4), digest, ("key", "key_1", None)]
    add_mapping(feed, "web-chat")
    assert list_names(feed) == [digest]


def test_listing_the_names_reads_no_event(feed, usage):
    with CaptureQueriesContext(connection) as queries:
        list_names(feed)
    assert not any('"metrics_event"' in query["sql"] for query in queries)


def test_a_mapping_counts_its_calls_each_time_but_not_those_that_a_key_takes(feed, usage):
    assert [add_mapping(feed, "web-chat")["matched_calls"] for _ in range(2)] == [4, 4]
    assert add_mapping(feed, "key_1", "key")["message"].endswith("It matched 1 call.")
    assert add_mapping(feed, "web-chat")["matched_calls"] == 3


def test_a_mapping_that_matches_nothing_says_so_and_offers_the_closest_names(feed, usage):
    found = add_mapping(feed, "digest")
    assert (found["matched_calls"], found["suggestions"]) == (0, ["Digest", "web-chat"])
    assert "matched no calls" in add_mapping(feed, "labelled")["message"]
    assert add_mapping(feed, "key_1")["message"].endswith("That name was seen as a key.")


def test_a_key_that_only_polling_found_is_offered_and_matches(feed):
    counts = dict.fromkeys(("uncached", "read", "written", "written_long", "output"), 1)
    hour = {"start": minute(0), "end": minute(60)}
    account = Organisation.objects.create(provider="anthropic", key_variable="KEY")
    Bucket.objects.create(organisation=account, key="k", reported=True, **hour, **counts)
    assert list_names(feed) == [("key", "k", None)]
    assert add_mapping(feed, "k", "key")["matched_buckets"] == 1
    assert list_names(feed) == []


@pytest.mark.parametrize(("value", "level"), [("web-chat", "success"), ("webchat", "warning")])
def test_the_form_offers_names_and_warns_of_a_miss(cast, usage, client, value, level):
    client.force_login(cast.admin.user)
    form = "/admin/sources/mappings/new/"
    assert '<option value="web-chat">' in client.get(form).text
    given = {"kind": "caller", "value": value, "prefix": cast.prefix.pk}
    [message] = client.post(form, given, follow=True).context["messages"]
    assert (message.level_tag, "web-chat" in message.message) == (level, True)
