"""Compares each call with the one that it should have matched."""

import heapq
import re
from dataclasses import dataclass

from msgspec import structs

from prefixledger.audit import losses
from prefixledger.audit.agents import AgentIndex, AuditedAgent, strip_messages
from prefixledger.audit.breakers import ADVICE, Breaker, BreakerIndex
from prefixledger.audit.calls import LoggedCall
from prefixledger.audit.conversations import ConversationIndex
from prefixledger.audit.lru import LruIndex
from prefixledger.audit.report import AuditReport, LogGaps
from prefixledger.audit.shortfalls import Repeat, ShortfallIndex, measure_repeat
from prefixledger.audit.usage_totals import UsageTotals
from prefixledger.diff.divergence import Divergence, count_common, find_divergence, find_mismatch
from prefixledger.diff.value_kinds import classify_value, find_value
from prefixledger.providers.limits import get_limits

LISTED_PROMPTS = 20

_NEGLIGIBLE_LOSS = 8  # Characters, such as a full stop after a changing value.
_LONGEST_VALUE = 200  # Characters.
_CUT_ENDING = re.compile(r"[.…]{0,3}\Z|\W{0,10}truncated", re.IGNORECASE)


@dataclass(eq=False)
class _CachedHead:
    """Tools and system text that some call has put into one model's cache."""

    time: float | None
    breaker: Breaker | None  # What made it differ from the heads before it.


class Auditor:
    def __init__(self) -> None:
        self.agents = AgentIndex()
        self.breakers = BreakerIndex()
        self.usage = UsageTotals()
        self.calls = self.conversations = 0
        self._shortfalls = ShortfallIndex()
        self._busiest: dict[AuditedAgent, None] = {}
        self._history = ConversationIndex()
        self._heads: LruIndex[_CachedHead] = LruIndex(megabytes=20)

    def add_call(self, call: LoggedCall) -> None:
        agent = self.agents.find_or_add(call)
        previous, edited = self._history.find_previous(call, agent.summary.number)
        key = _hash_head(call)
        head = self._heads.find(key)
        if head and head.breaker:
            head.breaker.reuses.update(calls=1, conversations=previous is None)
        warm = head is not None and not losses.has_expired(head.time, call)
        if previous:
            breaker = self._check_next_turn(agent, previous, call, edited, warm)
        else:
            check = self._check_known_head if warm else self._check_new_head
            breaker = check(agent, call)
        if breaker is None:
            self._check_reuse(agent, previous or agent.latest, call, head)
        if head is None:
            agent.samples.append(strip_messages(call))
            head = _CachedHead(call.time, breaker)
            self._heads.put(head, [key])
        head.time = call.time
        self._heads.touch(head)
        agent.summary.calls += 1
        if previous is None:
            agent.latest = call
            agent.summary.conversations += 1
            self.conversations += 1
        self.calls += 1
        if call.counts:
            self.usage.add(call.prompt.rule, call.counts, call.passes)
        self._busiest[agent] = None
        if len(self._busiest) > 2 * LISTED_PROMPTS:
            self._busiest = dict.fromkeys(self._pick_busiest())

    def make_report(self, gaps: LogGaps) -> AuditReport:
        found = [*self.breakers.list_faults(), *self._shortfalls.list_notable()]
        found.sort(key=lambda b: (b.priced_usd, b.missed_tokens, b.calls), reverse=True)
        counts = self.calls + gaps.uncompared.count, self.conversations, self.agents.count
        return AuditReport(*counts, self._pick_busiest(), found, self.usage, gaps)

    def _pick_busiest(self) -> list[AuditedAgent]:
        return heapq.nlargest(LISTED_PROMPTS, self._busiest, key=lambda agent: agent.summary.calls)

    def _check_reuse(
        self, agent: AuditedAgent, earlier: LoggedCall, call: LoggedCall, head: _CachedHead | None
    ) -> None:
        """Check that a call which changes nothing does read what it repeats."""
        rule = call.prompt.rule
        markers_tell = call.verbatim and rule.needs_marker and not rule.automatic
        if not (call.cache_counts or markers_tell):
            return
        if earlier is call or earlier.prompt.model != call.prompt.model:
            return
        repeat, head_size = measure_repeat(earlier, call), sum(call.sizes[: call.head])
        if head and repeat.characters < head_size + losses.WORTH_A_MARKER:
            # Any conversation keeps the head in the cache, and the head is nearly all there is.
            blocks, characters = max(repeat.blocks, call.head), max(repeat.characters, head_size)
            repeat = Repeat(blocks, characters, head.time)
        self._shortfalls.check(agent, earlier, call, repeat)

    def _check_next_turn(
        self, agent: AuditedAgent, previous: LoggedCall, call: LoggedCall, edited: bool, warm: bool
    ) -> Breaker | None:
        place = find_divergence(previous.prompt, call.prompt)
        if place is None:
            return None
        if not place.setting and place.position >= max(previous.head, call.head):
            # Dropping the previous call's tail is free, unless the model's reasoning depends on it.
            lost_its_tail = place.position < len(previous.keys)
            if not (edited or (lost_its_tail and get_limits(call.prompt.model).binds_reasoning)):
                return None
            named = _classify(previous, call, place).kind
            kind = named if edited and named in ("timestamp", "key_order") else "history_edit"
            place = structs.replace(place, kind=kind, prompt=call.prompt)
        elif not place.setting:
            agent.differing_turns = strip_messages(previous), strip_messages(call)
            place = _classify(previous, call, place)
        end = min(len(previous.keys) - previous.head + call.head, len(call.keys))
        readable = losses.measure_readable(previous, call, place, end)
        if warm and place.position < call.head:  # Another conversation has cached this head.
            readable = structs.replace(readable, kept=sum(call.sizes[: call.head]))
        return self._add_loss(agent, previous, call, place, readable)

    def _check_new_head(self, agent: AuditedAgent, call: LoggedCall) -> Breaker | None:
        """Check a first turn whose head is not cached, against the closest recent head."""
        closest = _find_closest(agent, call)
        if closest is None:
            return None
        earlier, place = closest
        place = _classify(earlier, call, place)
        readable = losses.measure_readable(earlier, call, place, call.head)
        return self._add_loss(agent, earlier, call, place, readable)

    def _check_known_head(self, agent: AuditedAgent, call: LoggedCall) -> Breaker | None:
        """Check a first turn whose head is already cached."""
        earlier = agent.latest
        alike = earlier.keys[: earlier.head] == call.keys[: call.head]
        if not alike or earlier.prompt.model != call.prompt.model:
            return None
        place = find_divergence(earlier.prompt, call.prompt)
        if place is None or place.position < call.head:
            return None
        if place.setting:
            return self._check_setting(agent, earlier, call, place)
        return self._check_opening(agent, earlier, call, place)

    def _check_setting(
        self, agent: AuditedAgent, earlier: LoggedCall, call: LoggedCall, place: Divergence
    ) -> Breaker | None:
        """Check a setting that voids the messages. Usage shows whether it voided the head too."""
        counts, size = call.counts, sum(call.sizes[: call.head])
        if counts and counts.read:
            return None
        readable = losses.ReadableText(0 if counts else size, size)
        return self._add_loss(agent, earlier, call, place, readable)

    def _check_opening(
        self, agent: AuditedAgent, earlier: LoggedCall, call: LoggedCall, place: Divergence
    ) -> Breaker | None:
        """Check whether the first messages repeat a long text after one changing value."""
        present = place.position < min(len(earlier.keys), len(call.keys))
        if not present or call.sizes[place.position] < losses.WORTH_A_MARKER:
            return None
        old, new = (side.prompt.blocks[place.position].text for side in (earlier, call))
        old, new = (text[find_value(text, place.offset)[2] :] for text in (old, new))
        named = _classify(earlier, call, place)
        if named.kind == "text" or count_common(old, new) < losses.WORTH_A_MARKER:
            return None
        readable = losses.measure_readable(earlier, call, named, place.position + 1)
        return self._add_loss(agent, earlier, call, named, readable)

    def _add_loss(
        self,
        agent: AuditedAgent,
        earlier: LoggedCall,
        call: LoggedCall,
        place: Divergence,
        readable: losses.ReadableText,
    ) -> Breaker | None:
        # A prompt that is too short to be cached loses nothing yet, but the fault is the same.
        too_short = sum(call.sizes) < 2 * call.prompt.rule.minimum and readable.possible > 0
        harmless = readable.possible - readable.kept <= _NEGLIGIBLE_LOSS and not too_short
        if harmless and place.kind not in ("history_edit", "setting"):
            return None
        if place.kind != "history_edit" and losses.was_read_anyway(call, readable):
            return None
        if not call.verbatim and _may_be_cut(earlier, call, place):
            return None
        breaker = self.breakers.find_or_add(agent.summary, earlier, call, place)
        breaker.add_loss(*losses.price_loss(agent, earlier, call, readable))
        breaker.unmarked |= readable.unmarked
        breaker.differs_widely |= sum(call.sizes[: call.head]) - readable.possible > _LONGEST_VALUE
        return breaker


