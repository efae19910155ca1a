from functools import partial

import pytest

from registry.models import AuditEntry, Delivery, Prefix, Team
from tests.support.cast import Person, at_once


def test_a_new_prefix_has_two_environments_and_its_creator_owns_it(cast):
    body = cast.outsider.api.post("/prefixes", {"name": "shop.returns_v-2"}).json()
    assert body["owner"] == "outsider"
    protected = {each["name"]: each["protected"] for each in body["environments"]}
    assert protected == {"staging": False, "production": True}
    assert cast.outsider.api.patch("/prefixes/shop.returns_v-2", {}).status_code == 200
    assert cast.editor.api.get("/prefixes/shop.returns_v-2").status_code == 404


def test_naming_a_new_team_as_owner_does_not_join_it(cast):
    cast.outsider.api.post("/prefixes", {"name": "new", "owner": "security"})
    assert not Team.objects.get(name="security").members.exists()
    assert cast.outsider.api.patch("/prefixes/new", {"description": "Mine"}).status_code == 200


def test_a_name_that_an_address_could_not_carry_is_refused_at_creation(cast):
    names = ["shop/returns", "shop%2Freturns", ".", "..", "", "Shop", "a b", "a\n", "é", "a?", 7]
    for name in [*names, "x" * 101]:
        answer = cast.owner.api.post("/prefixes", {"name": name})
        assert (answer.status_code, answer.json()["field"]) == (400, "name"), name
    assert Prefix.objects.count() == 1


@pytest.mark.parametrize("name", ["a.json", "7", "-", ".hidden", "x" * 100])
def test_a_name_that_is_accepted_can_be_fetched(cast, name):
    cast.owner.api.post("/prefixes", {"name": name})
    version = cast.release(
        "a", "staging", prefix=Prefix.objects.get(name=name), by=cast.admin
    ).version
    fetched = cast.owner.api.get(f"/prefixes/{name}/environments/staging")
    assert fetched.json()["id"] == version.digest


@pytest.mark.django_db(transaction=True)
def test_of_simultaneous_creations_one_succeeds(cast):
    api = cast.outsider.api
    answers = at_once(*[partial(api.post, "/prefixes", {"name": "new"})] * 6)
    assert sorted(answer.status_code for answer in answers) == [201] + [409] * 5


def test_a_team_grant_reaches_its_members_and_a_new_grant_replaces_the_old(cast):
    cast.admin.api.put("/teams/growth", {"members": ["outsider"]})
    save = partial(
        cast.outsider.api.post, "/prefixes/support/versions", {"document": {}, "message": "m"}
    )
    for role, status in (("editor", 201), ("viewer", 403)):
        grant = cast.owner.api.post("/prefixes/support/grants", {"team": "growth", "role": role})
        assert save().status_code == status
    assert "Ask editor or owner or an admin" in save().json()["detail"]
    cast.owner.api.delete(f"/prefixes/support/grants/{grant.json()['id']}")
    assert save().status_code == 404


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({"role": "viewer"}, "user"),
        ({"role": "viewer", "user": "outsider", "team": "platform"}, "user"),
        ({"role": "viewer", "user": "nobody"}, "user"),
        ({"role": "boss", "user": "outsider"}, "role"),
        ({"role": "editor", "user": "outsider", "section": "persona"}, "section"),
    ],
)
def test_a_bad_grant_is_refused_by_field(cast, body, field):
    assert cast.owner.api.post("/prefixes/support/grants", body).json()["field"] == field


def test_loosening_policy_is_recorded_and_the_other_owners_are_told(cast):
    second = cast.add_owner("second")
    second.api.patch("/prefixes/support", {"daily_budget": "5"})
    assert (
        second.api.patch("/prefixes/support", {"daily_budget": None}).json()["daily_budget"] is None
    )
    second.api.put("/prefixes/support/environments/production", {"protected": False})
    second.api.patch("/prefixes/support", {"owner": "second"})
    entries = AuditEntry.objects.filter(action__startswith="policy").order_by("pk")
    assert [entry.data for entry in entries][1:] == [
        {"before": {"daily_budget": "5.0000"}, "after": {"daily_budget": None}},
        {"environment": "production", "protected": False},
        {"owner": "second"},
    ]
    assert list(Delivery.objects.values_list("recipient", flat=True)) == ["owner@example.com"] * 4


def test_an_owner_who_is_demoted_is_told_and_so_are_the_others(cast):
    cast.add_owner("second")
    cast.admin.api.post("/prefixes/support/grants", {"user": "second", "role": "viewer"})
    told = Delivery.objects.filter(event="grant.removed").values_list("recipient", flat=True)
    assert sorted(told) == ["owner@example.com", "second@example.com"]


def test_a_misspelt_team_does_not_lock_the_owners_out(cast):
    assert cast.owner.api.patch("/prefixes/support", {"owner": "platfrom"}).status_code == 400
    assert list(Team.objects.all()) == [Prefix.objects.get().owner] == [cast.team]


def test_a_team_with_a_slash_in_its_name_can_be_reached(cast):
    cast.owner.api.post("/prefixes", {"name": "new", "owner": "shop/returns"})
    cast.admin.api.put("/teams/shop/returns", {"members": ["outsider"]})
    assert cast.outsider.api.get("/prefixes/new").status_code == 200


def test_a_token_for_one_environment_cannot_change_policy_or_reach_another(cast):
    cast.team.members.add((ci := Person("ci", environments=["staging"])).user)
    proposal = {"version": cast.save("a").digest, "reason": "r"}
    assert ci.api.patch("/prefixes/support", {"auto_rollback": True}).status_code == 403
    assert ci.api.post("/changes", {**proposal, "environment": "production"}).status_code == 403
    assert ci.api.post(f"/changes/{cast.propose('b').pk}/approve").status_code == 403
    assert ci.api.post("/changes", {**proposal, "environment": "staging"}).status_code == 201


def test_listing_takes_no_more_queries_for_more_prefixes(cast, django_assert_max_num_queries):
    for number in range(4):
        cast.release("a", prefix=cast.add_prefix(f"p{number}"))
    api = cast.viewer.api
    with django_assert_max_num_queries(4):
        assert len(api.get("/prefixes").json()["results"]) == 5
