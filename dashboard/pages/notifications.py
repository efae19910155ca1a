"""Destinations, and the log of what was sent to them."""

from collections.abc import Sequence
from typing import Any

from django import forms
from django.db.models import QuerySet
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render
from django.views.decorators.http import require_POST

from dashboard.components.forms import PageForm, make_choices, redirect_success
from dashboard.components.lists import ListAdmin, filter_by, register_list
from dashboard.site import AdminRequest, site
from registry import access
from registry.models import Delivery, Destination, Prefix
from registry.notifications import destinations


class NotificationAdmin(ListAdmin):
    def get_context(self, request: AdminRequest, rows: Sequence[Any]) -> dict[str, Any]:
        return {"mail_backoff": destinations.get_mail_backoff(request.actor)}


@register_list(Destination, "destinations")
class DestinationAdmin(NotificationAdmin):
    search_fields = ["name"]
    list_filter = [filter_by("channel")]

    def get_queryset(self, request: Any) -> QuerySet[Destination]:
        return destinations.list_destinations(request.actor)


@register_list(Delivery, "deliveries")
class DeliveryAdmin(NotificationAdmin):
    search_fields = ["subject", "recipient"]
    list_filter = [filter_by("status"), filter_by("event")]
    filter_by_date = True
    csv_columns = {
        name: name
        for name in ("created_at", "event", "recipient", "subject", "status", "attempts", "error")
    }

    def get_queryset(self, request: Any) -> QuerySet[Delivery]:
        return destinations.list_deliveries(request.actor).defer("text", "html", "data")


class DestinationForm(PageForm):
    name = forms.CharField()
    channel = forms.ChoiceField(choices=Destination.Channel)
    address = forms.CharField(help_text="An email address, or the URL of the webhook.")
    prefix = forms.ModelChoiceField(  # type: ignore[assignment]
        Prefix.objects.all(), required=False, empty_label="Every prefix"
    )
    events = forms.MultipleChoiceField(
        choices=make_choices(destinations.EVENT_FAMILIES),
        required=False,
        widget=forms.CheckboxSelectMultiple,
        help_text="With none ticked, it receives every event.",
    )


@site.page("destinations/new/", "destination_new")
def add_destination(request: AdminRequest) -> HttpResponse:
    access.require_admin(request.actor, "set destinations")
    form = DestinationForm.bind(request)
    if form.is_valid():
        with form.catch_refusals():
            added = destinations.create_destination(actor=request.actor, **form.cleaned_data)
            if not added.secret:
                return redirect_success(request, f"Added {added}.", "destinations")
            context = {"title": f"The signing secret of {added}", "secret": added.secret}
            return render(request, "dashboard/secret.html", context | {"back": "destinations"})
    return form.render_page(title="New destination", button="Add", back="destinations")


@site.page("destinations/<int:pk>/switch/", "destination_switch")
@require_POST
def switch_destination(request: AdminRequest, pk: int) -> HttpResponse:
    found = get_object_or_404(destinations.list_destinations(request.actor), pk=pk)
    destinations.set_active(actor=request.actor, destination=found, active="on" in request.POST)
    message = f"Switched {found} {'on' if found.active else 'off'}."
    return redirect_success(request, message, "destinations")


@site.page("destinations/<int:pk>/test/", "destination_test")
@require_POST
def send_test(request: AdminRequest, pk: int) -> HttpResponse:
    found = get_object_or_404(destinations.list_destinations(request.actor), pk=pk)
    destinations.send_test(actor=request.actor, destination=found)
    return redirect_success(request, f"A test message to {found} is on its way.", "deliveries")


@site.page("deliveries/<int:pk>/retry/", "delivery_retry")
@require_POST
def retry_delivery(request: AdminRequest, pk: int) -> HttpResponse:
    found = get_object_or_404(destinations.list_deliveries(request.actor), pk=pk)
    destinations.retry_delivery(actor=request.actor, delivery=found)
    return redirect_success(request, "It will be tried again now.", "deliveries")
