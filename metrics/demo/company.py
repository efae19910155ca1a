"""The simulated company: its accounts, and what they do through the registry's own functions."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from datetime import datetime
from itertools import islice

from django.db import connection

from metrics.demo.agents import SimulatedAgent, Simulation
from metrics.demo.documents import DemoJson
from metrics.receiving import inbox
from metrics.receiving.sources import SIMULATOR
from metrics.rollups import pipeline
from metrics.watch import verdicts
from prefixledger.providers.usage import UsageEvent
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

    def create_team(self, name: str) -> Team:
        people = [
            users.create_user(actor=self.admin, username=f"{name}-{role}")
            for role in ("editor", "owner")
        ]
        return users.save_team(actor=self.admin, name=name, members=people)

    def get_member(self, team: Team | str, role: str) -> Actor:
        return Actor(User.objects.get(username=f"{team}-{role}"))

    def get_production(self, name: str) -> Environment:
        return prefixes.get_environment(Prefix.objects.get(name=name), Environment.PRODUCTION)

    def edit(self, prefix: str, section: str, old: str, new: str, **variables: str) -> DemoJson:
        """Edit a copy of production's document. An empty `old` replaces the whole section."""
        version = self.get_production(prefix).live_version
        assert version
        data = deepcopy(version.document.data)
        found = next(each for each in data["system"] if each.get("name") == section)
        found["text"] = found["text"].replace(old, new, 1) if old else new
        if variables:
            data["variables"] = data.get("variables", {}) | variables
        return data

    def propose(self, name: str, data: DemoJson, reason: str, canary: int | None = None) -> Change:
        prefix = Prefix.objects.get(name=name)
        editor = self.get_member(prefix.owner, "editor")
        version, _ = versions.save_version(
            actor=editor, prefix=prefix, document=data, message=reason
        )
        return changes.propose_change(
            actor=editor, version=version, environment="production", reason=reason, canary=canary
        )

    def release(self, change: Change, override: str = "") -> Release:
        team = change.prefix.owner
        reviews.approve_change(actor=self.get_member(team, "owner"), change=change)
        actor = self.admin if override else self.get_member(team, "editor")
        return releases.release_change(actor=actor, change=change, override=override)

    def ship(self, name: str, data: DemoJson, reason: str, canary: int | None = None) -> Release:
        return self.release(self.propose(name, data, reason, canary))

    def report(self, events: Iterable[UsageEvent]) -> None:
        lines = enumerate(events, 1)
        while some := list(islice(lines, BATCH_SIZE)):
            batch = inbox.accept_batch(actor=self.simulator, events=some, source="simulation")
            self.calls += batch.accepted
        pipeline.process_all()

    @contextmanager
    def advance_to(self, moment: datetime) -> Iterator[None]:
        """Simulate and judge the calls up to `moment`, then run the block with the clock there."""
        with clock.freeze_time(moment):
            self.report(self.simulation.run(moment.timestamp()))
            _analyze_tables()
            verdicts.judge_due_releases()
            yield


def _analyze_tables() -> None:
    """Autovacuum cannot see this transaction's rows, so plans would assume empty tables."""
    with connection.cursor() as cursor:
        cursor.execute("SET LOCAL default_statistics_target = 10")
        cursor.execute("ANALYZE metrics_event, metrics_labels, metrics_rollup, metrics_miss")
