"""The status of batches and feeds, and the mappings that attribute usage to a prefix."""

from uuid import UUID

from django.shortcuts import get_object_or_404
from rest_framework import serializers
from rest_framework.permissions import IsAuthenticated
from rest_framework.response import Response

from metrics.events import mapping_names, mappings
from metrics.models import Batch, Mapping
from metrics.receiving import inbox, sources
from registry import access
from registry.api.base import ApiRequest, ApiView, ApiViewSet, BodySerializer
from registry.api.pagination import OffsetPagination
from registry.api.schema import describe_call


class BatchSerializer(serializers.Serializer):
    batch = serializers.UUIDField(source="id")
    status = serializers.ChoiceField(Batch.Status.values)
    voided = serializers.BooleanField()
    received_at = serializers.DateTimeField()
    accepted = serializers.IntegerField()
    refused = serializers.IntegerField()


class BatchDetailView(ApiView):
    permission_classes = [IsAuthenticated]

    @describe_call("get_batch", BatchSerializer)
    def get(self, request: ApiRequest, batch: UUID) -> Response:
        """The status is `done` once every figure includes the batch, or leaves out a voided one."""
        found = get_object_or_404(inbox.list_batches(request.actor), pk=batch)
        return Response(BatchSerializer(found).data)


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
        return self.paginate(sources.list_feeds(request.actor), FeedSerializer)


class MappingSerializer(BodySerializer):
    id = serializers.IntegerField(read_only=True)
    kind = serializers.ChoiceField(Mapping.Kind.values)
    value = serializers.CharField()
    prefix = serializers.CharField()


class SavedMappingSerializer(MappingSerializer):
    matched_calls = serializers.IntegerField(help_text="The stored calls that it gives a prefix.")
    matched_buckets = serializers.IntegerField(help_text="The same for rows of totals.")
    suggestions = serializers.ListField(
        child=serializers.CharField(), help_text="If nothing matched, the closest names seen."
    )
    message = serializers.CharField()


class SeenNameSerializer(serializers.Serializer):
    kind = serializers.ChoiceField(Mapping.Kind.values)
    value = serializers.CharField()
    calls = serializers.IntegerField(allow_null=True, help_text="Null for a key, or for totals.")


class SeenNameListView(ApiView):
    pagination_class = OffsetPagination

    @describe_call("list_unmapped_names", SeenNameSerializer(many=True))
    def get(self, request: ApiRequest) -> Response:
        """The callers and keys of usage that has no prefix, the one with the most calls first."""
        return self.paginate(mapping_names.list_seen_names(request.actor), SeenNameSerializer)


class MappingViewSet(ApiViewSet):
    @describe_call("list_mappings", MappingSerializer(many=True))
    def list(self, request: ApiRequest) -> Response:
        rows = Mapping.objects.filter(prefix__in=access.list_prefixes(request.actor))
        return self.paginate(rows.select_related("prefix"), MappingSerializer)

    @describe_call("set_mapping", SavedMappingSerializer, body=MappingSerializer, status=201)
    def create(self, request: ApiRequest) -> Response:
        """Give a prefix to a caller's or key's traffic that names none, past traffic included."""
        access.require_admin(request.actor, "map traffic to a prefix")
        body = self.parse_body(MappingSerializer)
        body["prefix"] = access.get_prefix(request.actor, body["prefix"])
        mapping = mappings.set_mapping(actor=request.actor, **body)
        matches = mapping_names.count_matches(request.actor, mapping)
        return Response(MappingSerializer(mapping).data | matches._asdict(), 201)

    @describe_call("remove_mapping", None, status=204)
    def destroy(self, request: ApiRequest, id: int) -> Response:
        rows = Mapping.objects.filter(prefix__in=access.list_prefixes(request.actor))
        mappings.remove_mapping(actor=request.actor, mapping=get_object_or_404(rows, pk=id))
        return Response(status=204)
