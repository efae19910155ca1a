"""Blocks, the units that a cache compares, and the blocks of a document."""

from functools import cached_property, lru_cache
from typing import Any

from msgspec import Struct, structs

from prefixledger.documents import json_values
from prefixledger.documents.document import Document, ToolSlot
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
    signature: str = ""  # See `TemplateEngine.signature`.
    schema_key: str = SCHEMA
    is_json: bool = False

    @property
    def key(self) -> tuple[Any, ...]:
        """A value that is equal for two blocks that a provider cannot tell apart."""
        starts = [slot.start for slot in self.slots] if self.slots else ()
        return self.part, self.role, self.text, self.signature, *starts

    @property
    def rate(self) -> Rate | None:
        return max((slot.rate for slot in self.slots), default=None)

    @cached_property
    def tokens(self) -> int:
        """The estimated size, with each slot at its typical size where that is declared."""
        return count_tokens(self.text) + self._count_growth(len(self.text))

    def tokens_before(self, offset: int) -> int:
        """Count the tokens that end before `offset`, and so survive an edit there."""
        if offset >= len(self.text):
            return self.tokens
        text = self.text[: offset + 1]
        ahead = count_tokens(text) - 1 + self._count_growth(offset) if offset else 0
        return min(max(ahead, 0), self.tokens)

    def locate(self, offset: int = 0, tokens_ahead: int = 0) -> Location:
        token = tokens_ahead + self.tokens_before(offset)
        if self.is_json and self.part != "messages":
            steps = json_values.find_json_path(self.text, offset)
            if steps[:1] == [SCHEMA]:
                steps[0] = self.schema_key
            root = ["$", self.name] if self.part == "params" else ["$"]
            path = json_values.join_path([*root, *steps])
            return Location(self.part, self.index, self.name, token=token, path=path)
        line = self.text.count("\n", 0, offset) + 1
        column = offset - self.text.rfind("\n", 0, offset)
        return Location(self.part, self.index, self.name, line, column, token)

    def _count_growth(self, end: int) -> int:
        """Count the tokens that filling the slots before `end` adds to the text."""
        sized = [slot for slot in self.slots if slot.tokens is not None and slot.end <= end]
        spans = {(slot.start, slot.end) for slot in sized}  # A Jinja tag may hold several slots.
        written = sum(count_tokens(self.text[start:end]) for start, end in spans)
        return sum(slot.tokens or 0 for slot in sized) - written


def make_tool_block(index: int, tool: Tool) -> Block:
    text = json_values.dump_comparable(tool.fields)
    return Block("tools", index, tool.name, text, "tool", schema_key=tool.schema_key, is_json=True)


@lru_cache(maxsize=8)  # A diff or a forecast asks again for each model, and counting is slow.
def list_blocks(document: Document) -> tuple[Block, ...]:
    """List every tool, section and fixed message in order, whether or not a cache sees it."""
    blocks = [_convert_tool(document, index, tool) for index, tool in enumerate(document.tools)]
    for index, section in enumerate(document.system):
        text = section.text if section.resolved else f"<fragment {section.include}>"
        blocks.append(_convert_text(document, "system", index, section.name, text))
    for index, each in enumerate(document.messages):
        blocks.append(_convert_text(document, "messages", index, each.role, each.text, each.role))
    return tuple(blocks)


def make_tail(document: Document) -> Block | None:
    index, text = len(document.messages), document.tail
    return _convert_text(document, "messages", index, "tail", text, "user") if text else None


def is_in_prefix(document: Document, block: Block) -> bool:
    """Whether a block is in the cached prefix. Empty text and deferred tools are not."""
    tool = document.tools[block.index] if block.part == "tools" else None
    return not tool.deferred if isinstance(tool, Tool) else bool(block.text)


def _convert_tool(document: Document, index: int, tool: Tool | ToolSlot) -> Block:
    if isinstance(tool, ToolSlot):
        text = json_values.dump_compact({"slot": tool.slot})
        variable = document.variables[tool.slot]
        slot = Slot(tool.slot, 0, len(text), variable.rate, variable.tokens)
        return Block("tools", index, tool.slot, text, "slot", slots=(slot,), is_json=True)
    block = make_tool_block(index, tool)
    if document.variables and document.syntax != "jinja":
        return structs.replace(block, slots=document.engine.slots(block.text))
    return block


def _convert_text(
    document: Document, part: str, index: int, name: str, text: str, role: str = ""
) -> Block:
    engine = document.engine
    return Block(part, index, name, text, "text", role, engine.slots(text), engine.signature(text))
