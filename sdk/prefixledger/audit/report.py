"""The result of an audit. The terminal, the JSON and the page all take their words from here."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from prefixledger.audit.agents import AuditedAgent
from prefixledger.audit.breakers import Breaker
from prefixledger.audit.usage_totals import UsageTotals
from prefixledger.money import format_usd

_SHOWN_EXAMPLES = 10


@dataclass
class LineTally:
    """How many lines of a log had one kind of problem, with the reasons for the first few."""

    count: int = 0
    examples: list[tuple[int, str]] = field(default_factory=list)

    def add(self, line: int, reason: str) -> None:
        self.count += 1
        if len(self.examples) < _SHOWN_EXAMPLES:
            self.examples.append((line, reason))

    def as_json(self) -> list[dict[str, Any]]:
        return [{"line": line, "reason": reason} for line, reason in self.examples]


@dataclass
class LogGaps:
    """What the audit could not use of a log."""

    unit: str = "line"  # Or "entry", in a recording that does not have a record on each line.
    skipped: LineTally = field(default_factory=LineTally)
    uncompared: LineTally = field(default_factory=LineTally)  # Calls with missing or cut content.
    unread_usage: LineTally = field(default_factory=LineTally)
    failed: int = 0
    unrelated: int = 0
    newest_first: bool = False


@dataclass(frozen=True)
class AuditReport:
    calls: int
    conversations: int
    prompt_count: int
    agents: Sequence[AuditedAgent]  # Only those with the most calls, in descending order.
    breakers: Sequence[Breaker]
    usage: UsageTotals
    gaps: LogGaps

    @property
    def skipped(self) -> LineTally:
        return self.gaps.skipped

    @property
    def doubt(self) -> str | None:
        """Why a log without breakers still cannot be called clean."""
        if self.usage.is_mostly_cold:
            cold, cacheable = self.usage.cold_calls, self.usage.cacheable_calls
            return (
                f"{cold:,} of the {cacheable:,} calls long enough to cache read little or nothing"
            )
        if uncompared := self.gaps.uncompared.count:
            return f"{format_count(uncompared, 'call')} could not be compared"
        if self.gaps.newest_first:
            return "the log is out of order"
        return None

    @property
    def cost_usd(self) -> Decimal | None:
        """The total cost. None means that no breaker could be priced, or that none was found
        in a log that is in doubt."""
        if not self.breakers:
            return None if self.doubt else Decimal(0)
        costs = [breaker.cost_usd for breaker in self.breakers if breaker.cost_usd is not None]
        return sum(costs, Decimal(0)) if costs else None

    @property
    def summary(self) -> str:
        scope, cost = format_count(self.calls, "call"), self.cost_usd
        if self.conversations:
            scope += f" in {format_count(self.conversations, 'conversation')}"
            scope += f", from {format_count(self.prompt_count, 'prompt')}"
        if not self.breakers:
            if self.doubt:
                return f"{scope}: no breaker was found, but {self.doubt}."
            return f"{scope}: nothing breaks the cache."
        breakers = format_count(len(self.breakers), "breaker")
        tokens = sum(breaker.missed_tokens for breaker in self.breakers)
        money = "which could not be priced" if cost is None else f"or {format_usd(cost)}"
        return f"{scope}: {breakers} cost {tokens:,} tokens, {money}."

    @property
    def usage_summary(self) -> str:
        usage = self.usage
        if usage.hit_rate is None:
            return "The hit rate is unknown, because no usage with cache counts was found."
        rate = f"{usage.hit_rate:.1%}".replace(".0%", "%")
        return (
            f"The usage of {format_count(usage.calls, 'call')} shows a hit rate of {rate}: "
            f"the cache served {usage.read_tokens:,} of {usage.input_tokens:,} input tokens."
        )

    @property
    def notes(self) -> list[str]:
        gaps, notes = self.gaps, []
        if self.breakers:
            notes.append("Tokens are estimates, scaled to each call's usage where the log has it.")
        if unpriced := sum(breaker.unpriced_calls for breaker in self.breakers):
            calls = format_count(unpriced, "call")
            notes.append(f"The cost leaves out {calls} with no known model or price.")
        if gaps.newest_first:
            notes.append(
                "The log seems to run newest first. Reverse it to follow its conversations."
            )
        for count, noun in ((gaps.failed, "failed request"), (gaps.unrelated, "unrelated request")):
            if count:
                notes.append(f"Passed over {format_count(count, noun)}.")
        for tally, opening, noun in (
            (gaps.uncompared, "Could not compare", "call"),
            (gaps.unread_usage, "Could not read the usage of", "call"),
            (gaps.skipped, "Skipped", gaps.unit),
        ):
            for line, reason in tally.examples[:1]:
                place = f"{gaps.unit.capitalize()} {line}"
                notes.append(f"{opening} {format_count(tally.count, noun)}. {place}: {reason}")
        return notes

    def as_json(self) -> dict[str, Any]:
        usage, gaps = self.usage, self.gaps
        return {
            "summary": self.summary,
            "clean": not (self.breakers or self.doubt),
            "calls": self.calls,
            "conversations": self.conversations,
            "hit_rate": usage.hit_rate,
            "usage": {
                "calls": usage.calls,
                "input_tokens": usage.input_tokens,
                "read_tokens": usage.read_tokens,
                "written_tokens": usage.written_tokens,
            },
            "cost_usd": None if self.cost_usd is None else str(self.cost_usd),
            "breakers": [breaker.as_json() for breaker in self.breakers],
            "prompts": [agent.summary.as_json() for agent in self.agents],
            "failed_requests": gaps.failed,
            "unrelated_requests": gaps.unrelated,
            "uncompared_calls": gaps.uncompared.count,
            "uncompared": gaps.uncompared.as_json(),
            "skipped_lines": gaps.skipped.count,
            "skipped": gaps.skipped.as_json(),
            "notes": self.notes,
        }


def format_count(number: int, noun: str) -> str:
    plural = "entries" if noun == "entry" else f"{noun}s"
    return f"{number:,} {noun if number == 1 else plural}"
