"""Noticing that a file was loaded before, with a time or labels that would double its calls.

A file is recognized by its calls and not by its bytes, so it may have been renamed, gzipped, saved
again or added to in between.
"""

from collections import defaultdict
from collections.abc import Collection
from datetime import UTC, datetime
from math import inf
from typing import NamedTuple

from django.db.models import Exists, OuterRef, Q, QuerySet

from metrics.events import queries
from metrics.events.calls import UNATTRIBUTED, Call, digest_text
from metrics.models import Batch, Upload
from metrics.periods import DAY
from metrics.receiving import inbox
from prefixledger.providers.usage import UsageEvent
from prefixledger.providers.usage.event import UsageTotals
from registry.access import Actor

SAMPLE_SIZE = 50

_COUNTS = Q(Exists(Batch.objects.filter(upload=OuterRef("pk"), voided=False, accepted__gt=0)))


class StoredCounts(NamedTuple):
    known: int
    elsewhere: int
    """Those that are stored only under another prefix, and so would count twice."""


def count_stored(calls: Collection[Call]) -> StoredCounts:
    """Count the calls that are already among the events."""
    prefixes = defaultdict(set)
    for event in queries.load_by_digest(call.digest for call in calls):
        prefixes[event.digest, event.input].add(event.named_prefix_id)
    known = [(c, prefixes[c.digest, c.input]) for c in calls if (c.digest, c.input) in prefixes]
    elsewhere = sum(
        any(named) and call.named_prefix_id not in {UNATTRIBUTED, *named} for call, named in known
    )
    # While a void is queued, the events may be those that it is about to remove.
    if known and Batch.objects.filter(Batch.WAITING, voided=True).exists():
        elsewhere = 0
    return StoredCounts(sum(not call.is_pass for call, _ in known), elsewhere)


def digest_calls(actor: Actor, upload: Upload, events: list[tuple[int, UsageEvent]]) -> list[int]:
    """Return a digest of each acceptable call, which leaves out what the upload's options set."""
    refused = dict(inbox.check_events(actor, events).refusals)
    given = upload.time.timestamp() if upload.time else inf
    digests: dict[int, None] = {}
    for e in (event for line, event in events if line not in refused):
        time = None if abs(e.time - given) < 0.001 else _blur_date_order(e.time)
        own_id = None if (e.id or "").startswith("row-") else e.id
        labels = (e.model, e.tariff, e.caller, e.key, e.conversation, e.task)
        counts = (isinstance(e, UsageTotals), e.uncached, e.read, e.written, e.output)
        facts = (own_id, time, labels, counts)
        digests[digest_text(repr(facts))] = None
    return list(digests)


def _blur_date_order(time: float) -> tuple[float, ...]:
    """Return the same for 1 August as for 8 January."""
    day = datetime.fromtimestamp(time, UTC)
    return day.year, *sorted((day.month, day.day)), time % DAY


def find_earlier_loads(upload: Upload, digests: Collection[int]) -> list[Upload]:
    """Return the uploads of the same file that count, and whose options contradict these."""
    return _find_loads(upload, digests, _COUNTS)


def find_doubled_by_restore(batches: QuerySet[Batch]) -> dict[Upload, Upload]:
    """Map each upload that these batches must not bring back to the one that counts instead."""
    doubled, restored = {}, list[Upload]()
    for upload in Upload.objects.filter(pk__in=batches.values("upload")).order_by("-created_at"):
        among = _COUNTS | Q(pk__in=[each.pk for each in restored])
        for other in _find_loads(upload, upload.sample, among):
            if not max(upload, other, key=lambda each: each.created_at).keeps_earlier:
                doubled[upload] = other
        if upload not in doubled:
            restored.append(upload)
    return doubled


def _find_loads(upload: Upload, digests: Collection[int], among: Q) -> list[Upload]:
    # An option that only one load gives doubles nothing: the copies of each call are merged.
    differs = Q(pk=None)
    if upload.time:
        differs |= Q(time__isnull=False) & ~Q(time=upload.time)
    if upload.prefix or upload.version:
        differs |= ~Q(prefix="", version="") & ~Q(prefix=upload.prefix, version=upload.version)
    if upload.environment:
        differs |= ~Q(environment__in=["", upload.environment])
    if upload.date_order:
        differs |= ~Q(date_order__in=["", upload.date_order])
    own = set(digests)
    return [
        other
        for other in Upload.objects.filter(differs, among).select_related("account")
        if 2 * len(own.intersection(other.sample)) > min(len(own), len(other.sample))
    ]


def describe_load(actor: Actor, upload: Upload) -> str:
    """Say when and how a file was loaded, as in "on 2026-12-21 with the prefix support"."""
    if not actor.is_admin and upload.account != actor.user:
        return f"on {upload.created_at:%Y-%m-%d} by someone else"
    time = upload.time and f"{upload.time.astimezone(UTC):%Y-%m-%d %H:%M} UTC"
    options = {**upload.labels, "time": time, "date order": upload.date_order}
    given = " and ".join(f"the {name} {value}" for name, value in options.items() if value)
    return f"on {upload.created_at:%Y-%m-%d} with {given}"
