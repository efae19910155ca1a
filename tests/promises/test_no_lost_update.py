"""Of N changes on one base, released at once, exactly one succeeds."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from registry.models import Release
from registry.releasing import reviews
from tests.support import rest
from tests.support.cast import at_once


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize(("base", "canary"), [(None, None), ("a", None), ("a", 10)])
def test_one_of_many_approved_changes_is_released(cast, base, canary):
    before = [cast.release(base)] if base else []
    changes = [cast.propose(f"Edit {number}", canary=canary) for number in range(8)]
    for change in changes:
        reviews.approve_change(actor=cast.owner.actor, change=change)
    answers = at_once(*(partial(cast.editor.api.post, f"/changes/{c.pk}/release") for c in changes))
    assert sorted(answer.status_code for answer in answers) == [201] + [409] * 7
    [won] = (answer.json() for answer in answers if answer.status_code == 201)
    assert cast.environment().latest.pk == won["id"]
    assert Release.objects.count() == len(before) + 1


@pytest.mark.django_db(transaction=True)
def test_a_release_and_a_rollback_at_once_each_build_on_what_the_other_left(cast):
    for text in "ab":
        cast.release(text)
    change, expected = cast.propose("c"), cast.environment().live.pk
    reviews.approve_change(actor=cast.owner.actor, change=change)
    body = {"environment": "production", "reason": "r", "expected": expected}
    answers = at_once(
        partial(cast.editor.api.post, f"/changes/{change.pk}/release"),
        partial(cast.owner.api.post, "/prefixes/support/rollback", body),
    )
    assert sorted(answer.status_code for answer in answers) == [201, 409]
    assert cast.environment().live.previous_id == expected


def test_it_holds_across_a_real_server(stack):
    api = stack.api()
    rest.publish(api, "race", "The base")
    proposal = {"environment": "production", "reason": "Race"}
    with ThreadPoolExecutor(32) as pool:
        versions = list(pool.map(partial(rest.save, api, "race"), map(str, range(32))))
        changes = [
            rest.ok(api.post("/changes", json={**proposal, "version": v})) for v in versions[:8]
        ]
        release = partial(api.post, json={"override": "Race"})
        answers = list(pool.map(release, (f"/changes/{each['id']}/release" for each in changes)))
    listed = rest.ok(api.get("/prefixes/race/versions"))["results"]
    assert [version["number"] for version in listed] == list(range(33, 0, -1))
    assert sorted(answer.status_code for answer in answers) == [201] + [409] * 7
