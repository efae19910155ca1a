"""Finds what breaks the cache in a log of real requests, and what that costs.

In this package, the "head" of a call is its tools and system text, and a "breaker" is a place where
calls that should have matched keep differing.
"""

import heapq
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from decimal import Decimal
from typing import Any

from prefixledger.audit.agents import AuditedAgent
from prefixledger.audit.auditor import Auditor
from prefixledger.audit.breakers import Breaker
from prefixledger.audit.calls import SkippedLines, read_calls
from prefixledger.errors import BadInput
from prefixledger.money import format_usd
from prefixledger.providers.usage.unpacking import ByteSource

LISTED_PROMPTS = 20


@dataclass(frozen=True)
class AuditReport:
    calls: int
    conversations: int
    prompt_count: int
    agents: Sequence[AuditedAgent]  # Only those with the most calls, in descending order.
    breakers: Sequence[Breaker]
    skipped: SkippedLines
    notes: Sequence[str]

    @property
    def cost_usd(self) -> Decimal | None:
        """The total cost, or None if there are breakers and none of them could be priced."""
        costs = [breaker.cost_usd for breaker in self.breakers if breaker.cost_usd is not None]
        return sum(costs, Decimal(0)) if costs or not self.breakers else None

    @property
    def summary(self) -> str:
        calls, cost = format_count(self.calls, "call"), self.cost_usd
        scope = f"{calls} in {format_count(self.conversations, 'conversation')}"
        scope += f", from {format_count(self.prompt_count, 'prompt')}"
        if not self.breakers:
            return f"{scope}: nothing breaks the cache."
        breakers = format_count(len(self.breakers), "breaker")
        tokens = sum(breaker.missed_tokens for breaker in self.breakers)
        money = "which could not be priced" if cost is None else f"or {format_usd(cost)}"
        return f"{scope}: {breakers} cost {tokens:,} tokens, {money}."

    def as_json(self) -> dict[str, Any]:
        return {
            "calls": self.calls,
            "conversations": self.conversations,
            "cost_usd": None if self.cost_usd is None else str(self.cost_usd),
            "breakers": [breaker.as_json() for breaker in self.breakers],
            "prompts": [asdict(agent.summary) for agent in self.agents],
            "skipped_lines": self.skipped.count,
            "skipped": [{"line": line, "reason": reason} for line, reason in self.skipped.examples],
            "notes": list(self.notes),
        }


def audit_log(log: ByteSource, model: str | None = None) -> AuditReport:
    """Audit JSON Lines of requests, oldest first. `model` applies to calls that name none."""
    auditor, skipped = Auditor(), SkippedLines()
    busiest: dict[AuditedAgent, None] = {}
    calls = backwards = 0
    time = 0.0
    for call in read_calls(log, skipped, model):
        busiest[auditor.add_call(call)] = None
        if len(busiest) > 2 * LISTED_PROMPTS:
            busiest = dict.fromkeys(_pick_busiest(busiest))
        calls += 1
        backwards += (call.time or time) < time
        time = call.time or time
    if not calls:
        line, reason = skipped.examples[0] if skipped.examples else (0, "is empty")
        raise BadInput(reason, f"line {line}" if line else "")
    breakers = auditor.breakers.list_by_cost()
    notes = _list_notes(breakers, skipped, newest_first=2 * backwards > calls)
    counts = calls, auditor.conversations, auditor.agents.count
    return AuditReport(*counts, _pick_busiest(busiest), breakers, skipped, notes)


def format_count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _pick_busiest(agents: dict[AuditedAgent, None]) -> list[AuditedAgent]:
    return heapq.nlargest(LISTED_PROMPTS, agents, key=lambda agent: agent.summary.calls)


def _list_notes(breakers: list[Breaker], skipped: SkippedLines, newest_first: bool) -> list[str]:
    notes = []
    if breakers:
        notes.append("Tokens are estimates, scaled to each call's usage where the log has it.")
    if unpriced := sum(breaker.unpriced_calls for breaker in breakers):
        calls = format_count(unpriced, "call")
        notes.append(f"The cost leaves out {calls} with no known model or price.")
    if newest_first:
        notes.append("The log seems to run newest first. Reverse it to follow its conversations.")
    if skipped.count:
        line, reason = skipped.examples[0]
        notes.append(f"Skipped {format_count(skipped.count, 'line')}. Line {line}: {reason}")
    return notes
