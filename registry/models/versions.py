from datetime import datetime
from functools import cached_property

from django.db import models

from prefixledger.documents.document import Document
from registry import clock
from registry.models.accounts import User
from registry.models.ownership import Fragment, Prefix


class FragmentVersion(models.Model):
    fragment = models.ForeignKey(Fragment, models.PROTECT, "versions")
    number = models.PositiveIntegerField()
    text = models.TextField()
    author = models.ForeignKey(User, models.PROTECT, "+")
    message = models.CharField(max_length=10_000)
    created_at = models.DateTimeField(default=clock.now)

    class Meta:
        ordering = ["-id"]
        constraints = [
            models.UniqueConstraint(fields=["fragment", "number"], name="fragment_number_once")
        ]

    def __str__(self) -> str:
        return f"{self.fragment}@{self.number}"


class Version(models.Model):
    digest = models.CharField("id", max_length=64, unique=True)
    prefix = models.ForeignKey(Prefix, models.PROTECT, "versions")
    number = models.PositiveIntegerField()
    # Text, because jsonb reorders keys.
    stored = models.TextField()
    fragments = models.ManyToManyField(FragmentVersion, related_name="included_in", blank=True)
    author = models.ForeignKey(User, models.PROTECT, "+")
    message = models.CharField(max_length=10_000)
    # The base if the author named one, or else the version saved before this one.
    parent = models.ForeignKey("self", models.PROTECT, "+", null=True, blank=True)
    base = models.ForeignKey("self", models.PROTECT, "+", null=True, blank=True)
    created_at = models.DateTimeField(default=clock.now)
    # The author and date that an import gives. `author` and `created_at` say who imported it.
    original_author = models.CharField(max_length=300, blank=True)
    original_date = models.DateTimeField(null=True, blank=True)

    class Meta:
        ordering = ["-id"]
        constraints = [
            models.UniqueConstraint(fields=["prefix", "number"], name="version_number_once")
        ]

    def __str__(self) -> str:
        return f"{self.prefix}@{self.number}"

    @cached_property
    def document(self) -> Document:
        return Document.loads(self.stored)

    @property
    def byline(self) -> str:
        if self.original_author:
            return f"{self.original_author} (imported by {self.author})"
        return str(self.author)

    @property
    def written_at(self) -> datetime:
        return self.original_date or self.created_at
