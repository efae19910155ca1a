"""Voiding and restoring usage. Each view serves both `/void` and `/restore`."""

from typing import Any
from uuid import UUID

from django.shortcuts import get_object_or_404
from rest_framework import serializers
from rest_framework.response import Response

from metrics.api.figures import UtcDateTimeField
from metrics.api.sources import BatchSerializer
from metrics.models import Batch
from metrics.receiving import inbox, uploads, voiding
from registry.accounts import tokens
from registry.api.base import ApiRequest, ApiView, BodySerializer, TextField
from registry.api.pagination import OffsetPagination
from registry.api.schema import describe_call


class VoidReasonSerializer(BodySerializer):
    reason = TextField()


class VoidPeriodSerializer(VoidReasonSerializer):
    def get_fields(self) -> dict[str, Any]:
        period = {"from": UtcDateTimeField(), "to": UtcDateTimeField(help_text="Not included.")}
        return super().get_fields() | period


class PeriodResultSerializer(serializers.Serializer):
    batches = serializers.IntegerField(help_text="How many were voided or restored.")
    refused = serializers.IntegerField(help_text="Sealed, or they would double an upload.")


class UploadSerializer(serializers.Serializer):
    id = serializers.UUIDField()
    name = serializers.CharField()
    sender = serializers.CharField(source="account.username")
    created_at = serializers.DateTimeField()
    status = serializers.ChoiceField(Batch.Status.values)
    voided = serializers.BooleanField(help_text="Whether all its batches are voided.")
    accepted = serializers.IntegerField()
    refused = serializers.IntegerField()


class UploadListView(ApiView):
    pagination_class = OffsetPagination

    @describe_call("list_uploads", UploadSerializer(many=True))
    def get(self, request: ApiRequest) -> Response:
        """The files that were loaded, newest first: all for an admin, otherwise one's own."""
        return self.paginate(uploads.list_uploads(request.actor), UploadSerializer)


class VoidBatchView(ApiView):
    @describe_call(None, BatchSerializer, body=VoidReasonSerializer)
    def post(self, request: ApiRequest, batch: UUID, voided: bool) -> Response:
        """Void or restore a batch. Its status is `done` again once every figure reflects that."""
        actor, rows = request.actor, inbox.list_batches(request.actor)
        found = get_object_or_404(rows, pk=batch)
        body = self.parse_body(VoidReasonSerializer)
        voiding.set_batch_voided(actor=actor, batch=found, voided=voided, **body)
        return Response(BatchSerializer(rows.get(pk=batch)).data)


class VoidUploadView(ApiView):
    @describe_call(None, UploadSerializer, body=VoidReasonSerializer)
    def post(self, request: ApiRequest, upload: UUID, voided: bool) -> Response:
        """Void or restore every batch of a file."""
        actor, rows = request.actor, uploads.list_uploads(request.actor)
        found = get_object_or_404(rows, pk=upload)
        body = self.parse_body(VoidReasonSerializer)
        voiding.set_upload_voided(actor=actor, upload=found, voided=voided, **body)
        return Response(UploadSerializer(rows.get(pk=upload)).data)


class VoidPeriodView(ApiView):
    @describe_call(None, PeriodResultSerializer, body=VoidPeriodSerializer)
    def post(self, request: ApiRequest, id: int, voided: bool) -> Response:
        """Void or restore every batch that a token sent in a period."""
        token = tokens.get_token(request.actor, id)
        body = self.parse_body(VoidPeriodSerializer)
        result = voiding.set_period_voided(
            actor=request.actor,
            token=token,
            start=body["from"],
            end=body["to"],
            voided=voided,
            reason=body["reason"],
        )
        return Response(result._asdict())
