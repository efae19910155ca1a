"""Every release, with the watch's verdict."""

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
        return load_release_details(
            Release.objects.filter(prefix__in=access.list_prefixes(request.actor))
        )


def load_release_details(rows: QuerySet[Release]) -> QuerySet[Release]:
    """With all that a table of releases shows."""
    rows = rows.select_related("prefix", "environment", "version", "previous__version")
    return rows.defer("version__stored", "previous__version__stored").prefetch_related("verdict")
