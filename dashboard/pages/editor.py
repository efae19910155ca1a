"""The prompt editor. Its script posts the form in the background, so errors lose no typing."""

from collections.abc import Sequence
from typing import Any, get_args

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_POST

from dashboard.components.draft import EditorDraft
from dashboard.components.forms import PageForm
from dashboard.components.layout_bar import LayoutBar
from dashboard.pages.versions import get_current_version, get_optional_version
from dashboard.site import AdminRequest, site
from dashboard.templatetags.ui import page_url
from metrics.forecasts.forecast import forecast_change
from metrics.forecasts.gate import lint_for_prefix
from prefixledger.cache.prompt import Prompt
from prefixledger.documents.document import CacheSetting, Document
from prefixledger.documents.slots import Rate, SlotSyntax
from prefixledger.errors import BadInput
from prefixledger.lint.fix import MovedText, fix_document, list_moves
from prefixledger.loading import load_text
from registry import access
from registry.access import Action
from registry.models import Environment, Prefix, Version
from registry.prompts import fragments, prefixes, versions
from registry.releasing import changes

BLANK_DOCUMENT = Document.parse({"system": [{"name": "instructions", "text": ""}]})


class SaveVersionForm(PageForm):
    message = forms.CharField(error_messages={"required": "Say what changed, and why."})
    environment = forms.CharField()
    start = forms.CharField(required=False)


@site.page("prefixes/<name>/edit/", "editor")
def edit_document(request: AdminRequest, name: str) -> HttpResponse:
    prefix = access.get_prefix(request.actor, name, Action.EDIT)
    if request.method != "POST":
        chosen = get_optional_version(request, request.GET.get("from"))
        start = chosen or get_current_version(prefix)
        return _render_editor(request, prefix, start.document if start else BLANK_DOCUMENT, start)
    match request.POST.get("intent"):
        case "paste":
            pasted = request.POST.get("pasted", "").replace("\r\n", "\n")
            if not pasted.strip():
                raise BadInput("Paste something first.")
            return _render_editor(request, prefix, load_text(pasted))
        case "fix":
            typed = EditorDraft.from_form(request.POST).to_document()
            if not (moves := list_moves(typed)):
                raise BadInput("There is nothing left that the fix can move.")
            return _render_editor(request, prefix, fix_document(typed), moves=moves)
        case intent:
            return _save_document(request, prefix, propose=intent == "propose")


@site.page("prefixes/<name>/edit/preview/", "editor_preview")
@require_POST
def preview_document(request: AdminRequest, name: str) -> HttpResponse:
    prefix = access.get_prefix(request.actor, name, Action.EDIT)
    environment = prefixes.get_environment(prefix, request.POST.get("environment", ""))
    try:
        typed = EditorDraft.from_form(request.POST).to_document()
        resolved, _ = fragments.resolve_includes(request.actor, prefix, typed)
        context = _assess_document(resolved, environment)
    except BadInput as error:
        context = {"error": error}
    return render(request, "dashboard/parts/editor_preview.html", context)


def _render_editor(
    request: AdminRequest,
    prefix: Prefix,
    document: Document,
    start: Version | None = None,
    moves: Sequence[MovedText] = (),
) -> HttpResponse:
    environments = prefix.environments.select_related("live__version")
    context = {
        "title": f"Edit {prefix}",
        "subject": prefix,
        "draft": EditorDraft.from_document(document),
        "start": start,
        "moves": moves,
        "latest": versions.list_versions(prefix).first(),
        "environments": environments.defer("live__version__stored"),
        "rates": [rate.label for rate in Rate],
        "lifetimes": get_args(CacheSetting),
        "syntaxes": get_args(SlotSyntax),
    }
    return render(request, "dashboard/editor.html", context)


def _assess_document(document: Document, environment: Environment) -> dict[str, Any]:
    live = environment.live_version
    forecast = forecast_change(environment.prefix, document, live.document if live else None)
    model = document.model or forecast.models[0].model
    return {
        "forecast": forecast.as_json(),
        "findings": lint_for_prefix(environment.prefix, document),
        "fixable": bool(list_moves(document)),
        "layouts": [LayoutBar(Prompt.from_document(document, model))],
    }


def _save_document(request: AdminRequest, prefix: Prefix, propose: bool) -> HttpResponse:
    actor, given = request.actor, SaveVersionForm(request.POST).require_valid()
    version, is_new = versions.save_version(
        actor=actor,
        prefix=prefix,
        document=EditorDraft.from_form(request.POST).to_document(),
        message=given["message"],
        base=get_optional_version(request, given["start"]),
    )
    result: Any = version
    if propose:
        # The base is what was live when the editor opened, so a later release forces a rebase.
        seen = get_optional_version(request, request.POST.get(f"live.{given['environment']}"))
        result = changes.propose_change(
            actor=actor,
            version=version,
            environment=given["environment"],
            reason=given["message"],
            base=seen,
        )
    messages.success(request, f"Saved {version}." if is_new else f"This is the same as {version}.")
    return HttpResponse(status=201, headers={"Location": page_url(result)})
