"""A document as the request body of one API, with the markers that its model needs."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from prefixledger.apis import api_named
from prefixledger.blocks import Block, blocks_of, in_prefix
from prefixledger.document import Document, ToolSlot
from prefixledger.errors import BadInput
from prefixledger.history import mark_history
from prefixledger.prompt import Prompt
from prefixledger.slots import Filler, Values
from prefixledger.tools import Json, Tool, read_tools
from prefixledger.values import plain

Maker = Callable[[Values], list[Json]]  # From the variables to the entries of one block.


class Renderer:
    """Does once all that it can, so that `build` takes microseconds. Safe across threads."""

    def __init__(self, document: Document, api: str, model: str | None = None) -> None:
        self._document, self._api = document, api_named(api)
        for index, section in enumerate(document.system):
            if not section.resolved:
                message = "the registry fills in a fragment's text; fetch this version from it"
                raise BadInput(message, f"system[{index}].include")
        prompt = Prompt.of(document, model, api)
        rule, blocks = prompt.rule, blocks_of(document)
        marker = self._api.marker(rule, document.cache) if document.cache != "none" else None
        marked = {(prompt.blocks[at].part, prompt.blocks[at].index) for at in prompt.markers}

        self.model = prompt.model
        #: The variables that are used ahead of the tail, with their rates.
        self.prefix_variables = {slot.name: slot.rate for b in blocks for slot in b.slots}
        self._required = {
            *self.prefix_variables,
            *(s.name for s in document.engine.slots(document.tail)),
        }
        self._marker = _copier(marker) if marker else None
        self._history_markers = min(rule.max_markers - len(marked), 2)
        self._params = _copier(self._api.params(document.params, rule))
        self._tail = self._filler(document.tail)
        self._steps = [
            (block.part, block.role, self._maker(block), (block.part, block.index) in marked)
            for block in blocks
            if block.part == "tools" or in_prefix(document, block)
        ]
        self._marks_tools = rule.marks_tools

    def build(self, variables: Values | None = None, conversation: Sequence[Any] = ()) -> Json:
        """The request. It shares nothing with the next one, and `conversation` is left as it is.

        `conversation` is in this API's own shape, without the tails of earlier calls.
        """
        values = variables or {}
        if missing := self._required - values.keys():
            raise BadInput("needs a value", f"variables.{min(missing)}")
        tools, system, messages = self._prefix(values)
        history = list(conversation)
        if self._marker:
            mark_history(self._api, history, self._marker, self._history_markers)
        messages += history
        if tail := self._tail(values):
            messages.append(self._api.message("user", [self._api.text(tail)]))
        return self._api.body(self.model, self._params(), tools, system, messages)

    def tail(self, variables: Values) -> str:
        return self._tail(variables)

    def _prefix(self, values: Values) -> tuple[list[Json], list[Json], list[Json]]:
        api = self._api
        lists: dict[str, list[Json]] = {"tools": [], "system": [], "messages": []}
        last = None  # Where a marker would go now: a block may turn out empty, or take none.
        for part, role, make, marked in self._steps:
            entries = make(values)
            if entries and role:
                lists[part].append(message := api.message(role, entries))
                last = (entries, 0) if api.content_key(message) else last
            else:
                for entry in entries:
                    lists[part].append(entry)
                    if part == "system" or (self._marks_tools and not entry.get("defer_loading")):
                        last = lists[part], len(lists[part]) - 1
            if marked and last and self._marker:
                api.mark(*last, self._marker())
                last = None
        return lists["tools"], lists["system"], lists["messages"]

    def _maker(self, block: Block) -> Maker:
        if block.part == "tools":
            tool = self._document.tools[block.index]
            return self._slot(tool) if isinstance(tool, ToolSlot) else self._tool(tool, block)
        fill, part = self._filler(block.text), self._api.text
        return lambda values: [part(text)] if (text := fill(values)) else []

    def _filler(self, text: str) -> Filler:
        compiled = self._document.engine.compile(text)
        return compiled if callable(compiled) else lambda values: compiled

    def _tool(self, tool: Tool, block: Block) -> Maker:
        entry = self._api.tool(tool)
        if block.slots:
            return lambda values: [self._fill_strings(entry, values)]
        copy = _copier(entry)
        return lambda values: [copy()]

    def _fill_strings(self, value: Any, values: Values) -> Any:
        if isinstance(value, dict):
            return {key: self._fill_strings(item, values) for key, item in value.items()}
        if isinstance(value, list):
            return [self._fill_strings(item, values) for item in value]
        has_slot = isinstance(value, str) and self._document.engine.slots(value)
        return self._filler(value)(values) if has_slot else value

    def _slot(self, slot: ToolSlot) -> Maker:
        field = f"variables.{slot.slot}"

        def make(values: Values) -> list[Json]:
            given = values[slot.slot]
            if isinstance(given, str | dict) or not isinstance(given, Iterable):
                raise BadInput("must be a list of tools", field)
            return [
                self._api.tool(tool)
                for index, entry in enumerate(given)
                for tool in read_tools(plain(entry), f"{field}[{index}]")
            ]

        return make


class _OpenRenderer(Renderer):
    """Leaves every slot as it was written."""

    def _filler(self, text: str) -> Filler:
        return lambda values: text

    def _slot(self, slot: ToolSlot) -> Maker:
        return lambda values: [{"slot": slot.slot}]


def open_request(document: Document, api: str, model: str | None = None) -> Json:
    """The body with its markers placed and its slots open. A tail is the last message."""
    return _OpenRenderer(document, api, model).build(dict.fromkeys(document.variables))


def _copier(value: Any) -> Callable[[], Any]:
    """A function that makes deep copies of one JSON container, many times faster than deepcopy."""
    items = value.items() if isinstance(value, dict) else enumerate(value)
    nested = [(key, _copier(item)) for key, item in items if isinstance(item, dict | list)]
    if not nested:
        return value.copy

    def copy() -> Any:
        fresh = value.copy()
        for key, copy_item in nested:
            fresh[key] = copy_item()
        return fresh

    return copy
