"""The editor. Its script posts the form and keeps the page, so no refusal can lose any typing."""

from collections.abc import Sequence
from typing import Any, get_args

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_POST

from metrics.forecasts.forecast import forecast
from metrics.forecasts.gate import findings
from prefixledger.document import Cache, Document, Rate
from prefixledger.errors import BadInput
from prefixledger.fix import Move, fix, list_moves
from prefixledger.loading import load_text
from prefixledger.prompt import Prompt
from prefixledger.slots import Syntax
from registry import access, changes, includes, prefixes, versions
from registry.access import Action
from registry.admin.draft import Draft
from registry.admin.forms import Form
from registry.admin.layout import Layout
from registry.admin.site import Request, site
from registry.admin.versions import current
from registry.models import Environment, Prefix, Version
from registry.templatetags.ui import address

BLANK = Document.parse({"system": [{"name": "instructions", "text": ""}]})


class SaveForm(Form):
    message = forms.CharField(error_messages={"required": "Say what changed, and why."})
    environment = forms.CharField()
    start = forms.CharField(required=False)


@site.page("prefixes/<name>/edit/", "editor")
def editor(request: Request, name: str) -> HttpResponse:
    prefix = access.get_prefix(request.actor, name, Action.EDIT)
    if request.method != "POST":
        chosen = request.GET.get("from")
        start = versions.get(request.actor, chosen) if chosen else current(prefix)
        return _page(request, prefix, start.document if start else BLANK, start)
    match request.POST.get("intent"):
        case "paste":
            pasted = request.POST.get("pasted", "").replace("\r\n", "\n")
            if not pasted.strip():
                raise BadInput("Paste something first.")
            return _page(request, prefix, load_text(pasted))
        case "fix":
            typed = Draft.posted(request.POST).document()
            if not (moves := list_moves(typed)):
                raise BadInput("There is nothing left that the fix can move.")
            return _page(request, prefix, fix(typed), moves=moves)
        case intent:
            return _save(request, prefix, propose=intent == "propose")


@site.page("prefixes/<name>/edit/preview/", "editor_preview")
@require_POST
def preview(request: Request, name: str) -> HttpResponse:
    prefix = access.get_prefix(request.actor, name, Action.EDIT)
    environment = prefixes.get_environment(prefix, request.POST.get("environment", ""))
    try:
        typed = Draft.posted(request.POST).document()
        context = _assessed(includes.resolve(request.actor, prefix, typed)[0], environment)
    except BadInput as fault:
        context = {"fault": fault}
    return render(request, "admin/parts/editor_preview.html", context)


def _page(
    request: Request,
    prefix: Prefix,
    document: Document,
    start: Version | None = None,
    moves: Sequence[Move] = (),
) -> HttpResponse:
    environments = prefix.environments.select_related("live__version")
    context = {
        "title": f"Edit {prefix}",
        "subject": prefix,
        "draft": Draft.of(document),
        "start": start,
        "moves": moves,
        "latest": versions.listed(prefix).first(),
        "environments": environments.defer("live__version__stored"),
        "rates": [rate.label for rate in Rate],
        "lifetimes": get_args(Cache),
        "syntaxes": get_args(Syntax),
    }
    return render(request, "admin/editor.html", context)


def _assessed(document: Document, environment: Environment) -> dict[str, Any]:
    live = environment.live_version
    expected = forecast(environment.prefix, document, live.document if live else None)
    return {
        "environment": environment,
        "forecast": expected.as_json(),
        "findings": findings(environment.prefix, document),
        "fixable": bool(list_moves(document)),
        "layouts": [Layout(Prompt.of(document, document.model or expected.models[0].model))],
    }


def _save(request: Request, prefix: Prefix, propose: bool) -> HttpResponse:
    actor, given = request.actor, SaveForm(request.POST).require_valid()

    def named(digest: str | None) -> Version | None:
        return versions.get(actor, digest) if digest else None

    version, is_new = versions.save(
        actor=actor,
        prefix=prefix,
        document=Draft.posted(request.POST).document(),
        message=given["message"],
        base=named(given["start"]),
    )
    result: Any = version
    if propose:
        # What was live when the editor opened, so that a release since then is not undone unseen.
        seen = named(request.POST.get(f"live.{given['environment']}"))
        result, _ = changes.propose(
            actor=actor,
            version=version,
            environment=given["environment"],
            reason=given["message"],
            base=seen,
        )
    messages.success(request, f"Saved {version}." if is_new else f"This is the same as {version}.")
    return HttpResponse(status=201, headers={"Location": address(result)})
