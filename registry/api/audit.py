"""The audit log, and its export."""

from django.http import StreamingHttpResponse
from rest_framework import serializers
from rest_framework.response import Response

from registry import audit, spreadsheet
from registry.api.base import ApiRequest, ApiView, TextField
from registry.api.schema import describe_call
from registry.models import AuditEntry


class AuditSerializer(serializers.ModelSerializer):
    prefix = serializers.CharField(allow_null=True)
    fragment = serializers.CharField(allow_null=True)

    class Meta:
        model = AuditEntry
        fields = audit.COLUMNS


class AuditQuerySerializer(serializers.Serializer):
    prefix = TextField(required=False)
    actor = TextField(source="by", required=False)
    action = TextField(required=False, help_text="Such as `release` or `change.approved`.")
    to = serializers.DateTimeField(source="end", required=False)

    def get_fields(self) -> dict[str, serializers.Field]:
        start = serializers.DateTimeField(source="start", required=False)
        return {"from": start, **super().get_fields()}


class AuditListView(ApiView):
    @describe_call("list_audit_entries", AuditSerializer(many=True), query=AuditQuerySerializer)
    def get(self, request: ApiRequest) -> Response:
        entries = audit.list_entries(request.actor, **self.parse_query(AuditQuerySerializer))
        return self.paginate(entries, AuditSerializer)


class AuditExportView(ApiView):
    @describe_call("export_audit_entries", str, query=AuditQuerySerializer, media="text/csv")
    def get(self, request: ApiRequest) -> StreamingHttpResponse:
        entries = audit.list_entries(request.actor, **self.parse_query(AuditQuerySerializer))
        return spreadsheet.stream_csv("audit.csv", audit.export_rows(entries))
