"""Totals of usage, polled or sent. They are compared with events, and never added to them."""

from django.db import models
from django.db.models import Exists, F, OuterRef
from django.utils import timezone

from metrics.models.inbox import Batch


class Organisation(models.Model):
    """The polling state of one provider account. The settings list the accounts to poll."""

    provider = models.CharField()
    key_variable = models.CharField(help_text="The environment variable that holds its admin key.")
    read_until = models.DateTimeField(null=True, help_text="The end of the newest bucket read.")
    polled_at = models.DateTimeField(null=True, help_text="When a poll last succeeded.")
    due_at = models.DateTimeField(default=timezone.now)
    failures = models.IntegerField(default=0, help_text="Since the last success.")
    error = models.TextField(blank=True)

    class Meta:
        constraints = [models.UniqueConstraint("provider", "key_variable", name="one_organisation")]
        ordering = ["provider", "key_variable"]

    def __str__(self) -> str:
        return f"{self.provider}:{self.key_variable}"


class BucketManager(models.Manager["Bucket"]):
    def get_queryset(self) -> models.QuerySet["Bucket"]:
        """Leave out the totals of voided batches."""
        voided = Batch.objects.filter(pk=OuterRef("batch"), voided=True)
        return super().get_queryset().exclude(Exists(voided))


class Bucket(models.Model):
    """The totals of one key's use of one model in a period. A poll or a batch brought them."""

    organisation = models.ForeignKey(
        Organisation, models.CASCADE, null=True, related_name="buckets"
    )
    batch = models.ForeignKey(
        "metrics.Batch", models.DO_NOTHING, null=True, db_constraint=False, related_name="buckets"
    )
    digest = models.BigIntegerField(null=True, help_text="Copies of one sent row share it.")
    export = models.TextField(default="", help_text="The rows of one load of an export share it.")
    prefix = models.ForeignKey(
        "registry.Prefix", models.PROTECT, null=True, related_name="+", help_text="As sent."
    )
    start = models.DateTimeField(db_index=True)
    end = models.DateTimeField()
    provider = models.TextField(default="")
    caller = models.TextField(default="")
    key = models.TextField(help_text="The provider's id for the key. Empty for console use.")
    workspace = models.TextField(help_text="Or project. Empty for the default one.")
    model = models.TextField()
    tariff = models.TextField()
    reported = models.BooleanField(help_text="Whether the provider gave cache fields.")
    requests = models.BigIntegerField(null=True)
    min_input = models.IntegerField(default=0, help_text="Each call had at least this input.")
    media = models.TextField(default="", help_text="As in an event.")
    uncached = models.BigIntegerField()
    read = models.BigIntegerField()
    written = models.BigIntegerField()
    written_long = models.BigIntegerField()
    output = models.BigIntegerField()
    input = models.GeneratedField(
        expression=F("uncached") + F("read") + F("written"),
        output_field=models.BigIntegerField(),
        db_persist=True,
    )

    objects = BucketManager()

    # These are annotated by `metrics.polling.billed`.
    owner: int | None
    release: int | None
    release_number: int | None
    release_kind: str | None
    released_within: bool
    left_out = 0

    def __str__(self) -> str:
        return f"{self.model} at {self.start}"
