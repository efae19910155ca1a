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
    def named(cls, actor: Actor, *, team: str = "", prefix: str = "") -> Self:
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
        """Only then is unattributed traffic in it, since that belongs to no team."""
        return self.actor.is_admin and not self.team and not self.prefix

    @property
    def readable(self) -> QuerySet[Prefix]:
        rows = access.list_prefixes(self.actor)
        if self.team:
            rows = rows.filter(owner=self.team)
        if self.prefix:
            rows = rows.filter(pk=self.prefix.pk)
        return rows

    @cached_property
    def prefixes(self) -> dict[int, Prefix]:
        return self.readable.in_bulk()

    @property
    def query(self) -> str:
        """As it is written at the end of an address."""
        given = {"team": self.team, "prefix": self.prefix}
        return f"?{urlencode({key: one for key, one in given.items() if one})}".rstrip("?")

    def slices(self, table: type[Rollup | Miss], week: Week) -> QuerySet:
        return self.narrow(table.objects.between(week.start, week.end))

    def narrow(self, rows: QuerySet) -> QuerySet:
        return rows if self.is_everything else rows.filter(prefix_id__in=list(self.prefixes))
