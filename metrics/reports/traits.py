"""The few facts about a document that decide what a release of it can be blamed for."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from prefixledger.documents.document import Document, Rate, ToolSlot
from prefixledger.documents.json_values import dump_compact

REWORDING = 0.1
"""An edit that shifts less than this share of a prefix leaves its layout as it was."""


class VariablePosition(NamedTuple):
    """A variable's first slot. `block` and `slot` are the shares of the prefix ahead of each."""

    rate: Rate
    block: float
    slot: float
    where: str


@dataclass(frozen=True)
class DocumentTraits:
    model: str | None = None
    cache: str = "short"
    characters: int = 0
    variables: Mapping[str, VariablePosition] = field(default_factory=dict)
    """Those ahead of the tail that change between calls."""

    @classmethod
    def of(cls, document: Document) -> Self:
        blocks = list(_list_blocks(document))
        characters = sum(length for _, length, _ in blocks)
        variables: dict[str, VariablePosition] = {}
        ahead, whole = 0, max(characters, 1)
        for label, length, slots in blocks:
            for name, offset, line in slots:
                rate = document.variables[name].rate
                if rate > Rate.DEPLOYMENT and name not in variables:
                    where = f"line {line} of {label}" if line else label
                    variables[name] = VariablePosition(
                        rate=rate, block=ahead / whole, slot=(ahead + offset) / whole, where=where
                    )
            ahead += length
        return cls(document.model, document.cache, characters, variables)

    def may_change(self, cause: str, earlier: "DocumentTraits") -> bool:
        """Whether going from `earlier` to this could change how much is missed as `cause`."""
        if cause == "variable":
            return bool(self.moved(earlier) or earlier.moved(self))
        if cause == "too_short":
            return abs(self.characters - earlier.characters) > REWORDING * earlier.characters
        return self.cache != earlier.cache

    def moved(self, earlier: "DocumentTraits") -> list[str]:
        """The variables that are new, or changed in rate or place: the fastest first."""
        names = [
            name
            for name, place in self.variables.items()
            if not (old := earlier.variables.get(name))
            or old.rate != place.rate
            or max(abs(old.block - place.block), abs(old.slot - place.slot)) > REWORDING
        ]
        return sorted(names, key=lambda name: -self.variables[name].rate)


def _list_blocks(document: Document) -> Iterator[tuple[str, int, list[tuple[str, int, int]]]]:
    """Each block's label and length, and the name, offset and line of each slot in it."""
    for tool in document.tools:
        if isinstance(tool, ToolSlot):
            yield "the tools", 0, [(tool.slot, 0, 0)]
        else:
            yield "the tools", len(dump_compact(tool.fields)), []
    texts = [(section.name, section.text) for section in document.system]
    texts += [(f"message {n}", message.text) for n, message in enumerate(document.messages, 1)]
    for label, text in texts:
        slots = document.engine.slots(text) if document.variables else ()
        starts = {slot.name: slot.start for slot in reversed(slots)}
        yield label, len(text), [(n, at, text.count("\n", 0, at) + 1) for n, at in starts.items()]
