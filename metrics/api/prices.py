"""A team's own prices, and the price list that they start from."""

from django.shortcuts import get_object_or_404
from drf_spectacular.types import OpenApiTypes
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.response import Response

from metrics.events import price_effects, price_lists, repricing
from metrics.models import LoadedPriceList, Price
from prefixledger.prices.price_lists import MAX_BYTES
from registry import access
from registry.api.base import ApiRequest, ApiView, ApiViewSet, BodySerializer
from registry.api.schema import describe_call


def _make_usd_field(*, allow_null: bool = False) -> serializers.DecimalField:
    return serializers.DecimalField(None, 12, normalize_output=True, allow_null=allow_null)


class PriceSerializer(BodySerializer, serializers.ModelSerializer):
    class Meta:
        model = Price
        fields = ["id", "model", "since", "input", "read", "write", "write_long", "output"]
        validators: list = []  # A price for the same model and day replaces the earlier one.


class RateCardSerializer(serializers.Serializer):
    input = _make_usd_field()
    read = _make_usd_field()
    write = _make_usd_field()
    write_long = _make_usd_field()
    output = _make_usd_field()


class PriceEffectSerializer(serializers.Serializer):
    matched_calls = serializers.IntegerField()
    matched_totals = serializers.IntegerField(help_text="Rows of polled or sent totals.")
    sampled_calls = serializers.IntegerField(help_text="The latest calls, whose costs these are.")
    cost_before_usd = _make_usd_field(allow_null=True)
    cost_after_usd = _make_usd_field(allow_null=True)
    unpriced_before = serializers.IntegerField()
    rates_before = RateCardSerializer(allow_null=True)
    rates_after = RateCardSerializer(allow_null=True)
    warning = serializers.CharField(allow_null=True, help_text="Set if nothing matched.")
    seen_models = serializers.ListField(child=serializers.CharField())


class SavedPriceSerializer(PriceSerializer, PriceEffectSerializer):
    class Meta(PriceSerializer.Meta):
        fields = [*PriceSerializer.Meta.fields, *price_effects.PriceEffect._fields]


class PriceViewSet(ApiViewSet):
    @describe_call("list_prices", PriceSerializer(many=True))
    def list(self, request: ApiRequest) -> Response:
        return self.paginate(Price.objects.all(), PriceSerializer)

    @describe_call("set_price", SavedPriceSerializer, body=PriceSerializer, status=201)
    def create(self, request: ApiRequest) -> Response:
        """Set a model's price from a day on. Calls since then are repriced."""
        access.require_admin(request.actor, "set prices")
        values = self.parse_body(PriceSerializer)
        effect = price_effects.preview_price(actor=request.actor, **values)
        price = repricing.set_price(actor=request.actor, **values)
        return Response({**PriceSerializer(price).data, **PriceEffectSerializer(effect).data}, 201)

    @describe_call("preview_price", PriceEffectSerializer, body=PriceSerializer)
    @action(detail=False, methods=["post"])
    def preview(self, request: ApiRequest) -> Response:
        """Show what a price would change, without saving it."""
        access.require_admin(request.actor, "set prices")
        values = self.parse_body(PriceSerializer)
        effect = price_effects.preview_price(actor=request.actor, **values)
        return Response(PriceEffectSerializer(effect).data)

    @describe_call("remove_price", None, status=204)
    def destroy(self, request: ApiRequest, id: int) -> Response:
        repricing.remove_price(actor=request.actor, price=get_object_or_404(Price, pk=id))
        return Response(status=204)


class LoadedPriceListSerializer(serializers.ModelSerializer):
    class Meta:
        model = LoadedPriceList
        fields = ["as_of", "digest", "loaded_by", "loaded_at"]


class PriceListSerializer(serializers.Serializer):
    in_use = serializers.ChoiceField(["bundled", "loaded"])
    as_of = serializers.DateField(allow_null=True)
    age_days = serializers.IntegerField(allow_null=True)
    bundled_version = serializers.CharField(help_text="Of genai-prices.")
    loaded = LoadedPriceListSerializer(allow_null=True)
    cache_rules_as_of = serializers.DateField()
    cache_rules_age_days = serializers.IntegerField()
    repriced_models = serializers.ListField(child=serializers.CharField(), required=False)


class PriceListView(ApiView):
    @describe_call("get_price_list", PriceListSerializer)
    def get(self, request: ApiRequest) -> Response:
        """How old the price list and the cache rules are."""
        return self.describe()

    @describe_call("load_price_list", PriceListSerializer, body=OpenApiTypes.OBJECT)
    def put(self, request: ApiRequest) -> Response:
        """Load a newer `data.json` of genai-prices. The calls that it affects are repriced."""
        access.require_admin(request.actor, "load a price list")
        content = request._request.read(MAX_BYTES + 1)
        return self.describe(
            repriced_models=repricing.load_list(actor=request.actor, content=content)
        )

    @describe_call("remove_price_list", PriceListSerializer)
    def delete(self, request: ApiRequest) -> Response:
        """Go back to the bundled list."""
        return self.describe(repriced_models=repricing.remove_list(actor=request.actor))

    def describe(self, **more: list[str]) -> Response:
        return Response(
            PriceListSerializer(price_lists.describe_price_list()._asdict() | more).data
        )
