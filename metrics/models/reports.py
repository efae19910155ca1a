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
