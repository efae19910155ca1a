"""The list of releases, each with its verdict."""

from typing import Any

from django.db.models import QuerySet

from dashboard.components.lists import ListAdmin, filter_by, register_list
from registry import access
from registry.models import Release


@register_list(Release, "releases")
class ReleaseAdmin(ListAdmin):
    search_fields = ["reason", "prefix__name", "actor"]
    list_filter = [
        filter_by("prefix", "prefix__name"),
        filter_by("environment", "environment__name"),
        filter_by("kind"),
    ]
    filter_by_date = True
    csv_columns = {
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
        prefixes = access.list_prefixes(request.actor)
        return load_release_details(Release.objects.filter(prefix__in=prefixes))


def load_release_details(rows: QuerySet[Release]) -> QuerySet[Release]:
    """Load the related rows that a table of releases shows."""
    rows = rows.select_related("prefix", "environment", "version", "previous__version")
    return rows.defer("version__stored", "previous__version__stored").prefetch_related("verdict")
