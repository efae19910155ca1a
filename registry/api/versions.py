"""Saving, listing and blaming versions."""

from typing import Any

import msgspec
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers
from rest_framework.response import Response

from registry import access, blame, prefixes, versions
from registry.access import Action
from registry.api.base import ApiView, Input, Request, Text, find
from registry.api.paging import RowPages
from registry.api.schema import call
from registry.models import Version


@extend_schema_field(OpenApiTypes.OBJECT)
class DocumentField(serializers.Field):
    """It leaves as the very bytes that its version's id is a digest of."""

    def to_internal_value(self, data: Any) -> Any:
        return data

    def to_representation(self, stored: str) -> msgspec.Raw:
        return msgspec.Raw(stored)


def version_id(name: str, **options: Any) -> serializers.CharField:
    """A related version, by its public id."""
    return serializers.CharField(source=f"{name}.digest", **options)


class ListedVersion(serializers.ModelSerializer):
    id = serializers.CharField(source="digest")
    prefix = serializers.CharField()
    author = serializers.CharField()
    parent = version_id("parent", allow_null=True)  # type: ignore[assignment]
    base = version_id("base", allow_null=True)

    class Meta:
        model = Version
        fields = ["id", "prefix", "number", "author", "message", "parent", "base", "created_at"]
        fields += ["original_author", "original_date"]


class FullVersion(ListedVersion):
    document = DocumentField(source="stored")

    class Meta(ListedVersion.Meta):
        fields = [*ListedVersion.Meta.fields, "document"]


class NewVersion(Input):
    document = DocumentField()
    message = Text()
    base = Text(required=False, help_text="The id of the version that was edited.")
    author = Text(source="original_author", required=False, help_text="For imported history.")
    authored_at = serializers.DateTimeField(source="original_date", required=False)


class Versions(ApiView):
    @call("list_versions", ListedVersion(many=True))
    def get(self, request: Request, name: str) -> Response:
        return self.page(versions.listed(access.get_prefix(request.actor, name)), ListedVersion)

    @call("save_version", FullVersion, body=NewVersion, status=(200, 201))
    def post(self, request: Request, name: str) -> Response:
        """Answers 200 with the existing version if the prefix already has this content."""
        prefix = access.get_prefix(request.actor, name, Action.EDIT)
        given = self.body(NewVersion)
        given["base"] = find(prefix.versions.all(), "base", digest=given.get("base"))
        version, created = versions.save(actor=request.actor, prefix=prefix, **given)
        return Response(FullVersion(version).data, 201 if created else 200)


class BlamedLine(serializers.Serializer):
    part = serializers.CharField()
    name = serializers.CharField()
    line = serializers.IntegerField(source="number")
    text = serializers.CharField()
    version = version_id("version")
    number = serializers.IntegerField(source="version.number")
    author = serializers.CharField(source="version.byline")
    message = serializers.CharField(source="version.message")
    reason = serializers.CharField()


class Blame(ApiView):
    pagination_class = RowPages

    @call("blame", BlamedLine(many=True))
    def get(self, request: Request, name: str, environment: str) -> Response:
        prefix = access.get_prefix(request.actor, name)
        return self.page(blame.blame(prefixes.get_environment(prefix, environment)), BlamedLine)
