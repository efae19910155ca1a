"""Loading a file of usage: from its preview in the admin, or part by part from the command line."""

from typing import Literal

from django.db import transaction
from django.db.models import Count, F, OuterRef, Q, QuerySet, Sum
from django.db.models.lookups import Exact
from django.utils import timezone

from metrics.locks import AdvisoryLock
from metrics.models import Batch, Upload
from metrics.receiving import inbox, previews, reloads, voiding
from prefixledger.providers.usage import ParsedEvents
from registry import access, audit, validation
from registry.access import Actor
from registry.errors import Conflict

Earlier = Literal["", "replace", "keep"]
"""What to do if the file was loaded before with other options. "" refuses the new load."""


class AlreadyLoaded(Conflict):
    pass


class StoredElsewhere(Conflict):
    pass


def list_uploads(actor: Actor) -> QuerySet[Upload]:
    """Return the files that `actor` loaded, or all of them for an admin, newest first."""
    rows = Upload.objects.filter(preview__isnull=True).annotate(
        accepted=Sum("batches__accepted", default=0),
        refused=Sum("batches__refused", default=0),
        batch_count=Count("batches"),
        voided_count=Count("batches", filter=Q(batches__voided=True)),
        voided=Exact(F("voided_count"), F("batch_count")),
        status=inbox.select_status(Batch.objects.filter(upload=OuterRef("pk"))),
    )
    rows = rows.select_related("account").defer("sample").order_by("-created_at")
    return rows if actor.is_admin else rows.filter(account=actor.user)


@transaction.atomic
def load_preview(*, actor: Actor, upload: Upload, earlier: Earlier = "") -> None:
    """Load the file that `actor` has previewed."""
    access.require_person(actor)
    if not previews.list_previews(actor).filter(pk=upload.pk).update(preview=None):
        raise Conflict("This file is already loaded, or its preview has expired.")
    digests = previews.digest_first_calls(actor, upload)
    for part in previews.read_held_parts(upload):
        inbox.accept_batch(actor=actor, source="upload", upload=upload, **part._asdict())
    upload.parts.all().delete()
    AdvisoryLock.UPLOADS.acquire()  # This comes last, so that a large file holds up no other.
    _record_upload(actor, upload, digests, earlier)


@transaction.atomic
def accept_part(*, actor: Actor, upload: Upload, part: ParsedEvents, earlier: Earlier) -> Batch:
    """Accept the next part of a file. The first part records `upload`."""
    rows, replaced = Upload.objects.filter(pk=upload.pk), []
    if not rows.exists():
        AdvisoryLock.UPLOADS.acquire()  # Of two loads at once, the second must see the first.
    if not rows.exists():
        digests = reloads.digest_calls(actor, upload, part.events)
        replaced = _record_upload(actor, upload, digests, earlier)
        if not replaced and earlier != "keep":
            _refuse_stored_elsewhere(actor, upload, part)
    elif not rows.filter(account=actor.user, batches__voided=False).exists():
        raise Conflict("This upload has been voided, or it is not yours.")
    batch = inbox.accept_batch(actor=actor, source="file", upload=upload, **part._asdict())
    batch.replaces = list(Batch.objects.filter(upload__in=replaced).values_list("pk", flat=True))
    return batch


def _record_upload(
    actor: Actor, upload: Upload, digests: list[int], earlier: Earlier
) -> list[Upload]:
    """Save the upload, and return the earlier loads that it replaced."""
    loads = reloads.find_earlier_loads(upload, digests)
    if loads and not earlier:
        how = reloads.describe_load(actor, loads[0])
        raise AlreadyLoaded(
            f"A file with the same calls was already loaded {how}. "
            "Loading it again this way would count its calls twice."
        )
    upload.created_at, upload.preview = timezone.now(), None
    upload.sample = digests[: reloads.SAMPLE_SIZE]
    upload.keeps_earlier = bool(loads) and earlier == "keep"
    validation.save_row(upload)
    prefix = access.list_prefixes(actor, access.Action.REPORT).filter(name=upload.prefix).first()
    facts = {**upload.labels, "time": upload.time and upload.time.isoformat()}
    summary = f"uploaded {upload}"
    audit.record_entry(actor, "upload.loaded", summary, prefix, upload=str(upload.pk), **facts)
    replaced = loads if earlier == "replace" else []
    for load in replaced:
        reason = f"It was replaced by a new load of {upload}."
        voiding.set_upload_voided(actor=actor, upload=load, voided=True, reason=reason)
    return replaced


def _refuse_stored_elsewhere(actor: Actor, upload: Upload, part: ParsedEvents) -> None:
    """Refuse to give a second prefix to calls that came by another route, or before an upgrade."""
    if upload.prefix or upload.version:
        checked = inbox.check_events(actor, part.events)
        calls = checked.calls + [call for _, call in checked.traced]
        if count := reloads.count_stored(calls).elsewhere:
            raise StoredElsewhere(
                f"{count:,} of these calls are already stored under another prefix, so they would "
                "count twice."
            )
