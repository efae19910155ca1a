"""Every release, with the watch's verdict."""

from typing import Any

from django.db.models import QuerySet

from registry import access
from registry.admin.listing import Listing, by, listing
from registry.models import Release


@listing(Release, "releases")
class Releases(Listing):
    search_fields = ["reason", "prefix__name", "actor"]
    list_filter = [by("prefix", "prefix__name"), by("environment", "environment__name"), by("kind")]
    dated = True
    columns = {
        "time": "created_at",
        "prefix": "prefix__name",
        "release": "number",
        "environment": "environment__name",
        "version": "version__number",
        "version_id": "version__digest",
        "kind": "kind",
        "canary": "canary",
        "by": "actor",
        "reason": "reason",
        "override": "override",
    }

    def get_queryset(self, request: Any) -> QuerySet[Release]:
        return described(Release.objects.filter(prefix__in=access.prefixes(request.actor)))


def described(rows: QuerySet[Release]) -> QuerySet[Release]:
    """With all that a table of releases shows."""
    rows = rows.select_related("prefix", "environment", "version", "previous__version")
    return rows.defer("version__stored", "previous__version__stored").prefetch_related("verdict")
