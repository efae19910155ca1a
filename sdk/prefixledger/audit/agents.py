"""Groups calls by the prompt that they were made from."""

import re
from collections import Counter, deque
from dataclasses import dataclass, field
from typing import Any
from weakref import ref

from msgspec import structs

from prefixledger.audit.calls import LoggedCall
from prefixledger.audit.lru import LruIndex
from prefixledger.audit.masking import mask_secrets

HashSet = frozenset[int]

_SHORT_TEXT = 1000  # Characters. A shorter text has too few sentences, so its words are compared.
_FEW_LINES = 20  # A text with fewer lines is compared by its sentences.
_MIN_SIMILARITY = 0.5
_SAMPLES = 8
_NUMBER = re.compile(r"\S*[\d/]\S*")


@dataclass(eq=False)
class PromptSummary:
    """What the audit reports about one prompt."""

    number: int
    opening: str
    first_line: int
    calls: int = 0
    conversations: int = 0
    repeated: int = 0  # The characters that its unbroken calls repeated of earlier ones.
    unread: int = 0  # How many of those were not read from the cache.

    def as_json(self) -> dict[str, Any]:
        shown = ("number", "opening", "first_line", "calls", "conversations")
        return {name: getattr(self, name) for name in shown}


@dataclass(eq=False)
class AuditedAgent:
    """A group of calls whose tools and system text are mostly the same."""

    summary: PromptSummary
    phrases: HashSet
    tools: HashSet
    latest: LoggedCall  # The latest call that opened a conversation.
    #: The latest calls whose head was new, without their messages.
    samples: deque[LoggedCall] = field(default_factory=lambda: deque(maxlen=_SAMPLES))
    #: Two calls of one conversation whose heads differ.
    differing_turns: tuple[LoggedCall, LoggedCall] | None = None
    heads: int = 0  # The number of distinct heads seen.
    tokens_per_character: float | None = None


class AgentIndex:
    def __init__(self) -> None:
        self.count = 0
        self._agents: LruIndex[AuditedAgent] = LruIndex(megabytes=100)
        self._by_head: LruIndex[tuple[int, ref[AuditedAgent]]] = LruIndex(megabytes=10)

    def find_or_add(self, call: LoggedCall) -> AuditedAgent:
        head = hash(tuple(call.keys[: call.head]))
        known = self._by_head.find(head)
        if known and (agent := known[1]()) and self._agents.touch(agent):
            return agent
        phrases, tools = _extract_features(call)
        agent = self._find_similar(phrases, tools) or self._add(call, phrases, tools)
        agent.heads += 1
        agent.phrases, agent.tools = phrases, tools
        self._by_head.put((head, ref(agent)), [head])
        if agent.heads <= _SAMPLES or not self._agents.touch(agent) or agent.heads % 64 == 0:
            size = call.memory_size * (min(agent.heads, _SAMPLES) + 2)
            self._agents.put(agent, _list_keys(phrases, tools), size)
        return agent

    def _find_similar(self, phrases: HashSet, tools: HashSet) -> AuditedAgent | None:
        votes = Counter(filter(None, map(self._agents.find, _list_keys(phrases, tools))))
        scores = {
            each: min(_measure_overlap(each.phrases, phrases), _measure_overlap(each.tools, tools))
            for each, _ in votes.most_common(_SAMPLES)
        }
        best = max(scores, key=scores.__getitem__, default=None)
        return best if best and scores[best] >= _MIN_SIMILARITY else None

    def _add(self, call: LoggedCall, phrases: HashSet, tools: HashSet) -> AuditedAgent:
        self.count += 1
        head = call.prompt.blocks[: call.head]
        texts = [b.text[:200] for b in head if b.part == "system"] or [b.name for b in head]
        opening = (
            " ".join(mask_secrets(" ".join(texts[:10])).split()) or "(no tools or system text)"
        )
        opening = opening if len(opening) <= 70 else f"{opening[:69]}…"
        return AuditedAgent(PromptSummary(self.count, opening, call.line), phrases, tools, call)


def strip_messages(call: LoggedCall) -> LoggedCall:
    """Return a copy of the call without its messages."""
    prompt = structs.replace(call.prompt, blocks=call.prompt.blocks[: call.head])
    return structs.replace(
        call, prompt=prompt, keys=call.keys[: call.head], sizes=call.sizes[: call.head]
    )


def _extract_features(call: LoggedCall) -> tuple[HashSet, HashSet]:
    head = call.prompt.blocks[: call.head]
    text = "\n".join(block.text for block in head if block.part == "system")
    phrases = text.split("\n")
    if len(text) < _SHORT_TEXT:
        phrases = _NUMBER.sub("0", text).split()
    elif len(phrases) < _FEW_LINES:
        phrases = text.replace(". ", "\n").split("\n")
    tools = (("tool", block.name) for block in head if block.part == "tools")
    return frozenset(map(hash, map(str.strip, phrases))), frozenset(map(hash, tools))


def _list_keys(phrases: HashSet, tools: HashSet) -> list[int]:
    """A key leads to one agent, so agents that share their text also get keys with their tools."""
    return [*(phrases or tools), *(hash((tools, phrase)) for phrase in sorted(phrases)[:_SAMPLES])]


def _measure_overlap(a: HashSet, b: HashSet) -> float:
    return 2 * len(a & b) / (len(a) + len(b)) if a or b else 1
