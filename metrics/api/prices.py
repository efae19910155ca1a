"""A team's own prices."""

from django.shortcuts import get_object_or_404
from rest_framework import serializers
from rest_framework.response import Response

from metrics.ingest import repricing
from metrics.models import Price
from registry import access
from registry.api.base import ApiView, Input, Request
from registry.api.schema import call


class PriceShape(Input, serializers.ModelSerializer):
    class Meta:
        model = Price
        fields = ["id", "model", "since", "input", "read", "write", "write_long", "output"]
        validators: list = []  # A price for the same model and day replaces the earlier one.


class Prices(ApiView):
    @call("list_prices", PriceShape(many=True))
    def get(self, request: Request) -> Response:
        return self.page(Price.objects.all(), PriceShape)

    @call("set_price", PriceShape, body=PriceShape, status=201)
    def post(self, request: Request) -> Response:
        """Set a model's price from a day on. Calls since then are repriced."""
        access.require_admin(request.actor, "set prices")
        price = repricing.set_price(actor=request.actor, **self.body(PriceShape))
        return Response(PriceShape(price).data, 201)


class PriceDetail(ApiView):
    @call("remove_price", None, status=204)
    def delete(self, request: Request, pk: int) -> Response:
        repricing.remove_price(actor=request.actor, price=get_object_or_404(Price, pk=pk))
        return Response(status=204)
