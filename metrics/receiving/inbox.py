"""Accepting usage: check what each event names, then commit the batch before acknowledging it."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from functools import cache
from itertools import chain
from math import inf
from random import getrandbits
from typing import NamedTuple
from uuid import UUID, uuid4

import msgspec
from django.db import transaction
from django.db.models import Case, Exists, Q, QuerySet, Value, When

from metrics.events import bulk, retention, traces
from metrics.events.attribution import PRODUCTION
from metrics.events.calls import UNATTRIBUTED, Call, digest_text
from metrics.locks import AdvisoryLock
from metrics.models import Batch, PendingCalls, PendingRebuild, Upload
from metrics.receiving.totals import counts_as_calls, mark_as_batch, store_totals
from metrics.rollups import pipeline
from prefixledger.providers.usage import UsageEvent
from prefixledger.providers.usage.event import SpanLink, UsageTotals
from registry import access, jobs
from registry.access import Action, Actor
from registry.models import Release, Version

REFUSALS_KEPT = 100


class ResolvedIds(NamedTuple):
    prefix: int
    version: int = 0
    release: int = 0
    environment: str = ""


class CheckedEvents(NamedTuple):
    calls: list[Call]
    traced: list[tuple[UsageEvent, Call]]
    totals: list[tuple[UsageTotals, Call]]
    refusals: list[tuple[int, str]]


@transaction.atomic
def accept_batch(
    *,
    actor: Actor,
    events: Iterable[tuple[int, UsageEvent]],
    rejected: Iterable[tuple[int, str]] = (),
    links: Iterable[SpanLink] = (),
    source: str = "events",
    idempotency_key: str | None = None,
    upload: Upload | None = None,
) -> Batch:
    """Store the events that `actor` may report, and add the reasons for the rest to `rejected`.

    `links` are the spans that came with the events but are not model calls.
    """
    checked = check_events(actor, events, idempotency_key)
    batch_id = uuid4()
    calls, accepted = merge_spans(checked, links, batch_id)
    refusals = sorted([*rejected, *checked.refusals])
    reasons: list[dict[str, object]] = [{"line": n, "reason": why} for n, why in refusals]
    times = [call.time for call in calls]
    named = {call.named_prefix_id for call in chain(calls, (call for _, call in checked.totals))}
    batch = Batch(
        id=batch_id,
        account=actor.user,
        token=actor.token,
        upload=upload,
        source=source,
        accepted=accepted + len(checked.totals),
        refused=len(reasons),
        refusals=reasons[:REFUSALS_KEPT],
        earliest_event_at=datetime.fromtimestamp(min(times), UTC) if times else None,
        latest_event_at=datetime.fromtimestamp(max(times), UTC) if times else None,
        prefix_ids=sorted(named - {UNATTRIBUTED}),
        payload=msgspec.msgpack.encode(calls),
    )
    bulk.insert_instances(Batch, [batch])
    store_totals(batch, checked.totals)
    batch.rejected, batch.totals = reasons, len(checked.totals)
    transaction.on_commit(lambda: _wake_a_worker(batch), robust=True)
    return batch


def check_events(
    actor: Actor, events: Iterable[tuple[int, UsageEvent]], idempotency_key: str | None = None
) -> CheckedEvents:
    """Sort the events into those that `actor` may report and the others. This writes nothing."""
    events, checked = list(events), CheckedEvents([], [], [], [])
    calls, traced, totals, refusals = checked
    resolve = cache(_IdResolver(actor, [event for _, event in events]).resolve)
    cutoff = retention.get_cutoff_time(min((event.time for _, event in events), default=inf))
    since, default_caller = cutoff.timestamp(), actor.name if actor.is_agent else ""
    for line, event in events:
        names = resolve(event.prefix, event.version, event.release, event.environment)
        if isinstance(names, str):
            refusals.append((line, names))
        elif event.time < since:
            refusals.append((line, f"time: figures before {cutoff:%Y-%m-%d} are sealed."))
        else:
            digest = _digest_event(event, line, actor, idempotency_key)
            call = _build_call(event, names, digest, default_caller)
            if type(event) is UsageTotals:
                if counts_as_calls(event):
                    calls.append(mark_as_batch(call, event))
                else:
                    totals.append((event, call))
            elif event.span:
                traced.append((event, call))
            else:
                calls.append(call)
    return checked


def merge_spans(
    checked: CheckedEvents, links: Iterable[SpanLink], batch_id: UUID
) -> tuple[list[Call], int]:
    """Return the copies to store, those of the spans included, and how many calls they are."""
    calls, count = checked.calls, sum(not call.is_pass for call in checked.calls)
    if checked.traced or links:
        copies, repeats = traces.merge_nested(checked.traced, links, batch_id)
        return calls + copies, count + len(checked.traced) - repeats
    return calls, count


def _wake_a_worker(batch: Batch) -> None:
    """Queue the ingest task, unless it is running or was queued for an earlier batch."""
    earlier = pipeline.list_waiting().filter(received_at__lt=batch.received_at)
    if AdvisoryLock.INBOX.is_free() and not earlier.exists():
        jobs.enqueue_task(pipeline.ingest_usage)


def list_batches(actor: Actor) -> QuerySet[Batch]:
    """Return the batches that `actor` sent, or all of them for an admin."""
    rows = Batch.objects.defer("payload", "digests")
    return rows if actor.is_admin else rows.filter(account=actor.user)


def select_status(batches: QuerySet[Batch]) -> Case:
    """Return SQL for the status of the least advanced of these batches, for use in a list."""
    busy = Q(stored_with__in=PendingCalls.objects.values("batch"))
    busy |= Q(stored_with__in=PendingRebuild.objects.values("batch"))
    return Case(
        When(Exists(batches.filter(Batch.SET_ASIDE)), Value(Batch.Status.FAILED)),
        When(Exists(batches.filter(Batch.WAITING)), Value(Batch.Status.QUEUED)),
        When(Exists(batches.filter(busy)), Value(Batch.Status.PROCESSING)),
        default=Value(Batch.Status.DONE),
    )


class _IdResolver:
    """The prefixes, versions and releases that one batch names, fetched together."""

    def __init__(self, actor: Actor, events: Sequence[UsageEvent]) -> None:
        self.actor = actor
        self.prefixes: dict[str, int] = {}
        self.versions: dict[tuple[int | None, str], ResolvedIds] = {}
        self.releases: dict[int, ResolvedIds] = {}
        allowed = access.list_prefixes(actor, Action.REPORT)

        if names := {event.prefix for event in events} - {""}:
            self.prefixes = dict(allowed.filter(name__in=names).values_list("name", "id"))

        if labels := {event.version for event in events} - {""}:
            named = Q(digest__in=labels)
            if numbers := [int(each) for each in labels if each.isdecimal() and len(each) < 10]:
                named |= Q(prefix__in=self.prefixes.values(), number__in=numbers)
            versions = Version.objects.filter(named, prefix__in=allowed).order_by()
            for pk, prefix, digest, number in versions.values_list(
                "id", "prefix", "digest", "number"
            ):
                version = ResolvedIds(prefix=prefix, version=pk)
                self.versions[None, digest] = self.versions[prefix, str(number)] = version

        if ids := {event.release for event in events if event.release}:
            releases = Release.objects.filter(id__in=ids, prefix__in=allowed)
            for row in releases.values("prefix", "version", "id", "environment__name"):
                self.releases[row["id"]] = ResolvedIds(
                    prefix=row["prefix"],
                    version=row["version"],
                    release=row["id"],
                    environment=row["environment__name"],
                )

    def resolve(
        self, name: str, version: str, release: int | None, environment: str
    ) -> ResolvedIds | str:
        """Return the ids of what an event names, or the reason to refuse it."""
        names = ResolvedIds(self.prefixes.get(name, UNATTRIBUTED), environment=environment)
        if name and not names.prefix:
            return _describe_unknown("prefix", name)
        if version:
            found = self.versions.get((None, version)) or self.versions.get((names.prefix, version))
            if not found:
                return _describe_unknown("version", version)
            if names.prefix not in (UNATTRIBUTED, found.prefix):
                return f"version: it is not a version of {name!r}."
            names = found._replace(environment=environment)
        if release:
            if not (released := self.releases.get(release)):
                return _describe_unknown("release", release)
            if any(mine and mine != its for mine, its in zip(names, released, strict=True)):
                return f"release: {release} is of another prefix, version or environment."
            names = released
        if not names.environment and not self.actor.covers_environment(PRODUCTION):
            return names._replace(environment=self.actor.default_environment)
        if names.environment and not self.actor.covers_environment(names.environment):
            return f"environment: {names.environment!r} is outside this token's scope."
        return names


def _describe_unknown(field: str, value: object) -> str:
    return f"{field}: there is no {field} {value!r} that this account may report usage for."


def _digest_event(event: UsageEvent, line: int, actor: Actor, idempotency_key: str | None) -> int:
    """Return the digest by which duplicates of this event are recognized."""
    if event.id:
        return digest_text(event.id)
    if not idempotency_key:
        return getrandbits(63)
    # The counts are included, so that reusing a key for other events loses none of them.
    counts = (event.model, event.uncached, event.read, event.written, event.output, event.extra)
    return digest_text(repr((actor.name, idempotency_key, line, counts)))


def _build_call(e: UsageEvent, names: ResolvedIds, digest: int, default_caller: str) -> Call:
    # Assigning the other fields takes half as long as passing them all as keywords.
    call = Call(
        time=e.time,
        input=e.uncached + e.read + e.written,
        read=e.read,
        written=e.written,
        written_long=e.written_long,
        output=e.output,
        tail=e.tail_tokens,
        digest=digest,
    )
    call.prefix_id = call.named_prefix_id = names.prefix
    call.version_id = names.version
    call.release_id = names.release
    call.conversation = digest_text(e.conversation) if e.conversation and not e.extra else None
    call.task = digest_text(e.task) if e.task else None
    call.variant = digest_text(e.variant) if e.variant else None
    call.cache_scope = digest_text(e.cache_scope) if e.cache_scope else None
    call.reported = e.reported
    call.extra = e.extra
    call.drift = e.drift
    call.success = e.success
    call.media = e.media
    call.model = e.model
    call.provider = e.provider
    call.tariff = e.tariff
    call.environment = names.environment
    call.caller = e.caller or default_caller
    call.caller_given = bool(e.caller)
    call.key = e.key
    call.miss_reason = e.miss_reason
    return call
