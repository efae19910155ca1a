"""A document's tools, system text and fixed messages, compiled for one API and model.

Rendering has two steps. `fill` turns a call's variables into plain strings, which a conversation
stores. `render` builds the prefix from those strings alone, so it is the same in any process.
"""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache, partial
from itertools import groupby
from typing import Any, NamedTuple

from msgspec import to_builtins  # As a deep copy of JSON, and far quicker than `deepcopy`.

from prefixledger.cache.prompt import Prompt
from prefixledger.documents.blocks import Block, is_in_prefix, list_blocks
from prefixledger.documents.document import Document, ToolSlot
from prefixledger.documents.json_values import dump_comparable
from prefixledger.documents.slots import Rate, SlotFiller, SlotValues
from prefixledger.documents.tools import JsonObject, Tool, read_tools
from prefixledger.errors import BadInput
from prefixledger.providers.limits import get_limits
from prefixledger.rendering.apis import Api, RequestContent

# The text of each variable by its name. Under Jinja, the text of each block by its place.
FilledValues = Mapping[str, str]
# Makes a block's entries for a request: its text parts or its tool definitions.
EntryMaker = Callable[[FilledValues], list[JsonObject]]

_SENTENCE_BREAK = re.compile(r"(?<=[.!?])\s+|\s*\n\s*")


class _RenderStep(NamedTuple):
    part: str
    role: str
    make: EntryMaker
    marked: bool


class PrefixTemplate:
    def __init__(self, document: Document, prompt: Prompt, api: Api, open_slots: bool) -> None:
        self._document, self._api, self._open_slots = document, api, open_slots
        self._limits = get_limits(prompt.model, api.name)
        self._marks_tools = prompt.rule.marks_tools
        marker = document.cache != "none" and api.format_marker(prompt.rule, document.cache)
        self.new_marker = partial(to_builtins, marker) if marker else None
        #: How often each filled value changes.
        self.rates: dict[str, Rate] = {}
        self._fillers: dict[str, SlotFiller] = {}
        self._changing_texts: list[SlotFiller] = []
        self._changing_tools: list[EntryMaker] = []
        marked = {(prompt.blocks[at].part, prompt.blocks[at].index) for at in prompt.markers}
        sent = (b for b in list_blocks(document) if b.part == "tools" or is_in_prefix(document, b))
        self._steps: list[_RenderStep] = []
        for group in _group_blocks(sent):
            head = group[0]
            make = self._compile_tools(group) if head.part == "tools" else self._compile_text(head)
            is_marked = any((block.part, block.index) in marked for block in group)
            self._steps.append(_RenderStep(head.part, head.role, make, is_marked))

    def fill(self, values: SlotValues) -> dict[str, str]:
        return {key: fill(values) for key, fill in self._fillers.items()}

    def render(self, filled: FilledValues) -> RequestContent:
        """Return the tools, the system parts and the fixed messages, with their cache markers."""
        api = self._api
        lists: dict[str, list[JsonObject]] = {"tools": [], "system": [], "messages": []}
        last = None  # Where a marker would go now: a block may turn out empty, or take none.
        for part, role, make, marked in self._steps:
            entries = make(filled)
            if entries and role:
                lists[part].append(message := api.format_message(role, entries))
                last = (entries, 0) if api.find_content_key(message) else last
            elif entries:
                lists[part] += entries
                if part == "system":
                    last = (lists[part], len(lists[part]) - 1)
                elif self._marks_tools:
                    last = _find_last_loaded_tool(lists[part]) or last
            if marked and last and self.new_marker:
                api.add_marker(*last, self.new_marker())
                last = None
        return RequestContent(**lists)

    def describe_change(self, first: FilledValues, old: FilledValues, new: FilledValues) -> str:
        """Tell the model that `old` values are now `new`. Its prefix still holds `first`."""
        callable_tools = self._describe_tools(first).keys()
        before, after = (self._list_statements(filled, callable_tools) for filled in (old, new))
        groups = {
            "This no longer applies:": [each for each in before if each not in after],
            "This applies from now on:": [each for each in after if each not in before],
        }
        lines = [line for heading, group in groups.items() if group for line in (heading, *group)]
        names = [key for key in new if key in self._document.variables and new[key] != old[key]]
        subject = f" ({', '.join(names)})" if names else ""
        return "\n".join([f"Your instructions have changed{subject}.", *lines]) if lines else ""

    def _list_statements(
        self, filled: FilledValues, callable_tools: Iterable[str]
    ) -> dict[str, None]:
        """List the sentences and the tools that depend on a variable, in order."""
        found = [s for fill in self._changing_texts for s in _SENTENCE_BREAK.split(fill(filled))]
        for name, definition in self._describe_tools(filled).items():
            if name in callable_tools:
                found.append(f"You can call the tool {definition}")
            else:
                found.append(f"The tool `{name}` can be called only in a new conversation.")
        return dict.fromkeys(filter(None, found))

    def _describe_tools(self, filled: FilledValues) -> dict[str, str]:
        entries = (entry for make in self._changing_tools for entry in make(filled))
        tools = (tool for entry in entries for tool in read_tools(entry, "tools"))
        return {tool.name: json.dumps(tool.fields, sort_keys=True) for tool in tools}

    def _compile_text(self, block: Block) -> EntryMaker:
        fill = compile_text(self._document, block.text, self._open_slots)
        if self._document.syntax == "jinja" and block.signature and not self._open_slots:
            # Jinja takes objects, which a history cannot store, so the whole text is stored.
            key = f"{block.part}[{block.index}]"
            self._fillers[key], self.rates[key] = fill, block.rate or Rate.DEPLOYMENT
            fill = lambda filled: filled[key]  # noqa: E731
            self._changing_texts.append(fill)
        elif block.slots:
            self._add_variables(block)
            self._changing_texts.append(fill)
        part = self._api.format_text
        # Anthropic and Bedrock refuse a block that is only whitespace.
        return lambda filled: [part(text)] if (text := fill(filled)) and not text.isspace() else []

    def _compile_tools(self, group: list[Block]) -> EntryMaker:
        tools = [self._document.tools[block.index] for block in group]
        if isinstance(slot := tools[0], ToolSlot):
            return self._compile_slot(slot.slot)
        entries = self._format_tools(tool for tool in tools if isinstance(tool, Tool))
        if not group[0].slots or self._open_slots:
            return lambda filled: to_builtins(entries)
        self._add_variables(group[0])
        self._changing_tools.append(make := partial(_fill_strings, self._document, entries))
        return make

    def _compile_slot(self, name: str) -> EntryMaker:
        if self._open_slots:
            return lambda filled: [{"slot": name}]
        field = f"variables.{name}"

        def fill(values: SlotValues) -> str:
            if isinstance(given := values[name], str | dict) or not isinstance(given, Iterable):
                raise BadInput("must be a list of tools", field)
            read(text := dump_comparable(list(given)))
            return text

        @lru_cache(maxsize=16)
        def read(text: str) -> list[JsonObject]:
            entries = enumerate(json.loads(text))
            return self._format_tools(t for n, e in entries for t in read_tools(e, f"{field}[{n}]"))

        def make(filled: FilledValues) -> list[JsonObject]:
            return to_builtins(read(filled[name]))

        self._fillers[name], self.rates[name] = fill, self._document.variables[name].rate
        self._changing_tools.append(make)
        return make

    def _format_tools(self, tools: Iterable[Tool]) -> list[JsonObject]:
        api, limits = self._api, self._limits
        return [api.format_tool(tool, limits) for tool in tools if api.accepts_tool(tool, limits)]

    def _add_variables(self, block: Block) -> None:
        for slot in block.slots:
            self._fillers.setdefault(slot.name, partial(_format_variable, slot.name))
            self.rates[slot.name] = slot.rate


