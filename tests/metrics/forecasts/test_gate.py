from decimal import Decimal

import pytest

from registry import clock
from tests.support.feed import event, minute
from tests.support.prompts import document, rules
from tests.support.simulation import every

STABLE = document(rules(3000))
CLOCK = document("It is {{now}}.", rules(3000))


def release(cast, edited):
    """Propose, approve and try to release over REST. Returns the change and the last answer."""
    proposal = {"version": cast.save(edited).digest, "environment": "production", "reason": "Why"}
    change = cast.editor.api.post("/changes", proposal).json()
    cast.owner.api.post(f"/changes/{change['id']}/approve", {})
    return change, cast.editor.api.post(f"/changes/{change['id']}/release", {})


def test_a_lint_error_that_the_change_brings_in_closes_the_gate(cast):
    cast.release(STABLE)
    change, answer = release(cast, CLOCK)
    assert answer.status_code == 409
    assert "`now` changes on every request" in answer.json()["detail"]
    assert change["checks"][0]["location"]["column"] == 7


def test_a_fault_of_a_first_release_or_one_that_is_live_is_shown_and_blocks_nothing(cast):
    for edited, why in [
        (CLOCK, "first release"),
        (document("Hello.", "Now it is {{now}}.", rules(3000)), "already live"),
    ]:
        change, answer = release(cast, edited)
        assert answer.status_code == 201
        assert why in change["checks"][0]["message"]
    assert release(cast, document("{{now}}", "{{now}}", rules(3000)))[1].status_code == 409


@pytest.mark.parametrize(("budget", "status"), [(None, 201), ("0.10", 409), ("1", 201)])
def test_a_forecast_above_the_budget_closes_the_gate(cast, simulation, budget, status):
    simulation.serve(STABLE, every(240))
    cast.prefix.daily_budget = budget and Decimal(budget)
    cast.prefix.save()
    change, answer = release(cast, document(rules(6000)))
    assert round(Decimal(change["forecast"]["daily_usd"]), 2) == Decimal("0.36")
    assert answer.status_code == status


def test_a_budget_that_cannot_be_checked_is_a_warning(cast):
    cast.prefix.daily_budget = 0
    cast.prefix.save()
    cast.release(STABLE)
    change, answer = release(cast, document(rules(6000)))
    assert (change["checks"][-1]["severity"], answer.status_code) == ("warning", 201)


def test_a_forecast_that_leaves_out_an_unpriced_model_is_not_called_within_budget(cast, simulation):
    simulation.serve(STABLE, [*every(3600, days=1), *every(3600, days=1, model="in-house")])
    cast.prefix.daily_budget = 100
    cast.prefix.save()
    check = release(cast, document(rules(6000)))[0]["checks"][-1]
    assert check["severity"] == "warning"
    assert "without in-house, whose price is not known" in check["message"]


def test_a_document_is_also_checked_on_the_models_that_its_callers_use(cast, simulation):
    simulation.serve(STABLE, every(3600, days=1, model="claude-haiku-4-5"))
    [check] = cast.propose(document(rules(3100))).checks
    assert "claude-haiku-4-5 needs 4,096" in check["message"]


@pytest.mark.parametrize(("calls", "blocks"), [(1, False), (12, True)])
def test_a_stray_call_on_another_model_does_not_close_the_gate(feed, cast, calls, blocks):
    version = feed.release(0, STABLE).version
    feed.send(*(event(n, version, read=3000) for n in range(100)))
    feed.send(*(event(n, version, uncached=3000, model="claude-opus-4-7") for n in range(calls)))
    with clock.freeze_time(minute(200)):
        checks = cast.propose(document(rules(3000), params={"temperature": 0.5})).checks
    assert [check["blocks"] for check in checks if "opus-4-7" in check["message"]] == [blocks]
