"""The append-only record of every write."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from django.db import connection
from django.db.models import Q, QuerySet

from prefixledger.documents.json_values import dump_comparable
from registry import access
from registry.access import Actor
from registry.models import AuditEntry, Owned

CHANNEL = "prefixledger"
COLUMNS = ["id", "created_at", "actor", "token", "action", "prefix", "fragment", "summary", "data"]


def record_entry(
    actor: Actor, action: str, summary: str, subject: Owned | None = None, /, **data: Any
) -> AuditEntry:
    """Call inside the write's transaction. `summary` continues a sentence that the actor starts.

    On commit, every web process hears of it and forgets the fetches that it remembered: those of
    `subject`, or all of them if there is none. So a write that reaches further must name none.
    """
    entry = AuditEntry.objects.create(
        actor=actor.name,
        token=actor.token.hint if actor.token else "",
        action=action,
        summary=summary,
        data=data,
        **({subject.kind: subject} if subject else {}),
    )
    with connection.cursor() as cursor:
        cursor.execute(f"NOTIFY {CHANNEL}, %s", [get_topic(subject) if subject else ""])
    return entry


def get_topic(subject: Owned) -> str:
    return f"{subject.kind} {subject.pk}"


def list_entries(
    actor: Actor,
    *,
    prefix: str = "",
    by: str = "",
    action: str = "",
    start: datetime | None = None,
    end: datetime | None = None,
) -> QuerySet[AuditEntry]:
    """What `actor` may read, newest first. `action` may be a first part, such as `change`."""
    rows = AuditEntry.objects.select_related("prefix", "fragment")
    if not actor.is_admin:
        rows = rows.filter(
            Q(prefix__in=access.list_prefixes(actor)) | Q(fragment__in=access.list_fragments(actor))
        )
    filters = {
        "prefix__name": prefix,
        "actor": by,
        "action__startswith": action,
        "created_at__gte": start,
        "created_at__lt": end,
    }
    return rows.filter(**{lookup: value for lookup, value in filters.items() if value})


def export_rows(rows: QuerySet[AuditEntry]) -> Iterator[list[Any]]:
    """A header and a row an entry, for `spreadsheet.download`."""
    yield COLUMNS
    columns = [f"{name}__name" if name in ("prefix", "fragment") else name for name in COLUMNS]
    for pk, time, *cells, data in rows.values_list(*columns).iterator():
        yield [pk, time.isoformat(), *cells, dump_comparable(data)]
