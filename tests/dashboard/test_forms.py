"""Writes through the pages. Who may make each one is in tests/promises/routes/pages.py."""

import re

import pytest

from registry.accounts import tokens
from registry.models import Change, Destination, Prefix, Team
from registry.prompts import fragments
from registry.releasing import rollout_jobs
from tests.dashboard.scene import document, spoil

pytestmark = pytest.mark.slow

ROLLBACK = "/admin/prefixes/support/environments/production/rollback/"


def test_a_rollback_needs_a_reason_and_a_second_click_does_nothing(cast, signed_in):
    _, second, third = (cast.release(text) for text in ("One", "Two", "Three"))
    client = signed_in(cast.editor)
    assert client.post(ROLLBACK, {"expected": third.pk, "reason": " "}).status_code == 400
    form = {"expected": third.pk, "reason": "It broke the cache"}
    assert client.post(ROLLBACK, form).url == "/admin/prefixes/support/"
    again = client.post(ROLLBACK, form)
    assert "another release since you looked" in again.text
    assert "It broke the cache" in again.text
    assert cast.environment().live_version == second.version


def test_a_rollback_says_first_that_it_takes_back_a_fragment(cast, signed_in):
    legal = fragments.create_fragment(actor=cast.editor.actor, name="legal")
    fragments.save_version(actor=cast.editor.actor, fragment=legal, text="Terms", message="First")
    cast.release("One")
    cast.release({"system": [{"include": "legal@1"}]})
    assert "This takes back legal@1" in signed_in(cast.editor).get(ROLLBACK).text


def test_a_review_says_who_can_approve_and_keeps_a_refused_comment(cast, signed_in):
    address = f"/admin/changes/{cast.propose('One').pk}/"
    client = signed_in(cast.editor)
    assert "Waiting for owner" in client.get(address).text
    refused = client.post(address, {"verdict": "approve", "revision": 1, "comment": "Looks fine"})
    assert "your approval would not count" in refused.text
    assert "Looks fine</textarea>" in refused.text


def test_an_approved_change_can_go_out_as_a_canary_and_then_to_all(cast, signed_in):
    cast.release("One")
    change = cast.propose("Two")
    client, address = signed_in(cast.owner), f"/admin/changes/{change.pk}/"
    client.post(address, {"verdict": "approve", "revision": 1})
    client.post(address, {"verdict": "canary", "revision": 1, "canary": 20})
    running = cast.environment().canary
    assert (running.version, running.canary) == (change.version, 20)
    assert "Raise or promote" in client.get("/admin/prefixes/support/").text
    client.post(ROLLBACK.replace("rollback", "canary"), {"expected": running.pk, "percent": 100})
    assert cast.environment().live_version == change.version


def test_a_version_of_several_edits_can_be_proposed_whole(cast, signed_in):
    live = cast.release("One").version
    second = cast.save("Two", base=live)
    third = cast.save("Three", base=second)
    client, address = signed_in(cast.editor), "/admin/prefixes/support/versions/3/propose/"
    for ticked, base in (({}, second), ({"whole": "on"}, live)):
        client.post(address, {"environment": "production", "reason": "Tried", **ticked})
        change = Change.objects.latest("pk")
        assert (change.version, change.base) == (third, base)


def test_one_person_alone_is_told_how_to_release(cast, signed_in):
    client = signed_in(cast.admin)
    client.post("/admin/new-prefix/", {"name": "solo"})
    change = cast.propose("One", prefix=Prefix.objects.get(name="solo"), by=cast.admin)
    address = f"/admin/changes/{change.pk}/"
    assert "an admin must override" in client.get(address).text
    client.post(address, {"verdict": "release", "revision": 1, "override": "I am on my own"})
    assert "Override: I am on my own" in client.get("/admin/prefixes/solo/").text


