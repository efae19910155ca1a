"""A scenario put through the real gate, ingest and report, and marked against its truth."""

from dataclasses import dataclass
from datetime import UTC, datetime

from django.db import transaction
from django.test import override_settings

from metrics.receiving import inbox
from metrics.reports import weekly
from metrics.reports.schema import Report
from metrics.reports.scope import ReportScope
from metrics.reports.weeks import Week
from metrics.rollups import pipeline
from prefixledger.providers.usage import UsageEvent
from registry import clock
from registry.access import Actor
from registry.models import User
from registry.prompts import prefixes, versions
from registry.releasing import changes, releases, rollback
from tests.metrics.scenarios import WEEK, Scenario, scenario, time_of


@dataclass
class Trial:
    scenario: Scenario
    report: Report
    guilty: int | None

    @property
    def named_first(self):
        """Ahead of every other mover. With no guilty release, the mix of traffic must be."""
        top = self.report.movers[0]
        return top.release == self.guilty if self.guilty else top.kind == "traffic_mix"

    @property
    def blamed_harmless(self):
        harm = {
            mover.release: -mover.hit_rate_change for mover in self.report.movers if mover.release
        }
        guilt = abs(harm.pop(self.guilty, 0))
        return any(points > max(0.005, guilt / 10) for points in harm.values())

    @property
    def booked(self):
        return {row["cause"]: row["tokens"] for row in self.report.misses}


@override_settings(GATE_CHECKS=[])
@transaction.atomic
def trial(seed):
    made, admin = scenario(seed), Actor(User.objects.create_user("admin", role="admin"))
    digests, guilty = {}, None
    for index, product in enumerate(made.products):
        prefix = prefixes.create_prefix(actor=admin, name=f"product-{index}")
        for step in product.steps:
            with clock.freeze_time(datetime.fromtimestamp(time_of(step.day), UTC)):
                release = _release(admin, prefix, step)
            digests[index, step.text] = release.version.digest
            guilty = release.pk if step.guilty else guilty
    events = [
        UsageEvent(version=digests[call.pop("product"), call.pop("text")], **call)
        for call in map(dict, made.calls)
    ]
    inbox.accept_batch(actor=admin, events=enumerate(events))
    pipeline.process_all()
    report = weekly.build_report(ReportScope(), Week.parse(WEEK), advice=[])
    transaction.set_rollback(True)
    return Trial(made, report, guilty)


def _release(admin, prefix, step):
    if step.rollback:
        production = prefixes.get_environment(prefix, "production")
        return rollback.roll_back(actor=admin, environment=production, reason="Simulated")
    document = step.text.document()
    version, _ = versions.save_version(
        actor=admin, prefix=prefix, document=document, message="Simulated"
    )
    change = changes.propose_change(
        actor=admin,
        version=version,
        environment="production",
        reason="Simulated",
        canary=step.canary,
    )
    return releases.release_change(actor=admin, change=change, override="Simulated")
