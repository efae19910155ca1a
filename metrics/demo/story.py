"""What happens in the demo. Most of it falls in the last whole week, for that week's report."""

from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from decimal import Decimal

from metrics.demo import documents
from metrics.demo.agents import SimulatedAgent
from metrics.demo.company import DemoCompany
from metrics.demo.documents import DOCUMENTS
from metrics.events import repricing
from metrics.forecasts import advice
from metrics.reports import revisions
from metrics.reports.weeks import Week
from metrics.watch import trends
from prefixledger.providers.usage import UsageEvent
from registry import clock
from registry.models import Fragment
from registry.prompts import fragments, ownership, prefixes
from registry.releasing import reviews, rollback, rollouts

SONNET, OPUS, HAIKU = "claude-sonnet-4-6", "claude-opus-4-8", "claude-haiku-4-5"
PREFIXES = {
    "support-agent": ("support", "Answers customers in the chat on every storefront."),
    "ticket-triage": ("support", "Routes each new ticket to a queue."),
    "refund-auditor": ("support", "Checks a sample of refunds against the policy."),
    "code-reviewer": ("developer-tools", "Reviews pull requests."),
    "help-search": ("growth", "Answers searches of the help centre."),
    "shopping-guide": ("growth", "Suggests products."),
}


def _create_agents() -> dict[str, SimulatedAgent]:
    return {
        "web-chat": SimulatedAgent(
            "support-agent", 14, {SONNET: 3}, success_rates={SONNET: 0.86}, tenants=6
        ),
        "kiosk": SimulatedAgent("support-agent", 1, {SONNET: 2}, tenants=1),
        "ticket-queue": SimulatedAgent(
            "ticket-triage", 8, {HAIKU: 1}, question_tokens=250, answer_tokens=20
        ),
        "refund-sampler": SimulatedAgent("refund-auditor", 9, {SONNET: 1}, question_tokens=600),
        "refund-backfill": SimulatedAgent("refund-auditor", 0.5, {SONNET: 1}, sets_markers=False),
        "ci-runner": SimulatedAgent(
            "code-reviewer",
            7,
            {OPUS: 3, HAIKU: 9},
            other_model_share=0.03,
            switch_chance=0.02,
            success_rates={OPUS: 0.92, HAIKU: 0.14},
            question_tokens=1500,
            answer_tokens=400,
        ),
        "search-box": SimulatedAgent(
            "help-search", 16, {"gpt-5.4": 1}, question_tokens=900, eviction_chance=0.04
        ),
        "storefront": SimulatedAgent("shopping-guide", 6, {"gpt-5.6": 2}, question_tokens=150),
    }


def simulate_history() -> int:
    """Write the history up to now, and return the number of calls in it."""
    now = clock.now()
    start = now - timedelta(weeks=5)
    with clock.freeze_time(start - timedelta(hours=1)):
        company = DemoCompany(_create_agents(), start)
        _set_up_company(company)
    for moment, scene in sorted(_schedule_scenes(now), key=lambda each: each[0]):
        with company.advance_to(moment):
            scene(company)
    with company.advance_to(now):
        _add_unattributed_calls(company, start, now)
        trends.check_trends()
        advice.refresh_advice()
        revisions.send_week(Week.parse("last"))
    return company.calls


def _schedule_scenes(now: datetime) -> Iterator[tuple[datetime, Callable[[DemoCompany], object]]]:
    monday = Week.parse("last").start
    days_from_monday = {
        -16.5: _soften_the_tone,
        -11.4: _update_the_disclaimer,
        -4.6: _try_greeting_searchers,
        -4.2: lambda company: None,  # The watch judges the canary and rolls it back.
        0: _change_the_traffic,
        1.4: _add_a_clock,
        2.5: _trim_the_examples,
        4.4: _roll_the_clock_back,
    }
    hours_ago = {50: _try_a_new_guide, 44: _add_the_branch, 3: _ask_for_the_date}
    for days, scene in days_from_monday.items():
        yield monday + timedelta(days=days), scene
    for hours, scene in hours_ago.items():
        yield now - timedelta(hours=hours), scene


