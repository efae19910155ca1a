"""Rollouts: opening a change for each prefix that includes a fragment, and releasing them."""

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render

from dashboard.components.forms import PageForm, TextareaField
from dashboard.site import AdminRequest, site
from metrics.rollups import callers
from registry import access
from registry.models import Environment, Rollout
from registry.prompts import fragments
from registry.releasing import gate, rollouts

MAX_WARNINGS = 10


class RolloutForm(PageForm):
    reason = TextareaField()


@site.page("fragments/<name>/versions/<int:number>/rollout/", "rollout_new")
def start_rollout(request: AdminRequest, name: str, number: int) -> HttpResponse:
    actor, fragment = request.actor, access.get_fragment(request.actor, name)
    target = fragments.get_version(fragment, number)
    environment = request.GET.get("environment") or Environment.PRODUCTION

    def perform(reason: str) -> HttpResponse:
        started = rollouts.start_rollout(
            actor=actor, target=target, reason=reason, environment=environment
        )
        return _report_outcomes(request, "opened", *started)

    form = RolloutForm.bind(request, reason=target.message)
    return form.handle(
        perform,
        "dashboard/rollout_new.html",
        get_context=lambda: {"impact": rollouts.measure_impact(actor, target, environment)},
        title=f"Roll {target} out to {environment}",
        lead="This opens a change for each prefix that is behind. Each passes its own gate.",
        button="Open the changes",
        subject=fragment,
    )


@site.page("rollouts/<int:pk>/", "rollout")
def show_rollout(request: AdminRequest, pk: int) -> HttpResponse:
    actor, found = request.actor, rollouts.get_rollout(request.actor, pk)
    if "approve" in request.POST:
        outcomes = rollouts.approve_rollout(actor=actor, rollout=found)
        return _report_outcomes(request, "approved", found, outcomes)
    if "release" in request.POST:
        outcomes = rollouts.release_rollout(actor=actor, rollout=found)
        return _report_outcomes(request, "released", found, outcomes)
    states = gate.load_states(access.list_changes(actor).filter(rollout=found))
    context = {
        "title": f"Rollout of {found}",
        "rollout": found,
        "states": states,
        "released": sum(state.change.status == "released" for state in states),
        "approvable": sum(
            bool(s.awaited) and not s.conflicts and s.can_approve(request.user) for s in states
        ),
        "ready": sum(state.is_open for state in states),
        "share": callers.measure_rollout_share(actor, found),
    }
    return render(request, "dashboard/rollout.html", context)


def _report_outcomes(
    request: AdminRequest, verb: str, rollout: Rollout, outcomes: list[rollouts.RolloutOutcome]
) -> HttpResponse:
    refused = [outcome for outcome in outcomes if outcome.refusal]
    messages.info(request, f"Changes {verb}: {len(outcomes) - len(refused)} of {len(outcomes)}.")
    for outcome in refused[:MAX_WARNINGS]:
        messages.warning(request, f"{outcome.prefix}: {outcome.refusal}")
    return redirect("admin:rollout", rollout.pk)
