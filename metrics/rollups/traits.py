"""The few facts about a document that decide which causes of misses an edit can affect."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from prefixledger.documents.document import Document, ToolSlot
from prefixledger.documents.json_values import dump_compact
from prefixledger.documents.slots import Rate

REWORDING = 0.1
"""An edit that shifts less than this share of a prefix leaves its layout as it was."""


class VariablePosition(NamedTuple):
    """Where a variable first occurs. `block` and `slot` are the share of text before each."""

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
    """The variables before the tail whose values change between calls."""

    @classmethod
    def from_document(cls, document: Document) -> Self:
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
        """Return whether the edit from `earlier` could change the tokens missed as `cause`."""
        if cause == "variable":
            return bool(self.list_moved(earlier) or earlier.list_moved(self))
        if cause == "too_short":
            return abs(self.characters - earlier.characters) > REWORDING * earlier.characters
        return self.cache != earlier.cache

    def list_moved(self, earlier: "DocumentTraits") -> list[str]:
        """List the variables that are new or changed rate or position, fastest-changing first."""
        names = [
            name
            for name, position in self.variables.items()
            if not (old := earlier.variables.get(name))
            or old.rate != position.rate
            or max(abs(old.block - position.block), abs(old.slot - position.slot)) > REWORDING
        ]
        return sorted(names, key=lambda name: -self.variables[name].rate)


def _list_blocks(document: Document) -> Iterator[tuple[str, int, list[tuple[str, int, int]]]]:
    """Yield each block's label and length, and the name, offset and line of each of its slots."""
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
