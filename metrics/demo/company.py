"""The simulated company: its accounts, and what they do through the registry's own functions."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from itertools import islice

from django.db import connection

from metrics.demo import SIMULATOR
from metrics.demo.agents import SimulatedAgent, Simulation
from metrics.demo.documents import DemoJson
from metrics.receiving import inbox
from metrics.rollups import pipeline
from metrics.watch import verdicts
from registry import clock
from registry.access import SYSTEM, Actor
from registry.accounts import users
from registry.models import Change, Environment, Prefix, Release, Team, User
from registry.prompts import prefixes, versions
from registry.releasing import changes, releases, reviews

BATCH_SIZE = 10_000


class DemoCompany:
    """Each team has an editor and an owner. None of the accounts has a password or an address."""

    def __init__(self, agents: Mapping[str, SimulatedAgent], start: datetime) -> None:
        self.calls = 0
        self.simulation = Simulation(agents, start.timestamp())
        self.simulator = Actor(User.objects.create_user(SIMULATOR, role=User.Role.ADMIN))
        self.admin = Actor(users.create_user(actor=SYSTEM, username="on-call", role="admin"))

    def team(self, name: str) -> Team:
        people = [
            users.create_user(actor=self.admin, username=f"{name}-{role}")
            for role in ("editor", "owner")
        ]
        return users.save_team(actor=self.admin, name=name, members=people)

    def member(self, team: Team | str, role: str) -> Actor:
        return Actor(User.objects.get(username=f"{team}-{role}"))

    def production(self, name: str) -> Environment:
        return prefixes.get_environment(Prefix.objects.get(name=name), Environment.PRODUCTION)

    def live(self, name: str) -> DemoJson:
        version = self.production(name).live_version
        assert version
        return version.document.data

    def propose(
        self, name: str, document: DemoJson, reason: str, canary: int | None = None
    ) -> Change:
        prefix = Prefix.objects.get(name=name)
        editor = self.member(prefix.owner, "editor")
        version, _ = versions.save_version(
            actor=editor, prefix=prefix, document=document, message=reason
        )
        change, _ = changes.propose_change(
            actor=editor, version=version, environment="production", reason=reason, canary=canary
        )
        return change

    def release(self, change: Change, override: str = "") -> Release:
        team = change.prefix.owner
        reviews.approve_change(actor=self.member(team, "owner"), change=change)
        actor = self.admin if override else self.member(team, "editor")
        return releases.release_change(actor=actor, change=change, override=override)

    def ship(
        self, name: str, document: DemoJson, reason: str, canary: int | None = None
    ) -> Release:
        return self.release(self.propose(name, document, reason, canary))

    @contextmanager
    def at(self, moment: datetime) -> Iterator[None]:
        """Let the agents run, the figures catch up and the watch look, and then act."""
        events = enumerate(self.simulation.run(moment.timestamp()), 1)
        with clock.freeze_time(moment):
            while batch := list(islice(events, BATCH_SIZE)):
                accepted = inbox.accept_batch(
                    actor=self.simulator, events=batch, source="simulation"
                )
                self.calls += accepted.accepted
            pipeline.process_all()
            _analyze_tables()
            verdicts.judge_due_releases()
            yield


def _analyze_tables() -> None:
    """Autovacuum cannot see this transaction's rows, so plans would assume empty tables."""
    with connection.cursor() as cursor:
        cursor.execute("SET LOCAL default_statistics_target = 10")
        cursor.execute("ANALYZE metrics_event, metrics_labels, metrics_rollup, metrics_miss")
