"""Loading a usage file that was uploaded in the admin."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import BinaryIO

from django.db import transaction

from metrics.receiving import inbox
from prefixledger.errors import BadInput
from prefixledger.providers.usage import parse_records
from prefixledger.providers.usage.date_order import AmbiguousDates
from prefixledger.providers.usage.files import check_size, read_parts
from prefixledger.providers.usage.parsing import MissingTime
from prefixledger.providers.usage.unpacking import MB
from registry import access, clock
from registry.access import Actor

MAX_BYTES = 256 * MB
MAX_LINES = 1_000_000


@dataclass
class UploadResult:
    accepted: int = 0
    totals: int = 0
    refused: int = 0
    skipped: int = 0
    refusals: list[dict[str, object]] = field(default_factory=list)
    """The first few, as {line, reason}."""


@transaction.atomic
def load_upload(
    *,
    actor: Actor,
    file: BinaryIO,
    time: datetime | None = None,
    prefix: str = "",
    date_order: str = "",
) -> UploadResult:
    """Store the file's valid lines. `time` and `prefix` apply to calls that have none.

    Nothing is stored if this raises `BadInput`, whose `field` names any argument that it needs.
    """
    access.require_person(actor)
    result = UploadResult()
    check_size(file, max_bytes=MAX_BYTES, max_lines=MAX_LINES)
    file.seek(0)
    labels = {"prefix": prefix} if prefix else {}
    parts = read_parts(
        file, time=time.timestamp() if time else None, labels=labels, date_order=date_order
    )
    try:
        for records, rejected, skipped in parts:
            result.skipped += len(skipped)
            sources = ((line, record.decode()) for line, record in records)
            parsed = parse_records(sources, received=clock.now().timestamp())
            batch = inbox.accept_batch(
                actor=actor,
                events=parsed.events,
                rejected=rejected + parsed.rejected,
                links=parsed.links,
                source="upload",
            )
            result.accepted += batch.accepted
            result.totals += batch.totals
            result.refused += batch.refused
            result.refusals = (result.refusals + batch.refusals)[: inbox.REFUSALS_KEPT]
    except MissingTime as error:
        raise BadInput(f"{error.field} has none, so say when its calls were made", "time") from None
    except AmbiguousDates as error:
        raise BadInput(f"on {error.field}, {error.message}, so choose one", "date_order") from None
    if not (result.accepted or result.refused or result.skipped):
        raise BadInput("The file holds no calls.")
    return result
