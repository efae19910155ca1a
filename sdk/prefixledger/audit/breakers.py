"""Breakers: the reasons why calls keep missing the cache, each with its place and its cost."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from msgspec import Struct, to_builtins

from prefixledger.audit.agents import PromptSummary
from prefixledger.audit.calls import LoggedCall
from prefixledger.audit.masking import mask_secrets
from prefixledger.diff.divergence import Divergence
from prefixledger.diff.value_kinds import find_value
from prefixledger.documents.blocks import PARTS, Location
from prefixledger.documents.json_values import dump_compact
from prefixledger.money import round_usd

_CONTEXT = 70
_LONGEST_SECRET = 2000
_NEAR_LINES = 3  # Changes this close together count as one value that spans several lines.
_MOVE = "Move it behind the last cache marker, into the user's newest message, and leave it there."
_SAME_BYTES = "Build this text in one place, so that every call sends the same bytes."

ADVICE = {
    "timestamp": ("A time changes", f"{_MOVE} If the day is enough, leave out the hour."),
    "id": ("An id changes", f"{_MOVE} If the model does not need it, send it as metadata."),
    "path": ("A path changes", f"{_MOVE} Each path now has a cache of its own."),
    "text": ("Some text changes", _MOVE),
    "tool_order": ("The same tools come in another order", "Sort the tools by name."),
    "key_order": ("JSON keys come in another order", "Serialise them in one fixed order."),
    "tool": ("The tools change", "Send the same tools on every call; narrow them by tool_choice."),
    "setting": ("A setting that the cache sees changes", "Keep it the same from call to call."),
    "history_edit": (
        "A message that was already sent is edited",
        "Only append: current models refuse or drop their reasoning after an edit. Shorten a "
        "result before it is first sent, or compact seldom and all at once.",
    ),
    "whitespace": ("Only whitespace changes", _SAME_BYTES),
    "invisible": ("Only invisible characters change", _SAME_BYTES),
    "unicode_form": ("Only the Unicode form changes", _SAME_BYTES),
    "no_marker": (
        "No cache marker ends the text that calls repeat",
        "This model caches only up to a marker. Put one at the end of the fixed text, and one on "
        "the newest message. If the fixed text shares a block with text that changes, split it.",
    ),
    "expired": (
        "The cache expires between calls",
        "Ask for the longer lifetime if the model has one, or send related calls closer together. "
        "If calls stay further apart than that, remove any markers: a write costs extra.",
    ),
    "unexplained": (
        "Calls repeat their text, but their usage shows that it was not read",
        "Nothing in these requests explains it. Check whether a gateway rewrites them or spreads "
        "them over several accounts or regions, and whether they start before the first has "
        "answered. Caches without markers also miss now and then by chance.",
    ),
}


class Excerpt(Struct, frozen=True):
    """The text around a divergence, in one line of the log."""

    line: int
    ahead: str
    value: str
    behind: str


@dataclass(eq=False)
class Breaker:
    prompt: PromptSummary
    kind: str
    order: tuple[int, ...]  # The position of the example, which is the earliest divergence seen.
    location: Location
    example: tuple[Excerpt, Excerpt]
    calls: int = 0
    missed_tokens: int = 0
    priced_usd: Decimal = Decimal(0)
    unpriced_calls: int = 0
    unmarked: bool = False
    differs_widely: bool = False  # The heads differ by more than one short value.
    reuses: Counter[str] = field(default_factory=Counter)  # Later uses of the changed heads.

    @property
    def cost_usd(self) -> Decimal | None:
        return round_usd(self.priced_usd) if self.unpriced_calls < self.calls else None

    @property
    def per_thousand_calls_usd(self) -> Decimal | None:
        priced = self.calls - self.unpriced_calls
        return round_usd(self.priced_usd * 1000 / priced) if priced else None

    @property
    def title(self) -> str:
        return ADVICE[self.kind][0]

    @property
    def remedy(self) -> str:
        marker = " Then put a cache marker behind the stable part; the cost assumes one."
        return ADVICE[self.kind][1] + marker * self.unmarked

    @property
    def is_another_agent(self) -> bool:
        """Whether these are a few wordings that stay in use, which means separate agents."""
        if self.kind not in ("text", "tool"):
            return False
        if self.calls <= 2:  # A short value that lasts one conversation is not a separate agent.
            return self.reuses["calls" if self.differs_widely else "conversations"] >= self.calls
        return self.calls <= 8 and self.reuses["conversations"] >= 2 * self.calls

    def as_json(self) -> dict[str, Any]:
        fields = {
            "kind": self.kind,
            "location": self.location.as_json(),
            "calls": self.calls,
            "cost_usd": self.cost_usd,
            "per_thousand_calls_usd": self.per_thousand_calls_usd,
            "missed_tokens": self.missed_tokens,
            "unpriced_calls": self.unpriced_calls,
            "prompt": self.prompt.number,
            "message": self.title,
            "remedy": self.remedy,
            "example": self.example,
        }
        return to_builtins(fields)

    def add_loss(self, tokens: int, cost: Decimal | None) -> None:
        self.calls += 1
        self.missed_tokens += tokens
        self.priced_usd += cost or 0
        self.unpriced_calls += cost is None

    def absorb(self, other: "Breaker") -> None:
        self.calls += other.calls
        self.missed_tokens += other.missed_tokens
        self.priced_usd += other.priced_usd
        self.unpriced_calls += other.unpriced_calls
        self.unmarked |= other.unmarked
        self.differs_widely |= other.differs_widely
        self.reuses += other.reuses


class BreakerIndex:
    def __init__(self) -> None:
        self._found: dict[tuple[Any, ...], Breaker] = {}

    def find_or_add(
        self, prompt: PromptSummary, earlier: LoggedCall, call: LoggedCall, place: Divergence
    ) -> Breaker:
        """Return the breaker at this place, and create it if no call diverged there before."""
        order = _get_sort_key(place)
        spread = place.kind in ("tool_order", "key_order", "tool", "history_edit")
        where = place.setting.path if place.setting else None if spread else order[:3]
        key = prompt.number, place.kind, where
        breaker = self._found.get(key)
        if breaker is None or order < breaker.order:
            example = _make_excerpt(earlier, place), _make_excerpt(call, place)
            found = Breaker(prompt, place.kind, order, place.location, example)
            breaker = self._found.setdefault(key, found)
            breaker.order, breaker.location, breaker.example = order, found.location, example
        return breaker

    def list_faults(self) -> list[Breaker]:
        return [b for b in _merge_neighbours(self._found.values()) if not b.is_another_agent]


def _get_sort_key(place: Divergence) -> tuple[int, ...]:
    if place.setting:
        return (0, 0, 0, 0)
    block = place.prompt.blocks[place.position]
    line = block.text.count("\n", 0, place.offset)
    return PARTS.index(block.part), block.index, line, place.offset


def _merge_neighbours(breakers: Iterable[Breaker]) -> list[Breaker]:
    """Merge the breakers of one value, which may look like an id in only some of the calls."""
    runs: list[list[Breaker]] = []
    for breaker in sorted(breakers, key=lambda b: (b.prompt.number, b.order)):
        if runs and _is_same_value(runs[-1][-1], breaker):
            runs[-1].append(breaker)
        else:
            runs.append([breaker])
    commonest = [max(run, key=lambda breaker: breaker.calls) for run in runs]
    for run, breaker in zip(runs, commonest, strict=True):
        for other in run:
            if other is not breaker:
                breaker.absorb(other)
    return commonest


def _is_same_value(a: Breaker, b: Breaker) -> bool:
    kinds, lines = {a.kind, b.kind}, b.order[2] - a.order[2]
    if (a.prompt, a.order[:2]) != (b.prompt, b.order[:2]):
        return False
    if not kinds <= {"text", "timestamp", "id", "path"}:
        return False
    return lines <= _NEAR_LINES if len(kinds) == 1 else lines == 0 and "text" in kinds


def _make_excerpt(call: LoggedCall, place: Divergence) -> Excerpt:
    prompt = call.prompt
    if place.setting:
        name = place.setting.name
        value = prompt.model if name == "model" else prompt.settings.get(name)
        shown = mask_secrets(dump_compact({name: value})).partition(":")[2][:-1]
        return Excerpt(call.line, f"{name}: ", shown[: 2 * _CONTEXT], "")
    if place.kind == "tool_order":
        names = [b.name for b in prompt.blocks[place.position :][:5] if b.kind == "tool"]
        return Excerpt(call.line, "", names[0], "".join(f", {name}" for name in names[1:]))
    text = prompt.blocks[place.position].text if place.position < len(prompt.blocks) else ""
    _, start, end = find_value(text, place.offset)
    end = min(max(end, place.offset + 1), start + 2 * _CONTEXT)
    nearby = max(start - _LONGEST_SECRET, 0)
    text = mask_secrets(text[nearby : end + _LONGEST_SECRET])
    start, end = start - nearby, end - nearby
    ahead = text[max(start - _CONTEXT, 0) : start].rpartition("\n")[2]
    return Excerpt(call.line, ahead, text[start:end], text[end : end + _CONTEXT].partition("\n")[0])
