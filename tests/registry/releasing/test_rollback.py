import pytest

from registry.access import SYSTEM
from registry.errors import Conflict, Forbidden, GateClosed
from registry.models import AuditEntry, Release
from registry.releasing import releases, reviews

ROLLBACK = "/prefixes/support/rollback"
BODY = {"environment": "production", "reason": "The hit rate fell"}


def test_each_rollback_goes_further_back_and_never_to_what_it_withdrew(cast):
    a, b, c = (cast.release(text).version for text in "abc")
    first, second = cast.roll_back(), cast.roll_back(actor=SYSTEM)
    assert (first.kind, first.version, first.withdraws) == ("rollback", b, c)
    assert (second.version, second.withdraws, second.actor) == (a, b, "(system)")
    with pytest.raises(Conflict, match="no earlier version"):
        cast.roll_back()


def test_a_rollback_needs_a_reason_and_is_listed_first(cast):
    for text in "ab":
        cast.release(text)
    cast.release("c", "staging")
    assert cast.editor.api.post(ROLLBACK, {**BODY, "reason": " "}).json()["field"] == "reason"
    made = cast.editor.api.post(ROLLBACK, BODY).json()
    listed = cast.viewer.api.get("/prefixes/support/releases?environment=production").json()
    assert listed["results"][0] | {"takes_back": []} == made
    assert [row["number"] for row in listed["results"]] == [4, 2, 1]


def test_going_further_needs_an_owner_and_a_version_that_was_fully_served(cast):
    a, b = (cast.release(text).version for text in "ab")
    withdrawn = cast.release("withdrawn").version
    cast.roll_back()
    live, staged = cast.release("c").version, cast.release("staged", "staging").version
    for version in (withdrawn, live, staged, cast.save("draft")):
        with pytest.raises(Conflict, match="Propose it as a change"):
            cast.roll_back(by=cast.admin, to=version)
    with pytest.raises(Forbidden, match="Only an owner"):
        cast.roll_back(to=a)
    assert cast.roll_back(to=b).version == b
    cast.release("d")
    assert cast.roll_back(by=cast.owner, to=a).version == a


def test_a_repeated_rollback_that_quotes_its_plan_goes_back_once(cast):
    for text in "abc":
        cast.release(text)
    plan = cast.editor.api.get(ROLLBACK, {"environment": "production"}).json()
    body = {**BODY, "expected": plan["expected"]}
    assert [cast.editor.api.post(ROLLBACK, body).status_code for _ in range(2)] == [201, 409]
    assert cast.environment().live_version.digest == plan["to"]


def test_a_rollback_aborts_a_canary_and_leaves_the_control(cast):
    a, control = (cast.release(text).version for text in "ab")
    canary = cast.release("c", canary=10).version
    aborted = cast.roll_back()
    assert (aborted.version, aborted.withdraws, cast.environment().canary) == (
        control,
        canary,
        None,
    )
    assert cast.editor.api.post("/prefixes/support/canary/abort", BODY).status_code == 409
    assert cast.roll_back().version == a


def test_going_further_during_a_canary_withdraws_both_sides(cast):
    a, control = (cast.release(text).version for text in "ab")
    canary = cast.release("c", canary=10).version
    cast.roll_back(by=cast.owner, to=a)
    answer = cast.agent.api.get("/prefixes/support/environments/production")
    assert answer.json()["id"] == a.digest
    assert answer["Prefixledger-Withdrawn"] == f"{control.digest},{canary.digest}"


def test_a_canary_is_raised_and_promoted_without_another_approval(cast):
    control, canary = cast.release("a"), cast.release("b", canary=10)

    def move(step, **body):
        body["environment"] = "production"
        return cast.editor.api.post(f"/prefixes/support/canary/{step}", body)

    assert [move("raise", percent=n).status_code for n in (10, 0, 101, 50)] == [409, 400, 400, 201]
    assert (move("promote").json()["kind"], move("promote").status_code) == ("promote", 409)
    assert cast.environment().live_version == canary.version
    assert cast.roll_back().version == control.version


def test_a_canary_can_also_be_moved_on_by_a_change_but_not_be_displaced(cast):
    cast.release("a")
    cast.release("b", canary=10)
    with pytest.raises(GateClosed, match="Promote or abort it first"):
        cast.release("c")
    with pytest.raises(GateClosed, match="can only be raised"):
        cast.release("b", canary=5)
    assert [cast.release("b", canary=n).kind for n in (50, None)] == ["canary", "promote"]


def test_an_approved_change_can_start_as_a_canary_if_there_is_a_control(cast):
    with pytest.raises(Conflict, match="needs a control"):
        cast.propose("a", canary=10)
    cast.release("a")
    reviews.approve_change(actor=cast.owner.actor, change=(change := cast.propose("b")))
    release = releases.release_change(actor=cast.editor.actor, change=change, canary=5)
    assert (release.kind, release.canary) == (Release.Kind.CANARY, 5)


@pytest.mark.parametrize("canary", [None, 10])
def test_a_rollback_can_let_running_conversations_finish(cast, canary):
    cast.release("a")
    urgent = cast.release("urgent").version
    cast.roll_back()
    mild = cast.release("mild", canary=canary).version
    path = "/prefixes/support/canary/abort" if canary else ROLLBACK

    made = cast.editor.api.post(path, BODY | {"let_finish": True}).json()

    def finishing(path):
        return cast.editor.api.get(path).headers.get("Prefixledger-Finishing")

    assert made["let_finish"] is True
    assert finishing("/prefixes/support/environments/production") == mild.digest
    assert finishing(f"/versions/{mild.digest}") == mild.digest
    assert finishing(f"/versions/{urgent.digest}") is None
    entry = AuditEntry.objects.filter(action="release.rolled_back").latest("pk")
    assert entry.summary.endswith("letting running conversations finish")
