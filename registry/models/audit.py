from django.core.serializers.json import DjangoJSONEncoder
from django.db import models

from registry import clock
from registry.models.ownership import Fragment, Prefix


class AuditEntry(models.Model):
    id = models.BigAutoField(primary_key=True)
    created_at = models.DateTimeField(default=clock.now, db_index=True)
    # A name, so that history outlives the account.
    actor = models.CharField(max_length=150)
    token = models.CharField(max_length=12, blank=True)
    action = models.CharField(max_length=50)
    prefix = models.ForeignKey(Prefix, models.PROTECT, "+", null=True, blank=True)
    fragment = models.ForeignKey(Fragment, models.PROTECT, "+", null=True, blank=True)
    summary = models.TextField()
    data = models.JSONField(default=dict, encoder=DjangoJSONEncoder)

    class Meta:
        ordering = ["-id"]
        verbose_name_plural = "audit entries"

    def __str__(self) -> str:
        return f"{self.actor} {self.summary}"