def _set_up_company(company: DemoCompany) -> None:
    teams = [company.create_team(name) for name in ("support", "developer-tools", "growth")]
    counsel = company.get_member(company.create_team("legal"), "editor")
    fragment = fragments.create_fragment(
        actor=counsel,
        name="legal-disclaimer",
        description="For all that customers read.",
        owner="legal",
    )
    fragments.save_version(
        actor=counsel, fragment=fragment, text=documents.DISCLAIMER, message="First wording"
    )
    for team in teams:
        ownership.grant_role(actor=counsel, subject=fragment, role="viewer", team=team)
    for name, (team_name, description) in PREFIXES.items():
        owner = company.get_member(team_name, "owner")
        prefix = prefixes.create_prefix(
            actor=owner, name=name, description=description, owner=team_name
        )
        company.ship(name, DOCUMENTS[name], "Adopt the prompt that is in production")
        opted_in = name == "help-search"
        prefixes.set_policy(
            actor=owner, prefix=prefix, daily_budget=Decimal(50), auto_rollback=opted_in
        )


def _soften_the_tone(company: DemoCompany) -> None:
    document = company.edit("support-agent", "persona", "brief.", "brief, and never blame.")
    company.ship("support-agent", document, "Stop the agent from blaming the carrier")


def _update_the_disclaimer(company: DemoCompany) -> None:
    reason = "Say that the assistant is automated"
    version, _ = fragments.save_version(
        actor=company.get_member("legal", "editor"),
        fragment=Fragment.objects.get(),
        text=documents.STRICTER_DISCLAIMER,
        message=reason,
    )
    rollout, _ = rollouts.start_rollout(actor=company.admin, target=version, reason=reason)
    for change in rollout.changes.all():
        company.release(change)


def _try_greeting_searchers(company: DemoCompany) -> None:
    document = company.edit("help-search", "task", "Answer", "Greet {{name}}. Answer", name="user")
    company.ship("help-search", document, "Greet signed-in customers by name", canary=30)


def _change_the_traffic(company: DemoCompany) -> None:
    """Change the traffic without a release, once for each kind of mover."""
    agents = company.simulation.agents
    agents["ci-runner"].other_model_share, agents["ci-runner"].switch_chance = 0.2, 0.05
    agents["refund-sampler"].per_hour = 5
    agents["search-box"].drift_chance, agents["search-box"].question_tokens = 0.06, 1400
    agents["storefront"].per_hour, agents["storefront"].answer_tokens = 10, 320
    prices = {"input": "4", "read": "0.4", "write": "5", "output": "24"}
    rates = {kind: Decimal(price) for kind, price in prices.items()}
    repricing.set_price(actor=company.admin, model="gpt-5.6", since=clock.now().date(), **rates)


def _add_a_clock(company: DemoCompany) -> None:
    document = company.edit("support-agent", "persona", "Be warm", "It is {{now}}. Be warm")
    change = company.propose("support-agent", document, "Tell customers when an order will ship")
    company.release(change, override="The sale starts today and wrong shipping dates cost more")


def _trim_the_examples(company: DemoCompany) -> None:
    document = company.edit("ticket-triage", "examples", "", documents.SHORTER_EXAMPLES)
    company.ship("ticket-triage", document, "Drop the examples that never come up")


def _roll_the_clock_back(company: DemoCompany) -> None:
    production = company.get_production("support-agent")
    company.simulation.agents["kiosk"].pinned_release = production.live
    reason = "The clock on line 2 has stopped every cache read; the tail already has the time"
    rollback.roll_back(
        actor=company.get_member("support", "owner"), environment=production, reason=reason
    )


def _try_a_new_guide(company: DemoCompany) -> None:
    document = company.edit("shopping-guide", "persona", "three things", "two things")
    company.ship("shopping-guide", document, "See whether fewer suggestions sell more", canary=30)


def _add_the_branch(company: DemoCompany) -> None:
    line = "requests.\nThe working tree: {{git_status}}"
    document = company.edit("code-reviewer", "role", "requests.", line, git_status="conversation")
    company.ship("code-reviewer", document, "Show the reviewer which files changed")


def _ask_for_the_date(company: DemoCompany) -> None:
    old = "Name the rule"
    document = company.edit(
        "refund-auditor", "task", old, f"Today is {{{{today}}}}. {old}", today="day"
    )
    change = company.propose("refund-auditor", document, "Let the auditor count the 30 days itself")
    question = "Could the date go in the tail, so that the policy stays cached overnight?"
    reviews.add_comment(
        actor=company.get_member("support", "owner"), change=change, comment=question
    )


def _add_unattributed_calls(company: DemoCompany, start: datetime, end: datetime) -> None:
    """Add an hourly job that names no prefix, on a model that has no price."""
    company.report(
        UsageEvent("in-house-70b", time, 9000, output=300, reported=False, caller="digest")
        for time in range(int(start.timestamp()), int(end.timestamp()), 3600)
    )
