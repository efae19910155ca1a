from collections.abc import Iterable
from typing import Any

from django.db.models import QuerySet

from registry import audit
from registry.admin.listing import Listing, by, listing
from registry.models import AuditEntry


@listing(AuditEntry, "audit")
class AuditLog(Listing):
    search_fields = ["summary", "actor"]
    list_filter = [by("prefix", "prefix__name"), by("actor"), by("action")]
    dated = True
    columns = {name: name for name in audit.COLUMNS}

    def get_queryset(self, request: Any) -> QuerySet[AuditEntry]:
        return audit.entries(request.actor)

    def context(self, request: Any, rows: Any) -> dict[str, Any]:
        return {"title": "Audit log"}

    def table(self, rows: QuerySet[AuditEntry]) -> Iterable[Iterable[object]]:
        return audit.table(rows)
