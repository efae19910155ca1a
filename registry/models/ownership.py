from django.core.validators import MinValueValidator, RegexValidator
from django.db import models
from django.db.models import Q

from registry import clock
from registry.models.accounts import Team, User

# A name is one segment of an address, where "." and ".." would never arrive.
validate_name = RegexValidator(
    r"\A(?!\.+\Z)[a-z0-9._-]+\Z",
    "Use only lower-case letters, digits, '.', '_' and '-', and not dots alone.",
)


class Owned(models.Model):
    """Something that a team owns and that others reach through grants."""

    name = models.CharField(max_length=100, unique=True, validators=[validate_name])
    description = models.CharField(max_length=2000, blank=True)
    owner = models.ForeignKey(Team, models.PROTECT)
    created_at = models.DateTimeField(default=clock.now)

    grants: "models.Manager[Grant]"

    class Meta:
        abstract = True
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    @property
    def kind(self) -> str:
        """`prefix` or `fragment`, which is also what grants and audit entries call it."""
        return str(self._meta.model_name)


class Prefix(Owned):
    daily_budget = models.DecimalField(
        max_digits=14,
        decimal_places=4,
        null=True,
        blank=True,
        validators=[MinValueValidator(0)],
        help_text="The most that one change may add to the daily bill, in USD.",
    )
    auto_rollback = models.BooleanField(
        default=False, help_text="Roll a release back when the watch finds that it broke the cache."
    )

    class Meta(Owned.Meta):
        verbose_name_plural = "prefixes"


class Handover(models.Model):
    """The moment at which a team stopped owning a prefix. Its earlier spend stays with it."""

    prefix = models.ForeignKey(Prefix, models.PROTECT, "handovers")
    from_team = models.ForeignKey(Team, models.PROTECT, "handovers")
    created_at = models.DateTimeField(default=clock.now)

    def __str__(self) -> str:
        return f"{self.prefix} left team {self.from_team}"


class Fragment(Owned):
    pass


class Grant(models.Model):
    class Role(models.TextChoices):
        VIEWER = "viewer"
        EDITOR = "editor"
        OWNER = "owner"

    prefix = models.ForeignKey(Prefix, models.PROTECT, "grants", null=True, blank=True)
    fragment = models.ForeignKey(Fragment, models.PROTECT, "grants", null=True, blank=True)
    user = models.ForeignKey(User, models.PROTECT, "grants", null=True, blank=True)
    team = models.ForeignKey(Team, models.PROTECT, "grants", null=True, blank=True)
    role = models.CharField(max_length=10, choices=Role)
    section = models.CharField(
        max_length=200, blank=True, help_text="A system section's name, or 'tools'."
    )

    class Meta:
        ordering = ["id"]
        constraints = [
            models.CheckConstraint(
                condition=Q(prefix=None) ^ Q(fragment=None), name="grant_has_one_subject"
            ),
            models.CheckConstraint(
                condition=Q(user=None) ^ Q(team=None), name="grant_has_one_holder"
            ),
            models.UniqueConstraint(
                fields=["prefix", "fragment", "user", "team", "section"],
                nulls_distinct=False,
                name="grant_once",
            ),
        ]

    def __str__(self) -> str:
        return f"{self.holder}: {self.role}" + (f" of {self.section}" if self.section else "")

    @property
    def holder(self) -> str:
        return str(self.user) if self.user else f"team {self.team}"

    @property
    def users(self) -> list[User]:
        return list(self.team.members.all()) if self.team else [self.user] if self.user else []

    @property
    def subject(self) -> Prefix | Fragment:
        subject = self.prefix or self.fragment
        assert subject
        return subject
