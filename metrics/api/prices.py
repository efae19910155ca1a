"""A team's own prices."""

from django.shortcuts import get_object_or_404
from rest_framework import serializers
from rest_framework.response import Response

from metrics.events import repricing
from metrics.models import Price
from registry import access
from registry.api.base import ApiRequest, ApiViewSet, BodySerializer
from registry.api.schema import describe_call


class PriceSerializer(BodySerializer, serializers.ModelSerializer):
    class Meta:
        model = Price
        fields = ["id", "model", "since", "input", "read", "write", "write_long", "output"]
        validators: list = []  # A price for the same model and day replaces the earlier one.


class PriceViewSet(ApiViewSet):
    @describe_call("list_prices", PriceSerializer(many=True))
    def list(self, request: ApiRequest) -> Response:
        return self.paginate(Price.objects.all(), PriceSerializer)

    @describe_call("set_price", PriceSerializer, body=PriceSerializer, status=201)
    def create(self, request: ApiRequest) -> Response:
        """Set a model's price from a day on. Calls since then are repriced."""
        access.require_admin(request.actor, "set prices")
        price = repricing.set_price(actor=request.actor, **self.parse_body(PriceSerializer))
        return Response(PriceSerializer(price).data, 201)

    @describe_call("remove_price", None, status=204)
    def destroy(self, request: ApiRequest, id: int) -> Response:
        repricing.remove_price(actor=request.actor, price=get_object_or_404(Price, pk=id))
        return Response(status=204)
