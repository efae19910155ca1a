"""What became of usage after it was sent, and the mappings that place it."""

from uuid import UUID

from django.shortcuts import get_object_or_404
from rest_framework import serializers
from rest_framework.response import Response

from metrics.ingest import inbox, mappings, sources
from metrics.models import Batch, Mapping
from registry import access
from registry.api.base import ApiView, Input, Request
from registry.api.paging import RowPages
from registry.api.schema import call


class BatchState(serializers.Serializer):
    batch = serializers.UUIDField(source="id")
    status = serializers.ChoiceField(Batch.Status.values)
    received_at = serializers.DateTimeField()
    accepted = serializers.IntegerField()
    refused = serializers.IntegerField()


class BatchDetail(ApiView):
    open_to_agents = True

    @call("get_batch", BatchState)
    def get(self, request: Request, batch: UUID) -> Response:
        """The status is `done` once every figure includes the batch."""
        return Response(BatchState(get_object_or_404(inbox.batches(request.actor), pk=batch)).data)


class Feed(serializers.Serializer):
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


class Feeds(ApiView):
    pagination_class = RowPages

    @call("list_sources", Feed(many=True))
    def get(self, request: Request) -> Response:
        """The last week of each feed: all of them for an admin, otherwise one's own."""
        return self.page(sources.feeds(request.actor), Feed)


class MappingShape(Input):
    id = serializers.IntegerField(read_only=True)
    kind = serializers.ChoiceField(Mapping.Kind.values)
    value = serializers.CharField()
    prefix = serializers.CharField()


class Mappings(ApiView):
    @call("list_mappings", MappingShape(many=True))
    def get(self, request: Request) -> Response:
        rows = Mapping.objects.filter(prefix__in=access.prefixes(request.actor))
        return self.page(rows.select_related("prefix"), MappingShape)

    @call("set_mapping", MappingShape, body=MappingShape, status=201)
    def post(self, request: Request) -> Response:
        """Give a prefix to a caller's or key's traffic that names none, past traffic included."""
        access.require_admin(request.actor, "map traffic to a prefix")
        body = self.body(MappingShape)
        body["prefix"] = access.get_prefix(request.actor, body["prefix"])
        return Response(MappingShape(mappings.set_mapping(actor=request.actor, **body)).data, 201)


class MappingDetail(ApiView):
    @call("remove_mapping", None, status=204)
    def delete(self, request: Request, pk: int) -> Response:
        rows = Mapping.objects.filter(prefix__in=access.prefixes(request.actor))
        mappings.remove_mapping(actor=request.actor, mapping=get_object_or_404(rows, pk=pk))
        return Response(status=204)
