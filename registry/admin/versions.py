"""A prefix's versions: the list, one of them with blame, and proposing one."""

from typing import Any

from django import forms
from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import render

from prefixledger import lines
from prefixledger.changes import changes_between
from prefixledger.prompt import Prompt
from registry import access, blame, changes, history, prefixes, sections, versions
from registry.access import Action
from registry.admin.forms import Form, Prose, bound, choices, done, form_page
from registry.admin.layout import Layout
from registry.admin.listing import PAGE
from registry.admin.site import Request, site
from registry.models import Environment, Prefix, Version

LINES_A_PAGE = 1000


class ProposalForm(Form):
    environment = forms.ChoiceField(initial=Environment.PRODUCTION)
    reason = Prose()
    canary = forms.IntegerField(
        label="Canary, in percent", required=False, help_text="Empty releases it to every caller."
    )
    whole = forms.BooleanField(
        label="Replace what is live with exactly this version",
        required=False,
        help_text="For one that took several edits in staging. Otherwise, if its base is no longer "
        "live, a rebase carries over only its own edits.",
    )


def current(prefix: Prefix) -> Version | None:
    """What production serves, or else the newest version."""
    production = prefix.environments.filter(name=Environment.PRODUCTION).values("live__version")
    return prefix.versions.filter(pk__in=production).first() or prefix.versions.first()


@site.page("prefixes/<name>/versions/", "versions")
def listed(request: Request, name: str) -> HttpResponse:
    prefix = access.get_prefix(request.actor, name)
    environments = prefix.environments.select_related("live", "canary")
    context = {
        "subject": prefix,
        "page": Paginator(versions.listed(prefix), PAGE).get_page(request.GET.get("p")),
        "environments": environments,
        "withdrawn": {digest for each in environments for digest in history.replacements(each)},
    }
    return render(request, "admin/versions.html", context)


@site.page("prefixes/<name>/document/", "document")
@site.page("prefixes/<name>/versions/<int:number>/", "version")
def document(request: Request, name: str, number: int | None = None) -> HttpResponse:
    prefix = access.get_prefix(request.actor, name)
    version = (
        current(prefix) if number is None else versions.get_numbered(request.actor, name, number)
    )
    context: dict[str, Any] = {"subject": prefix, "version": version}
    if version:
        serving = prefix.environments.filter(live__version=version).order_by("-protected")
        found = blame.blame(serving[0]) if serving else _unblamed(version)
        tools = request.GET.get("part") == "tools" or all(line.part == "tools" for line in found)
        shown = [line for line in found if (line.part == "tools") == tools]
        context |= {
            "serving": serving,
            "tools": tools,
            "page": Paginator(shown, LINES_A_PAGE).get_page(request.GET.get("p")),
            "layouts": [Layout(Prompt.of(version.document))],
            "no_editing": access.why_not(request.actor, Action.EDIT, prefix),
        }
    return render(request, "admin/version.html", context)


def _unblamed(version: Version) -> list[blame.Line]:
    return [
        blame.Line(added.block.part, added.block.name, number, text, version)
        for added in changes_between(sections.EMPTY, version.document)
        for number, text in enumerate(lines.split(added.after_text), 1)
    ]


@site.page("prefixes/<name>/versions/<int:number>/propose/", "propose")
def propose(request: Request, name: str, number: int) -> HttpResponse:
    prefix = access.get_prefix(request.actor, name, Action.EDIT)
    version = versions.get_numbered(request.actor, name, number)

    def perform(whole: bool, **values: Any) -> HttpResponse:
        place = prefixes.get_environment(prefix, values["environment"])
        base = place.live_version if whole else None
        change, _ = changes.propose(actor=request.actor, version=version, base=base, **values)
        return done(request, f"Proposed {version}.", "change", change.pk)

    form = bound(ProposalForm, request, reason=version.message)
    form.fields["environment"].choices = choices(prefix.environments.all())
    return form_page(
        request, form, perform, title=f"Propose version {number}", button="Propose", subject=prefix
    )
