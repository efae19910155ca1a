from django.db import models


class StoredAdvice(models.Model):
    """The advice for one prefix and period, kept because a replay is too slow for a page."""

    prefix = models.ForeignKey("registry.Prefix", models.CASCADE, related_name="+")
    first_day = models.DateField(help_text="Both days are in UTC.")
    last_day = models.DateField()
    release_id = models.BigIntegerField(help_text="The prefix's latest release then, or 0.")
    requests = models.BigIntegerField()
    cost_usd = models.FloatField(help_text="With `requests`, shows if the advice is out of date.")
    items = models.JSONField()

    class Meta:
        constraints = [
            models.UniqueConstraint("first_day", "last_day", "prefix", name="one_stored_advice")
        ]

    def __str__(self) -> str:
        return f"advice from {self.first_day} to {self.last_day}"
