from django.contrib.postgres.fields import ArrayField
from django.db import models

from registry import clock


class ReportRevision(models.Model):
    """A weekly report as it stood when it was made. Revision 1 is the one that was sent."""

    monday = models.DateField()
    # With neither a team nor a prefix, it covers everything.
    team = models.ForeignKey("registry.Team", models.CASCADE, null=True, related_name="+")
    prefix = models.ForeignKey("registry.Prefix", models.PROTECT, null=True, related_name="+")
    revision = models.PositiveIntegerField()
    prefix_ids = ArrayField(models.IntegerField(), help_text="A reader must be able to see all.")
    fingerprint = models.CharField(help_text="A hash of the figures that it was made from.")
    content = models.TextField(help_text="The report as JSON.")
    created_at = models.DateTimeField(default=clock.now)

    class Meta:
        ordering = ["monday", "revision"]
        constraints = [
            models.UniqueConstraint(
                fields=["monday", "team", "prefix", "revision"],
                nulls_distinct=False,
                name="one_report_revision",
            )
        ]

    def __str__(self) -> str:
        return f"revision {self.revision} of the week from {self.monday}"


class RollupChange(models.Model):
    """A UTC day whose rollups or misses were written. Triggers on those tables add these rows.

    A day may repeat, because a unique index would make one writer wait for another.
    """

    day = models.DateField()

    def __str__(self) -> str:
        return f"a change on {self.day}"


class PendingReport(models.Model):
    """A week whose report must be sent or checked for a revision, once the week has ended."""

    monday = models.DateField(primary_key=True)

    def __str__(self) -> str:
        return f"the week from {self.monday}"


class ReportSnapshot(models.Model):
    """The latest copy of a report that is too slow to build for each view of its page."""

    key = models.CharField(primary_key=True, help_text="A hash of its week and its scope.")
    built_at = models.DateTimeField()
    content = models.TextField(help_text="The report as JSON.")

    def __str__(self) -> str:
        return f"a report as of {self.built_at}"