@lru_cache(maxsize=256)  # The strings in tools and settings are filled on every call.
def compile_text(document: Document, text: str, open_slots: bool = False) -> SlotFiller:
    compiled = text if open_slots else document.engine.compile(text)
    return compiled if callable(compiled) else lambda values: compiled


def _fill_strings(document: Document, value: Any, values: SlotValues) -> Any:
    """Copy a JSON value, and fill the slots in its strings."""
    if isinstance(value, dict):
        return {key: _fill_strings(document, item, values) for key, item in value.items()}
    if isinstance(value, list):
        return [_fill_strings(document, item, values) for item in value]
    has_slot = isinstance(value, str) and document.engine.slots(value)
    return compile_text(document, value)(values) if has_slot else value


def _format_variable(name: str, values: SlotValues) -> str:
    return str(values[name])


def _group_blocks(blocks: Iterable[Block]) -> list[list[Block]]:
    """Group neighbouring fixed tools, which are quicker to copy together, and no other blocks."""
    groups = groupby(blocks, lambda b: (b.part, b.index if b.slots or b.part != "tools" else None))
    return [list(group) for _, group in groups]


def _find_last_loaded_tool(entries: list[JsonObject]) -> tuple[list[JsonObject], int] | None:
    """Skip deferred tools, which lie outside the prefix and may not carry a cache marker."""
    for index in reversed(range(len(entries))):
        if not entries[index].get("defer_loading"):
            return entries, index
    return None
