import pytest

from metrics.events.attribution import Attribution, ReleaseTimeline, TimelineEntry
from tests.support.feed import event

TIMELINE = ReleaseTimeline(
    [
        TimelineEntry(10, release=1, version=1, environment="staging"),
        TimelineEntry(20, release=2, version=1, environment="production"),
        TimelineEntry(30, release=3, version=2, environment="production", canary=True),
        TimelineEntry(40, release=4, version=1, environment="production"),
    ]
)


@pytest.mark.parametrize(
    ("time", "version", "release", "environment", "expected"),
    [
        (35, 1, 0, "production", Attribution(1, 2, "production")),
        (40, 1, 0, "production", Attribution(1, 4, "production")),
        (45, 1, 2, "production", Attribution(1, 2, "production")),
        (45, 2, 0, "production", Attribution(2, 3, "production")),
        (15, 1, 0, "production", Attribution(1, 2, "production")),
        (15, 1, 0, "", Attribution(1, 1, "staging")),
        (5, 1, 0, "", Attribution(1, 2, "production")),
        (45, 2, 0, "staging", Attribution(2, 0, "staging")),
        (35, 0, 0, "", Attribution(1, 2, "production", inferred=True)),
        (15, 0, 0, "", Attribution(0, 0, "")),
    ],
)
def test_a_call_belongs_to_what_it_names(time, version, release, environment, expected):
    assert TIMELINE.attribute_call(time, version, release, environment) == expected


def test_a_release_claims_the_calls_that_came_before_it(feed):
    version = feed.cast.save("You sell tea.")
    feed.send(event(0, version), event(0, prefix="support"), event(60, prefix="support"))
    assert feed.column("release") == {None: 3}
    release = feed.release(30, version)
    feed.send(event(90))
    assert feed.column("release") == {release.id: 2, None: 2}
    assert feed.column("prefix") == {"support": 3, None: 1}
    assert (feed.total["inferred_requests"], feed.total["before_adoption_requests"]) == (1, 1)


@pytest.mark.parametrize(
    ("labels", "field"),
    [
        ({"version": "f" * 64}, "version"),
        ({"prefix": "other"}, "prefix"),
        ({"prefix": "support", "version": "2"}, "version"),
        ({"release": 2**31 - 1}, "release"),
        ({"prefix": "support", "environment": "staging"}, "environment"),
    ],
)
def test_an_agent_reports_only_what_exists_in_its_scope(feed, labels, field):
    feed.cast.add_prefix("other")
    feed.cast.save("You sell tea.")
    good = event(prefix="support") | {"version": "1"}
    receipt = feed.send(good, event() | labels, by=feed.cast.agent)
    [refusal] = receipt["rejected"]
    assert (receipt["accepted"], refusal["line"]) == (1, 2)
    assert refusal["reason"].startswith(f"{field}: ")
    assert feed.column("caller") == {"agent": 1}


def test_a_mapping_places_past_and_future_traffic_until_it_is_removed(feed):
    feed.cast.add_prefix("other")
    feed.send(event(caller="bot"), event(caller="bot", key="k1"), event(caller="cron"))
    body = {"kind": "caller", "value": "bot", "prefix": "support"}
    assert feed.cast.owner.api.post("/mappings", body).status_code == 403
    by_caller = feed.api.post("/mappings", body).json()
    feed.api.post("/mappings", {"kind": "key", "value": "k1", "prefix": "other"})
    feed.send(event(60, caller="bot"))
    assert feed.column("prefix") == {"support": 2, "other": 1, None: 1}

    assert feed.api.delete(f"/mappings/{by_caller['id']}").status_code == 204
    feed.send(event(60))
    assert feed.column("prefix") == {"other": 1, None: 4}
