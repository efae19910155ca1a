"""Whose traffic a report covers."""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Self
from urllib.parse import urlencode

from django.db.models import Q, QuerySet

from metrics.models import Miss, Rollup
from metrics.reports.weeks import Week
from metrics.rollups import owners
from metrics.rollups.owners import OwnerPeriod
from registry import access
from registry.access import SYSTEM, Actor
from registry.errors import NotFound
from registry.models import Prefix, Team


def list_teams(actor: Actor) -> QuerySet[Team]:
    """List the teams that own, or once owned, a prefix whose figures `actor` may see."""
    readable = access.list_prefixes(actor)
    owning = Q(pk__in=readable.values("owner")) | Q(handovers__prefix__in=readable)
    own = Q(members=actor.user, handovers__prefix__in=access.list_former_prefixes(actor))
    return Team.objects.filter(owning | own).distinct()


@dataclass(frozen=True)
class ReportScope:
    """The traffic that `actor` may see: all of it, a team's, or one prefix's."""

    actor: Actor = SYSTEM
    team: Team | None = None
    prefix: Prefix | None = None

    @classmethod
    def from_names(cls, actor: Actor, *, team: str = "", prefix: str = "") -> Self:
        access.require_person(actor)
        teams = Team.objects.filter(name=team)
        if not actor.is_admin:
            teams = teams.filter(Q(members=actor.user) | Q(pk__in=list_teams(actor)))
        found = teams.first() if team and team.isprintable() else None
        if team and not found:
            raise NotFound(f"There is no team named {team!r}, or you can see none of its prefixes.")
        return cls(actor, found, access.get_prefix(actor, prefix) if prefix else None)

    @property
    def is_everything(self) -> bool:
        """Only a report on everything includes unattributed traffic, which has no team."""
        return self.actor.is_admin and not self.team and not self.prefix

    @property
    def query(self) -> str:
        """The query string that selects this scope in a URL."""
        given = {"team": self.team, "prefix": self.prefix}
        return f"?{urlencode({key: one for key, one in given.items() if one})}".rstrip("?")

    def list_prefixes(self) -> QuerySet[Prefix]:
        """List the prefixes that are in this scope today."""
        rows = self._list_readable()
        return rows.filter(owner=self.team) if self.team else rows

    def find_prefixes(self, week: Week) -> dict[int, str]:
        """Return the names, by id, of the prefixes in this scope in a week or the week before."""
        partly = {period.prefix_id for period in self.find_periods(week)}
        return self._whole | {pk: self._partial_names[pk] for pk in partly}

    def find_periods(self, week: Week) -> list[OwnerPeriod]:
        """Return the parts of those weeks that count, for prefixes that have changed hands."""
        start, end = week.plus(-1).start, week.end
        return [period for period in self._periods if period.start < end and period.end > start]

    def covers(self, prefix_id: int, moment: datetime) -> bool:
        return prefix_id in self._whole or any(
            period.prefix_id == prefix_id and period.start <= moment < period.end
            for period in self._periods
        )

    def filter_week(self, table: type[Rollup | Miss], week: Week) -> QuerySet:
        rows, whole = table.objects.all(), Q(prefix_id__in=list(self._whole))
        if periods := self.find_periods(week):
            rows = rows.filter(whole | owners.match_periods(periods))
            return owners.filter_between(rows, week.start, week.end)
        return (rows if self.is_everything else rows.filter(whole)).between(week.start, week.end)

    def _list_readable(self) -> QuerySet[Prefix]:
        rows = access.list_prefixes(self.actor)
        return rows.filter(pk=self.prefix.pk) if self.prefix else rows

    @cached_property
    def _whole(self) -> dict[int, str]:
        rows = self.list_prefixes()
        return dict((rows.filter(handovers=None) if self.team else rows).values_list("pk", "name"))

    @cached_property
    def _periods(self) -> list[OwnerPeriod]:
        lost = [] if self.prefix or self.actor.is_admin else owners.load_lost_periods(self.actor)
        if not self.team:
            return lost
        visible = [*owners.load_periods(prefix__in=self._list_readable()), *lost]
        return [period for period in visible if period.team == self.team.name]

    @cached_property
    def _partial_names(self) -> dict[int, str]:
        rows = Prefix.objects.filter(pk__in={period.prefix_id for period in self._periods})
        return dict(rows.values_list("pk", "name"))
