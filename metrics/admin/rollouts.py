"""Rolling a fragment's version out: what it would cost, and then its changes in bulk."""

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render

from metrics import callers
from registry import access, fragments, gate, rollouts
from registry.admin.forms import Form, Prose, bound, form_page
from registry.admin.site import Request, site
from registry.models import Environment, Rollout

MOST_REFUSALS = 10


class StartForm(Form):
    reason = Prose()


@site.page("fragments/<name>/versions/<int:number>/rollout/", "rollout_new")
def start(request: Request, name: str, number: int) -> HttpResponse:
    actor, fragment = request.actor, access.get_fragment(request.actor, name)
    target = fragments.get_version(fragment, number)
    environment = request.GET.get("environment") or Environment.PRODUCTION

    def perform(reason: str) -> HttpResponse:
        started = rollouts.start(actor=actor, target=target, reason=reason, environment=environment)
        return _report(request, "opened", *started)

    return form_page(
        request,
        bound(StartForm, request, reason=target.message),
        perform,
        "admin/rollout_new.html",
        more=lambda: {"impact": rollouts.impact(actor, target, environment)},
        title=f"Roll {target} out to {environment}",
        lead="This opens a change for each prefix that is behind. Each passes its own gate.",
        button="Open the changes",
        subject=fragment,
    )


@site.page("rollouts/<int:pk>/", "rollout")
def rollout(request: Request, pk: int) -> HttpResponse:
    actor, found = request.actor, rollouts.get(request.actor, pk)
    if "approve" in request.POST:
        return _report(request, "approved", found, rollouts.approve(actor=actor, rollout=found))
    if "release" in request.POST:
        return _report(request, "released", found, rollouts.release(actor=actor, rollout=found))
    states = gate.states(access.changes(actor).filter(rollout=found))
    context = {
        "title": f"Rollout of {found}",
        "rollout": found,
        "states": states,
        "released": sum(state.change.status == "released" for state in states),
        "approvable": sum(
            bool(s.awaited) and not s.conflicts and s.counts(request.user) for s in states
        ),
        "ready": sum(state.is_open for state in states),
        "share": callers.carrying(actor, found),
    }
    return render(request, "admin/rollout.html", context)


def _report(
    request: Request, verb: str, rollout: Rollout, outcomes: list[rollouts.Outcome]
) -> HttpResponse:
    refused = [outcome for outcome in outcomes if outcome.refusal]
    messages.info(request, f"Changes {verb}: {len(outcomes) - len(refused)} of {len(outcomes)}.")
    for outcome in refused[:MOST_REFUSALS]:
        messages.warning(request, f"{outcome.prefix}: {outcome.refusal}")
    return redirect("admin:rollout", rollout.pk)
