"""Saving, listing and blaming versions."""

from typing import Any

import msgspec
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers
from rest_framework.response import Response

from registry import access
from registry.access import Action
from registry.api.base import ApiRequest, ApiView, BodySerializer, TextField, find_row
from registry.api.pagination import OffsetPagination
from registry.api.schema import describe_call
from registry.models import Version
from registry.prompts import blame, prefixes, versions


@extend_schema_field(OpenApiTypes.OBJECT)
class DocumentField(serializers.Field):
    """Outputs the stored bytes unchanged, because the version's id is their digest."""

    def to_internal_value(self, data: Any) -> Any:
        return data

    def to_representation(self, stored: str) -> msgspec.Raw:
        return msgspec.Raw(stored)


def make_id_field(name: str, **options: Any) -> serializers.CharField:
    """Make a field that shows a related version as its public id."""
    return serializers.CharField(source=f"{name}.digest", **options)


class VersionSummarySerializer(serializers.ModelSerializer):
    id = serializers.CharField(source="digest")
    prefix = serializers.CharField()
    author = serializers.CharField()
    parent = make_id_field("parent", allow_null=True)  # type: ignore[assignment]
    base = make_id_field("base", allow_null=True)

    class Meta:
        model = Version
        fields = ["id", "prefix", "number", "author", "message", "parent", "base", "created_at"]
        fields += ["original_author", "original_date"]


class VersionSerializer(VersionSummarySerializer):
    document = DocumentField(source="stored")

    class Meta(VersionSummarySerializer.Meta):
        fields = [*VersionSummarySerializer.Meta.fields, "document"]


class NewVersionSerializer(BodySerializer):
    document = DocumentField()
    message = TextField()
    base = TextField(required=False, help_text="The id of the version that was edited.")
    author = TextField(source="original_author", required=False, help_text="For imported history.")
    authored_at = serializers.DateTimeField(source="original_date", required=False)


class VersionListView(ApiView):
    @describe_call("list_versions", VersionSummarySerializer(many=True))
    def get(self, request: ApiRequest, name: str) -> Response:
        prefix = access.get_prefix(request.actor, name)
        return self.paginate(versions.list_versions(prefix), VersionSummarySerializer)

    @describe_call("save_version", VersionSerializer, body=NewVersionSerializer, status=(200, 201))
    def post(self, request: ApiRequest, name: str) -> Response:
        """Answers 200 with the existing version if the prefix already has this content."""
        prefix = access.get_prefix(request.actor, name, Action.EDIT)
        data = self.parse_body(NewVersionSerializer)
        data["base"] = find_row(prefix.versions.all(), "base", digest=data.get("base"))
        version, created = versions.save_version(actor=request.actor, prefix=prefix, **data)
        return Response(VersionSerializer(version).data, 201 if created else 200)


class BlameLineSerializer(serializers.Serializer):
    part = serializers.CharField()
    name = serializers.CharField()
    line = serializers.IntegerField(source="number")
    text = serializers.CharField()
    version = make_id_field("version")
    number = serializers.IntegerField(source="version.number")
    author = serializers.CharField(source="version.byline")
    message = serializers.CharField(source="version.message")
    reason = serializers.CharField()


class BlameView(ApiView):
    pagination_class = OffsetPagination

    @describe_call("blame", BlameLineSerializer(many=True))
    def get(self, request: ApiRequest, name: str, environment: str) -> Response:
        prefix = access.get_prefix(request.actor, name)
        lines = blame.blame_lines(prefixes.get_environment(prefix, environment))
        return self.paginate(lines, BlameLineSerializer)
