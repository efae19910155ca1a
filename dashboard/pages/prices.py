"""The price that each model in use is charged at, and a team's own prices."""

from typing import Any

from django import forms
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render

from dashboard.components.date_range import DateRange
from dashboard.components.forms import DatePickerField, PageForm, confirm_action, redirect_success
from dashboard.site import AdminRequest, site
from metrics.events import pricing, repricing
from metrics.models import Price
from metrics.rollups import figures
from registry import access, clock

MAX_MODELS = 100
RATE_FIELDS = ["input", "read", "write", "write_long", "output"]


class PriceForm(PageForm):
    model = forms.CharField(help_text="Exactly as the events give it.")
    since = DatePickerField(
        label="From", help_text="Calls from this day on, in UTC, are priced again."
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields |= forms.fields_for_model(Price, RATE_FIELDS)


@site.page("prices/", "prices")
def list_prices(request: AdminRequest) -> HttpResponse:
    book = pricing.PriceBook()
    used = figures.query_hit_rate(request.actor, ["model"], **DateRange.last(30).bounds)
    used.sort(key=lambda row: (not row["unpriced_requests"], -row["requests"]))
    models = [
        row | {"rates": price.rates() if (price := book.get_price(row["model"])) else None}
        for row in used[:MAX_MODELS]
    ]
    context = {"title": "Prices", "models": models, "own": Price.objects.all()}
    return render(request, "dashboard/prices.html", context)


@site.page("prices/new/", "price_new")
def add_price(request: AdminRequest) -> HttpResponse:
    access.require_admin(request.actor, "set prices")

    def perform(**values: Any) -> HttpResponse:
        price = repricing.set_price(actor=request.actor, **values)
        message = f"Set the price of {price}. The figures will follow."
        return redirect_success(request, message, "prices")

    form = PriceForm.bind(request, model=request.GET.get("model"), since=clock.now().date())
    return form.handle(perform, title="Set a price", back="prices")


@site.page("prices/<int:pk>/remove/", "price_remove")
def remove_price(request: AdminRequest, pk: int) -> HttpResponse:
    access.require_admin(request.actor, "remove prices")
    price = get_object_or_404(Price, pk=pk)

    def perform() -> HttpResponse:
        repricing.remove_price(actor=request.actor, price=price)
        return redirect_success(request, f"Removed the price of {price}.", "prices")

    warning = f"Calls to {price} on go back to the price that held before, if there is one."
    return confirm_action(request, perform, "Remove a price", warning, back="prices")
