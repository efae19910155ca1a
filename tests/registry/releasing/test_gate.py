import pytest

from registry.models import Change, Grant
from registry.releasing import gate
from registry.releasing.checks import Assessment, CheckResult
from tests.support.cast import Person, sections

BASE = sections(persona="Be brief.", legal="No advice.", tone="Be kind.")


def post(person, change, step, **body):
    return person.api.post(f"/changes/{change.pk}/{step}", body)


def objecting(change, live):
    return Assessment(
        [CheckResult("budget", "It is over budget.", blocks=True)], {"daily_usd": "9"}
    )


def test_production_needs_an_owner_and_then_any_editor_may_release(cast):
    change = cast.propose("a")
    refused = post(cast.editor, change, "release")
    assert (refused.status_code, refused.json()["code"]) == (409, "gate_closed")
    assert "an owner of support: ask owner" in refused.json()["missing"][0]
    assert post(cast.owner, change, "approve", comment="Fine").json()["gate"]["open"]
    released = post(cast.editor, change, "release")
    assert (released.status_code, released.json()["version"]) == (201, change.version.digest)
    assert post(cast.editor, change, "release").status_code == 409


def test_staging_is_open_to_editors_whatever_the_checks_say(cast, settings):
    settings.GATE_CHECKS = [f"{__name__}.objecting"]
    assert post(cast.editor, cast.propose("a", "staging"), "release").status_code == 201


def test_whoever_saved_proposed_or_rebased_it_never_counts(cast):
    saver, proposer, rebaser = (cast.add_owner(name) for name in ("saver", "proposer", "rebaser"))
    cast.release(BASE)
    version = cast.save(sections(persona="New.", legal="No advice.", tone="Be kind."), by=saver)
    change = cast.propose(version, by=proposer)
    assert post(rebaser, change, "approve").status_code == 200
    cast.release(sections(persona="Be brief.", legal="No advice.", tone="New."))
    assert post(rebaser, change, "rebase").status_code == 200
    for person in (saver, proposer, rebaser):
        assert "would not count" in post(person, change, "approve").json()["detail"]
    assert gate.load_state(change).awaited[0].approvers == [cast.owner.user]


def test_an_agent_never_counts_even_with_an_owner_grant(cast):
    Grant.objects.create(prefix=cast.prefix, user=cast.agent.user, role="owner")
    change = cast.propose("a")
    assert post(cast.agent, change, "approve").status_code == 403
    assert gate.load_state(change).awaited[0].approvers == [cast.owner.user]


def test_an_approval_lapses_with_the_role(cast):
    change = cast.propose("a")
    post(cast.owner, change, "approve")
    cast.team.members.clear()
    assert post(cast.editor, change, "release").status_code == 409


@pytest.mark.parametrize(
    "document",
    [
        sections(persona="Be brief.", legal="Some advice.", tone="Be kind."),
        sections(persona="Be brief.", tone="Be kind."),
        sections(persona="Be brief.", small_print="No advice.", tone="Be kind."),
        sections(legal="No advice.", persona="Be brief.", tone="Be kind."),
    ],
    ids=["edit", "removal", "rename", "move"],
)
def test_touching_a_section_needs_its_owner_as_well(cast, document):
    cast.release(BASE)
    counsel, change = cast.add_owner("counsel", "legal"), cast.propose(document)
    for person in (cast.owner, cast.admin):
        post(person, change, "approve")
    assert "section 'legal': ask counsel" in post(cast.editor, change, "release").json()["detail"]
    post(counsel, change, "approve")
    assert post(cast.editor, change, "release").status_code == 201


def test_a_section_owner_speaks_only_for_that_section(cast):
    cast.release(BASE)
    toolsmith = cast.add_owner("toolsmith", "tools")
    assert post(toolsmith, cast.propose("other"), "approve").status_code == 403
    change = cast.propose({**BASE, "tools": [{"name": "brew"}]})
    post(toolsmith, change, "approve")
    assert [approval.of for approval in gate.load_state(change).awaited] == ["support"]


def test_a_check_closes_the_gate_as_of_the_release_and_an_override_stays_visible(cast, settings):
    change = cast.propose("a")
    post(cast.owner, change, "approve")
    settings.GATE_CHECKS = [f"{__name__}.objecting"]
    assert "It is over budget." in post(cast.editor, change, "release").json()["missing"]
    assert post(cast.owner, change, "release", override="Please").status_code == 403
    assert post(cast.admin, change, "release", override=" ").status_code == 409
    post(cast.admin, change, "release", override="An incident")
    [release] = cast.viewer.api.get("/prefixes/support/releases").json()["results"]
    assert (release["override"], release["actor"]) == ("An incident", "admin")


def test_a_rejected_change_is_closed_for_good(cast):
    change = cast.propose("a")
    assert post(cast.owner, change, "reject", comment="No").json()["status"] == "rejected"
    assert post(cast.owner, change, "approve").status_code == 409
    assert post(cast.admin, change, "release", override="Yes").status_code == 409


def test_repeating_a_proposal_gives_the_same_change_until_it_is_live(cast):
    body = {"version": cast.save("a").digest, "environment": "staging", "reason": "r"}
    first, again = (cast.editor.api.post("/changes", body).json() for _ in range(2))
    assert (first["id"], first["status"]) == (again["id"], "open")
    post(cast.editor, Change.objects.get(), "release")
    assert cast.editor.api.post("/changes", body).json()["code"] == "already_live"


def test_one_person_alone_is_told_how_to_release_and_can(db, real_checks):
    api = Person("alone", "admin").api
    api.post("/prefixes", {"name": "first"})
    version = api.post("/prefixes/first/versions", {"document": BASE, "message": "m"}).json()
    body = {"version": version["id"], "environment": "production", "reason": "r"}
    change = api.post("/changes", body).json()
    how = f'prefixledger release {change["id"]} --override "REASON"'
    assert how in change["gate"]["missing"][-1]
    for step in ("approve", "release"):
        assert how in api.post(f"/changes/{change['id']}/{step}").json()["detail"]
    api.post(f"/changes/{change['id']}/release", {"override": "I work alone"})
    assert api.get("/prefixes/first/environments/production").json()["id"] == version["id"]


def test_waiting_reviews_are_found_in_a_fixed_number_of_queries(
    cast, django_assert_max_num_queries
):
    waiting = [cast.propose("a", prefix=cast.add_prefix(f"p{number}")).pk for number in range(6)]
    cast.propose("in staging", "staging")
    cast.propose("their own", by=cast.owner)
    post(cast.owner, cast.propose("approved"), "approve")
    with django_assert_max_num_queries(10):
        states = gate.list_awaiting_review(cast.owner.actor)
        assert all(state.missing and str(state.change.version) for state in states)
    assert sorted(state.change.pk for state in states) == waiting
    api = cast.owner.api
    with django_assert_max_num_queries(11):
        assert len(api.get("/changes", {"status": "open"}).json()["results"]) == 9
    assert len(api.get("/changes", {"waiting": "true"}).json()["results"]) == 6
    assert not gate.list_awaiting_review(cast.viewer.actor)


def test_a_finding_that_quotes_a_nul_is_stored(cast, real_checks):
    version = cast.save({"model": "claude-sonnet-4-6", "tools": [{"name": "a\0"}]})
    body = {"version": version.digest, "environment": "production", "reason": "r"}
    answer = cast.editor.api.post("/changes", body)
    assert (answer.status_code, "x00" in answer.text) == (201, True)
