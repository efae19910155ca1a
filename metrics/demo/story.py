"""What happens in the demo. Most of it falls in the last whole week, for that week's report."""

from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from decimal import Decimal
from functools import partial

from metrics.demo import documents
from metrics.demo.agents import Agent
from metrics.demo.company import Company
from metrics.demo.documents import DOCUMENTS, edited
from metrics.forecasts import advice
from metrics.ingest import inbox, pipeline, repricing
from metrics.reports import editions
from metrics.reports.weeks import Week
from metrics.watch import trends
from prefixledger.usage import Event
from registry import clock, fragments, ownership, prefixes, reviews, rollback, rollouts
from registry.models import Fragment

SONNET, OPUS, HAIKU = "claude-sonnet-4-6", "claude-opus-4-8", "claude-haiku-4-5"
PREFIXES = {
    "support-agent": ("support", "Answers customers in the chat on every storefront."),
    "ticket-triage": ("support", "Routes each new ticket to a queue."),
    "refund-auditor": ("support", "Checks a sample of refunds against the policy."),
    "code-reviewer": ("developer-tools", "Reviews pull requests."),
    "help-search": ("growth", "Answers searches of the help centre."),
    "shopping-guide": ("growth", "Suggests products."),
}


def _agents() -> dict[str, Agent]:
    return {
        "web-chat": Agent("support-agent", 14, {SONNET: 3}, completes={SONNET: 0.86}, tenants=6),
        "kiosk": Agent("support-agent", 1, {SONNET: 2}, tenants=1),
        "ticket-queue": Agent("ticket-triage", 8, {HAIKU: 1}, question=250, answer=20),
        "refund-sampler": Agent("refund-auditor", 9, {SONNET: 1}, question=600),
        "refund-backfill": Agent("refund-auditor", 0.5, {SONNET: 1}, marks=False),
        "ci-runner": Agent(
            "code-reviewer",
            7,
            {OPUS: 3, HAIKU: 9},
            other_model=0.03,
            switches=0.02,
            completes={OPUS: 0.92, HAIKU: 0.14},
            question=1500,
            answer=400,
        ),
        "search-box": Agent("help-search", 16, {"gpt-5.4": 1}, question=900, evicted=0.04),
        "storefront": Agent("shopping-guide", 6, {"gpt-5.6": 2}, question=150),
    }


def play() -> int:
    """Write the history up to now, and return the number of calls in it."""
    now = clock.now()
    start = now - timedelta(weeks=5)
    with clock.at(start - timedelta(hours=1)):
        company = Company(_agents(), start)
        _found(company)
    for moment, scene in sorted(_scenes(company, now), key=lambda each: each[0]):
        with company.at(moment):
            scene()
    with company.at(now):
        _unattributed(company, start, now)
        trends.sweep()
        advice.refresh()
        editions.send(Week.parse("last"))
    return company.calls


def _scenes(company: Company, now: datetime) -> Iterator[tuple[datetime, Callable[[], object]]]:
    monday = Week.parse("last").start
    days_from_monday = {
        -16.5: _soften_the_tone,
        -11.4: _update_the_disclaimer,
        -4.6: _try_greeting_searchers,
        -4.2: lambda company: None,  # The watch looks, and rolls the canary back.
        0: _change_the_traffic,
        1.4: _add_a_clock,
        2.5: _trim_the_examples,
        4.4: _roll_the_clock_back,
    }
    hours_ago = {50: _try_a_new_guide, 44: _add_the_branch, 3: _ask_for_the_date}
    for days, scene in days_from_monday.items():
        yield monday + timedelta(days=days), partial(scene, company)
    for hours, scene in hours_ago.items():
        yield now - timedelta(hours=hours), partial(scene, company)


def _found(company: Company) -> None:
    teams = [company.team(name) for name in ("support", "developer-tools", "growth")]
    counsel = company.member(company.team("legal"), "editor")
    fragment = fragments.create(
        actor=counsel,
        name="legal-disclaimer",
        description="For all that customers read.",
        owner="legal",
    )
    fragments.save(
        actor=counsel, fragment=fragment, text=documents.DISCLAIMER, message="First wording"
    )
    for team in teams:
        ownership.grant(actor=counsel, subject=fragment, role="viewer", team=team)
    for name, (team_name, description) in PREFIXES.items():
        owner = company.member(team_name, "owner")
        prefix = prefixes.create(actor=owner, name=name, description=description, owner=team_name)
        company.ship(name, DOCUMENTS[name], "Adopt the prompt that is in production")
        opted_in = name == "help-search"
        prefixes.set_policy(
            actor=owner, prefix=prefix, daily_budget=Decimal(50), auto_rollback=opted_in
        )


