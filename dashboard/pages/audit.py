"""The audit log."""

from collections.abc import Iterable
from typing import Any

from django.db.models import QuerySet

from dashboard.components.lists import ListAdmin, filter_by, register_list
from registry import audit
from registry.models import AuditEntry


@register_list(AuditEntry, "audit")
class AuditEntryAdmin(ListAdmin):
    title = "Audit log"
    search_fields = ["summary", "actor"]
    list_filter = [filter_by("prefix", "prefix__name"), filter_by("actor"), filter_by("action")]
    filter_by_date = True
    csv_columns = {name: name for name in audit.COLUMNS}

    def get_queryset(self, request: Any) -> QuerySet[AuditEntry]:
        return audit.list_entries(request.actor)

    def get_csv_rows(self, rows: QuerySet[AuditEntry]) -> Iterable[Iterable[object]]:
        return audit.export_rows(rows)
