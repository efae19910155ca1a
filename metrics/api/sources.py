"""What became of usage after it was sent, and the mappings that place it."""

from uuid import UUID

from django.shortcuts import get_object_or_404
from rest_framework import serializers
from rest_framework.response import Response

from metrics.events import mappings
from metrics.models import Batch, Mapping
from metrics.receiving import inbox, sources
from registry import access
from registry.api.base import ApiRequest, ApiView, BodySerializer
from registry.api.pagination import OffsetPagination
from registry.api.schema import describe_call


class BatchSerializer(serializers.Serializer):
    batch = serializers.UUIDField(source="id")
    status = serializers.ChoiceField(Batch.Status.values)
    received_at = serializers.DateTimeField()
    accepted = serializers.IntegerField()
    refused = serializers.IntegerField()


class BatchDetailView(ApiView):
    open_to_agents = True

    @describe_call("get_batch", BatchSerializer)
    def get(self, request: ApiRequest, batch: UUID) -> Response:
        """The status is `done` once every figure includes the batch."""
        return Response(
            BatchSerializer(get_object_or_404(inbox.list_batches(request.actor), pk=batch)).data
        )


class FeedSerializer(serializers.Serializer):
    source = serializers.CharField()  # type: ignore[assignment]
    sender = serializers.CharField(allow_null=True)
    batches = serializers.IntegerField()
    events = serializers.IntegerField()
    refused = serializers.IntegerField()
    set_aside = serializers.IntegerField()
    last_batch_at = serializers.DateTimeField()
    last_event_at = serializers.DateTimeField(allow_null=True)
    lag_seconds = serializers.FloatField()
    silent = serializers.BooleanField()


class FeedListView(ApiView):
    pagination_class = OffsetPagination

    @describe_call("list_sources", FeedSerializer(many=True))
    def get(self, request: ApiRequest) -> Response:
        """The last week of each feed: all of them for an admin, otherwise one's own."""
        return self.page(sources.list_feeds(request.actor), FeedSerializer)


class MappingSerializer(BodySerializer):
    id = serializers.IntegerField(read_only=True)
    kind = serializers.ChoiceField(Mapping.Kind.values)
    value = serializers.CharField()
    prefix = serializers.CharField()


class MappingListView(ApiView):
    @describe_call("list_mappings", MappingSerializer(many=True))
    def get(self, request: ApiRequest) -> Response:
        rows = Mapping.objects.filter(prefix__in=access.list_prefixes(request.actor))
        return self.page(rows.select_related("prefix"), MappingSerializer)

    @describe_call("set_mapping", MappingSerializer, body=MappingSerializer, status=201)
    def post(self, request: ApiRequest) -> Response:
        """Give a prefix to a caller's or key's traffic that names none, past traffic included."""
        access.require_admin(request.actor, "map traffic to a prefix")
        body = self.body(MappingSerializer)
        body["prefix"] = access.get_prefix(request.actor, body["prefix"])
        return Response(
            MappingSerializer(mappings.set_mapping(actor=request.actor, **body)).data, 201
        )


class MappingDetailView(ApiView):
    @describe_call("remove_mapping", None, status=204)
    def delete(self, request: ApiRequest, pk: int) -> Response:
        rows = Mapping.objects.filter(prefix__in=access.list_prefixes(request.actor))
        mappings.remove_mapping(actor=request.actor, mapping=get_object_or_404(rows, pk=pk))
        return Response(status=204)
