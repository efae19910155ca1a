"""A document as the request body of one API, with the markers that its model needs."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import groupby
from typing import Any

from msgspec import to_builtins  # As a deep copy of JSON, and far quicker than `deepcopy`.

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
        self._marker = partial(to_builtins, marker) if marker else None
        self._history_markers = min(rule.max_markers - len(marked), 2)
        self._params = self._api.params(document.params, rule)
        self._tail = self._filler(document.tail)
        sent = (block for block in blocks if block.part == "tools" or in_prefix(document, block))
        self._steps = [
            (
                run[0].part,
                run[0].role,
                self._maker(run),
                any((b.part, b.index) in marked for b in run),
            )
            for run in _runs(sent)
        ]
        self._marks_tools = rule.marks_tools

    def build(self, variables: Values | None = None, conversation: Sequence[Any] = ()) -> Json:
        """The request. It shares nothing with the next one, and `conversation` is left as it is.

        `conversation` is in this API's own shape, without the tails of earlier calls.
        """
        values = variables or {}
        if not values.keys() >= self._required:
            raise BadInput("needs a value", f"variables.{min(self._required - values.keys())}")
        if isinstance(conversation, (str, dict)):
            raise BadInput("must be a list of messages", "conversation")
        tools, system, messages = self._prefix(values)
        history = list(conversation)
        if self._marker:
            mark_history(self._api, history, self._marker, self._history_markers)
        messages += history
        if tail := self._tail(values):
            messages.append(self._api.message("user", [self._api.text(tail)]))
        return self._api.body(self.model, to_builtins(self._params), tools, system, messages)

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
            elif entries:
                lists[part] += entries
                if part == "system":
                    last = (lists[part], len(lists[part]) - 1)
                elif self._marks_tools:
                    last = _last_loaded(lists[part]) or last
            if marked and last and self._marker:
                api.mark(*last, self._marker())
                last = None
        return lists["tools"], lists["system"], lists["messages"]

    def _maker(self, run: list[Block]) -> Maker:
        if run[0].part != "tools":
            fill, part = self._filler(run[0].text), self._api.text
            return lambda values: [part(text)] if (text := fill(values)) else []
        tools = [self._document.tools[block.index] for block in run]
        if isinstance(tools[0], ToolSlot):
            return self._slot(tools[0])
        entries = [self._api.tool(tool) for tool in tools if isinstance(tool, Tool)]
        if run[0].slots:
            return lambda values: self._fill_strings(entries, values)
        return lambda values: to_builtins(entries)

    def _filler(self, text: str) -> Filler:
        compiled = self._document.engine.compile(text)
        return compiled if callable(compiled) else lambda values: compiled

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


def _runs(blocks: Iterable[Block]) -> list[list[Block]]:
    """Each block alone, but for fixed tools, which are quicker to copy together."""
    groups = groupby(blocks, lambda b: (b.part, b.index if b.slots or b.part != "tools" else None))
    return [list(run) for _, run in groups]


def _last_loaded(entries: list[Json]) -> tuple[list[Json], int] | None:
    """A deferred tool lies outside the prefix, and is refused a marker."""
    for index in reversed(range(len(entries))):
        if not entries[index].get("defer_loading"):
            return entries, index
    return None
