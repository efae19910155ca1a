"""Sorting calls by the prompt that they were made from."""

import re
from collections import Counter, deque
from dataclasses import dataclass, field
from weakref import ref

from msgspec import structs

from prefixledger.audit.calls import LoggedCall
from prefixledger.audit.lru import LruIndex

_SHORT_TEXT = 1000  # Characters. A shorter text has too few sentences, so its words are compared.
_FEW_LINES = 20  # Fewer are cut into sentences.
_MIN_SIMILARITY = 0.5
_SAMPLES = 8
_NUMBER = re.compile(r"\S*[\d/]\S*")


@dataclass(eq=False)
class PromptSummary:
    """What is reported of one prompt."""

    number: int
    opening: str
    first_line: int
    calls: int = 0
    conversations: int = 0


@dataclass(eq=False)
class AuditedAgent:
    """The calls whose tools and system text are, for the most part, the same."""

    summary: PromptSummary
    phrases: frozenset[int]
    tools: frozenset[int]
    latest: LoggedCall  # The latest to open a conversation.
    #: The latest calls that each brought a head not seen before, without their messages.
    samples: deque[LoggedCall] = field(default_factory=lambda: deque(maxlen=_SAMPLES))
    #: Two calls of one conversation whose heads differ.
    unsteady: tuple[LoggedCall, LoggedCall] | None = None
    heads: int = 0
    tokens_per_character: float | None = None


class AgentIndex:
    def __init__(self) -> None:
        self.count = 0
        self._agents: LruIndex[AuditedAgent] = LruIndex(megabytes=100)
        self._by_head: LruIndex[tuple[int, ref[AuditedAgent]]] = LruIndex(megabytes=10)

    def of(self, call: LoggedCall) -> AuditedAgent:
        head = hash(tuple(call.keys[: call.head]))
        known = self._by_head.find(head)
        if known and (agent := known[1]()) and self._agents.touch(agent):
            return agent
        phrases, tools = _extract_features(call)
        agent = self._most_alike(phrases, tools) or self._new(call, phrases, tools)
        agent.heads += 1
        agent.phrases, agent.tools = phrases, tools
        self._by_head.put((head, ref(agent)), [head])
        if agent.heads <= _SAMPLES or not self._agents.touch(agent) or agent.heads % 64 == 0:
            self._agents.put(
                agent, phrases or tools, call.weight * (min(agent.heads, _SAMPLES) + 2)
            )
        return agent

    def _most_alike(self, phrases: frozenset[int], tools: frozenset[int]) -> AuditedAgent | None:
        votes = Counter(filter(None, map(self._agents.find, phrases or tools)))
        likeness = {
            agent: min(
                _measure_overlap(agent.phrases, phrases), _measure_overlap(agent.tools, tools)
            )
            for agent, _ in votes.most_common(_SAMPLES)
        }
        best = max(likeness, key=likeness.__getitem__, default=None)
        return best if best and likeness[best] >= _MIN_SIMILARITY else None

    def _new(
        self, call: LoggedCall, phrases: frozenset[int], tools: frozenset[int]
    ) -> AuditedAgent:
        self.count += 1
        head = call.prompt.blocks[: call.head]
        texts = [b.text[:200] for b in head if b.part == "system"] or [b.name for b in head]
        opening = " ".join(" ".join(texts).split()) or "(no tools or system text)"
        opening = opening if len(opening) <= 70 else f"{opening[:69]}…"
        return AuditedAgent(PromptSummary(self.count, opening, call.line), phrases, tools, call)


def strip_messages(call: LoggedCall) -> LoggedCall:
    """The call without its messages."""
    prompt = structs.replace(call.prompt, blocks=call.prompt.blocks[: call.head])
    return structs.replace(
        call, prompt=prompt, keys=call.keys[: call.head], sizes=call.sizes[: call.head]
    )


def _extract_features(call: LoggedCall) -> tuple[frozenset[int], frozenset[int]]:
    head = call.prompt.blocks[: call.head]
    text = "\n".join(block.text for block in head if block.part == "system")
    phrases = text.split("\n")
    if len(text) < _SHORT_TEXT:
        phrases = _NUMBER.sub("0", text).split()
    elif len(phrases) < _FEW_LINES:
        phrases = text.replace(". ", "\n").split("\n")
    tools = (("tool", block.name) for block in head if block.part == "tools")
    return frozenset(map(hash, map(str.strip, phrases))), frozenset(map(hash, tools))


def _measure_overlap(a: frozenset[int], b: frozenset[int]) -> float:
    return 2 * len(a & b) / (len(a) + len(b)) if a or b else 1
