"""Files of usage, loaded in the admin or by `prefixledger ingest`."""

import uuid

from django.conf import settings
from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.utils import timezone


class Upload(models.Model):
    """One load of a file. Its calls are in its batches, or in its parts during the preview."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    name = models.CharField(max_length=255)
    account = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, related_name="+")
    created_at = models.DateTimeField(default=timezone.now)
    # What the sender gave for calls that have none of their own
    time = models.DateTimeField(null=True, blank=True)
    prefix = models.CharField(max_length=200, blank=True)
    version = models.CharField(max_length=200, blank=True)
    environment = models.CharField(max_length=200, blank=True)
    date_order = models.CharField(max_length=20, blank=True)
    sample = ArrayField(
        models.BigIntegerField(), default=list, blank=True, help_text="Digests of its first calls."
    )
    keeps_earlier = models.BooleanField(
        default=False, help_text="The sender chose to count it beside an earlier load."
    )
    preview = models.JSONField(null=True, blank=True, help_text="Null once it is loaded.")

    def __str__(self) -> str:
        return self.name

    @property
    def labels(self) -> dict[str, str]:
        labels = {"prefix": self.prefix, "version": self.version, "environment": self.environment}
        return {name: value for name, value in labels.items() if value}


class UploadPart(models.Model):
    """The token counts of a part of a file, held while its sender looks at the preview."""

    upload = models.ForeignKey(Upload, models.CASCADE, related_name="parts")
    payload = models.BinaryField()

    def __str__(self) -> str:
        return f"a part of {self.upload}"
