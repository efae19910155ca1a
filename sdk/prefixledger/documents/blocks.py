"""Blocks, the units that a cache compares, and the blocks of a document."""

from functools import cached_property, lru_cache
from typing import Any

from msgspec import Struct, structs

from prefixledger.documents.document import Document, Section, ToolSlot
from prefixledger.documents.json_values import (
    dump_compact,
    dump_comparable,
    find_json_path,
    join_path,
)
from prefixledger.documents.slots import Rate, Slot
from prefixledger.documents.tokens import count_tokens
from prefixledger.documents.tools import SCHEMA, Tool

PARTS = ("params", "tools", "system", "messages")


class Location(Struct, frozen=True):
    """A place in a prompt. `token` is the estimated number of tokens ahead of it."""

    part: str
    index: int
    name: str
    line: int | None = None
    column: int | None = None
    token: int = 0
    path: str | None = None

    def as_json(self) -> dict[str, Any]:
        return {k: v for k, v in structs.asdict(self).items() if k != "path" or v is not None}

    def __str__(self) -> str:
        within = self.path or f"line {self.line}, column {self.column}"
        block = f"{self.part}[{self.index}] {self.name}".rstrip()
        return block if within == "$" else f"{block}, {within}"


class Block(Struct, frozen=True, dict=True):
    """A tool, a section or one part of a message. The parts of a message share its `index`."""

    part: str
    index: int
    name: str
    text: str  # The text as written, or compact JSON; never with a marker in it.
    kind: str = "text"  # Or tool, slot, tool_use, tool_result, thinking, image, setting, other.
    role: str = ""
    slots: tuple[Slot, ...] = ()
    signature: str = ""  # See `Engine.signature`.
    schema_key: str = SCHEMA
    is_json: bool = False

    @property
    def key(self) -> tuple[Any, ...]:
        """Equal for two blocks that a provider cannot tell apart."""
        starts = [slot.start for slot in self.slots] if self.slots else ()
        return self.part, self.role, self.text, self.signature, *starts

    @property
    def rate(self) -> Rate | None:
        return max((slot.rate for slot in self.slots), default=None)

    @cached_property
    def tokens(self) -> int:
        """The estimated size, with each slot at its typical size where that is declared."""
        return count_tokens(self.text) + self._growth(len(self.text))

    def tokens_before(self, offset: int) -> int:
        """The tokens that end before `offset`, and so survive an edit there."""
        if offset >= len(self.text):
            return self.tokens
        ahead = count_tokens(self.text[: offset + 1]) - 1 + self._growth(offset) if offset else 0
        return min(max(ahead, 0), self.tokens)

    def locate(self, offset: int = 0, tokens_ahead: int = 0) -> Location:
        token = tokens_ahead + self.tokens_before(offset)
        if self.is_json and self.part != "messages":
            steps = find_json_path(self.text, offset)
            if steps[:1] == [SCHEMA]:
                steps[0] = self.schema_key
            path = join_path(["$", *([self.name] if self.part == "params" else []), *steps])
            return Location(self.part, self.index, self.name, token=token, path=path)
        line = self.text.count("\n", 0, offset) + 1
        column = offset - self.text.rfind("\n", 0, offset)
        return Location(self.part, self.index, self.name, line, column, token)

    def _growth(self, end: int) -> int:
        sized = [slot for slot in self.slots if slot.tokens is not None and slot.end <= end]
        spans = {(slot.start, slot.end) for slot in sized}  # A Jinja tag may hold several slots.
        written = sum(count_tokens(self.text[start:end]) for start, end in spans)
        return sum(slot.tokens or 0 for slot in sized) - written


def make_tool_block(index: int, tool: Tool) -> Block:
    text = dump_comparable(tool.fields)
    return Block("tools", index, tool.name, text, "tool", schema_key=tool.schema_key, is_json=True)


@lru_cache(maxsize=8)  # A diff or a forecast asks again for each model, and counting is slow.
def list_blocks(document: Document) -> tuple[Block, ...]:
    """Every tool, section and fixed message in order, whether or not a cache sees it."""
    return (
        *(_convert_tool(document, index, tool) for index, tool in enumerate(document.tools)),
        *(
            _convert_text(document, "system", index, section.name, _get_section_text(section))
            for index, section in enumerate(document.system)
        ),
        *(
            _convert_text(document, "messages", index, message.role, message.text, message.role)
            for index, message in enumerate(document.messages)
        ),
    )


def make_tail_block(document: Document) -> Block | None:
    index = len(document.messages)
    return (
        _convert_text(document, "messages", index, "tail", document.tail, "user")
        if document.tail
        else None
    )


def is_in_prefix(document: Document, block: Block) -> bool:
    """Empty text is never sent, and a deferred tool is loaded behind the cached prefix."""
    tool = document.tools[block.index] if block.part == "tools" else None
    return not tool.deferred if isinstance(tool, Tool) else bool(block.text)


def _convert_tool(document: Document, index: int, tool: Tool | ToolSlot) -> Block:
    if isinstance(tool, ToolSlot):
        text, variable = dump_compact({"slot": tool.slot}), document.variables[tool.slot]
        slot = Slot(tool.slot, 0, len(text), variable.rate, variable.tokens)
        return Block("tools", index, tool.slot, text, "slot", slots=(slot,), is_json=True)
    block = make_tool_block(index, tool)
    if document.variables and document.syntax != "jinja":
        return structs.replace(block, slots=document.engine.slots(block.text))
    return block


def _get_section_text(section: Section) -> str:
    return section.text if section.resolved else f"<fragment {section.include}>"


def _convert_text(
    document: Document, part: str, index: int, name: str, text: str, role: str = ""
) -> Block:
    engine = document.engine
    return Block(part, index, name, text, "text", role, engine.slots(text), engine.signature(text))
