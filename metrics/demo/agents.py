"""Simulated agents, whose calls are billed by the library's cache model."""

import heapq
import math
import random
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from itertools import count, groupby
from operator import attrgetter

from prefixledger.cache.model import CacheSpan, PromptCache
from prefixledger.cache.prompt import Prompt
from prefixledger.cache.rules import get_rule
from prefixledger.cache.spans import count_tail, make_spans
from prefixledger.canary import is_in_canary
from prefixledger.documents.slots import Rate
from prefixledger.providers.usage import UsageEvent
from registry.models import Environment, Release, Version

HOUR, DAY = 3600, 86_400


@dataclass
class SimulatedAgent:
    """One caller's habits. The story changes them as it goes."""

    prefix: str
    per_hour: float
    """New conversations per hour, at the busiest time of a working day."""
    turns: Mapping[str, float]
    """The mean turns of a conversation on each model. The first model is the usual one."""
    other_model_share: float = 0
    switch_chance: float = 0
    """The chance that a turn goes to another model than the one before."""
    success_rates: Mapping[str, float] = field(default_factory=dict)
    question_tokens: int = 300
    answer_tokens: int = 200
    tenants: int = 0
    eviction_chance: float = 0.01
    drift_chance: float = 0
    sets_markers: bool = True
    pinned_release: Release | None = None


@dataclass
class _SimulatedConversation:
    id: int
    caller: str
    agent: SimulatedAgent
    model: str
    release: Release
    tenant: int
    history: list[CacheSpan] = field(default_factory=list)


class Simulation:
    def __init__(self, agents: Mapping[str, SimulatedAgent], start: float) -> None:
        self.agents, self.time = agents, start
        self._random = random.Random(0)
        self._ids = count(1)
        self._waiting: list[tuple[float, int, _SimulatedConversation]] = []
        self._get_cache = cache(lambda model: PromptCache(get_rule(model)))
        self._get_spans = cache(_build_spans)

    def run(self, until: float) -> Iterator[UsageEvent]:
        """Yield the calls up to a time, during which the registry stays as it is now."""
        served = Environment.objects.filter(name=Environment.PRODUCTION)
        served = served.select_related("prefix", "live__version", "canary__version")
        environments = {each.prefix.name: each for each in served}
        for caller, agent in self.agents.items():
            for time in self._draw_arrivals(agent.per_hour, until):
                self._open_conversation(time, caller, environments[agent.prefix])
        while self._waiting and self._waiting[0][0] < until:
            time, _, conversation = heapq.heappop(self._waiting)
            yield self._take_turn(time, conversation)
        self.time = until

    def _draw_arrivals(self, per_hour: float, until: float) -> Iterator[float]:
        time = self.time
        while (time := time + self._random.expovariate(per_hour / HOUR)) < until:
            daylight = 0.65 + 0.35 * math.cos((time % DAY - 14 * HOUR) / DAY * math.tau)
            weekend = time // DAY % 7 in (2, 3)  # The epoch was a Thursday.
            if self._random.random() < daylight * (0.7 if weekend else 1):
                yield time

    def _open_conversation(self, time: float, caller: str, environment: Environment) -> None:
        agent, number, canary = self.agents[caller], next(self._ids), environment.canary
        in_canary = canary and is_in_canary(canary.version.digest, str(number), canary.canary or 0)
        release = agent.pinned_release or (canary if in_canary else environment.live)
        assert release
        model = list(agent.turns)[self._random.random() < agent.other_model_share]
        tenant = int(agent.tenants * self._random.random() ** 2)
        conversation = _SimulatedConversation(number, caller, agent, model, release, tenant)
        heapq.heappush(self._waiting, (time, number, conversation))

    def _take_turn(self, time: float, conversation: _SimulatedConversation) -> UsageEvent:
        agent, chance = conversation.agent, self._random.random
        model = conversation.model
        if conversation.history and chance() < agent.switch_chance:
            model = next(other for other in agent.turns if other != model)
        event = self._make_call(time, conversation, model)
        if chance() > 1 / agent.turns[conversation.model]:
            pause = 5 + self._random.expovariate(1 / 45)
            heapq.heappush(self._waiting, (time + pause, conversation.id, conversation))
        elif agent.success_rates:
            event.success = chance() < agent.success_rates[conversation.model]
        return event

    def _make_call(
        self, time: float, conversation: _SimulatedConversation, model: str
    ) -> UsageEvent:
        agent, release, chance = conversation.agent, conversation.release, self._random.random
        call, drifts = next(self._ids), chance() < agent.drift_chance
        opening, tail = self._get_spans(release.version, model)
        values = {Rate.DEPLOYMENT: "", Rate.TENANT: conversation.tenant}
        # A conversation keeps the prefix that it opened with, whatever its variables do later.
        spans = [
            span._replace(
                key=(span.key, values.get(span.rate, conversation.id)),
                rate=min(span.rate, Rate.CONVERSATION),
            )
            for span in opening
        ]
        if drifts or chance() < agent.eviction_chance:
            spans.insert(0, CacheSpan(call, 0))
        # An opening call's tail lies behind its last marker. After that, tails are history.
        kept, tail = (tail, 0) if conversation.history else (0, tail)
        asked = round(agent.question_tokens * (0.3 + 1.4 * chance()))
        conversation.history.append(CacheSpan(call, asked + kept))
        *earlier, question = conversation.history
        multi_turn = max(agent.turns.values()) > 1
        spans += [*earlier, question._replace(marker=opening[-1].marker if multi_turn else None)]
        if not agent.sets_markers:
            spans = [span._replace(marker=None) for span in spans]
        bill = self._get_cache(model).send(spans, time)
        answer = round(agent.answer_tokens * (0.3 + 1.4 * chance()))
        conversation.history.append(CacheSpan(-call, tail + answer))
        return UsageEvent(
            model,
            time,
            uncached=round(bill.uncached) + tail,
            read=round(bill.read),
            written=round(bill.written),
            written_long=round(bill.written_long),
            output=answer,
            id=f"simulated-{call}",
            release=release.pk,
            conversation=str(conversation.id) if multi_turn else "",
            task=str(conversation.id) if agent.success_rates else "",
            caller=conversation.caller,
            variant=str(values.get(opening[-1].rate, conversation.id)),
            tail_tokens=tail,
            drift=drifts,
        )


def _build_spans(version: Version, model: str) -> tuple[list[CacheSpan], int]:
    prompt = Prompt.from_document(version.document, model)
    # Joined into one span for each rate, which makes the simulation several times quicker.
    spans = []
    for rate, group in groupby(make_spans(prompt), attrgetter("rate")):
        parts = list(group)
        key, tokens = hash(tuple(part.key for part in parts)), sum(part.tokens for part in parts)
        spans.append(CacheSpan(key, round(tokens), parts[-1].marker, rate))
    return spans, round(count_tail(prompt))
