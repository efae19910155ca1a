from typing import Any, ClassVar

from django.contrib.auth import models as auth
from django.contrib.postgres.fields import ArrayField
from django.db import models

from registry import clock


class UserManager(auth.UserManager["User"]):
    def create_superuser(self, *args: Any, **fields: Any) -> "User":
        return super().create_superuser(*args, **{**fields, "role": User.Role.ADMIN})


class User(auth.AbstractUser):
    """A person or an agent. Its role and grants decide access; Django's permissions do not."""

    class Role(models.TextChoices):
        ADMIN = "admin"
        MEMBER = "member"
        AGENT = "agent"

    role = models.CharField(max_length=10, choices=Role, default=Role.MEMBER)

    objects: ClassVar[UserManager] = UserManager()

    class Meta:
        ordering = ["username"]

    def has_perm(self, perm: str, obj: Any = None) -> bool:
        """A plain `ModelAdmin` asks this. Admins have every permission, and nobody else has any."""
        return self.is_active and self.role == User.Role.ADMIN

    def has_module_perms(self, app_label: str) -> bool:
        return self.has_perm(app_label)


class Team(models.Model):
    name = models.CharField(max_length=150, unique=True)
    members = models.ManyToManyField(User, related_name="teams", blank=True)
    group = models.CharField(
        max_length=200,
        blank=True,
        help_text="The identity provider's group whose members join this team at sign-in.",
    )

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name


class Token(models.Model):
    """A token's scope holds names, so that it can be issued before its prefixes exist."""

    EVERY = "*"

    user = models.ForeignKey(User, models.PROTECT, related_name="tokens")
    label = models.CharField(max_length=200, blank=True)
    digest = models.CharField(max_length=64, unique=True, editable=False)
    hint = models.CharField(max_length=12, editable=False)
    prefixes = ArrayField(models.CharField(max_length=100))
    environments = ArrayField(models.CharField(max_length=100))
    created_at = models.DateTimeField(default=clock.now)
    expires_at = models.DateTimeField(null=True, blank=True)
    revoked_at = models.DateTimeField(null=True, blank=True)
    last_used_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return f"{self.hint}…"

    @property
    def status(self) -> str:
        if self.revoked_at:
            return "revoked"
        return "expired" if self.expires_at and self.expires_at <= clock.now() else "active"
