"""Uploading a file of usage, its preview, and the list of the files that were loaded."""

from datetime import UTC, datetime, timedelta
from typing import Any
from uuid import UUID

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST

from dashboard.components.date_range import MAX_DAYS
from dashboard.components.forms import PageForm, make_choices, redirect_success
from dashboard.components.lists import paginate
from dashboard.site import AdminRequest, site
from metrics.receiving import previews, reloads, uploads
from prefixledger.providers.usage.times import DAY_FIRST, MONTH_FIRST
from registry import access
from registry.access import Action
from registry.errors import NotFound


class UploadForm(PageForm):
    file = forms.FileField(
        help_text="A log, export or trace in JSON Lines, JSON or CSV, gzipped or not.",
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
    date_order = forms.ChoiceField(
        required=False,
        choices=[
            ("", "As the file's other dates show"),
            (DAY_FIRST, "Day first: 8 January"),
            (MONTH_FIRST, "Month first: August 1"),
        ],
        help_text="How to read a date such as 8/1/2026, if no other date in the file shows it.",
    )


class LoadForm(PageForm):
    earlier = forms.ChoiceField(choices=make_choices(["replace", "keep"]), required=False)


@site.page("sources/upload/", "upload")
def upload_usage(request: AdminRequest) -> HttpResponse:
    form = UploadForm.bind(request)
    reportable = access.list_prefixes(request.actor, Action.REPORT)
    form.fields["prefix"].choices = make_choices(reportable, "None")  # type: ignore[attr-defined]
    if form.is_valid():
        with form.catch_refusals():
            name = form.cleaned_data["file"].name
            upload = previews.preview_upload(actor=request.actor, name=name, **form.cleaned_data)
            return redirect("admin:upload_preview", upload.pk)
    lead = "You will see what the file holds before it is loaded. Only token counts are kept."
    return form.render_page(title="Upload usage", lead=lead, button="Preview", back="sources")


@site.page("sources/upload/<uuid:pk>/", "upload_preview")
def preview_upload(request: AdminRequest, pk: UUID) -> HttpResponse:
    actor = request.actor
    if not (upload := previews.list_previews(actor).filter(pk=pk).first()):
        if not uploads.list_uploads(actor).filter(pk=pk).exists():
            raise NotFound("There is no such preview, or it has expired. Upload the file again.")
        messages.info(request, "That file is already loaded.")
        return redirect("admin:uploads")
    preview = upload.preview  # Loading clears it.
    form = LoadForm.bind(request)
    if form.is_valid():
        with form.catch_refusals():
            uploads.load_preview(actor=actor, upload=upload, **form.cleaned_data)
            return _redirect_loaded(request, uploads.list_uploads(actor).get(pk=pk), preview)
    loads = previews.find_earlier_loads(actor, upload)
    earlier = [reloads.describe_load(actor, load) for load in loads]
    title, template = f"Preview of {upload}", "dashboard/upload.html"
    return form.render_page(template, title=title, upload=upload, preview=preview, earlier=earlier)


def _redirect_loaded(request: AdminRequest, loaded: Any, preview: Any) -> HttpResponse:
    totals = preview["totals"]
    result = f"Calls accepted: {loaded.accepted - totals:,}. Lines refused: {loaded.refused:,}."
    if totals:
        result += f" Rows of totals: {totals:,}. They are at the foot of the Feeds page."
    (messages.warning if loaded.refused else messages.success)(request, result)
    if totals and loaded.accepted == totals:
        first, last = (datetime.fromtimestamp(preview[end], UTC) for end in ("first", "last"))
        start = max(first, last - timedelta(days=MAX_DAYS - 1))
        return redirect(f"{reverse('admin:sources')}?start={start:%F}&end={last:%F}")
    return redirect("admin:uploads")


@site.page("sources/upload/<uuid:pk>/discard/", "upload_discard")
@require_POST
def discard_preview(request: AdminRequest, pk: UUID) -> HttpResponse:
    get_object_or_404(previews.list_previews(request.actor), pk=pk).delete()
    return redirect_success(request, "Nothing was loaded.", "sources")


@site.page("sources/uploads/", "uploads")
def list_uploads(request: AdminRequest) -> HttpResponse:
    page = paginate(request, uploads.list_uploads(request.actor))
    return render(request, "dashboard/uploads.html", {"title": "Uploads", "page": page})
