"""The price that each model in use is charged at, and a team's own prices."""

from typing import Any

from django import forms
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render

from metrics import figures
from metrics.accounting import pricing
from metrics.admin.period import Period
from metrics.ingest import repricing
from metrics.models import Price
from registry import access, clock
from registry.admin.forms import Day, Form, bound, confirm, done, form_page
from registry.admin.site import Request, site

MOST_MODELS = 100
RATES = ["input", "read", "write", "write_long", "output"]


class PriceForm(Form):
    model = forms.CharField(help_text="Exactly as the events give it.")
    since = Day(label="From", help_text="Calls from this day on, in UTC, are priced again.")

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields |= forms.fields_for_model(Price, RATES)


@site.page("prices/", "prices")
def prices(request: Request) -> HttpResponse:
    book = pricing.PriceBook()
    used = figures.hit_rate(request.actor, ["model"], **Period.last(30).span)
    used.sort(key=lambda row: (not row["unpriced_requests"], -row["requests"]))
    models = [
        row | {"rates": price.rates() if (price := book.price(row["model"])) else None}
        for row in used[:MOST_MODELS]
    ]
    context = {"title": "Prices", "models": models, "own": Price.objects.all()}
    return render(request, "admin/prices.html", context)


@site.page("prices/new/", "price_new")
def new(request: Request) -> HttpResponse:
    access.require_admin(request.actor, "set prices")

    def perform(**values: Any) -> HttpResponse:
        price = repricing.set_price(actor=request.actor, **values)
        return done(request, f"Set the price of {price}. The figures will follow.", "prices")

    form = bound(PriceForm, request, model=request.GET.get("model"), since=clock.now().date())
    return form_page(request, form, perform, title="Set a price", back="prices")


@site.page("prices/<int:pk>/remove/", "price_remove")
def remove(request: Request, pk: int) -> HttpResponse:
    access.require_admin(request.actor, "remove prices")
    price = get_object_or_404(Price, pk=pk)

    def perform() -> HttpResponse:
        repricing.remove_price(actor=request.actor, price=price)
        return done(request, f"Removed the price of {price}.", "prices")

    warning = f"Calls to {price} on go back to the price that held before, if there is one."
    return confirm(request, perform, "Remove a price", warning, back="prices")
