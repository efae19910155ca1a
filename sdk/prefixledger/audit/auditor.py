"""Compares each call with the one that it should have matched."""

from dataclasses import dataclass

from msgspec import structs

from prefixledger.audit import losses
from prefixledger.audit.agents import AgentIndex, AuditedAgent, strip_messages
from prefixledger.audit.breakers import ADVICE, Breaker, BreakerIndex
from prefixledger.audit.calls import LoggedCall
from prefixledger.audit.conversations import ConversationIndex
from prefixledger.audit.lru import LruIndex
from prefixledger.diff.divergence import (
    Divergence,
    count_common,
    find_content_divergence,
    find_divergence,
)
from prefixledger.diff.value_kinds import classify_value, find_value
from prefixledger.providers.limits import get_limits

_NEGLIGIBLE_LOSS = 8  # Characters. A full stop behind a changing value is no loss.
_LONGEST_VALUE = 200  # Characters.


@dataclass(eq=False)
class _CachedHead:
    """Tools and system text that some call has put into one model's cache."""

    time: float | None
    breaker: Breaker | None  # What made it differ from the heads before it.


class Auditor:
    def __init__(self) -> None:
        self.agents = AgentIndex()
        self.breakers = BreakerIndex()
        self.conversations = 0
        self._history = ConversationIndex()
        self._heads: LruIndex[_CachedHead] = LruIndex(megabytes=20)

    def take(self, call: LoggedCall) -> AuditedAgent:
        agent = self.agents.of(call)
        previous, edited = self._history.follow(call, agent.summary.number)
        key = _hash_head(call)
        head = self._heads.find(key)
        if head and head.breaker:
            head.breaker.reuses.update(calls=1, conversations=previous is None)
        warm = head is not None and not losses.has_expired(head.time, call)
        if previous:
            breaker = self._next_turn(agent, previous, call, edited, warm)
        else:
            breaker = self._same_head(agent, call) if warm else self._other_head(agent, call)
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
        return agent

    def _next_turn(
        self, agent: AuditedAgent, previous: LoggedCall, call: LoggedCall, edited: bool, warm: bool
    ) -> Breaker | None:
        place = find_divergence(previous.prompt, call.prompt)
        if place is None:
            return None
        if not place.setting and place.position >= max(previous.head, call.head):
            # Leaving out the previous call's tail costs nothing, unless the model signed it.
            lost_its_tail = place.position < len(previous.keys)
            if not (edited or (lost_its_tail and get_limits(call.prompt.model).binds_reasoning)):
                return None
            named = _classify(previous, call, place).kind
            kind = named if edited and named in ("timestamp", "key_order") else "history_edit"
            place = structs.replace(place, kind=kind, prompt=call.prompt)
        elif not place.setting:
            agent.unsteady = strip_messages(previous), strip_messages(call)
            place = _classify(previous, call, place)
        end = min(len(previous.keys) - previous.head + call.head, len(call.keys))
        reach = losses.measure_readable(previous, call, place, end)
        if warm and place.position < call.head:  # Another conversation has cached this head.
            reach = structs.replace(reach, kept=sum(call.sizes[: call.head]))
        return self._book(agent, previous, call, place, reach)

    def _other_head(self, agent: AuditedAgent, call: LoggedCall) -> Breaker | None:
        """A conversation opens with a head that is not in the cache: which came closest?"""
        closest = _find_closest(agent, call)
        if closest is None:
            return None
        earlier, place = closest
        place = _classify(earlier, call, place)
        return self._book(
            agent, earlier, call, place, losses.measure_readable(earlier, call, place, call.head)
        )

    def _same_head(self, agent: AuditedAgent, call: LoggedCall) -> Breaker | None:
        """A conversation opens with a head that is in the cache."""
        earlier = agent.latest
        alike = earlier.keys[: earlier.head] == call.keys[: call.head]
        if not alike or earlier.prompt.model != call.prompt.model:
            return None
        place = find_divergence(earlier.prompt, call.prompt)
        if place is None or place.position < call.head:
            return None
        if place.setting:
            return self._other_setting(agent, earlier, call, place)
        return self._other_opening(agent, earlier, call, place)

    def _other_setting(
        self, agent: AuditedAgent, earlier: LoggedCall, call: LoggedCall, place: Divergence
    ) -> Breaker | None:
        """It is sure to void only the messages. On some models it voids more, as usage shows."""
        counts, size = call.counts, sum(call.sizes[: call.head])
        if counts and counts.read:
            return None
        return self._book(
            agent, earlier, call, place, losses.ReadableText(0 if counts else size, size)
        )

    def _other_opening(
        self, agent: AuditedAgent, earlier: LoggedCall, call: LoggedCall, place: Divergence
    ) -> Breaker | None:
        """The first messages may repeat a long text behind one changing value."""
        present = place.position < min(len(earlier.keys), len(call.keys))
        if not present or call.sizes[place.position] < losses.WORTH_A_MARKER:
            return None
        old, new = (side.prompt.blocks[place.position].text for side in (earlier, call))
        old, new = (text[find_value(text, place.offset)[2] :] for text in (old, new))
        named = _classify(earlier, call, place)
        if named.kind == "text" or count_common(old, new) < losses.WORTH_A_MARKER:
            return None
        reach = losses.measure_readable(earlier, call, named, place.position + 1)
        return self._book(agent, earlier, call, named, reach)

    def _book(
        self,
        agent: AuditedAgent,
        earlier: LoggedCall,
        call: LoggedCall,
        place: Divergence,
        reach: losses.ReadableText,
    ) -> Breaker | None:
        # A prompt that is too short to be cached loses nothing yet, but the fault is the same.
        too_short = sum(call.sizes) < 2 * call.prompt.rule.minimum and reach.possible > 0
        harmless = reach.possible - reach.kept <= _NEGLIGIBLE_LOSS and not too_short
        if harmless and place.kind not in ("history_edit", "setting"):
            return None
        tokens, cost = losses.price_loss(agent, earlier, call, reach)
        breaker = self.breakers.at(agent.summary, earlier, call, place)
        breaker.calls += 1
        breaker.missed_tokens += tokens
        breaker.priced_usd += cost or 0
        breaker.unpriced_calls += cost is None
        breaker.unmarked |= reach.unmarked
        breaker.wide |= sum(call.sizes[: call.head]) - reach.possible > _LONGEST_VALUE
        return breaker


def _hash_head(call: LoggedCall) -> int:
    settings = call.prompt.voiding_settings().items()
    seen = [setting for setting in settings if setting[1][0] != "messages"]
    return hash((call.prompt.model, frozenset(seen), *call.keys[: call.head]))


def _find_closest(agent: AuditedAgent, call: LoggedCall) -> tuple[LoggedCall, Divergence] | None:
    """The recent head that shares the longest opening with this one, and where they part."""
    head, closest = strip_messages(call), None
    for sample in reversed(agent.samples):
        if sample.prompt.model != head.prompt.model:
            continue
        if sample.keys == head.keys:
            place = find_divergence(sample.prompt, head.prompt)
            return (sample, place) if place and place.position < call.head else None
        if closest is None or _match_beyond(sample, head, closest[1]):
            place = find_content_divergence(sample.prompt, head.prompt)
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
