"""Where usage comes from, what was refused, and how much of it the figures can use."""

from typing import Any
from uuid import UUID

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from metrics import figures
from metrics.admin.period import Period
from metrics.ingest import inbox, mappings, pipeline, sources, uploads
from metrics.models import Mapping, Organisation, Rollup
from metrics.polling import billed
from metrics.polling.coverage import coverage
from registry import access
from registry.access import Action
from registry.admin.forms import Form, bound, choices, confirm, done, form_page
from registry.admin.site import Request, site
from registry.models import Prefix

MOST_ROWS = 20


class UploadForm(Form):
    file = forms.FileField(
        help_text="JSON Lines, JSON, CSV or Bedrock invocation logs, gzipped or not.",
        error_messages={
            "required": "Choose a file of at most 64 MB. "
            "Gzip a larger one, or load it with prefixledger ingest."
        },
    )
    prefix = forms.ChoiceField(  # type: ignore[assignment]
        required=False, help_text="For calls that name no prefix or version."
    )
    time = forms.DateTimeField(
        required=False,
        widget=forms.DateTimeInput({"type": "datetime-local"}),
        help_text="For calls that have no time of their own.",
    )


class MappingForm(Form):
    kind = forms.ChoiceField(choices=Mapping.Kind)
    value = forms.CharField(label="Its name or id")
    prefix = forms.ModelChoiceField(Prefix.objects.all(), empty_label="Choose one")  # type: ignore[assignment]


@site.page("sources/", "sources")
def status(request: Request) -> HttpResponse:
    actor, period = request.actor, Period.of(request)
    context = {
        "title": "Sources",
        "period": period,
        "shares": sources.shares(figures.visible(Rollup, actor).between(**period.span)),
        "feeds": sources.feeds(actor),
        "troubled": sources.troubled(actor).defer("payload")[:MOST_ROWS],
        "conflicts": sources.conflicts(actor)[:MOST_ROWS],
        "mappings": Mapping.objects.filter(prefix__in=access.prefixes(actor)).select_related(
            "prefix"
        ),
        "billed": billed.rows(actor, **period.span)[:MOST_ROWS],
    }
    if actor.is_admin:
        context |= {"coverage": coverage(**period.span), "polled": Organisation.objects.all()}
    return render(request, "admin/sources.html", context)


@site.page("sources/upload/", "upload")
def upload(request: Request) -> HttpResponse:
    def perform(**values: Any) -> HttpResponse:
        loaded = uploads.load(actor=request.actor, **values)
        result = f"Calls accepted: {loaded.accepted:,}. Lines refused: {loaded.refused:,}."
        (messages.warning if loaded.refused else messages.success)(request, result)
        return redirect("admin:sources")

    form = bound(UploadForm, request)
    form.fields["prefix"].choices = choices(access.prefixes(request.actor, Action.REPORT), "None")
    lead = "Only token counts are kept, and loading a file twice changes nothing."
    return form_page(
        request, form, perform, title="Upload usage", lead=lead, button="Upload", back="sources"
    )


@site.page("sources/batches/<uuid:pk>/retry/", "batch_retry")
@require_POST
def retry(request: Request, pk: UUID) -> HttpResponse:
    pipeline.retry(
        actor=request.actor, batch=get_object_or_404(inbox.batches(request.actor), pk=pk)
    )
    return done(request, "The batch is back in the queue.", "sources")


@site.page("sources/mappings/new/", "mapping_new")
def new_mapping(request: Request) -> HttpResponse:
    access.require_admin(request.actor, "map traffic to a prefix")

    def perform(**values: Any) -> HttpResponse:
        mapping = mappings.set_mapping(actor=request.actor, **values)
        return done(request, f"Mapped {mapping} to {mapping.prefix}.", "sources")

    lead = "Calls that name no prefix are given this one, past calls too."
    form = bound(MappingForm, request)
    return form_page(request, form, perform, title="Map a caller or key", lead=lead, back="sources")


@site.page("sources/mappings/<int:pk>/remove/", "mapping_remove")
def remove_mapping(request: Request, pk: int) -> HttpResponse:
    access.require_admin(request.actor, "remove a mapping")
    mapping = get_object_or_404(Mapping, pk=pk)

    def perform() -> HttpResponse:
        mappings.remove_mapping(actor=request.actor, mapping=mapping)
        return done(request, f"Removed the mapping of {mapping}.", "sources")

    warning = f"The calls of {mapping} will no longer count towards {mapping.prefix}."
    return confirm(request, perform, "Remove a mapping", warning, back="sources")
