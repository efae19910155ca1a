"""Destinations, and the log of what was sent to them."""

from typing import Any

from django import forms
from django.db.models import QuerySet
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render
from django.views.decorators.http import require_POST

from registry import access, destinations
from registry.admin.forms import Form, bound, choices, done, form_page
from registry.admin.listing import Listing, by, listing
from registry.admin.site import Request, site
from registry.models import Delivery, Destination, Prefix


@listing(Destination, "destinations")
class Destinations(Listing):
    search_fields = ["name"]
    list_filter = [by("channel")]

    def get_queryset(self, request: Any) -> QuerySet[Destination]:
        return destinations.visible(request.actor)


@listing(Delivery, "deliveries")
class Deliveries(Listing):
    search_fields = ["subject", "recipient"]
    list_filter = [by("status"), by("event")]
    dated = True
    columns = {
        name: name
        for name in ("created_at", "event", "recipient", "subject", "status", "attempts", "error")
    }

    def get_queryset(self, request: Any) -> QuerySet[Delivery]:
        return destinations.deliveries(request.actor).defer("text", "html", "data")


class DestinationForm(Form):
    name = forms.CharField()
    channel = forms.ChoiceField(choices=Destination.Channel)
    address = forms.CharField(help_text="An email address, or the URL of the webhook.")
    prefix = forms.ModelChoiceField(  # type: ignore[assignment]
        Prefix.objects.all(), required=False, empty_label="Every prefix"
    )
    events = forms.MultipleChoiceField(
        choices=choices(destinations.EVENT_FAMILIES),
        required=False,
        widget=forms.CheckboxSelectMultiple,
        help_text="With none ticked, it receives every event.",
    )


@site.page("destinations/new/", "destination_new")
def new(request: Request) -> HttpResponse:
    access.require_admin(request.actor, "set destinations")

    def perform(**values: Any) -> HttpResponse:
        added = destinations.create(actor=request.actor, **values)
        if not added.secret:
            return done(request, f"Added {added}.", "destinations")
        context = {"title": f"The signing secret of {added}", "secret": added.secret}
        return render(request, "admin/secret.html", context | {"back": "destinations"})

    form = bound(DestinationForm, request)
    return form_page(
        request, form, perform, title="New destination", button="Add", back="destinations"
    )


@site.page("destinations/<int:pk>/switch/", "destination_switch")
@require_POST
def switch(request: Request, pk: int) -> HttpResponse:
    found = get_object_or_404(destinations.visible(request.actor), pk=pk)
    destinations.set_active(actor=request.actor, destination=found, active="on" in request.POST)
    return done(request, f"Switched {found} {'on' if found.active else 'off'}.", "destinations")


@site.page("destinations/<int:pk>/test/", "destination_test")
@require_POST
def send_test(request: Request, pk: int) -> HttpResponse:
    found = get_object_or_404(destinations.visible(request.actor), pk=pk)
    destinations.send_test(actor=request.actor, destination=found)
    return done(request, f"A test message to {found} is on its way.", "deliveries")


@site.page("deliveries/<int:pk>/retry/", "delivery_retry")
@require_POST
def retry(request: Request, pk: int) -> HttpResponse:
    found = get_object_or_404(destinations.deliveries(request.actor), pk=pk)
    destinations.retry(actor=request.actor, delivery=found)
    return done(request, "It will be tried again now.", "deliveries")
