import uuid
from urllib.parse import urlsplit

from django.contrib.postgres.fields import ArrayField
from django.core.serializers.json import DjangoJSONEncoder
from django.db import models

from registry import clock
from registry.models.ownership import Prefix


class Destination(models.Model):
    class Channel(models.TextChoices):
        EMAIL = "email"
        SLACK = "slack"
        WEBHOOK = "webhook"

    name = models.CharField(max_length=100, unique=True)
    channel = models.CharField(max_length=10, choices=Channel)
    address = models.CharField(max_length=2000, help_text="An email address or a URL.")
    secret = models.CharField(max_length=100, blank=True, editable=False)
    prefix = models.ForeignKey(
        Prefix, models.PROTECT, "+", null=True, blank=True, help_text="Empty for every prefix."
    )
    events = ArrayField(
        models.CharField(max_length=50),
        default=list,
        blank=True,
        help_text="Such as 'release' or 'change.proposed'. Empty for every event.",
    )
    active = models.BooleanField(default=True)

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    @property
    def shown_address(self) -> str:
        """The address without a URL's path, which is often a webhook's only secret."""
        if self.channel == self.Channel.EMAIL:
            return self.address
        url = urlsplit(self.address)
        return f"{url.scheme}://{url.hostname}/…"


class Delivery(models.Model):
    """One message for one recipient. Pending rows are the outbox, and the others are the log."""

    class Status(models.TextChoices):
        PENDING = "pending"
        SENT = "sent"
        FAILED = "failed"

    id = models.BigAutoField(primary_key=True)
    # The same on every attempt, so that a receiver can drop repeats.
    message_id = models.UUIDField(default=uuid.uuid4, unique=True)
    # Without a destination, it is an email to `recipient`.
    destination = models.ForeignKey(Destination, models.PROTECT, "deliveries", null=True)
    recipient = models.CharField(max_length=254)
    event = models.CharField(max_length=50)
    prefix = models.ForeignKey(Prefix, models.PROTECT, "+", null=True)
    subject = models.TextField()
    text = models.TextField()
    html = models.TextField(blank=True)
    data = models.JSONField(default=dict, encoder=DjangoJSONEncoder)
    status = models.CharField(max_length=10, choices=Status, default=Status.PENDING)
    attempts = models.PositiveSmallIntegerField(default=0)
    error = models.TextField(blank=True)
    created_at = models.DateTimeField(default=clock.now)
    due_at = models.DateTimeField(default=clock.now)
    sent_at = models.DateTimeField(null=True)

    class Meta:
        ordering = ["-id"]
        verbose_name_plural = "deliveries"
        indexes = [
            models.Index(fields=["due_at"], condition=models.Q(status="pending"), name="outbox_due")
        ]

    def __str__(self) -> str:
        return f"{self.event} to {self.recipient}"


class Backoff(models.Model):
    """A destination that is down. It gets nothing until `retry_at`, and a success deletes this."""

    # Without a destination, it is the mail server.
    destination = models.OneToOneField(
        Destination, models.CASCADE, related_name="backoff", null=True
    )
    since = models.DateTimeField(default=clock.now)
    failures = models.PositiveIntegerField(default=0)
    error = models.TextField(blank=True)
    retry_at = models.DateTimeField(default=clock.now)

    def __str__(self) -> str:
        return f"back-off of {self.destination or 'the mail server'}"

    @property
    def is_active(self) -> bool:
        return self.retry_at > clock.now()
