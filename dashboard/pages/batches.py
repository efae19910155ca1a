"""The batches of usage that arrived, and voiding or restoring them."""

from collections.abc import Callable
from datetime import timedelta
from functools import partial
from typing import Any
from uuid import UUID

from django import forms
from django.contrib import messages
from django.db.models import OuterRef
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils import timezone

from dashboard.components.forms import PageForm, TextareaField, redirect_success
from dashboard.components.lists import paginate
from dashboard.site import AdminRequest, site
from metrics.models import Batch
from metrics.receiving import inbox, uploads, voiding
from registry.accounts import tokens
from registry.models import Token

TIME_INPUT = forms.DateTimeInput({"type": "datetime-local"}, "%Y-%m-%dT%H:%M")
VOID_EFFECT = (
    "The figures will be as if it had never been sent, and you can restore it later. A call that "
    "also arrived in another batch still counts. Rollbacks and sent reports stand."
)


class BatchFilterForm(PageForm):
    upload = forms.UUIDField(required=False)
    q = forms.CharField(required=False)


class ReasonForm(PageForm):
    reason = TextareaField(help_text="It goes in the audit log.")


class TokenField(forms.ModelChoiceField):
    def label_from_instance(self, obj: Any) -> str:
        return f"{obj.user}: {obj} {obj.label}"


class PeriodForm(ReasonForm):
    token = TokenField(Token.objects.none(), empty_label="Choose one")
    start = forms.DateTimeField(label="Received from", widget=TIME_INPUT)
    end = forms.DateTimeField(label="Until", widget=TIME_INPUT)
    field_order = ["token", "start", "end"]


@site.page("sources/batches/", "batches")
def list_batches(request: AdminRequest) -> HttpResponse:
    given = BatchFilterForm(request.GET).require_valid()
    rows = inbox.list_batches(request.actor)
    if given["upload"]:
        rows = rows.filter(upload=given["upload"])
    if given["q"]:
        try:
            rows = rows.filter(pk=UUID(given["q"]))
        except ValueError:
            rows = rows.filter(account__username__icontains=given["q"])
    rows = rows.select_related("account", "token", "upload").order_by("-received_at")
    rows = rows.annotate(progress=inbox.select_status(Batch.objects.filter(pk=OuterRef("pk"))))
    context = {"title": "Batches", "page": paginate(request, rows)}
    return render(request, "dashboard/batches.html", context)


@site.page("sources/batches/<uuid:pk>/void/", "batch_void", voided=True)
@site.page("sources/batches/<uuid:pk>/restore/", "batch_restore", voided=False)
def void_batch(request: AdminRequest, pk: UUID, voided: bool) -> HttpResponse:
    batch = get_object_or_404(inbox.list_batches(request.actor), pk=pk)
    facts = f"{batch.account or 'The server'} sent it, with {batch.accepted:,} calls."
    change = partial(voiding.set_batch_voided, batch=batch)
    return _ask_for_reason(request, change, voided, "this batch", facts, "batches")


@site.page("sources/uploads/<uuid:pk>/void/", "upload_void", voided=True)
@site.page("sources/uploads/<uuid:pk>/restore/", "upload_restore", voided=False)
def void_upload(request: AdminRequest, pk: UUID, voided: bool) -> HttpResponse:
    upload: Any = get_object_or_404(uploads.list_uploads(request.actor), pk=pk)
    facts = f"{upload.account} loaded it, with {upload.accepted:,} calls."
    change = partial(voiding.set_upload_voided, upload=upload)
    return _ask_for_reason(request, change, voided, str(upload), facts, "uploads")


def _ask_for_reason(
    request: AdminRequest,
    change: Callable[..., None],
    voided: bool,
    name: str,
    facts: str,
    back: str,
) -> HttpResponse:
    form = ReasonForm.bind(request)
    if form.is_valid():
        with form.catch_refusals():
            change(actor=request.actor, voided=voided, **form.cleaned_data)
            done = f"{'Voided' if voided else 'Restored'} {name}."
            return redirect_success(request, f"{done} The figures will follow shortly.", back)
    return form.render_page(lead=facts, back=back, **_describe_form(voided, name))


@site.page("sources/batches/void/", "period_void", voided=True)
@site.page("sources/batches/restore/", "period_restore", voided=False)
def void_period(request: AdminRequest, voided: bool) -> HttpResponse:
    form = PeriodForm.bind(request, end=timezone.localtime() + timedelta(minutes=1))
    form.fields["token"].queryset = tokens.list_tokens(request.actor)  # type: ignore[attr-defined]
    if form.is_valid():
        with form.catch_refusals():
            result = voiding.set_period_voided(
                actor=request.actor, voided=voided, **form.cleaned_data
            )
            text = f"Batches {'voided' if voided else 'restored'}: {result.batches:,}."
            if result.refused:
                text += (
                    f" Left as they were: {result.refused:,}, because they have calls from"
                    " sealed days or belong to a file that was loaded again."
                )
            is_complete = result.batches and not result.refused
            (messages.success if is_complete else messages.warning)(request, text)
            return redirect("admin:batches")
    zone = timezone.get_current_timezone_name()
    lead = f"This covers every batch that arrived in the period. Times are in {zone}."
    return form.render_page(lead=lead, back="batches", **_describe_form(voided, "a token's usage"))


def _describe_form(voided: bool, name: str) -> dict[str, Any]:
    verb, effect = ("Void", VOID_EFFECT) if voided else ("Restore", "Its calls will count again.")
    return {"title": f"{verb} {name}", "button": verb, "danger": voided, "warning": effect}
