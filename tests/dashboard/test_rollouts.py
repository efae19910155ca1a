"""Starting, approving and releasing a rollout through the pages, which leave the work to a job."""

from functools import partial

import pytest

from registry.models import Change, Grant, Release, Review, RolloutJob, RolloutStep, User
from registry.prompts import fragments, ownership
from registry.releasing import changes, releases, rollouts
from registry.releasing.rollout_jobs import run_rollout_jobs
from tests.support.cast import at_once

pytestmark = pytest.mark.slow

START = "/admin/fragments/legal/versions/2/rollout/"


def including(pin, persona="Be brief."):
    return {"system": [{"name": "persona", "text": persona}, {"include": pin}]}


@pytest.fixture
def target(cast):
    """`support`, `billing` and `sales` serve legal@1, and this is legal@2."""
    owner = {"actor": cast.owner.actor}
    legal = fragments.create_fragment(**owner, name="legal", owner="platform")
    ownership.grant_role(**owner, subject=legal, role="viewer", user=cast.editor.user)
    fragments.save_version(**owner, fragment=legal, text="One", message="First")
    for prefix in (cast.prefix, cast.add_prefix("billing"), cast.add_prefix("sales")):
        cast.release(including("legal@1"), prefix=prefix)
    return fragments.save_version(**owner, fragment=legal, text="Two", message="Second")[0]


@pytest.fixture
def page(cast, target, signed_in):
    """The rollout's address, just after the editor has started it."""
    return signed_in(cast.editor).post(START, {"reason": "Update"}).url


def statuses():
    return {each.prefix.name: each.status for each in Change.objects.exclude(rollout=None)}


def refusals():
    refused = RolloutStep.objects.exclude(refusal="")
    return {step.environment.prefix.name: step.refusal for step in refused}


def test_a_click_only_queues_the_work_and_a_second_click_adds_none(cast, page, signed_in):
    editor, owner = signed_in(cast.editor), signed_in(cast.owner)
    assert editor.post(START, {"reason": "Update"}).url == page
    assert statuses() == {}
    assert 'aria-valuemax="3" aria-valuenow="0"' in editor.get(page).text
    run_rollout_jobs()
    for client, action in ((owner, "approve"), (editor, "release")):
        client.post(page, {action: ""})
        client.post(page, {action: ""})
    assert (set(statuses().values()), RolloutJob.objects.count()) == ({"open"}, 3)
    run_rollout_jobs()
    assert set(statuses().values()) == {"released"}
    assert {each.actor for each in Release.objects.filter(number=2)} == {"editor"}
    progress = editor.get(f"{page}progress/").text
    assert (progress.count("3 of 3 done"), "data-running" in progress) == (3, False)


def test_a_job_has_the_rights_that_its_person_has_when_it_runs(cast, page, signed_in):
    Grant.objects.filter(user=cast.editor.user, prefix__name="billing").update(role="viewer")
    run_rollout_jobs()
    assert statuses() == {"support": "open", "sales": "open"}
    assert "You cannot edit billing" in signed_in(cast.editor).get(page).text

    signed_in(cast.owner).post(page, {"approve": ""})
    User.objects.filter(username="owner").update(is_active=False)
    run_rollout_jobs()
    assert not Review.objects.exclude(change__rollout=None).exists()


def test_a_reader_sees_no_refusal_of_a_prefix_that_is_hidden_from_them(cast, page, signed_in):
    run_rollout_jobs()
    signed_in(cast.editor).post(page, {"release": ""})
    run_rollout_jobs()
    assert refusals().keys() == {"support", "billing", "sales"}
    Grant.objects.filter(user=cast.viewer.user, prefix__name="billing").delete()
    shown = signed_in(cast.viewer).get(page).text
    assert ("2 refused" in shown, "billing" in shown) == (True, False)


def test_an_approval_does_not_cover_a_rebase_made_after_the_click(cast, page, signed_in):
    run_rollout_jobs()
    signed_in(cast.owner).post(page, {"approve": ""})
    cast.release(including("legal@1", "Be kind."))
    change = Change.objects.get(environment=cast.environment(), status="open")
    changes.rebase_change(actor=cast.editor.actor, change=change)
    run_rollout_jobs()
    assert refusals().keys() == {"support"}
    assert not change.reviews.exists()


def test_a_prefix_that_moved_past_the_version_meanwhile_is_not_taken_back(cast, target, page):
    fragments.save_version(actor=cast.owner.actor, fragment=target.fragment, text="3", message="3")
    cast.release(including("legal@3"))
    run_rollout_jobs()
    assert refusals() == {"support": "support is no longer behind legal@2 in production."}


def test_a_worker_killed_before_it_records_a_step_repeats_no_write(cast, page, signed_in):
    for person, action in (
        (cast.editor, "nothing"),
        (cast.owner, "approve"),
        (cast.editor, "release"),
    ):
        signed_in(person).post(page, {action: ""})
        run_rollout_jobs()
        written = [model.objects.count() for model in (Change, Review, Release)]
        RolloutJob.objects.first().steps.update(done=False)
        run_rollout_jobs()
        assert [model.objects.count() for model in (Change, Review, Release)] == written
    assert (set(statuses().values()), refusals()) == ({"released"}, {})


def test_a_fault_in_one_prefix_is_shown_and_stops_no_job(cast, page, signed_in, monkeypatch):
    run_rollout_jobs()
    signed_in(cast.editor).post(page, {"release": ""})
    monkeypatch.setattr(releases, "release_change", None)
    run_rollout_jobs()
    assert signed_in(cast.editor).get(page).text.count("The server failed (TypeError)") == 3


@pytest.mark.django_db(transaction=True)
def test_people_workers_and_the_api_at_once_make_each_change_once(cast, target, signed_in):
    clients = [signed_in(person) for person in (cast.editor, cast.editor, cast.admin)]
    clicks = at_once(*[partial(client.post, START, {"reason": "Update"}) for client in clients])
    [page] = {click.url for click in clicks}
    by_api = partial(rollouts.start_rollout, actor=cast.admin.actor, target=target, reason="Also")
    at_once(run_rollout_jobs.run, run_rollout_jobs.run, by_api)
    assert (RolloutJob.objects.count(), Change.objects.exclude(rollout=None).count()) == (2, 3)

    signed_in(cast.owner).post(page, {"approve": ""})
    at_once(*[partial(client.post, page, {"release": ""}) for client in clients])
    at_once(run_rollout_jobs.run, run_rollout_jobs.run)
    assert (Release.objects.filter(number__gt=1).count(), refusals()) == (3, {})
