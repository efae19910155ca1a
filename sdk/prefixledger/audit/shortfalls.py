"""Finds calls that repeated an earlier call's text, and still did not read it from the cache."""

from typing import NamedTuple

from prefixledger.audit import losses
from prefixledger.audit.agents import AuditedAgent, PromptSummary
from prefixledger.audit.breakers import Breaker, Excerpt
from prefixledger.audit.calls import LoggedCall, count_input
from prefixledger.audit.usage_totals import USUAL_MINIMUM
from prefixledger.cache.spans import find_longest_marker, find_markers
from prefixledger.diff.divergence import count_common

# Sizes are estimates, so a call falls short only if it reads less than this share of what it could.
_ENOUGH_MEASURED = 0.7
_ENOUGH_PREDICTED = 0.5  # The same, where only the markers tell what was read.
_NOTABLE_SHARE = 0.25  # Of a prompt's repeated text. Every cache misses now and then.


class Repeat(NamedTuple):
    """The text at the start of a call that an earlier call had also sent."""

    blocks: int
    characters: int
    last_use: float | None


class ShortfallIndex:
    def __init__(self) -> None:
        self._found: dict[tuple[PromptSummary, str], Breaker] = {}

    def check(
        self, agent: AuditedAgent, earlier: LoggedCall, call: LoggedCall, repeat: Repeat
    ) -> None:
        """Compare what `call` read with what it repeats of `earlier`."""
        counts, size = call.cache_counts, max(sum(call.sizes), 1)
        if counts:
            read, enough = size * counts.read / max(count_input(counts), 1), _ENOUGH_MEASURED
        else:
            read, enough = _measure_marked(earlier, call, repeat), _ENOUGH_PREDICTED
        agent.summary.repeated += repeat.characters
        if read >= enough * repeat.characters:
            return
        total = losses.estimate_input(agent, call)
        possible = _count_readable(earlier, call, repeat, total)
        read_tokens = total * read / size
        if read_tokens >= enough * possible:
            return
        if _measure_marked(earlier, call, repeat) < enough * repeat.characters:
            kind = "no_marker"
        else:
            kind = "expired" if losses.has_expired(repeat.last_use, call) else "unexplained"
        missed = round(possible - read_tokens)
        wrote = counts.written > missed / 2 if counts else _is_marked_beyond(call, repeat)
        marker = (find_longest_marker(call.prompt) or "short") if wrote else None
        breaker = self._find_or_add(agent.summary, kind, earlier, call, repeat)
        breaker.add_loss(missed, losses.price_missed(call, missed, marker, total))
        agent.summary.unread += round(repeat.characters - read)

    def list_notable(self) -> list[Breaker]:
        found = self._found.values()
        return [b for b in found if b.prompt.unread >= _NOTABLE_SHARE * b.prompt.repeated]

    def _find_or_add(
        self, prompt: PromptSummary, kind: str, earlier: LoggedCall, call: LoggedCall, seen: Repeat
    ) -> Breaker:
        if (prompt, kind) not in self._found:
            location = call.prompt.locate(max(seen.blocks - 1, 0))
            example = _describe_call(earlier, None), _describe_call(call, earlier.time)
            self._found[prompt, kind] = Breaker(prompt, kind, (), location, example)
        return self._found[prompt, kind]


def measure_repeat(earlier: LoggedCall, call: LoggedCall) -> Repeat:
    blocks = len(earlier.keys)
    if call.keys[:blocks] == earlier.keys:
        return Repeat(blocks, sum(earlier.sizes), earlier.time)
    blocks = count_common(earlier.keys, call.keys)
    characters = sum(call.sizes[:blocks])
    if blocks < len(call.keys) and call.sizes[blocks] >= losses.WORTH_A_MARKER:
        partial = count_common(earlier.prompt.blocks[blocks].text, call.prompt.blocks[blocks].text)
        characters += min(partial, call.sizes[blocks])
    return Repeat(blocks, characters, earlier.time)


def _measure_marked(earlier: LoggedCall, call: LoggedCall, repeat: Repeat) -> int:
    """Count the repeated characters that the two calls' markers let the cache serve."""
    if not call.prompt.rule.needs_marker:
        return repeat.characters
    reach = min(max(find_markers(call.prompt), default=-1) + 1, repeat.blocks)
    ends = [at + 1 for at in find_markers(earlier.prompt) if at < reach]
    return sum(call.sizes[: max(ends, default=0)])


def _is_marked_beyond(call: LoggedCall, repeat: Repeat) -> bool:
    return max(find_markers(call.prompt), default=-1) >= repeat.blocks - 1 >= 0


def _count_readable(earlier: LoggedCall, call: LoggedCall, repeat: Repeat, total: int) -> float:
    """Convert the repeated text to tokens, by whichever call's usage gives the smaller count."""
    tokens = total * repeat.characters / max(sum(call.sizes), 1)
    if earlier.counts and (size := sum(earlier.sizes)):
        tokens = min(tokens, count_input(earlier.counts) * repeat.characters / size)
    # Usage also counts what a server tool fetched, but text has no more tokens than characters.
    tokens = call.prompt.rule.count_cacheable(min(tokens, repeat.characters))
    return tokens if tokens >= (call.prompt.rule.minimum or USUAL_MINIMUM) else 0


def _describe_call(call: LoggedCall, since: float | None) -> Excerpt:
    ahead = f"{call.time - since:,.0f} s later, " if call.time and since else ""
    if counts := call.cache_counts:
        behind = f" of {count_input(counts):,} input tokens, and wrote {counts.written:,}"
        return Excerpt(call.line, f"{ahead}read ", f"{counts.read:,}", behind)
    return Excerpt(call.line, f"{ahead}cache markers: ", str(len(find_markers(call.prompt))), "")
