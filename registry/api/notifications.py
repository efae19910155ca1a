"""Destinations and the delivery log."""

from django.shortcuts import get_object_or_404
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.response import Response

from registry.api.auth import IsAdmin
from registry.api.base import ApiRequest, ApiViewSet, BodySerializer, TextField, find_row
from registry.api.schema import describe_call
from registry.models import Delivery, Destination, Prefix
from registry.notifications import destinations


class DestinationSerializer(serializers.ModelSerializer):
    address = serializers.CharField(source="shown_address")
    prefix = serializers.CharField(allow_null=True)

    class Meta:
        model = Destination
        exclude = ["secret"]


class DestinationSecretSerializer(DestinationSerializer):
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


class DestinationViewSet(ApiViewSet):
    permission_classes = [IsAdmin]

    @describe_call("list_destinations", DestinationSerializer(many=True))
    def list(self, request: ApiRequest) -> Response:
        return self.paginate(destinations.list_destinations(request.actor), DestinationSerializer)

    @describe_call(
        "create_destination", DestinationSecretSerializer, body=NewDestinationSerializer, status=201
    )
    def create(self, request: ApiRequest) -> Response:
        """A webhook's signing secret is shown only in this answer."""
        data = self.parse_body(NewDestinationSerializer)
        data["prefix"] = find_row(Prefix.objects.all(), "prefix", name=data.get("prefix"))
        destination = destinations.create_destination(actor=request.actor, **data)
        return Response(DestinationSecretSerializer(destination).data, 201)

    @describe_call("switch_destination", DestinationSerializer, body=DestinationEditSerializer)
    def partial_update(self, request: ApiRequest, id: int) -> Response:
        destination = get_object_or_404(Destination, pk=id)
        data = self.parse_body(DestinationEditSerializer)
        destinations.set_active(actor=request.actor, destination=destination, **data)
        return Response(DestinationSerializer(destination).data)

    @describe_call("test_destination", DeliverySerializer, status=202)
    @action(["post"], detail=True)
    def test(self, request: ApiRequest, id: int) -> Response:
        destination = get_object_or_404(Destination, pk=id)
        delivery = destinations.send_test(actor=request.actor, destination=destination)
        return Response(DeliverySerializer(delivery).data, 202)


class DeliveryViewSet(ApiViewSet):
    permission_classes = [IsAdmin]

    @describe_call("list_deliveries", DeliverySerializer(many=True), query=DeliveryQuerySerializer)
    def list(self, request: ApiRequest) -> Response:
        filters = self.parse_query(DeliveryQuerySerializer)
        rows = destinations.list_deliveries(request.actor).filter(**filters)
        return self.paginate(rows, DeliverySerializer)

    @describe_call("retry_delivery", DeliverySerializer, status=202)
    @action(["post"], detail=True)
    def retry(self, request: ApiRequest, id: int) -> Response:
        delivery = get_object_or_404(Delivery, pk=id)
        destinations.retry_delivery(actor=request.actor, delivery=delivery)
        return Response(DeliverySerializer(delivery).data, 202)
