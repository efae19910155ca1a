"""Destinations and the delivery log."""

from django.shortcuts import get_object_or_404
from rest_framework import serializers
from rest_framework.response import Response

from registry.api.base import AdminOnlyView, ApiRequest, BodySerializer, TextField, find_row
from registry.api.schema import describe_call
from registry.models import Delivery, Destination, Prefix
from registry.notifications import destinations


class DestinationSerializer(serializers.ModelSerializer):
    address = serializers.CharField(source="shown_address")
    prefix = serializers.CharField(allow_null=True)

    class Meta:
        model = Destination
        exclude = ["secret"]


class CreatedDestinationSerializer(DestinationSerializer):
    class Meta:
        model = Destination
        fields = ["id", "name", "channel", "address", "prefix", "events", "active", "secret"]


class NewDestinationSerializer(BodySerializer):
    name = TextField()
    channel = TextField(help_text="email, slack or webhook")
    address = TextField()
    prefix = TextField(required=False)
    events = serializers.ListField(child=TextField(), required=False)


class DestinationEditSerializer(BodySerializer):
    active = serializers.BooleanField()


class DeliverySerializer(serializers.ModelSerializer):
    prefix = serializers.CharField(allow_null=True)
    status = serializers.CharField()

    class Meta:
        model = Delivery
        exclude = ["text", "html", "data"]


class DeliveryQuerySerializer(serializers.Serializer):
    status = serializers.ChoiceField(Delivery.Status.values, required=False)


class DestinationListView(AdminOnlyView):
    @describe_call("list_destinations", DestinationSerializer(many=True))
    def get(self, request: ApiRequest) -> Response:
        return self.page(destinations.list_destinations(request.actor), DestinationSerializer)

    @describe_call(
        "create_destination",
        CreatedDestinationSerializer,
        body=NewDestinationSerializer,
        status=201,
    )
    def post(self, request: ApiRequest) -> Response:
        """A webhook's signing secret is shown only in this answer."""
        given = self.body(NewDestinationSerializer)
        given["prefix"] = find_row(Prefix.objects.all(), "prefix", name=given.get("prefix"))
        destination = destinations.create_destination(actor=request.actor, **given)
        return Response(CreatedDestinationSerializer(destination).data, 201)


class DestinationDetailView(AdminOnlyView):
    @describe_call("switch_destination", DestinationSerializer, body=DestinationEditSerializer)
    def patch(self, request: ApiRequest, id: int) -> Response:
        destination = get_object_or_404(Destination, pk=id)
        destinations.set_active(
            actor=request.actor, destination=destination, **self.body(DestinationEditSerializer)
        )
        return Response(DestinationSerializer(destination).data)


class DestinationTestView(AdminOnlyView):
    @describe_call("test_destination", DeliverySerializer, status=202)
    def post(self, request: ApiRequest, id: int) -> Response:
        destination = get_object_or_404(Destination, pk=id)
        delivery = destinations.send_test(actor=request.actor, destination=destination)
        return Response(DeliverySerializer(delivery).data, 202)


class DeliveryListView(AdminOnlyView):
    @describe_call("list_deliveries", DeliverySerializer(many=True), query=DeliveryQuerySerializer)
    def get(self, request: ApiRequest) -> Response:
        rows = destinations.list_deliveries(request.actor).filter(
            **self.query(DeliveryQuerySerializer)
        )
        return self.page(rows, DeliverySerializer)


class DeliveryRetryView(AdminOnlyView):
    @describe_call("retry_delivery", DeliverySerializer, status=202)
    def post(self, request: ApiRequest, id: int) -> Response:
        delivery = get_object_or_404(Delivery, pk=id)
        destinations.retry_delivery(actor=request.actor, delivery=delivery)
        return Response(DeliverySerializer(delivery).data, 202)
