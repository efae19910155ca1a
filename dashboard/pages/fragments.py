"""Fragments: listing, creating, showing and editing them."""

from typing import Any

from django import forms
from django.db.models import Max, Q, QuerySet
from django.http import HttpResponse
from django.shortcuts import render

from dashboard.components.draft import restore_line_ends
from dashboard.components.forms import PageForm, redirect_success
from dashboard.components.lists import PAGE_SIZE, ListAdmin, filter_by, register_list
from dashboard.pages.ownership import NewResourceForm, get_access_context
from dashboard.site import AdminRequest, site
from registry import access
from registry.access import Action
from registry.models import Fragment
from registry.prompts import fragments
from registry.releasing import rollouts


@register_list(Fragment, "fragments")
class FragmentAdmin(ListAdmin):
    search_fields = ["name", "description"]
    list_filter = [filter_by("team", "owner__name")]
    ordering = ["name"]

    def get_queryset(self, request: Any) -> QuerySet[Fragment]:
        rows = access.list_fragments(request.actor).select_related("owner")
        return rows.annotate(newest=Max("versions__number"))


class FragmentTextForm(PageForm):
    text = forms.CharField(strip=False, widget=forms.Textarea({"class": "code"}))
    message = forms.CharField(label="What changed, and why", required=False)


@site.page("new-fragment/", "fragment_new")
def add_fragment(request: AdminRequest) -> HttpResponse:
    form = NewResourceForm.bind(request)
    if form.is_valid():
        with form.catch_refusals():
            fragment = fragments.create_fragment(actor=request.actor, **form.cleaned_data)
            message = f"Created {fragment}. Now write it."
            return redirect_success(request, message, "fragment_edit", fragment.name)
    return form.render_page(title="New fragment", button="Create", back="fragments")


@site.page("fragments/<name>/", "fragment")
def show_fragment(request: AdminRequest, name: str) -> HttpResponse:
    fragment = access.get_fragment(request.actor, name)
    readable = access.list_prefixes(request.actor)
    serving = fragments.list_environments(fragment).filter(prefix__in=readable)
    includes_it = Q(live__version__fragments__fragment=fragment)
    pinned = Max("live__version__fragments__number", filter=includes_it)
    started = rollouts.list_rollouts(request.actor).filter(fragment_version__fragment=fragment)
    context = get_access_context(request, fragment) | {
        "versions": fragment.versions.select_related("author")[:PAGE_SIZE],
        "serving": serving.annotate(pinned=pinned).order_by("prefix__name", "name"),
        "rollouts": started[:PAGE_SIZE],
    }
    return render(request, "dashboard/fragment.html", context)


@site.page("fragments/<name>/edit/", "fragment_edit")
def edit_fragment(request: AdminRequest, name: str) -> HttpResponse:
    fragment = access.get_fragment(request.actor, name, Action.EDIT)
    before = fragment.versions.values_list("text", flat=True).first() or ""
    form = FragmentTextForm.bind(request, text=before)
    context: dict[str, Any] = {"title": f"Edit {fragment}", "subject": fragment}
    if form.is_valid():
        text = restore_line_ends(before, form.cleaned_data["text"])
        with form.catch_refusals():
            if "preview" in request.POST:
                draft = fragments.draft_version(fragment, text)
                context["impact"] = rollouts.measure_impact(request.actor, draft)
            else:
                return _save_text(request, fragment, text, form.cleaned_data["message"])
    return form.render_page("dashboard/fragment_edit.html", **context)


def _save_text(request: AdminRequest, fragment: Fragment, text: str, message: str) -> HttpResponse:
    version, is_new = fragments.save_version(
        actor=request.actor, fragment=fragment, text=text, message=message
    )
    result = f"Saved {version}." if is_new else f"This is the same as {version}."
    notice = f"{result} No prefix changes until it is rolled out."
    return redirect_success(request, notice, "fragment", fragment.name)
