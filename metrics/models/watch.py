from enum import StrEnum

from django.db import models

from registry import clock


class VerdictOutcome(StrEnum):
    BETTER = "better"
    SAME = "same"
    WORSE = "worse"
    TOO_LITTLE_DATA = "too_little_data"


class Verdict(models.Model):
    """How a release compares with its baseline. A unit is a conversation or a single call."""

    release = models.OneToOneField(
        "registry.Release", models.PROTECT, primary_key=True, related_name="verdict"
    )
    outcome = models.CharField(
        choices=[(each.value, each.replace("_", " ")) for each in VerdictOutcome]
    )
    units = models.IntegerField()
    baseline_units = models.IntegerField()
    reuse_rate = models.FloatField(null=True)
    baseline_reuse_rate = models.FloatField(null=True)
    low = models.FloatField(null=True, help_text="Of the 99% interval of the change in reuse rate.")
    high = models.FloatField(null=True)
    cost_ratio = models.FloatField(null=True, help_text="Input cost per call over the baseline's.")
    calls = models.BigIntegerField(help_text="Of both sides, when it was judged.")
    settled = models.BooleanField(help_text="The watch has seen all the calls that it looks at.")
    judged_at = models.DateTimeField(default=clock.now)

    def __str__(self) -> str:
        label = self.get_outcome_display().capitalize()
        if self.low is None:
            return f"{label}."
        return (
            f"{label}: reuse rate {self.reuse_rate:.0%} over {self.units:,} units, against "
            f"{self.baseline_reuse_rate:.0%} over {self.baseline_units:,} (a change of "
            f"{self.low * 100:+z.0f} to {(self.high or 0) * 100:+z.0f} points), "
            f"at {self.cost_ratio:.2f} times the input cost per call."
        )


class Alert(models.Model):
    class Kind(models.TextChoices):
        WORSE = "worse", "A release is worse"
        DROP = "drop", "A drop with no release"
        SPEND = "spend", "A swing in spend"
        TOKEN_EXPIRED = "token_expired", "An agent's token has expired"

    kind = models.CharField(choices=Kind)
    prefix = models.ForeignKey("registry.Prefix", models.PROTECT, related_name="alerts")
    release = models.OneToOneField(
        "registry.Release", models.PROTECT, null=True, related_name="alert"
    )
    subject = models.TextField()
    text = models.TextField()
    created_at = models.DateTimeField(default=clock.now, db_index=True)

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return self.subject
