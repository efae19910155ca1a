"""Whose traffic a report covers."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self
from urllib.parse import urlencode

from django.db.models import Q, QuerySet

from metrics.models import Miss, Rollup
from metrics.reports.weeks import Week
from registry import access
from registry.access import SYSTEM, Actor
from registry.errors import NotFound
from registry.models import Prefix, Team


@dataclass(frozen=True)
class ReportScope:
    """The prefixes that `actor` may read: all of them, those that a team owns, or one."""

    actor: Actor = SYSTEM
    team: Team | None = None
    prefix: Prefix | None = None

    @classmethod
    def from_names(cls, actor: Actor, *, team: str = "", prefix: str = "") -> Self:
        access.require_person(actor)
        teams = Team.objects.filter(name=team)
        if not actor.is_admin:
            teams = teams.filter(Q(members=actor.user) | Q(prefix__in=access.list_prefixes(actor)))
        found = teams.first() if team and team.isprintable() else None
        if team and not found:
            raise NotFound(f"There is no team named {team!r}, or you can see none of its prefixes.")
        return cls(actor, found, access.get_prefix(actor, prefix) if prefix else None)

    @property
    def is_everything(self) -> bool:
        """Only a report on everything includes unattributed traffic, which has no team."""
        return self.actor.is_admin and not self.team and not self.prefix

    def list_prefixes(self) -> QuerySet[Prefix]:
        rows = access.list_prefixes(self.actor)
        if self.team:
            rows = rows.filter(owner=self.team)
        if self.prefix:
            rows = rows.filter(pk=self.prefix.pk)
        return rows

    @cached_property
    def prefixes(self) -> dict[int, Prefix]:
        return self.list_prefixes().in_bulk()

    @property
    def query(self) -> str:
        """The query string that selects this scope in a URL."""
        given = {"team": self.team, "prefix": self.prefix}
        return f"?{urlencode({key: one for key, one in given.items() if one})}".rstrip("?")

    def filter_week(self, table: type[Rollup | Miss], week: Week) -> QuerySet:
        rows = table.objects.between(week.start, week.end)
        return rows if self.is_everything else rows.filter(prefix_id__in=list(self.prefixes))
