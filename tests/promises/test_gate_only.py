"""Nothing reaches a protected environment except through the gate, by any route."""

import re
from functools import partial
from pathlib import Path

import pytest

from registry.models import Release
from registry.releasing import gate, reviews
from tests.support.cast import at_once, sections

P = "/prefixes/support"


def test_no_call_open_to_an_editor_serves_an_unapproved_version(cast):
    live = [cast.release(text) for text in "ab"][-1]
    cast.release("staged first", "staging")
    staged = cast.release("unapproved", "staging", canary=10).version
    full, canary = cast.propose(staged), cast.propose(staged, canary=1)
    production, api = {"environment": "production"}, cast.editor.api
    attempts = [
        api.post(f"/changes/{full.pk}/approve"),
        api.post(f"/changes/{full.pk}/release"),
        api.post(f"/changes/{full.pk}/release", {"override": "Trust me"}),
        api.post(f"/changes/{full.pk}/release", {"canary": 1}),
        api.post(f"/changes/{canary.pk}/release"),
        api.post(f"{P}/canary/raise", {**production, "percent": 50}),
        api.post(f"{P}/canary/promote", production),
        api.post(f"{P}/rollback", {**production, "reason": "r", "to": staged.digest}),
        api.put(f"{P}/environments/production", {"protected": False}),
        api.post(f"{P}/grants", {"user": "editor", "role": "owner"}),
        cast.agent.api.get(f"/versions/{staged.digest}"),
    ]
    assert {attempt.status_code for attempt in attempts} == {403, 409}
    assert cast.environment().latest == live


def test_a_chosen_base_cannot_hide_what_a_change_touches(cast):
    cast.release(sections(persona="a", legal="x"))
    cast.add_owner("counsel", "legal")
    decoy = cast.save(sections(persona="a", legal="weakened"))
    change = cast.propose(cast.save(sections(persona="b", legal="weakened"), base=decoy))
    reviews.approve_change(actor=cast.owner.actor, change=change)
    assert cast.editor.api.post(f"/changes/{change.pk}/release").status_code == 409
    cast.editor.api.post(f"/changes/{change.pk}/rebase")
    assert gate.load_state(change).change.version.document.system[1].text == "x"


@pytest.mark.django_db(transaction=True)
def test_a_rejection_and_a_release_at_once_cannot_both_hold(cast):
    reviews.approve_change(actor=cast.owner.actor, change=(change := cast.propose("a")))
    rejection, release = at_once(
        partial(cast.owner.api.post, f"/changes/{change.pk}/reject"),
        partial(cast.editor.api.post, f"/changes/{change.pk}/release"),
    )
    outcome = rejection.status_code, release.status_code, Release.objects.count()
    assert outcome in [(200, 409, 0), (409, 201, 1)]


def test_only_the_release_and_rollback_functions_make_a_release():
    """So the admin, the jobs and the commands have no way of their own."""
    root = Path(__file__).parents[2]
    makes = re.compile(
        r"(?<!class )\bRelease\(|releases\.(append_release|create)\(|Release\.objects\.\w*create"
    )
    sources = (
        path
        for app in ("config", "dashboard", "metrics", "registry")
        for path in (root / app).rglob("*.py")
    )
    found = {str(path.relative_to(root)) for path in sources if makes.search(path.read_text())}
    assert found == {"registry/releasing/releases.py", "registry/releasing/rollback.py"}
