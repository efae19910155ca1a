"""Fragments: the list, one of them, editing it and starting its rollout."""

from typing import Any

from django import forms
from django.db.models import Max, Q, QuerySet
from django.http import HttpResponse
from django.shortcuts import render

from registry import access, fragments, rollouts
from registry.access import Action
from registry.admin.draft import retype
from registry.admin.forms import Form, bound, done, form_page
from registry.admin.listing import PAGE, Listing, by, listing
from registry.admin.ownership import CreateForm, access_of
from registry.admin.site import Request, site
from registry.models import Fragment


@listing(Fragment, "fragments")
class Fragments(Listing):
    search_fields = ["name", "description"]
    list_filter = [by("team", "owner__name")]
    ordering = ["name"]

    def get_queryset(self, request: Any) -> QuerySet[Fragment]:
        rows = access.fragments(request.actor).select_related("owner")
        return rows.annotate(newest=Max("versions__number"))


class TextForm(Form):
    text = forms.CharField(strip=False, widget=forms.Textarea({"class": "code"}))
    message = forms.CharField(label="What changed, and why", required=False)


@site.page("new-fragment/", "fragment_new")
def new(request: Request) -> HttpResponse:
    def perform(**values: str) -> HttpResponse:
        fragment = fragments.create(actor=request.actor, **values)
        return done(request, f"Created {fragment}. Now write it.", "fragment_edit", fragment.name)

    form = bound(CreateForm, request)
    return form_page(
        request, form, perform, title="New fragment", button="Create", back="fragments"
    )


@site.page("fragments/<name>/", "fragment")
def overview(request: Request, name: str) -> HttpResponse:
    fragment = access.get_fragment(request.actor, name)
    serving = fragments.serving(fragment).filter(prefix__in=access.prefixes(request.actor))
    ours = Q(live__version__fragments__fragment=fragment)
    pinned = Max("live__version__fragments__number", filter=ours)
    context = {
        "versions": fragment.versions.select_related("author")[:PAGE],
        "serving": serving.annotate(pinned=pinned).order_by("prefix__name", "name"),
        "rollouts": rollouts.visible(request.actor).filter(fragment_version__fragment=fragment)[
            :PAGE
        ],
    }
    return render(request, "admin/fragment.html", context | access_of(request, fragment))


@site.page("fragments/<name>/edit/", "fragment_edit")
def edit(request: Request, name: str) -> HttpResponse:
    fragment = access.get_fragment(request.actor, name, Action.EDIT)
    before = fragment.versions.values_list("text", flat=True).first() or ""
    form = bound(TextForm, request, text=before)
    page: dict[str, Any] = {"title": f"Edit {fragment}", "subject": fragment}

    def perform(text: str, message: str) -> HttpResponse:
        text = retype(before, text)
        if "preview" in request.POST:
            impact = rollouts.impact(request.actor, fragments.draft(fragment, text))
            return render(
                request, "admin/fragment_edit.html", page | {"form": form, "impact": impact}
            )
        version, is_new = fragments.save(
            actor=request.actor, fragment=fragment, text=text, message=message
        )
        result = f"Saved {version}." if is_new else f"This is the same as {version}."
        return done(
            request, f"{result} No prefix changes until it is rolled out.", "fragment", name
        )

    return form_page(request, form, perform, "admin/fragment_edit.html", **page)
