from django.contrib.postgres.fields import ArrayField
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models

from registry import clock
from registry.models.accounts import User
from registry.models.ownership import Fragment, Prefix
from registry.models.releases import Environment
from registry.models.versions import FragmentVersion, Version


class Rollout(models.Model):
    """The changes that bring one version of a fragment to the prefixes that include it."""

    fragment_version = models.ForeignKey(FragmentVersion, models.PROTECT, "rollouts")
    environment = models.CharField(max_length=100)
    reason = models.CharField(max_length=10_000)
    author = models.ForeignKey(User, models.PROTECT, "+")
    created_at = models.DateTimeField(default=clock.now)

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return f"{self.fragment_version} to {self.environment}"


class Change(models.Model):
    class Status(models.TextChoices):
        OPEN = "open"
        RELEASED = "released"
        REJECTED = "rejected"

    environment = models.ForeignKey(Environment, models.PROTECT, "changes")
    version = models.ForeignKey(Version, models.PROTECT, "changes")
    base = models.ForeignKey(Version, models.PROTECT, "+", null=True, blank=True)
    canary = models.PositiveSmallIntegerField(
        "canary percent",
        null=True,
        blank=True,
        validators=[MinValueValidator(1), MaxValueValidator(99)],
    )
    reason = models.CharField(max_length=10_000)
    status = models.CharField(max_length=10, choices=Status, default=Status.OPEN, db_index=True)
    author = models.ForeignKey(User, models.PROTECT, "+")
    # Everyone who saved, proposed or rebased it. Their approval never counts.
    contributors = models.ManyToManyField(User, related_name="+")
    # A rebase starts a new revision, which earlier approvals do not cover.
    revision = models.PositiveIntegerField(default=1)
    # The newest release of the environment when this revision was made.
    seen_release = models.PositiveIntegerField(default=0)
    touched = ArrayField(models.TextField(), default=list, blank=True)
    # The fragments that it reverts, or updates to a text that no owner saved. Owners must approve.
    guarded_fragments = models.ManyToManyField(Fragment, related_name="+", blank=True)
    checks = models.JSONField(default=list, blank=True)
    forecast = models.JSONField(null=True, blank=True)
    rollout = models.ForeignKey(Rollout, models.PROTECT, "changes", null=True, blank=True)
    created_at = models.DateTimeField(default=clock.now)

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return f"change {self.pk}"

    @property
    def prefix(self) -> Prefix:
        return self.environment.prefix


class Review(models.Model):
    class Verdict(models.TextChoices):
        APPROVE = "approve"
        REJECT = "reject"
        COMMENT = "comment"

    change = models.ForeignKey(Change, models.PROTECT, "reviews")
    revision = models.PositiveIntegerField()
    user = models.ForeignKey(User, models.PROTECT, "+")
    verdict = models.CharField(max_length=10, choices=Verdict)
    comment = models.CharField(max_length=10_000, blank=True)
    created_at = models.DateTimeField(default=clock.now)

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return f"{self.user}: {self.verdict}"