def _soften_the_tone(company: Company) -> None:
    document = edited(company.live("support-agent"), "persona", "brief.", "brief, and never blame.")
    company.ship("support-agent", document, "Stop the agent from blaming the carrier")


def _update_the_disclaimer(company: Company) -> None:
    reason = "Say that the assistant is automated"
    version, _ = fragments.save(
        actor=company.member("legal", "editor"),
        fragment=Fragment.objects.get(),
        text=documents.STRICTER_DISCLAIMER,
        message=reason,
    )
    rollout, _ = rollouts.start(actor=company.admin, target=version, reason=reason)
    for change in rollout.changes.all():
        company.release(change)


def _try_greeting_searchers(company: Company) -> None:
    document = edited(
        company.live("help-search"), "task", "Answer", "Greet {{name}}. Answer", name="user"
    )
    company.ship("help-search", document, "Greet signed-in customers by name", canary=30)


def _change_the_traffic(company: Company) -> None:
    """No release is behind any of these, and each is a different kind of mover."""
    agents = company.simulation.agents
    agents["ci-runner"].other_model, agents["ci-runner"].switches = 0.2, 0.05
    agents["refund-sampler"].per_hour = 5
    agents["search-box"].drifts, agents["search-box"].question = 0.06, 1400
    agents["storefront"].per_hour, agents["storefront"].answer = 10, 320
    rates = {
        "input": Decimal(4),
        "read": Decimal("0.4"),
        "write": Decimal(5),
        "output": Decimal(24),
    }
    repricing.set_price(actor=company.admin, model="gpt-5.6", since=clock.now().date(), **rates)


def _add_a_clock(company: Company) -> None:
    document = edited(company.live("support-agent"), "persona", "Be warm", "It is {{now}}. Be warm")
    change = company.propose("support-agent", document, "Tell customers when an order will ship")
    company.release(change, override="The sale starts today and wrong shipping dates cost more")


def _trim_the_examples(company: Company) -> None:
    document = edited(company.live("ticket-triage"), "examples", "", documents.SHORTER_EXAMPLES)
    company.ship("ticket-triage", document, "Drop the examples that never come up")


def _roll_the_clock_back(company: Company) -> None:
    production = company.production("support-agent")
    company.simulation.agents["kiosk"].holds = production.live
    reason = "The clock on line 2 has stopped every cache read; the tail already has the time"
    rollback.roll_back(
        actor=company.member("support", "owner"), environment=production, reason=reason
    )


def _try_a_new_guide(company: Company) -> None:
    document = edited(company.live("shopping-guide"), "persona", "three things", "two things")
    company.ship("shopping-guide", document, "See whether fewer suggestions sell more", canary=30)


def _add_the_branch(company: Company) -> None:
    line = "requests.\nThe working tree: {{git_status}}"
    document = edited(
        company.live("code-reviewer"), "role", "requests.", line, git_status="conversation"
    )
    company.ship("code-reviewer", document, "Show the reviewer which files changed")


def _ask_for_the_date(company: Company) -> None:
    old = "Name the rule"
    document = edited(
        company.live("refund-auditor"), "task", old, f"Today is {{{{today}}}}. {old}", today="day"
    )
    change = company.propose("refund-auditor", document, "Let the auditor count the 30 days itself")
    question = "Could the date go in the tail, so that the policy stays cached overnight?"
    reviews.comment(actor=company.member("support", "owner"), change=change, comment=question)


def _unattributed(company: Company, start: datetime, end: datetime) -> None:
    """An hourly job that names no prefix, on a model that has no price."""
    hours = range(int(start.timestamp()), int(end.timestamp()), 3600)
    events = [
        Event("in-house-70b", time, 9000, output=300, reported=False, caller="digest")
        for time in hours
    ]
    batch = inbox.accept(actor=company.simulator, events=enumerate(events, 1), source="simulation")
    company.calls += batch.accepted
    pipeline.drain()
