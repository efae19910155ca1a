"""Rollouts: opening a change for each prefix that includes a fragment, and releasing them."""

from django.http import HttpResponse
from django.shortcuts import redirect, render

from dashboard.components.forms import PageForm, TextareaField
from dashboard.site import AdminRequest, site
from metrics.rollups import callers
from registry import access
from registry.models import Environment, RolloutJob
from registry.prompts import fragments
from registry.releasing import gate, rollout_jobs, rollouts


class RolloutForm(PageForm):
    reason = TextareaField()


@site.page("fragments/<name>/versions/<int:number>/rollout/", "rollout_new")
def start_rollout(request: AdminRequest, name: str, number: int) -> HttpResponse:
    actor, fragment = request.actor, access.get_fragment(request.actor, name)
    target = fragments.get_version(fragment, number)
    environment = request.GET.get("environment") or Environment.PRODUCTION
    form = RolloutForm.bind(request, reason=target.message)
    if form.is_valid():
        with form.catch_refusals():
            rollout = rollout_jobs.queue_start(
                actor=actor, target=target, environment=environment, **form.cleaned_data
            )
            return redirect("admin:rollout", rollout.pk)
    return form.render_page(
        "dashboard/rollout_new.html",
        impact=rollouts.measure_impact(actor, target, environment),
        title=f"Roll {target} out to {environment}",
        lead="This opens a change for each prefix that is behind. Each passes its own gate.",
        button="Open the changes",
        subject=fragment,
    )


@site.page("rollouts/<int:pk>/", "rollout")
def show_rollout(request: AdminRequest, pk: int) -> HttpResponse:
    actor, found = request.actor, rollouts.get_rollout(request.actor, pk)
    for action in (RolloutJob.Action.APPROVE, RolloutJob.Action.RELEASE):
        if action in request.POST:
            rollout_jobs.queue_action(actor=actor, rollout=found, action=action)
            return redirect("admin:rollout", pk)
    # Read this first, so that a job which ends meanwhile makes the page load again.
    progress = rollout_jobs.list_progress(actor, found)
    states = gate.load_states(access.list_changes(actor).filter(rollout=found))
    context = {
        "title": f"Rollout of {found}",
        "rollout": found,
        "progress": progress,
        "states": states,
        "released": sum(state.change.status == "released" for state in states),
        "approvable": sum(
            bool(s.awaited) and not s.conflicts and s.can_approve(request.user) for s in states
        ),
        "ready": sum(state.is_open for state in states),
        "share": callers.measure_rollout_share(actor, found),
    }
    return render(request, "dashboard/rollout.html", context)


@site.page("rollouts/<int:pk>/progress/", "rollout_progress")
def show_progress(request: AdminRequest, pk: int) -> HttpResponse:
    """The part of a rollout's page that its script refreshes while a job runs."""
    progress = rollout_jobs.list_progress(request.actor, rollouts.get_rollout(request.actor, pk))
    return render(request, "dashboard/parts/rollout_progress.html", {"progress": progress})
