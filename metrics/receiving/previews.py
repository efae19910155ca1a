"""Reading a file that was uploaded in the admin, and showing what it holds before it is loaded."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO
from uuid import uuid4

import msgspec
from django.db import transaction
from django.db.models import QuerySet

from metrics.events import bulk, duplicates
from metrics.events.calls import MERGED
from metrics.models import Upload, UploadPart
from metrics.receiving import inbox, reloads
from metrics.rollups import figures
from prefixledger.errors import BadInput
from prefixledger.providers.usage import ParsedEvents, parse_records
from prefixledger.providers.usage.date_order import AmbiguousDates
from prefixledger.providers.usage.event import SpanLink, UsageEvent, UsageTotals
from prefixledger.providers.usage.files import FilePart, check_size, read_parts
from prefixledger.providers.usage.parsing import MissingTime
from prefixledger.providers.usage.unpacking import MB
from registry import access, clock, validation
from registry.access import Actor
from registry.models import Prefix

MAX_BYTES = 256 * MB
MAX_LINES = 1_000_000
MAX_GROUPS = 50


class _HeldPart(msgspec.Struct):
    """A part of a file. Totals have their own list, so that they are decoded as totals."""

    calls: list[tuple[int, UsageEvent]]
    totals: list[tuple[int, UsageTotals]]
    rejected: list[tuple[int, str]]
    links: Sequence[SpanLink]


@transaction.atomic
def preview_upload(*, actor: Actor, file: BinaryIO, name: str, **options: Any) -> Upload:
    """Hold the file's token counts, and sum them up in `preview`. Nothing counts yet.

    The options are `time`, `prefix` and `date_order`. If the file turns out to need one, this
    raises a `BadInput` whose `field` names it.
    """
    access.require_person(actor)
    upload = validation.save_row(Upload(name=name, account=actor.account, **options))
    summary = _Summary()
    for records, rejected, skipped in _read_parts(file, upload):
        sources = ((line, record.decode()) for line, record in records)
        part = parse_records(sources, received=clock.now().timestamp())
        part.rejected.extend(rejected)
        _hold_part(upload, part)
        summary.add(actor, part)
        summary.counts["skipped"] += len(skipped)
    if not any(summary.counts.values()):
        raise BadInput("The file holds no calls.")
    upload.preview = summary.to_json()
    upload.save()
    return upload


def list_previews(actor: Actor) -> QuerySet[Upload]:
    return Upload.objects.filter(account=actor.user, preview__isnull=False)


def find_earlier_loads(actor: Actor, upload: Upload) -> list[Upload]:
    """Return the loads that a previewed file would double."""
    return reloads.find_earlier_loads(upload, digest_first_calls(actor, upload))


def digest_first_calls(actor: Actor, upload: Upload) -> list[int]:
    parts = (reloads.digest_calls(actor, upload, part.events) for part in read_held_parts(upload))
    return next(filter(None, parts), [])


def read_held_parts(upload: Upload) -> Iterator[ParsedEvents]:
    query = f"SELECT payload FROM {UploadPart._meta.db_table} WHERE id = %(id)s"
    for pk in upload.parts.order_by("pk").values_list("pk", flat=True):
        for (payload,) in bulk.fetch_rows(query, {"id": pk}):
            held = msgspec.msgpack.decode(payload, type=_HeldPart)
            yield ParsedEvents([*held.calls, *held.totals], held.rejected, held.links)


def _hold_part(upload: Upload, part: ParsedEvents) -> None:
    held = _HeldPart(
        calls=[(line, each) for line, each in part.events if not isinstance(each, UsageTotals)],
        totals=[(line, each) for line, each in part.events if isinstance(each, UsageTotals)],
        rejected=part.rejected,
        links=part.links,
    )
    row = (upload.pk, msgspec.msgpack.encode(held))
    bulk.copy_rows(UploadPart._meta.db_table, ("upload_id", "payload"), [row])


def _read_parts(file: BinaryIO, upload: Upload) -> Iterator[FilePart]:
    check_size(file, max_bytes=MAX_BYTES, max_lines=MAX_LINES)
    file.seek(0)
    time = upload.time.timestamp() if upload.time else None
    try:
        yield from read_parts(file, time=time, labels=upload.labels, date_order=upload.date_order)
    except MissingTime as error:
        raise BadInput(f"{error.field} has none, so say when its calls were made", "time") from None
    except AmbiguousDates as error:
        raise BadInput(f"on {error.field}, {error.message}, so choose one", "date_order") from None


class _Summary:
    def __init__(self) -> None:
        self.counts = Counter(accepted=0, totals=0, refused=0, skipped=0)
        self.refusals: list[tuple[int, str]] = []
        self.times: list[float] = []
        self.totals: Counter[str] = Counter()
        self.stored: Counter[str] = Counter()
        self.groups: defaultdict[tuple[int, str], Counter[str]] = defaultdict(Counter)

    def add(self, actor: Actor, part: ParsedEvents) -> None:
        checked = inbox.check_events(actor, part.events)
        with transaction.atomic():
            copies, _ = inbox.merge_spans(checked, part.links, uuid4())
            transaction.set_rollback(True)  # Merging remembers the spans, which it must not yet.
        calls = [call for call in duplicates.merge_duplicates(copies) if call.prefix_id > MERGED]
        refusals = sorted([*part.rejected, *checked.refusals])
        accepted = sum(not call.is_pass for call in calls)
        self.counts.update(accepted=accepted, totals=len(checked.totals), refused=len(refusals))
        self.refusals = (self.refusals + refusals)[: inbox.REFUSALS_KEPT]
        self.stored.update(reloads.count_stored(calls)._asdict())
        if times := [call.time for call in calls] + [row.time for row, _ in checked.totals]:
            self.times += min(times), max(times)
        for _, row in checked.totals:
            if row.reported:
                self.totals.update(read=row.read, input=row.input)
        for call in calls:
            sums = self.groups[call.prefix_id, call.model]
            sums["calls"] += call.batch_requests if call.extra else 1
            sums["input"] += call.input
            sums["output"] += call.output
            if call.reported:
                sums["read"] += call.read
                sums["reported"] += call.input

    def to_json(self) -> dict[str, Any]:
        largest = sorted(self.groups.items(), key=lambda group: -group[1]["input"])[:MAX_GROUPS]
        names = dict(
            Prefix.objects.filter(pk__in=[pk for (pk, _), _ in largest]).values_list("pk", "name")
        )
        return {
            **self.counts,
            "refusals": [{"line": line, "reason": reason} for line, reason in self.refusals],
            "first": min(self.times, default=None),
            "last": max(self.times, default=None),
            "totals_hit_rate": figures.divide(self.totals["read"], self.totals["input"]),
            "stored": self.stored,
            "groups": [
                {
                    **sums,
                    "prefix": names.get(prefix),
                    "model": model,
                    "hit_rate": figures.divide(sums["read"], sums["reported"]),
                }
                for (prefix, model), sums in largest
            ],
            "more_groups": len(self.groups) - len(largest),
        }
