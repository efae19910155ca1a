"""The sums that pages and reports read. Each is kept twice: by quarter-hour and by UTC day."""

from datetime import datetime
from enum import StrEnum
from functools import partial
from typing import Any, Self

from django.db import models
from django.db.models import Q

from metrics import periods

# Null where nothing in the row could be priced.
_money_field: Any = partial(models.DecimalField, max_digits=36, decimal_places=12, null=True)
# The registry never deletes these rows, so checking each reference would buy nothing.
_reference_field = partial(
    models.ForeignKey,
    on_delete=models.DO_NOTHING,
    null=True,
    db_constraint=False,
    db_index=False,
    related_name="+",
)


class PeriodSumsQuerySet(models.QuerySet):
    """Always go through one of these methods: without them every call would count twice."""

    def quarters(self, start: datetime, end: datetime) -> Self:
        """The quarter-hours that overlap the range."""
        return self.filter(daily=False, start__gte=periods.floor_time(start), start__lt=end)

    def days(self) -> Self:
        return self.filter(daily=True)

    def between(self, start: datetime, end: datetime) -> Self:
        """Return the same sums as `quarters` from fewer rows, using whole days where they fit."""
        start, end = periods.floor_time(start), periods.ceil_time(end)
        first, last = periods.ceil_time(start, periods.DAY), periods.floor_time(end, periods.DAY)
        if first >= last:
            return self.quarters(start, end)
        return self.filter(
            Q(daily=False, start__gte=start, start__lt=first)
            | Q(daily=True, start__gte=first, start__lt=last)
            | Q(daily=False, start__gte=last, start__lt=end)
        )


class PeriodSums(models.Model):
    start = models.DateTimeField()
    prefix = _reference_field("registry.Prefix", help_text="Null for unattributed traffic.")
    version = _reference_field("registry.Version", help_text="Null before adoption.")
    release = _reference_field("registry.Release", help_text="Null for an unreleased version.")
    daily = models.BooleanField()
    model = models.TextField()
    environment = models.TextField(help_text="Empty if unknown.")

    objects = PeriodSumsQuerySet.as_manager()

    class Meta:
        abstract = True
        indexes = [
            models.Index(fields=["daily", "start"], name="%(class)s_period"),
            models.Index(fields=["prefix", "daily", "start"], name="%(class)s_prefix"),
        ]

    def __str__(self) -> str:
        return f"{self.model} at {self.start}"


class Rollup(PeriodSums):
    caller = models.TextField(help_text="Empty if unknown.")
    inferred = models.BooleanField(help_text="The release timeline placed these calls.")
    batched = models.BooleanField(
        db_default=False, help_text="Finished batches, of which only the sums are known."
    )

    first_at = models.FloatField(help_text="Of the first call, in Unix seconds.")
    first_cacheable_at = models.FloatField(
        null=True, help_text="Of the first call that was long enough to be cached."
    )
    last_at = models.FloatField(help_text="Of the last call, in Unix seconds.")
    requests = models.IntegerField()
    hit_requests = models.IntegerField()
    unreported_requests = models.IntegerField()
    unpriced_requests = models.IntegerField()
    completed_tasks = models.IntegerField(help_text="Counted at a task's last successful call.")
    input_tokens = models.BigIntegerField(help_text="Uncached, read and written together.")
    read_tokens = models.BigIntegerField()
    write_tokens = models.BigIntegerField()
    output_tokens = models.BigIntegerField()
    reusable_tokens = models.BigIntegerField(help_text="Read and missed together.")
    estimated_tokens = models.BigIntegerField(help_text="Missed tokens that rest on an estimate.")
    cost_usd = _money_field()
    list_usd = _money_field(help_text="What the same calls would cost with no caching.")
    read_usd = _money_field(help_text="The part of the cost paid for read tokens.")
    missed_usd = _money_field(help_text="The part paid for missed tokens.")
    output_usd = _money_field(help_text="The part paid for output.")
    task_usd = _money_field(help_text="The part paid for calls that name a task.")
    avoidable_usd = _money_field(help_text="What missed tokens cost above their read price.")


class MissCause(StrEnum):
    TOO_SHORT = "too_short"
    NOT_MARKED = "not_marked"
    DRIFT = "drift"
    VARIABLE = "variable"
    RELEASE = "release"
    MODEL_SWITCH = "model_switch"
    EXPIRED = "expired"
    UNEXPLAINED = "unexplained"


class Miss(PeriodSums):
    cause = models.TextField(choices=[(cause.value, cause.value) for cause in MissCause])
    estimated = models.BooleanField(help_text="Rests on a local count or an assumed history.")
    provider_reason = models.TextField()

    tokens = models.BigIntegerField()
    cost_usd = _money_field(help_text="What was paid for the tokens, less their read price.")


class CacheRun(models.Model):
    """A stretch of time in which calls kept one cache entry warm.

    A run starts with a call that found the entry cold, or with the first of a quarter-hour. Runs
    tell what a new call finds in the cache, and which stored calls it may warm, without reading the
    events around it.
    """

    starts_at = models.FloatField(help_text="Of its first call, in Unix seconds.")
    expires_at = models.FloatField(help_text="One lifetime after its last call.")
    first_digest = models.BigIntegerField(help_text="Of its first call.")
    variant = models.BigIntegerField(help_text="0 for the entry that all variants share.")
    cache_scope = models.BigIntegerField(null=True)
    prefix_id = models.IntegerField()
    quarter = models.IntegerField()
    version_id = models.IntegerField()
    model = models.TextField()

    class Meta:
        indexes = [
            models.Index(fields=["prefix_id", "quarter", "variant"], name="cache_run_period")
        ]

    def __str__(self) -> str:
        return f"version {self.version_id} on {self.model} from {self.starts_at}"
