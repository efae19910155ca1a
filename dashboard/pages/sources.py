"""Where usage comes from, what was refused, and how much of it the figures can use."""

from uuid import UUID

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from dashboard.components.billed import summarize_totals
from dashboard.components.date_range import DateRange
from dashboard.components.forms import PageForm, redirect_success
from dashboard.site import AdminRequest, site
from metrics.events import mapping_names, mappings
from metrics.models import Mapping, Organisation, Rollup
from metrics.polling import billed
from metrics.polling.coverage import measure_coverage
from metrics.receiving import inbox, sources
from metrics.rollups import figures, pipeline
from registry import access
from registry.models import Prefix

MAX_ROWS = 20


class MappingForm(PageForm):
    kind = forms.ChoiceField(choices=Mapping.Kind)
    value = forms.CharField(label="Its name or id", widget=forms.TextInput({"list": "seen-names"}))
    prefix = forms.ModelChoiceField(Prefix.objects.all(), empty_label="Choose one")  # type: ignore[assignment]


@site.page("sources/", "sources")
def show_sources(request: AdminRequest) -> HttpResponse:
    actor, period = request.actor, DateRange.from_request(request)
    rollups = figures.filter_range(figures.filter_visible(Rollup, actor), (), **period.bounds)
    mapped = Mapping.objects.filter(prefix__in=access.list_prefixes(actor))
    totals = billed.sum_billed_usage(actor, **period.bounds)
    totals.sort(key=lambda row: row["cost_usd"] or 0, reverse=True)
    context = {
        "title": "Sources",
        "period": period,
        "shares": sources.measure_data_quality(rollups),
        "feeds": sources.list_feeds(actor),
        "problem_batches": sources.list_problem_batches(actor)[:MAX_ROWS],
        "conflicts": sources.list_conflicts(actor)[:MAX_ROWS],
        "mappings": mapped.select_related("prefix"),
        "billed": totals[:MAX_ROWS],
        "left_out": sum(row["left_out_tokens"] for row in totals),
        "more_billed": len(totals[MAX_ROWS:]),
    }
    if not totals:
        context["latest"] = summarize_totals(actor, **period.bounds, has_calls=False)
    if actor.is_admin:
        context["coverage"] = measure_coverage(**period.bounds)
        context["polled"] = Organisation.objects.all()
    return render(request, "dashboard/sources.html", context)


@site.page("sources/batches/<uuid:pk>/retry/", "batch_retry")
@require_POST
def retry_batch(request: AdminRequest, pk: UUID) -> HttpResponse:
    batch = get_object_or_404(inbox.list_batches(request.actor), pk=pk)
    pipeline.retry_batch(actor=request.actor, batch=batch)
    return redirect_success(request, "The batch is back in the queue.", "sources")


@site.page("sources/mappings/new/", "mapping_new")
def add_mapping(request: AdminRequest) -> HttpResponse:
    access.require_admin(request.actor, "map traffic to a prefix")
    form = MappingForm.bind(request, kind=request.GET.get("kind"), value=request.GET.get("value"))
    if form.is_valid():
        with form.catch_refusals():
            mapping = mappings.set_mapping(actor=request.actor, **form.cleaned_data)
            found = mapping_names.count_matches(request.actor, mapping)
            matched = found.matched_calls or found.matched_buckets
            (messages.success if matched else messages.warning)(request, found.message)
            return redirect("admin:sources")
    return form.render_page(
        "dashboard/mapping.html",
        title="Map a caller or key",
        lead="Calls that name no prefix are given this one, past calls too.",
        back="sources",
        names=mapping_names.list_seen_names(request.actor)[: mapping_names.MAX_NAMES],
    )


@site.page("sources/mappings/<int:pk>/remove/", "mapping_remove")
def remove_mapping(request: AdminRequest, pk: int) -> HttpResponse:
    access.require_admin(request.actor, "remove a mapping")
    mapping = get_object_or_404(Mapping, pk=pk)
    form = PageForm.bind(request)
    if form.is_valid():
        with form.catch_refusals():
            mappings.remove_mapping(actor=request.actor, mapping=mapping)
            return redirect_success(request, f"Removed the mapping of {mapping}.", "sources")
    warning = f"The calls of {mapping} will no longer count towards {mapping.prefix}."
    return form.render_confirmation("Remove a mapping", warning, back="sources")
