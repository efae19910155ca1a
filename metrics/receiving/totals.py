"""Storing rows of totals, so that no size, cause or verdict ever reads them."""

from collections.abc import Iterable
from datetime import UTC, datetime

from metrics.events.calls import BATCH_WORD, Call
from metrics.models import Batch, Bucket
from prefixledger.providers.usage.event import MAX_COUNT, UsageTotals
from prefixledger.providers.usage.parsing import MAX_CALL_INPUT

MAX_BATCH_REQUESTS = 1_000_000


def counts_as_calls(row: UsageTotals) -> bool:
    """Check whether a row is a finished batch that no event repeats, and has a real size."""
    most = min(MAX_COUNT, (row.requests or MAX_BATCH_REQUESTS) * MAX_CALL_INPUT)
    fits = max(row.uncached + row.read + row.written, row.output) <= most
    return row.only_record and fits and (row.requests or 0) <= MAX_BATCH_REQUESTS


def mark_as_batch(call: Call, row: UsageTotals) -> Call:
    """A batch that does not give its number of requests counts as one."""
    call.extra, call.conversation = True, None
    call.media = f"{call.media} {BATCH_WORD}{row.requests or 1}".lstrip()
    return call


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
