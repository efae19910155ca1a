"""Storing rows of totals. They become buckets, which no size, cause or verdict ever reads."""

from collections.abc import Iterable
from datetime import UTC, datetime

from metrics.events.calls import Call
from metrics.models import Batch, Bucket
from prefixledger.providers.usage.event import UsageTotals


def store_totals(batch: Batch, rows: Iterable[tuple[UsageTotals, Call]]) -> None:
    """Store each row, which comes with the ids and the caller that were resolved for it."""
    buckets = (
        Bucket(
            batch=batch,
            digest=call.digest,
            export=row.export,
            prefix_id=call.prefix_id or None,
            start=datetime.fromtimestamp(row.time, UTC),
            end=datetime.fromtimestamp(row.end, UTC),
            provider=row.provider,
            caller=call.caller,
            key=row.key,
            workspace=row.workspace,
            model=row.model,
            tariff=row.tariff,
            reported=row.reported,
            requests=row.requests,
            min_input=row.min_input,
            media=row.media,
            uncached=row.uncached,
            read=row.read,
            written=row.written,
            written_long=row.written_long,
            output=row.output,
        )
        for row, call in rows
    )
    Bucket.objects.bulk_create(buckets, batch_size=1000)
