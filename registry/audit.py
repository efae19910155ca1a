"""The audit log, an append-only record of every write."""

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
TEAMS_TOPIC = "teams"
# What a write with no subject announces, by its action's family. Other families affect no fetch.
ACCESS_TOPICS = {"token": "token {token}", "user": "user {user}", "team": TEAMS_TOPIC}
COLUMNS = ["id", "created_at", "actor", "token", "action", "prefix", "fragment", "summary", "data"]


def record_entry(
    actor: Actor, action: str, summary: str, subject: Owned | None = None, /, **data: Any
) -> AuditEntry:
    """Record a write, inside its transaction. `summary` follows the actor's name in a sentence.

    On commit, every web process drops its cached fetches of `subject`. So a write to several
    prefixes needs an entry for each. `ACCESS_TOPICS` covers the writes that change who may fetch.
    """
    entry = AuditEntry.objects.create(
        actor=actor.name,
        token=actor.token.hint if actor.token else "",
        action=action,
        summary=summary,
        data=data,
        **({subject.kind: subject} if subject else {}),
    )
    family = action.partition(".")[0]
    if topic := get_topic(subject) if subject else ACCESS_TOPICS.get(family, "").format(**data):
        with connection.cursor() as cursor:
            cursor.execute(f"NOTIFY {CHANNEL}, %s", [topic])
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
    """List what `actor` may read, newest first. `action` may be a family, such as `change`."""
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
    """Yield a header and then one row for each entry, for `spreadsheet.stream_csv`."""
    yield COLUMNS
    columns = [f"{name}__name" if name in ("prefix", "fragment") else name for name in COLUMNS]
    for pk, time, *cells, data in rows.values_list(*columns).iterator():
        yield [pk, time.isoformat(), *cells, dump_comparable(data)]
