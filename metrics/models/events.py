"""Stored calls, with the calibrations, mappings and retention cutoffs that apply to them."""

from django.db import models
from django.db.models import F, Q
from django.db.models.functions import Cast, Floor

from metrics.periods import QUARTER


class Labels(models.Model):
    """The text that many events share, which would otherwise be a third of each one's row."""

    id = models.BigIntegerField(primary_key=True, help_text="A digest of the rest.")
    model = models.TextField()
    provider = models.TextField()
    tariff = models.TextField()
    environment = models.TextField()
    caller = models.TextField()
    key = models.TextField()
    miss_reason = models.TextField()

    class Meta:
        verbose_name_plural = "labels"

    def __str__(self) -> str:
        return f"{self.model}, called by {self.caller or 'an unnamed caller'}"


class Event(models.Model):
    """The token counts of one model call. `Call` is the same data without the ORM's cost.

    There are tens of millions of these, so a row is kept small: ids are 64-bit digests, the widest
    columns come first, and references are plain integers in which 0 means "none".
    """

    pk = models.CompositePrimaryKey("digest", "input", "named_prefix_id")
    time = models.FloatField(help_text="Unix seconds.")
    digest = models.BigIntegerField(help_text="A hash of the response id.")
    labels = models.ForeignKey(
        Labels, models.DO_NOTHING, db_constraint=False, db_index=False, related_name="+"
    )
    conversation = models.BigIntegerField(null=True)
    task = models.BigIntegerField(null=True)
    variant = models.BigIntegerField(null=True)
    cache_scope = models.BigIntegerField(null=True)
    # Indexed in place of the time: a B-tree stores a repeated key once, at a quarter of the size.
    quarter = models.GeneratedField(
        expression=Cast(Floor(F("time") / QUARTER), models.IntegerField()),
        output_field=models.IntegerField(),
        db_persist=True,
    )
    named_prefix_id = models.IntegerField(help_text="The prefix that the event named.")
    prefix_id = models.IntegerField(help_text="Where it counts: named, mapped, 0, or -1 if merged.")
    version_id = models.IntegerField(help_text="As the event gave it.")
    release_id = models.IntegerField(help_text="As the event gave it.")
    input = models.IntegerField(help_text="Uncached, read and written together.")
    read = models.IntegerField()
    written = models.IntegerField()
    written_long = models.IntegerField()
    output = models.IntegerField()
    tail = models.IntegerField()
    reported = models.BooleanField()
    extra = models.BooleanField(help_text="A pass billed beside a call, and so not a request.")
    drift = models.BooleanField()
    conflict = models.BooleanField(help_text="Its id also came with another input count.")
    caller_given = models.BooleanField(help_text="If not, the caller is the agent that sent it.")
    success = models.BooleanField(null=True)
    media = models.TextField(help_text="Audio and image tokens, which have their own prices.")

    class Meta:
        indexes = [
            models.Index(fields=["prefix_id", "quarter"], name="event_period"),
            models.Index(
                fields=["conversation", "quarter"],
                condition=Q(conversation__isnull=False),
                name="event_conversation",
            ),
            models.Index(
                fields=["task", "time"],
                condition=Q(success=True, task__isnull=False),
                name="event_success",
            ),
            models.Index(fields=["quarter"], condition=Q(conflict=True), name="event_conflict"),
        ]

    def __str__(self) -> str:
        return f"{self.input} tokens to {self.labels}"


class Copy(models.Model):
    """One copy, as it was sent, of a call that arrived more than once."""

    digest = models.BigIntegerField(db_index=True)
    batch_id = models.UUIDField(null=True, help_text="Null for the copy that was stored first.")
    call = models.BinaryField()

    class Meta:
        verbose_name_plural = "copies"

    def __str__(self) -> str:
        return f"a copy of call {self.digest}"


class Calibration(models.Model):
    """A version's size on one model, as its first calls reveal it."""

    prefix = models.ForeignKey("registry.Prefix", models.PROTECT, related_name="+")
    version = models.ForeignKey("registry.Version", models.PROTECT, related_name="calibrations")
    model = models.TextField()
    tokens = models.BigIntegerField()
    measured = models.BooleanField(help_text="False while the size rests on a local estimate.")
    history_share = models.FloatField(
        null=True, help_text="The share of input after the prefix that cache hits read."
    )
    max_history = models.BigIntegerField(
        null=True, help_text="The most history to assume. Null until recalibrated after an upgrade."
    )
    estimated_tokens = models.BigIntegerField(help_text="The size by our own tokenizer.")
    min_input = models.IntegerField()
    stable_share = models.FloatField(
        null=True, help_text="The share before a per-request variable."
    )
    lifetime = models.IntegerField(help_text="Seconds.")
    sample = models.BinaryField()
    sample_end = models.FloatField(null=True, help_text="The time of a full sample's last call.")

    class Meta:
        constraints = [models.UniqueConstraint("version", "model", name="one_calibration")]

    def __str__(self) -> str:
        return f"{self.tokens} tokens on {self.model}"


class Mapping(models.Model):
    """A rule that assigns a prefix to calls that name none, including past calls."""

    class Kind(models.TextChoices):
        CALLER = "caller"
        KEY = "key", "Provider key, project or workspace"

    kind = models.CharField(choices=Kind)
    value = models.CharField(max_length=200)
    prefix = models.ForeignKey("registry.Prefix", models.PROTECT, related_name="mappings")

    class Meta:
        constraints = [models.UniqueConstraint("kind", "value", name="one_mapping")]
        ordering = ["kind", "value"]

    def __str__(self) -> str:
        return f"{self.kind} {self.value}"


class RetentionCutoff(models.Model):
    """Periods before this one accept no more events. Once purged, their figures are final."""

    quarter = models.IntegerField(primary_key=True)
    created_at = models.DateTimeField(auto_now_add=True)
    purged = models.BooleanField(default=False)

    def __str__(self) -> str:
        return f"cutoff at quarter {self.quarter}"
