"""A prefix's versions: the list, one of them with blame, the diff of two, and proposing one."""

from typing import Any

from django import forms
from django.http import HttpResponse
from django.shortcuts import render

from dashboard.components.diff_display import DiffDisplay
from dashboard.components.forms import PageForm, TextareaField, make_choices, redirect_success
from dashboard.components.layout_bar import LayoutBar
from dashboard.components.lists import paginate
from dashboard.site import AdminRequest, site
from metrics.forecasts.forecast import forecast_change
from prefixledger.cache.prompt import Prompt
from prefixledger.diff import lines
from prefixledger.diff.block_changes import list_block_changes
from registry import access
from registry.access import Action
from registry.models import Environment, Prefix, Version
from registry.prompts import blame, prefixes, sections, versions
from registry.releasing import changes, history

LINES_PER_PAGE = 1000
MAX_CHOICES = 200


class ProposalForm(PageForm):
    environment = forms.ChoiceField(initial=Environment.PRODUCTION)
    reason = TextareaField()
    canary = forms.IntegerField(
        label="Canary, in percent", required=False, help_text="Empty releases it to every caller."
    )
    whole = forms.BooleanField(
        label="Replace what is live with exactly this version",
        required=False,
        help_text="For one that took several edits in staging. Otherwise, if its base is no longer "
        "live, a rebase carries over only its own edits.",
    )


def get_current_version(prefix: Prefix) -> Version | None:
    """Return the version that production serves, or else the newest one."""
    production = prefix.environments.filter(name=Environment.PRODUCTION).values("live__version")
    return prefix.versions.filter(pk__in=production).first() or prefix.versions.first()


def get_optional_version(request: AdminRequest, digest: str | None) -> Version | None:
    return versions.get_version(request.actor, digest) if digest else None


@site.page("prefixes/<name>/versions/", "versions")
def list_versions(request: AdminRequest, name: str) -> HttpResponse:
    prefix = access.get_prefix(request.actor, name)
    environments = prefix.environments.select_related("live", "canary")
    context = {
        "subject": prefix,
        "page": paginate(request, versions.list_versions(prefix)),
        "environments": environments,
        "withdrawn": {digest for env in environments for digest in history.find_withdrawals(env)},
    }
    return render(request, "dashboard/versions.html", context)


@site.page("prefixes/<name>/document/", "document")
@site.page("prefixes/<name>/versions/<int:number>/", "version")
def show_version(request: AdminRequest, name: str, number: int | None = None) -> HttpResponse:
    prefix = access.get_prefix(request.actor, name)
    if number is None:
        version = get_current_version(prefix)
    else:
        version = versions.get_by_number(request.actor, name, number)
    context: dict[str, Any] = {"subject": prefix, "version": version}
    if version:
        serving = prefix.environments.filter(live__version=version).order_by("-protected")
        found = blame.blame_lines(serving[0]) if serving else _list_lines(version)
        tools = request.GET.get("part") == "tools" or all(line.part == "tools" for line in found)
        shown = [line for line in found if (line.part == "tools") == tools]
        context |= {
            "serving": serving,
            "tools": tools,
            "page": paginate(request, shown, LINES_PER_PAGE),
            "layouts": [LayoutBar(Prompt.from_document(version.document))],
            "edit_refusal": access.explain_refusal(request.actor, Action.EDIT, prefix),
        }
    return render(request, "dashboard/version.html", context)


def _list_lines(version: Version) -> list[blame.BlameLine]:
    return [
        blame.BlameLine(added.block.part, added.block.name, number, text, version)
        for added in list_block_changes(sections.EMPTY, version.document)
        for number, text in enumerate(lines.split_lines(added.after_text), 1)
    ]


@site.page("diff/", "diff")
def show_diff(request: AdminRequest) -> HttpResponse:
    """Show the diff of any two versions, and what going from one to the other would cost."""
    after = versions.get_version(request.actor, request.GET.get("to", ""))
    before = get_optional_version(request, request.GET.get("from"))
    old = before.document if before else None
    forecast = forecast_change(after.prefix, after.document, old).as_json()
    recent = versions.list_versions(after.prefix).select_related("prefix")[:MAX_CHOICES]
    context = {
        "title": f"{before or 'Nothing'} to {after}",
        "subject": after.prefix,
        "before": before,
        "after": after,
        "choices": dict.fromkeys(filter(None, [*recent, before, after])),
        "forecast": forecast,
        "comparison": DiffDisplay.from_request(
            request, old or sections.EMPTY, after.document, forecast
        ),
    }
    return render(request, "dashboard/diff.html", context)


@site.page("prefixes/<name>/versions/<int:number>/propose/", "propose")
def propose_version(request: AdminRequest, name: str, number: int) -> HttpResponse:
    prefix = access.get_prefix(request.actor, name, Action.EDIT)
    version = versions.get_by_number(request.actor, name, number)
    form = ProposalForm.bind(request, reason=version.message)
    form.fields["environment"].choices = make_choices(prefix.environments.all())  # type: ignore[attr-defined]
    if form.is_valid():
        with form.catch_refusals():
            target = prefixes.get_environment(prefix, form.cleaned_data["environment"])
            base = target.live_version if form.cleaned_data.pop("whole") else None
            change = changes.propose_change(
                actor=request.actor, version=version, base=base, **form.cleaned_data
            )
            return redirect_success(request, f"Proposed {version}.", "change", change.pk)
    return form.render_page(title=f"Propose version {number}", button="Propose", subject=prefix)
