"""Queued work. Periodic tasks read these tables, so a lost broker message loses no data."""

import uuid
from collections.abc import Sequence

from django.conf import settings
from django.contrib.postgres.fields import ArrayField
from django.contrib.postgres.indexes import GinIndex
from django.db import models
from django.db.models import Q
from django.utils import timezone


class Batch(models.Model):
    """One acknowledged delivery of usage.

    Its calls are either in `payload` or among the events. While `stored_at` is null, it waits for a
    worker to put them where they belong: in the payload if it is voided, or else among the events.
    """

    class Status(models.TextChoices):
        QUEUED = "queued"
        PROCESSING = "processing"
        DONE = "done"
        FAILED = "failed", "Set aside"

    MAX_ATTEMPTS = 5
    WAITING = Q(stored_at=None, attempts__lt=MAX_ATTEMPTS)
    SET_ASIDE = Q(stored_at=None, attempts__gte=MAX_ATTEMPTS)

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    account = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.PROTECT, null=True, related_name="+"
    )
    token = models.ForeignKey(
        "registry.Token", models.PROTECT, null=True, related_name="+", db_index=False
    )
    upload = models.ForeignKey(
        "Upload", models.PROTECT, null=True, related_name="batches", db_index=False
    )
    source = models.CharField(help_text="The route that it came by.")
    received_at = models.DateTimeField(default=timezone.now, db_index=True)
    stored_at = models.DateTimeField(null=True)
    stored_with = models.UUIDField(null=True, help_text="The batch that its queued work points to.")
    voided = models.BooleanField(default=False)
    requeued_at = models.DateTimeField(null=True, help_text="When it was last voided or restored.")
    earliest_event_at = models.DateTimeField(null=True)
    latest_event_at = models.DateTimeField(null=True)
    prefix_ids = ArrayField(models.IntegerField(), default=list, help_text="Those that it names.")
    accepted = models.IntegerField()
    refused = models.IntegerField()
    refusals = models.JSONField(help_text="The first few, as {line, reason}.")
    payload = models.BinaryField(null=True)
    digests = models.BinaryField(null=True, help_text="Of its calls, while they are events.")
    attempts = models.IntegerField(default=0)
    error = models.TextField(blank=True)

    # Every refused line. It is sent in the response and is not stored.
    rejected: list[dict[str, object]]
    # How many of the accepted lines are rows of totals. That is not stored either.
    totals: int
    # The batches of an earlier load that this one voided. It is not stored either.
    replaces: Sequence[uuid.UUID] = ()

    class Meta:
        indexes = [
            models.Index(fields=["received_at"], condition=Q(stored_at=None), name="batch_waiting"),
            models.Index(fields=["upload"], condition=Q(upload__isnull=False), name="batch_upload"),
        ]
        verbose_name_plural = "batches"

    def __str__(self) -> str:
        return str(self.id)

    @property
    def status(self) -> Status:
        if self.stored_at is None:
            set_aside = self.attempts >= self.MAX_ATTEMPTS
            return self.Status.FAILED if set_aside else self.Status.QUEUED
        # Adding calls may queue a rebuild, so the queues are read in that order.
        for table in (PendingCalls, PendingRebuild):
            if table.objects.filter(batch=self.stored_with or self.pk).exists():
                return self.Status.PROCESSING
        return self.Status.DONE


class RecentTrace(models.Model):
    """The spans of one trace so far. A later span may repeat the usage of one of them."""

    id = models.BigIntegerField(primary_key=True, help_text="A digest of the trace's id.")
    spans = models.BinaryField(help_text="Each span's id, its parent's, and the call it reported.")
    received_at = models.DateTimeField(help_text="When its latest span arrived.")

    def __str__(self) -> str:
        return f"trace {self.id}"


class SplitTrace(models.Model):
    """A trace whose spans in one batch changed what those in another batch stand for."""

    id = models.BigIntegerField(primary_key=True)
    batch_ids = ArrayField(models.UUIDField())
    spans = models.BinaryField()
    received_at = models.DateTimeField(default=timezone.now)

    class Meta:
        indexes = [GinIndex(fields=["batch_ids"], name="split_trace_batches")]

    def __str__(self) -> str:
        return f"trace {self.id}"


class PendingCalls(models.Model):
    """Calls of one prefix that are stored, but not yet in its figures."""

    prefix_id = models.IntegerField(help_text="0 for unattributed traffic.")
    batch = models.ForeignKey(Batch, models.PROTECT, related_name="pending_calls", db_index=False)
    size = models.IntegerField()
    payload = models.BinaryField(help_text="The calls that were added, and those they replaced.")

    class Meta:
        verbose_name_plural = "pending calls"

    def __str__(self) -> str:
        return f"{self.size} calls of prefix {self.prefix_id}"


class PendingRebuild(models.Model):
    """Quarter-hours of one prefix whose figures must be rebuilt."""

    prefix_id = models.IntegerField(help_text="0 for unattributed traffic.")
    quarters = ArrayField(models.IntegerField())
    batch = models.ForeignKey(Batch, models.PROTECT, null=True, related_name="rebuilds")
    due_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return f"{len(self.quarters)} periods of prefix {self.prefix_id}"


class PendingVerdicts(models.Model):
    """A prefix whose releases must be judged again, because usage was voided or restored."""

    prefix_id = models.IntegerField()
    batch = models.ForeignKey(Batch, models.CASCADE, related_name="+")
    since = models.DateTimeField(help_text="When that usage first arrived.")
    restored = models.BooleanField()

    class Meta:
        verbose_name_plural = "pending verdicts"

    def __str__(self) -> str:
        return f"the verdicts of prefix {self.prefix_id}"


class ReleaseCursor(models.Model):
    """The last release of a prefix that its figures have taken into account."""

    prefix = models.OneToOneField("registry.Prefix", models.PROTECT, primary_key=True)
    release_id = models.BigIntegerField()

    def __str__(self) -> str:
        return f"prefix {self.prefix_id} at release {self.release_id}"
