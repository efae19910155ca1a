"""The simulated company: its accounts, and what they do through the registry's own functions."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from itertools import islice

from django.db import connection

from metrics.demo import SIMULATOR
from metrics.demo.agents import Agent, Simulation
from metrics.demo.documents import Json
from metrics.ingest import inbox, pipeline
from metrics.watch import verdicts
from registry import accounts, changes, clock, prefixes, releases, reviews, versions
from registry.access import SYSTEM, Actor
from registry.models import Change, Environment, Prefix, Release, Team, User

BATCH = 10_000


class Company:
    """Each team has an editor and an owner. None of the accounts has a password or an address."""

    def __init__(self, agents: Mapping[str, Agent], start: datetime) -> None:
        self.calls = 0
        self.simulation = Simulation(agents, start.timestamp())
        self.simulator = Actor(User.objects.create_user(SIMULATOR, role=User.Role.ADMIN))
        self.admin = Actor(accounts.create_user(actor=SYSTEM, username="on-call", role="admin"))

    def team(self, name: str) -> Team:
        people = [
            accounts.create_user(actor=self.admin, username=f"{name}-{role}")
            for role in ("editor", "owner")
        ]
        return accounts.save_team(actor=self.admin, name=name, members=people)

    def member(self, team: Team | str, role: str) -> Actor:
        return Actor(User.objects.get(username=f"{team}-{role}"))

    def production(self, name: str) -> Environment:
        return prefixes.get_environment(Prefix.objects.get(name=name), Environment.PRODUCTION)

    def live(self, name: str) -> Json:
        version = self.production(name).live_version
        assert version
        return version.document.data

    def propose(self, name: str, document: Json, reason: str, canary: int | None = None) -> Change:
        prefix = Prefix.objects.get(name=name)
        editor = self.member(prefix.owner, "editor")
        version, _ = versions.save(actor=editor, prefix=prefix, document=document, message=reason)
        change, _ = changes.propose(
            actor=editor, version=version, environment="production", reason=reason, canary=canary
        )
        return change

    def release(self, change: Change, override: str = "") -> Release:
        team = change.prefix.owner
        reviews.approve(actor=self.member(team, "owner"), change=change)
        actor = self.admin if override else self.member(team, "editor")
        return releases.release(actor=actor, change=change, override=override)

    def ship(self, name: str, document: Json, reason: str, canary: int | None = None) -> Release:
        return self.release(self.propose(name, document, reason, canary))

    @contextmanager
    def at(self, moment: datetime) -> Iterator[None]:
        """Let the agents run, the figures catch up and the watch look, and then act."""
        events = enumerate(self.simulation.run(moment.timestamp()), 1)
        with clock.at(moment):
            while batch := list(islice(events, BATCH)):
                accepted = inbox.accept(actor=self.simulator, events=batch, source="simulation")
                self.calls += accepted.accepted
            pipeline.drain()
            _analyze()
            verdicts.sweep()
            yield


def _analyze() -> None:
    """Autovacuum cannot see this transaction's rows, so plans would assume empty tables."""
    with connection.cursor() as cursor:
        cursor.execute("SET LOCAL default_statistics_target = 10")
        cursor.execute("ANALYZE metrics_event, metrics_labels, metrics_rollup, metrics_miss")
