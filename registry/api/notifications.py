"""Destinations and the delivery log."""

from django.shortcuts import get_object_or_404
from rest_framework import serializers
from rest_framework.response import Response

from registry import destinations
from registry.api.base import AdminView, Input, Request, Text, find
from registry.api.schema import call
from registry.models import Delivery, Destination, Prefix


class DestinationRecord(serializers.ModelSerializer):
    address = serializers.CharField(source="shown_address")
    prefix = serializers.CharField(allow_null=True)

    class Meta:
        model = Destination
        exclude = ["secret"]


class CreatedDestination(DestinationRecord):
    class Meta:
        model = Destination
        fields = ["id", "name", "channel", "address", "prefix", "events", "active", "secret"]


class NewDestination(Input):
    name = Text()
    channel = Text(help_text="email, slack or webhook")
    address = Text()
    prefix = Text(required=False)
    events = serializers.ListField(child=Text(), required=False)


class Switch(Input):
    active = serializers.BooleanField()


class DeliveryRecord(serializers.ModelSerializer):
    prefix = serializers.CharField(allow_null=True)
    status = serializers.CharField()

    class Meta:
        model = Delivery
        exclude = ["text", "html", "data"]


class DeliveriesQuery(serializers.Serializer):
    status = serializers.ChoiceField(Delivery.Status.values, required=False)


class Destinations(AdminView):
    @call("list_destinations", DestinationRecord(many=True))
    def get(self, request: Request) -> Response:
        return self.page(destinations.visible(request.actor), DestinationRecord)

    @call("create_destination", CreatedDestination, body=NewDestination, status=201)
    def post(self, request: Request) -> Response:
        """A webhook's signing secret is shown only in this answer."""
        given = self.body(NewDestination)
        given["prefix"] = find(Prefix.objects.all(), "prefix", name=given.get("prefix"))
        destination = destinations.create(actor=request.actor, **given)
        return Response(CreatedDestination(destination).data, 201)


class OneDestination(AdminView):
    @call("switch_destination", DestinationRecord, body=Switch)
    def patch(self, request: Request, id: int) -> Response:
        destination = get_object_or_404(Destination, pk=id)
        destinations.set_active(actor=request.actor, destination=destination, **self.body(Switch))
        return Response(DestinationRecord(destination).data)


class TryDestination(AdminView):
    @call("test_destination", DeliveryRecord, status=202)
    def post(self, request: Request, id: int) -> Response:
        destination = get_object_or_404(Destination, pk=id)
        delivery = destinations.send_test(actor=request.actor, destination=destination)
        return Response(DeliveryRecord(delivery).data, 202)


class Deliveries(AdminView):
    @call("list_deliveries", DeliveryRecord(many=True), query=DeliveriesQuery)
    def get(self, request: Request) -> Response:
        rows = destinations.deliveries(request.actor).filter(**self.query(DeliveriesQuery))
        return self.page(rows, DeliveryRecord)


class RetryDelivery(AdminView):
    @call("retry_delivery", DeliveryRecord, status=202)
    def post(self, request: Request, id: int) -> Response:
        delivery = get_object_or_404(Delivery, pk=id)
        destinations.retry(actor=request.actor, delivery=delivery)
        return Response(DeliveryRecord(delivery).data, 202)