def _may_be_cut(earlier: LoggedCall, call: LoggedCall, place: Divergence) -> bool:
    """Whether one text just stops where the two differ, as it does when a tracer cuts it."""
    if place.setting or place.position >= min(len(earlier.keys), len(call.keys)):
        return False
    texts = (side.prompt.blocks[place.position].text for side in (earlier, call))
    return any(_CUT_ENDING.match(text, place.offset) for text in texts)


def _hash_head(call: LoggedCall) -> int:
    settings = call.prompt.voiding_settings().items()
    seen = [setting for setting in settings if setting[1][0] != "messages"]
    return hash((call.prompt.model, frozenset(seen), *call.keys[: call.head]))


def _find_closest(agent: AuditedAgent, call: LoggedCall) -> tuple[LoggedCall, Divergence] | None:
    """Return the recent head that matches this one for longest, and where the two diverge."""
    head, closest = strip_messages(call), None
    for sample in reversed(agent.samples):
        if sample.prompt.model != head.prompt.model:
            continue
        if sample.keys == head.keys:
            place = find_divergence(sample.prompt, head.prompt)
            return (sample, place) if place and place.position < call.head else None
        if closest is None or _match_beyond(sample, head, closest[1]):
            place = find_mismatch(sample.prompt, head.prompt)
            closest = (sample, place) if place else closest
    return closest


def _match_beyond(a: LoggedCall, b: LoggedCall, place: Divergence) -> bool:
    at, end = place.position, place.offset + 1
    if at >= min(a.head, b.head) or a.keys[:at] != b.keys[:at]:
        return False
    old, new = a.prompt.blocks[at], b.prompt.blocks[at]
    return old.text[:end] == new.text[:end] and old.name == new.name


def _classify(earlier: LoggedCall, call: LoggedCall, place: Divergence) -> Divergence:
    kind = place.kind if place.kind in ADVICE else "text"
    if kind in ("text", "tool") and place.position < min(len(earlier.keys), len(call.keys)):
        old, new = earlier.prompt.blocks[place.position], call.prompt.blocks[place.position]
        if (old.part, old.name) == (new.part, new.name):
            kind = classify_value(old.text, new.text, place.offset) or kind
    return structs.replace(place, kind=kind)
