from django.db import models

from registry import clock
from registry.models.ownership import Prefix, validate_name
from registry.models.versions import Version


class Environment(models.Model):
    PRODUCTION = "production"

    prefix = models.ForeignKey(Prefix, models.PROTECT, "environments")
    name = models.CharField(max_length=100, validators=[validate_name])
    protected = models.BooleanField(default=True)
    # The release that serves every caller outside the canary.
    live = models.ForeignKey("Release", models.PROTECT, "+", null=True, blank=True)
    canary = models.ForeignKey("Release", models.PROTECT, "+", null=True, blank=True)

    class Meta:
        ordering = ["id"]
        constraints = [models.UniqueConstraint(fields=["prefix", "name"], name="environment_once")]

    def __str__(self) -> str:
        return self.name

    @property
    def live_version(self) -> Version | None:
        return self.live.version if self.live else None

    @property
    def latest(self) -> "Release | None":
        return self.canary or self.live


class Release(models.Model):
    """Releases of one prefix are written under its row lock, so they commit in id order."""

    class Kind(models.TextChoices):
        RELEASE = "release"
        CANARY = "canary"  # Starts or raises a canary.
        PROMOTE = "promote"
        ROLLBACK = "rollback"  # Also used to abort a canary.

    prefix = models.ForeignKey(Prefix, models.PROTECT, "releases")
    number = models.PositiveIntegerField()
    environment = models.ForeignKey(Environment, models.PROTECT, "releases")
    version = models.ForeignKey(Version, models.PROTECT, "releases")
    kind = models.CharField(max_length=10, choices=Kind)
    canary = models.PositiveSmallIntegerField("canary percent", null=True, blank=True)
    # The release that was fully served when this one was made.
    previous = models.ForeignKey("self", models.PROTECT, "+", null=True, blank=True)
    # The version that a rollback took out of service.
    withdraws = models.ForeignKey(Version, models.PROTECT, "withdrawals", null=True, blank=True)
    # Conversations that are running on the withdrawn version may stay on it.
    let_finish = models.BooleanField(default=False, db_default=False)
    change = models.ForeignKey("Change", models.PROTECT, "releases", null=True, blank=True)
    actor = models.CharField(max_length=150)
    reason = models.CharField(max_length=10_000)
    override = models.CharField(max_length=10_000, blank=True)
    created_at = models.DateTimeField(default=clock.now)

    class Meta:
        ordering = ["-id"]
        constraints = [
            models.UniqueConstraint(fields=["prefix", "number"], name="release_number_once")
        ]

    def __str__(self) -> str:
        return f"{self.prefix} release {self.number}"
