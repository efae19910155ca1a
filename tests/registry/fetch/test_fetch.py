import json

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from prefixledger.documents.document import Document, make_version_id
from prefixledger.rendering import preview_request
from prefixledger.rendering.apis import APIS
from registry.fetch import cache
from registry.releasing import releases
from tests.support.cast import Person

LIVE = "/prefixes/support/environments/production"
AWKWARD = {
    "system": [{"text": " e\u0301 \u00e9\r\n\u2028\x00 {x} \U0001f375\n", "name": "persona"}],
    "tools": [
        {
            "name": "brew",
            "input_schema": {"properties": {"weight": {}, "id": {}, "10": {}, "2": {"max": 1e22}}},
        }
    ],
    "model": "claude-sonnet-4-6",
}


def test_a_fetch_holds_the_very_bytes_that_the_id_is_a_digest_of(cast):
    saved = cast.editor.api.post(
        "/prefixes/support/versions", {"document": AWKWARD, "message": "m"}
    )
    response = cast.viewer.api.get(f"/versions/{saved.json()['id']}")
    body = response.json()
    stored = Document.parse(body["document"]).dumps()
    assert json.dumps(body["document"]) == json.dumps(AWKWARD)
    assert make_version_id("support", stored) == body["id"]
    assert response.content.endswith(f'"document":{stored}}}'.encode())


def test_every_way_of_fetching_gives_the_same_body(cast):
    release = cast.release("a")
    paths = [LIVE, f"/versions/{release.version.digest}", "/prefixes/support/versions/1"]
    answers = [cast.agent.api.get(path) for path in paths]
    assert len({answer.content for answer in answers}) == 1
    assert {answer["Cache-Control"] for answer in answers} == {"no-cache"}
    assert answers[0]["Prefixledger-Release"] == str(release.pk)


def test_the_etag_covers_the_release_and_a_304_keeps_the_headers(cast):
    first = cast.release("a")
    etag = cast.agent.api.get(LIVE)["ETag"]
    same = cast.agent.api.get(LIVE, headers={"If-None-Match": f'"other", W/{etag}'})
    assert (same.status_code, same.content) == (304, b"")
    assert same["Prefixledger-Release"] == str(first.pk)

    withdrawn = cast.release("b").version
    back = cast.roll_back()
    after = cast.agent.api.get(LIVE, headers={"If-None-Match": etag})
    assert (after.status_code, after.json()["id"]) == (200, first.version.digest)
    assert after["Prefixledger-Release"] == str(back.pk)
    assert after["Prefixledger-Withdrawn"] == withdrawn.digest


def test_a_withdrawn_version_keeps_its_bytes_and_names_its_replacement(cast):
    a, b, c = (cast.release(text).version for text in "abc")
    path = f"/versions/{c.digest}"
    before = cast.agent.api.get(path)
    assert "Prefixledger-Replaced-By" not in before

    for replacement in (b, a):
        cast.roll_back()
        after = cast.agent.api.get(path, headers={"If-None-Match": before["ETag"]})
        assert after.content == before.content
        assert after["Prefixledger-Replaced-By"] == replacement.digest

    cast.release(c)
    assert "Prefixledger-Replaced-By" not in cast.agent.api.get(path)


def test_a_rollback_in_staging_does_not_reach_production(cast):
    a, b = (cast.release(text, "staging").version for text in "ab")
    cast.release(b)
    cast.roll_back("staging")
    assert "Prefixledger-Replaced-By" not in cast.viewer.api.get(f"/versions/{b.digest}")
    staged = cast.viewer.api.get(f"/versions/{b.digest}?environment=staging")
    assert staged["Prefixledger-Replaced-By"] == a.digest


def test_an_agent_fetches_only_what_was_released_within_its_scope(cast):
    draft, staged = cast.save("draft"), cast.release("staged", "staging").version
    elsewhere = cast.release("other", prefix=cast.add_prefix("billing")).version
    statuses = {
        f"/versions/{draft.digest}": 403,
        f"/versions/{staged.digest}": 403,
        f"/versions/{staged.digest}?environment=staging": 403,
        "/prefixes/support/versions/2": 403,
        "/prefixes/support/environments/staging": 403,
        f"/versions/{elsewhere.digest}": 404,
        "/prefixes/billing/environments/production": 404,
    }
    assert {path: cast.agent.api.get(path).status_code for path in statuses} == statuses
    tester = Person("tester", "agent", prefixes=["support"], environments=["staging"])
    assert tester.api.get(f"/versions/{staged.digest}").status_code == 200


def test_raising_a_canary_keeps_its_members(cast):
    control, canary = cast.release("a"), cast.release("b", canary=20)
    api = cast.agent.api

    def members():
        sides = {key: api.get(LIVE, {"key": key}).json()["id"] for key in range(20)}
        return {key for key, side in sides.items() if side == canary.version.digest}

    keyless = api.get(LIVE)
    assert keyless.json()["id"] == control.version.digest
    assert keyless["Prefixledger-Canary"] == f"{canary.version.digest} {canary.pk} 20"
    few = members()
    releases.raise_canary(actor=cast.editor.actor, environment=cast.environment(), percent=70)
    assert set() < few < members() < set(range(20))


@pytest.mark.parametrize(("canary", "sides"), [(None, 1), (50, 3)])
def test_keys_are_on_one_side_exactly_when_they_get_one_answer(cast, canary, sides):
    cast.release("a")
    cast.release("b", canary=canary)
    queries = [
        f"key={key}" for key in ("", "%C3%A9", "%FF", "a+b", "1&key=2", "3&k%65y=", *range(9))
    ]
    answers = [cast.agent.api.get(f"{LIVE}?{query}") for query in queries]
    side = answers[0].wsgi_request.META[cache.REUSE].get_side
    found = {(side(query), each["ETag"]) for query, each in zip(queries, answers, strict=True)}
    assert len(found) == len(dict(found)) == sides


def test_a_write_is_announced_under_the_subject_that_fetches_name(cast):
    cast.release("a")
    subject = cast.agent.api.get(LIVE).wsgi_request.META[cache.REUSE].topics[0]
    with CaptureQueriesContext(connection) as release:
        cast.release("b")
    assert f"NOTIFY prefixledger, '{subject}'" in [query["sql"] for query in release]


@pytest.mark.parametrize("api", APIS)
def test_api_adds_the_request_for_that_api_and_model(cast, api):
    version = cast.release(AWKWARD).version
    plain, rendered = cast.agent.api.get(LIVE), cast.agent.api.get(LIVE, {"api": api, "model": "m"})
    assert rendered.json() == {
        **plain.json(),
        "request": preview_request(version.document, api, "m"),
    }
    assert rendered["ETag"] != plain["ETag"]


def test_a_fetch_that_cannot_be_answered_says_why(cast):
    assert "Nothing has been released" in cast.agent.api.get(LIVE).json()["detail"]
    assert cast.agent.api.get(LIVE, {"api": "soap"}).json()["field"] == "api"
    unknown = cast.viewer.api.get("/prefixes/support/environments/prod")
    assert "staging, production" in unknown.json()["detail"]


def test_a_fetch_takes_few_queries(cast, django_assert_max_num_queries):
    cast.release("a")
    version = cast.release("b").version
    cast.agent.api.get(LIVE)
    for path in (LIVE, f"/versions/{version.digest}"):
        with django_assert_max_num_queries(5):
            assert cast.agent.api.get(path).status_code == 200
