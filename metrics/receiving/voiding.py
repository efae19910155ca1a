"""Voiding and restoring usage. A request only marks the batches, and a worker does the rest."""

from datetime import datetime
from typing import NamedTuple

from django.db import transaction
from django.db.models import Func, Q, QuerySet
from django.utils import timezone

from metrics.events import retention
from metrics.locks import AdvisoryLock
from metrics.models import Batch, Upload
from metrics.periods import start_of
from metrics.receiving import inbox, reloads
from metrics.rollups import pipeline
from prefixledger.errors import BadInput
from registry import access, audit, jobs, validation
from registry.access import Action, Actor
from registry.errors import Conflict, Forbidden
from registry.models import Prefix, Token

MAX_REASON = 2000


class PeriodResult(NamedTuple):
    batches: int
    refused: int
    """The batches that stay as they are, because they are sealed or would double an upload."""


@transaction.atomic
def set_batch_voided(*, actor: Actor, batch: Batch, voided: bool, reason: str) -> None:
    """Void a batch, or restore it. Doing either twice changes nothing."""
    rows = _select_changes(actor, Batch.objects.filter(pk=batch.pk), voided, reason)
    _refuse_obstacles(actor, rows, voided)
    _queue_changes(actor, rows, voided, reason, "batch", f"batch {batch}", batch=str(batch.pk))


@transaction.atomic
def set_upload_voided(*, actor: Actor, upload: Upload, voided: bool, reason: str) -> None:
    """Void or restore all the batches of an upload, or none of them."""
    rows = _select_changes(actor, upload.batches.all(), voided, reason)
    _refuse_obstacles(actor, rows, voided)
    subject = f"the upload of {upload}"
    _queue_changes(actor, rows, voided, reason, "upload", subject, upload=str(upload.pk))


@transaction.atomic
def set_period_voided(
    *, actor: Actor, token: Token, start: datetime, end: datetime, voided: bool, reason: str
) -> PeriodResult:
    """Void or restore the batches that a token sent from `start` until just before `end`."""
    if start >= end:
        raise BadInput("The period must end after it starts.")
    sent = inbox.list_batches(actor).filter(
        token=token, received_at__gte=start, received_at__lt=end
    )
    rows = _select_changes(actor, sent, voided, reason)
    doubled = [] if voided else reloads.find_doubled_by_restore(rows)
    possible = rows.exclude(_is_sealed()).exclude(upload__in=list(doubled))
    wanted, period = rows.count(), {"from": start.isoformat(), "to": end.isoformat()}
    subject = f"the usage that token {token} of {token.user} sent in a period"
    changed = _queue_changes(actor, possible, voided, reason, "usage", subject, **period)
    return PeriodResult(batches=changed, refused=wanted - changed)


def _select_changes(
    actor: Actor, batches: QuerySet[Batch], voided: bool, reason: str
) -> QuerySet[Batch]:
    """Check the request, pause storing, and return the batches that are not yet as it asks."""
    access.require_person(actor)
    validation.check_text(reason, "reason")
    if not reason.strip() or len(reason) > MAX_REASON:
        raise BadInput(f"Give a reason of at most {MAX_REASON:,} characters.", "reason")
    if not actor.is_admin:
        prefixes = list(access.list_prefixes(actor, Action.REPORT).values_list("pk", flat=True))
        own = Q(account=actor.user, prefix_ids__contained_by=prefixes)
        if batches.exclude(own & Q(token=actor.token) if actor.is_scoped else own).exists():
            raise Forbidden(
                "You can void or restore only what you sent, for prefixes that you may still "
                "report usage for. A token with a scope must have sent it itself. Ask an admin."
            )
    AdvisoryLock.EVENTS.acquire()
    return batches.exclude(voided=voided)


def _is_sealed() -> Q:
    return Q(earliest_event_at__lt=start_of(retention.get_cutoff_quarter()))


def _refuse_obstacles(actor: Actor, batches: QuerySet[Batch], voided: bool) -> None:
    if batches.filter(digests=None, payload=None).exists():
        raise Conflict("This usage was stored by an older version, which kept no way to undo it.")
    if batches.filter(_is_sealed()).exists():
        cutoff = start_of(retention.get_cutoff_quarter())
        raise Conflict(f"It has calls from before {cutoff:%Y-%m-%d}, and those figures are sealed.")
    if not voided and (doubled := reloads.find_doubled_by_restore(batches)):
        other = reloads.describe_load(actor, next(iter(doubled.values())))
        raise Conflict(
            f"The same file was also loaded {other}, so its calls would count twice. "
            "Void that upload first."
        )


def _queue_changes(
    actor: Actor,
    batches: QuerySet[Batch],
    voided: bool,
    reason: str,
    kind: str,
    subject: str,
    **facts: str,
) -> int:
    """Put the batches back in the queue, and return how many there were."""
    named = batches.annotate(prefix=Func("prefix_ids", function="unnest")).values_list("prefix")
    prefixes = list(Prefix.objects.filter(pk__in=named)[:2])
    now = timezone.now()
    if count := batches.update(
        voided=voided, requeued_at=now, stored_at=None, attempts=0, error=""
    ):
        verb = "voided" if voided else "restored"
        prefix = prefixes[0] if len(prefixes) == 1 else None
        summary = f"{verb} {subject}"
        audit.record_entry(
            actor, f"{kind}.{verb}", summary, prefix, reason=reason, batches=count, **facts
        )
        jobs.enqueue_task(pipeline.ingest_usage)
    return count
