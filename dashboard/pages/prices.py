"""The price that each model in use is charged at, and a team's own prices."""

from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from dashboard.components.date_range import DateRange
from dashboard.components.forms import DatePickerField, PageForm, redirect_success
from dashboard.site import AdminRequest, site
from metrics.events import price_effects, price_lists, pricing, repricing
from metrics.models import Price
from metrics.rollups import figures
from prefixledger.money import format_usd
from prefixledger.prices.price_lists import MAX_BYTES
from registry import access, clock

MAX_MODELS = 100
PRICE_TEMPLATE = "dashboard/price_new.html"
RATE_FIELDS = ["input", "read", "write", "write_long", "output"]


class PriceForm(PageForm):
    model = forms.CharField(
        widget=forms.TextInput({"list": "seen-models"}), help_text="Exactly as the events give it."
    )
    since = DatePickerField(
        label="From", help_text="Calls from this day on, in UTC, are priced again."
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields |= forms.fields_for_model(Price, RATE_FIELDS)


class PriceListForm(PageForm):
    file = forms.FileField(
        help_text="The file prices/new_data/v3/data.json from github.com/pydantic/genai-prices."
    )


@site.page("prices/", "prices")
def list_prices(request: AdminRequest) -> HttpResponse:
    book = pricing.PriceBook()
    used = figures.query_hit_rate(request.actor, ["model"], **DateRange.last(30).bounds)
    used.sort(key=lambda row: (not row["unpriced_requests"], -row["requests"]))
    models = [
        row | {"rates": price.rates() if (price := book.get_price(row["model"])) else None}
        for row in used[:MAX_MODELS]
    ]
    status = price_lists.describe_price_list()
    context = {"title": "Prices", "models": models, "own": Price.objects.all(), "list": status}
    return render(request, "dashboard/prices.html", context)


@site.page("prices/new/", "price_new")
def add_price(request: AdminRequest) -> HttpResponse:
    access.require_admin(request.actor, "set prices")
    model, seen = request.GET.get("model", ""), price_effects.list_seen_models()
    today = pricing.PriceBook().get_price(model)
    rates = today.rates()._asdict() if today else {}
    initial = {kind: f"{round(rate, 6).normalize():f}" for kind, rate in rates.items()}
    form = PriceForm.bind(request, model=model, since=clock.now().date(), **initial)
    page: dict[str, Any] = {"title": "Set a price", "back": "prices", "seen": seen}
    if form.is_valid():
        with form.catch_refusals():
            effect = price_effects.preview_price(actor=request.actor, **form.cleaned_data)
            summary = _describe_effect(effect)
            if "preview" in request.POST:
                return form.render_page(PRICE_TEMPLATE, effect=effect, summary=summary, **page)
            price = repricing.set_price(actor=request.actor, **form.cleaned_data)
            if effect.warning:
                messages.warning(request, f"Saved for future calls only. {effect.warning}")
                return redirect("admin:prices")
            return redirect_success(request, f"Set the price of {price}. {summary}", "prices")
    offered = [] if model else seen[: price_effects.MODELS_OFFERED]
    return form.render_page(PRICE_TEMPLATE, offered=offered, **page)


def _describe_effect(effect: price_effects.PriceEffect) -> str:
    text = f"Calls that match: {effect.matched_calls:,}."
    if effect.matched_totals:
        text = f"Rows of totals that match: {effect.matched_totals:,}. {text}"
    if effect.cost_after_usd is None:
        return text
    is_sample = effect.sampled_calls < effect.matched_calls
    text += f" The latest {effect.sampled_calls:,} cost" if is_sample else " They cost"
    text += f" {format_usd(effect.cost_after_usd)} at this price"
    if not effect.cost_before_usd:
        return f"{text}, and {'had no price' if effect.unpriced_before else 'were free'} before."
    change = effect.cost_after_usd / effect.cost_before_usd - 1
    text += f", against {format_usd(effect.cost_before_usd)} before ({change:+.0%})."
    return text + f" Unpriced until now: {effect.unpriced_before:,}." * bool(effect.unpriced_before)


@site.page("prices/<int:pk>/remove/", "price_remove")
def remove_price(request: AdminRequest, pk: int) -> HttpResponse:
    access.require_admin(request.actor, "remove prices")
    price = get_object_or_404(Price, pk=pk)
    form = PageForm.bind(request)
    if form.is_valid():
        with form.catch_refusals():
            repricing.remove_price(actor=request.actor, price=price)
            return redirect_success(request, f"Removed the price of {price}.", "prices")
    warning = f"Calls to {price} on go back to the price that held before, if there is one."
    return form.render_confirmation("Remove a price", warning, back="prices")


@site.page("prices/list/load/", "price_list_load")
def load_price_list(request: AdminRequest) -> HttpResponse:
    access.require_admin(request.actor, "load a price list")
    form = PriceListForm.bind(request)
    if form.is_valid():
        with form.catch_refusals():
            content = form.cleaned_data["file"].read(MAX_BYTES + 1)
            models = repricing.load_list(actor=request.actor, content=content)
            return redirect_success(request, f"Loaded the list. {_name_repriced(models)}", "prices")
    lead = "Calls whose list price changes are priced again. Your own prices stay."
    return form.render_page(title="Load a newer list", lead=lead, button="Load", back="prices")


@site.page("prices/list/remove/", "price_list_remove")
def remove_price_list(request: AdminRequest) -> HttpResponse:
    access.require_admin(request.actor, "remove a price list")
    form = PageForm.bind(request)
    if form.is_valid():
        with form.catch_refusals():
            models = repricing.remove_list(actor=request.actor)
            message = f"Removed the list. {_name_repriced(models)}"
            return redirect_success(request, message, "prices")
    warning = "Calls go back to the prices of the list that came with this version."
    return form.render_confirmation("Remove the loaded list", warning, back="prices")


def _name_repriced(models: list[str]) -> str:
    if not models:
        return "No recorded call changes its price."
    more = f" and {len(models) - 10:,} more" if len(models) > 10 else ""
    return f"The calls to {', '.join(models[:10])}{more} are being priced again."