def test_a_secret_is_shown_once(cast, signed_in):
    client = signed_in(cast.admin)
    shown = client.post("/admin/tokens/new/", {"user": cast.agent.user.pk, "prefixes": "a, b"})
    [secret] = re.findall(r"pl_[\w-]{40,}", shown.text)
    assert tokens.authenticate_token(secret).prefixes == ["a", "b"]
    assert "no-store" in shown["Cache-Control"]
    hook = {"name": "hook", "channel": "webhook", "address": "https://hooks.example.com/private"}
    signing = client.post("/admin/destinations/new/", hook).text
    assert Destination.objects.get().secret in signing
    for page in ("tokens", "destinations", "audit"):
        text = client.get(f"/admin/{page}/").text
        assert (secret in text, "whsec_" in text, "/private" in text) == (False, False, False)


def test_a_refusal_marks_its_field(cast, signed_in):
    form = (
        signed_in(cast.owner).post("/admin/new-prefix/", {"name": "shop/returns"}).context["form"]
    )
    assert "lower-case letters" in form.errors["name"][0]


def test_a_new_team_never_replaces_one_of_the_same_name(cast, signed_in):
    assert signed_in(cast.admin).post("/admin/teams/new/", {"name": "platform"}).status_code == 400
    assert list(Team.objects.get(name="platform").members.all()) == [cast.owner.user]


def test_advice_opens_its_change_in_one_step(cast, signed_in):
    spoil(cast, cast.prefix)
    client = signed_in(cast.editor)
    action = re.search(r'action="([^"]+/advice/[^"]+)"', client.get("/admin/advice/").text)[1]
    assert "a week on support" in client.get("/admin/").text
    change = client.post(action, follow=True).context["change"]
    assert "{{now}}" in change.version.document.tail


def test_a_fragment_is_priced_saved_and_rolled_out_in_bulk(cast, signed_in):
    legal = fragments.create_fragment(actor=cast.editor.actor, name="legal")
    fragments.save_version(
        actor=cast.editor.actor, fragment=legal, text="One\nTwo", message="First"
    )
    cast.release(document("Hello.", {"include": "legal@1"}))
    editor, edit = signed_in(cast.editor), {"text": "One\r\nThree", "message": "Reword"}
    priced = editor.post("/admin/fragments/legal/edit/", edit | {"preview": ""})
    assert [use.pin for use in priced.context["impact"].uses] == ["legal@1"]
    assert legal.versions.count() == 1
    editor.post("/admin/fragments/legal/edit/", edit)
    rollout = editor.post("/admin/fragments/legal/versions/2/rollout/", {"reason": "Update"}).url
    rollout_jobs.run_rollout_jobs()
    signed_in(cast.owner).post(rollout, {"approve": ""})
    editor.post(rollout, {"release": ""})
    rollout_jobs.run_rollout_jobs()
    assert cast.environment().live_version.document.system[-1].text == "One\nThree"


def test_a_proposal_from_the_editor_does_not_undo_a_release_made_meanwhile(cast, signed_in):
    opened = cast.release("One").version
    cast.release("Two")
    form = {"intent": "propose", "message": "Mine", "environment": "production", "tail": "Bye"}
    client = signed_in(cast.editor)
    saved = client.post("/admin/prefixes/support/edit/", form | {"live.production": opened.digest})
    assert client.get(saved["Location"]).context["state"].needs_rebase


@pytest.mark.parametrize(
    ("page", "tab"), [("", "Overview"), ("document/", "Document"), ("versions/1/", "Versions")]
)
def test_a_prefixs_page_highlights_one_tab(cast, signed_in, page, tab):
    cast.release("One")
    text = signed_in(cast.viewer).get(f"/admin/prefixes/support/{page}").text
    assert re.findall(r'aria-current="page">(\w+)', text) == [tab]


def test_the_editors_hints_name_no_command_line_flag(cast, signed_in):
    form = {"system.origin": "", "system.name": "a", "system.text": "{{now}}", "system.include": ""}
    form |= {f"variables.{key}": "" for key in ("origin", "tokens")}
    form |= {"variables.name": "now", "variables.rate": "request", "environment": "production"}
    text = signed_in(cast.editor).post("/admin/prefixes/support/edit/preview/", form).text
    assert "Move its sentence to the tail." in text
    assert "No model is named" in text
    assert not re.search(r" --[a-z]", text)
