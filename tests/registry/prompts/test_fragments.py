import pytest

from prefixledger.errors import BadInput
from registry.models import Change, Delivery, Fragment
from registry.prompts import fragments, ownership
from registry.releasing import gate, reviews
from tests.support.cast import Person


def including(pin, persona="Be brief."):
    return {"system": [{"name": "persona", "text": persona}, {"include": pin}]}


@pytest.fixture
def counsel(cast):
    """The owner of `legal`, which the editor may read. Counsel cannot see any prefix."""
    counsel = Person("counsel")
    fragment = fragments.create_fragment(actor=counsel.actor, name="legal")
    ownership.grant_role(
        actor=counsel.actor, subject=fragment, role="viewer", user=cast.editor.user
    )
    edit(counsel, " No advice.\n")
    return counsel


def edit(counsel, text):
    return counsel.api.post("/fragments/legal/versions", {"text": text, "message": "Terms"})


def test_a_version_holds_the_text_and_pin_and_never_follows_the_fragment(cast, counsel):
    version = cast.release(including("legal@1")).version
    before = cast.agent.api.get(f"/versions/{version.digest}").json()
    section = {"name": "legal", "text": " No advice.\n", "include": "legal@1"}
    assert before["document"]["system"][1] == section
    assert [edit(counsel, "New.").status_code for _ in range(2)] == [201, 200]
    assert cast.agent.api.get(f"/versions/{version.digest}").json() == before
    assert cast.save(before["document"]) == version


def test_including_needs_read_access_but_keeping_a_pin_does_not(cast, counsel):
    with pytest.raises(BadInput, match="no access"):
        cast.save(including("legal@1"), by=cast.owner)
    cast.save(including("legal@1"))
    assert cast.save(including("legal@1", "Be kind."), by=cast.owner).number == 2
    edit(counsel, "New.")
    with pytest.raises(BadInput, match="no access"):
        cast.save(including("legal@2"), by=cast.owner)


def test_a_pin_cannot_vouch_for_other_text(cast, counsel):
    with pytest.raises(BadInput, match="is not the text of legal@1"):
        cast.save({"system": [{"include": "legal@1", "text": "Any advice."}]})


@pytest.mark.parametrize(
    "document",
    [{}, including("legal@1"), {"system": [{"name": "legal", "text": "New."}]}],
    ids=["removal", "older pin", "unpinned copy"],
)
def test_taking_a_fragment_back_needs_its_owners(cast, counsel, document):
    edit(counsel, "New.")
    cast.release(including("legal@2"))
    reviews.approve_change(actor=cast.owner.actor, change=(change := cast.propose(document)))
    assert "the fragment legal: ask counsel" in gate.load_state(change).missing[0]
    assert [state.change for state in gate.list_awaiting_review(counsel.actor)] == [change]
    assert counsel.api.post(f"/changes/{change.pk}/approve").json()["gate"]["open"]
    assert counsel.api.post(f"/changes/{change.pk}/release").status_code == 404


def test_an_update_that_no_owner_of_the_fragment_wrote_needs_one_to_approve(cast, counsel):
    clerk, legal = Person("clerk"), Fragment.objects.get()
    ownership.grant_role(actor=counsel.actor, subject=legal, role="editor", user=clerk.user)
    cast.release(including("legal@1"))
    edit(clerk, "Say what you like.")
    assert len(gate.load_state(cast.propose(including("legal@2", "By hand."))).awaited) == 2

    started = cast.editor.api.post("/rollouts", {"fragment": "legal", "reason": "Shorter"}).json()

    def refusal(person, step):
        path = f"/rollouts/{started['rollout']['id']}/{step}"
        return person.api.post(path).json()["outcomes"][0]["refusal"]

    assert refusal(cast.owner, "approve") == ""
    assert "the fragment legal: ask counsel" in refusal(cast.editor, "release")
    assert (refusal(counsel, "approve"), refusal(cast.editor, "release")) == ("", "")
    assert len(gate.load_state(cast.propose(including("legal@2", "Be kind."))).awaited) == 1


def test_a_rollout_prices_opens_approves_and_releases_each_prefix(cast, counsel, real_checks):
    billing, hidden = cast.add_prefix("billing"), cast.add_prefix("hidden")
    for prefix in (cast.prefix, billing, hidden):
        cast.release({"model": "claude-sonnet-4-6", **including("legal@1")}, prefix=prefix)
    hidden.grants.all().delete()
    cast.add_owner("reviewer", "legal", billing)
    edit(counsel, "Much longer terms. " * 20)
    assert Delivery.objects.get(event="fragment.saved").recipient == "owner@example.com"

    impact = cast.editor.api.get("/fragments/legal/uses").json()
    assert [(use["prefix"], use["pin"]) for use in impact["uses"]] == [
        ("billing", "legal@1"),
        ("support", "legal@1"),
    ]
    assert impact["hidden"] == 1
    assert float(impact["uses"][0]["forecast"]["per_thousand_calls_usd"]) > 0

    body = {"fragment": "legal", "reason": "New terms"}
    started, again = (cast.editor.api.post("/rollouts", body).json() for _ in range(2))
    assert started == again
    path = f"/rollouts/{started['rollout']['id']}"
    assert all(
        each["refusal"] for each in cast.viewer.api.post(f"{path}/approve").json()["outcomes"]
    )
    cast.owner.api.post(f"{path}/approve")
    blocked, done = cast.editor.api.post(f"{path}/release").json()["outcomes"]
    assert "ask reviewer" in blocked["refusal"]
    assert (done["prefix"], done["refusal"]) == ("support", "")
    assert cast.environment().live_version.document.system[1].include == "legal@2"
    assert Change.objects.get(status="open").prefix == billing


def test_a_rollback_that_takes_back_an_update_says_so_and_tells_its_owners(cast, counsel):
    edit(counsel, "New.")
    for pin in ("legal@1", "legal@2"):
        cast.release(including(pin))
    plan = cast.editor.api.get("/prefixes/support/rollback?environment=production").json()
    assert plan["takes_back"] == ["legal@2"]
    body = {"environment": "production", "reason": "It broke"}
    made = cast.editor.api.post("/prefixes/support/rollback", body).json()
    assert made["takes_back"] == ["legal@2"]
    told = Delivery.objects.get(event="fragment.taken_back")
    assert told.recipient == "counsel@example.com"
    assert told.subject == "editor took legal@2 out of support in production"
