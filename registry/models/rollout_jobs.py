from django.db import models

from registry import clock
from registry.models.accounts import User
from registry.models.changes import Change, Rollout
from registry.models.releases import Environment


class RolloutJob(models.Model):
    """A person's request to open, approve or release a rollout's changes, which a worker does."""

    class Action(models.TextChoices):
        OPEN = "open", "Opening changes"
        APPROVE = "approve", "Approving changes"
        RELEASE = "release", "Releasing changes"

    rollout = models.ForeignKey(Rollout, models.PROTECT, "jobs")
    action = models.CharField(max_length=10, choices=Action)
    user = models.ForeignKey(User, models.PROTECT, "+")
    reason = models.CharField(max_length=10_000, blank=True, help_text="For the changes it opens.")
    created_at = models.DateTimeField(default=clock.now)

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return f"{self.action} {self.rollout}"


class RolloutStep(models.Model):
    """A job's work on one prefix."""

    job = models.ForeignKey(RolloutJob, models.CASCADE, "steps")
    environment = models.ForeignKey(Environment, models.PROTECT, "+")
    # The change to approve or release, and its revision when the person asked.
    change = models.ForeignKey(Change, models.PROTECT, "+", null=True)
    revision = models.PositiveIntegerField(null=True)
    done = models.BooleanField(default=False)
    refusal = models.TextField(blank=True)

    class Meta:
        ordering = ["id"]
        indexes = [
            models.Index(fields=["job"], condition=models.Q(done=False), name="rollout_step_due")
        ]

    def __str__(self) -> str:
        return f"step {self.pk} of job {self.job_id}"
