"""The audit log, and its export."""

from django.http import StreamingHttpResponse
from drf_spectacular.types import OpenApiTypes
from rest_framework import serializers
from rest_framework.response import Response

from registry import audit, spreadsheet
from registry.api.base import ApiView, Request, Text
from registry.api.schema import call
from registry.models import AuditEntry


class AuditRecord(serializers.ModelSerializer):
    prefix = serializers.CharField(allow_null=True)
    fragment = serializers.CharField(allow_null=True)

    class Meta:
        model = AuditEntry
        fields = audit.COLUMNS


class AuditQuery(serializers.Serializer):
    prefix = Text(required=False)
    actor = Text(source="by", required=False)
    action = Text(required=False, help_text="Such as `release` or `change.approved`.")
    to = serializers.DateTimeField(source="end", required=False)

    def get_fields(self) -> dict[str, serializers.Field]:
        start = serializers.DateTimeField(source="start", required=False)
        return {"from": start, **super().get_fields()}


class AuditLog(ApiView):
    @call("list_audit_entries", AuditRecord(many=True), query=AuditQuery)
    def get(self, request: Request) -> Response:
        return self.page(audit.entries(request.actor, **self.query(AuditQuery)), AuditRecord)


class AuditExport(ApiView):
    @call("export_audit_entries", OpenApiTypes.STR, query=AuditQuery, media="text/csv")
    def get(self, request: Request) -> StreamingHttpResponse:
        entries = audit.entries(request.actor, **self.query(AuditQuery))
        return spreadsheet.download("audit.csv", audit.table(entries))
