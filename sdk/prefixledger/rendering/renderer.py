"""Putting a request together from a document, a call's variables and the conversation so far."""

import logging
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

from msgspec import to_builtins

from prefixledger.cache.prompt import Prompt
from prefixledger.cache.rules import resolve_alias
from prefixledger.documents.document import Document, make_version_id
from prefixledger.documents.json_values import convert_value
from prefixledger.documents.slots import SlotValues
from prefixledger.documents.tools import JsonObject
from prefixledger.errors import BadInput
from prefixledger.providers.limits import get_limits
from prefixledger.providers.scopes import select_params
from prefixledger.rendering.apis import get_api
from prefixledger.rendering.conversation import ConversationStart, MessageHistory
from prefixledger.rendering.history_markers import mark_history
from prefixledger.rendering.settings import RequestSettings
from prefixledger.rendering.template import FilledValues, PrefixTemplate, compile_text

log = logging.getLogger("prefixledger")

# A variable in a setting whose name ends like this gives a number. Elsewhere it gives text.
_NUMERIC_SETTINGS = ("tokens", "temperature", "top_p", "top_k", "topp", "topk", "seed", "penalty")
_NUMBER: Any = int | float


class RenderedRequest(NamedTuple):
    body: JsonObject
    filled: FilledValues  # The values that the conversation started with, not always this call's.
    unmarked_tail: str  # The text behind the last cache marker.


class Renderer:
    """Compiles a document once, so that `build` takes microseconds. It is safe across threads."""

    _open_slots = False

    def __init__(
        self, document: Document, api: str, model: str | None = None, prefix: str = ""
    ) -> None:
        for index, section in enumerate(document.system):
            if not section.resolved:
                message = "the registry fills in a fragment's text; fetch this version from it"
                raise BadInput(message, f"system[{index}].include")
        self.document, self.api = document, get_api(api)
        self.model = model or document.model or ""
        known_model = resolve_alias(self.model, document.model, api)
        self.prompt = Prompt.from_document(document, known_model, api)
        self.template = PrefixTemplate(document, self.prompt, self.api, self._open_slots)
        self._identity = prefix, make_version_id(prefix, document.stored)
        self._limits = get_limits(self.prompt.model, api)
        self._history_markers = min(self.prompt.rule.max_markers - len(self.prompt.markers), 2)
        self._tail = compile_text(document, document.tail, self._open_slots)
        self._params = select_params(document.params, self.prompt.model, api)
        in_params = {slot.name for slot in document.slots_in(self._params)}
        self._fills_params = bool(in_params) and not self._open_slots
        self._settings = self._format_settings(self._params)
        in_prefix = {slot.name for block in self.prompt.blocks for slot in block.slots}
        in_tail = {slot.name for slot in document.engine.slots(document.tail)}
        deferred = self.template.rates.keys() & document.variables.keys()
        self._required = in_prefix | deferred | in_tail | in_params

    def build(
        self, variables: SlotValues | None = None, conversation: Sequence[Any] = ()
    ) -> JsonObject:
        """Return the request body. Two bodies share no objects except the caller's messages.

        `conversation` is in this API's own shape. A list is brought up to date in place.
        """
        return self.render(variables or {}, MessageHistory(self.api, conversation)).body

    def render(
        self, values: SlotValues, history: MessageHistory, restart: bool = False
    ) -> RenderedRequest:
        """Build a request, and note it in the history. `BadInput` leaves the history unchanged."""
        if not values.keys() >= self._required:
            raise BadInput("needs a value", f"variables.{min(self._required - values.keys())}")
        filled, tail = self.template.fill(values), self._tail(values)
        settings = self._fill_settings(values)
        start, binds = history.start, self._limits.binds_reasoning
        if start and not restart and self._can_continue(start):
            describe_change = partial(self.template.describe_change, start.filled)
            history.extend(filled, tail, describe_change, binds)
        else:
            history.begin(start := ConversationStart(*self._identity, filled), tail, binds)
        history.save()
        if history.dropped_reasoning:
            log.warning(
                "Dropped the reasoning in %d messages, since the conversation has changed version, "
                "was edited, or was not saved after build().",
                history.dropped_reasoning,
            )
        messages, first_tail = history.build_messages()
        # The first call may be the only one, and then writing its tail to the cache is a waste.
        if marker := self.template.new_marker:
            limit = self._history_markers
            mark_history(self.api, self._limits, messages, marker, limit, skip=first_tail)
        unmarked_tail = tail if first_tail == len(messages) - 1 else ""
        body = self._assemble(start.filled, settings, messages)
        return RenderedRequest(body, start.filled, unmarked_tail)

    def render_prefix(self, filled: FilledValues, values: SlotValues) -> JsonObject:
        """Build the part of a request that the release decides: no conversation and no tail."""
        return self._assemble(filled, self._fill_settings(values), [])

    def _assemble(self, filled: FilledValues, settings: JsonObject, messages: list) -> JsonObject:
        content = self.template.render(filled)
        messages = self.api.arrange_messages(content.messages + messages, self._limits)
        return self.api.build_body(self.model, settings, content._replace(messages=messages))

    def _can_continue(self, start: ConversationStart) -> bool:
        is_mine = (start.prefix, start.version) == self._identity
        return is_mine and start.filled.keys() == self.template.rates.keys()

    def _format_settings(self, params: list[JsonObject]) -> JsonObject:
        settings = RequestSettings(self.document, params, self.api.name, self.prompt.model)
        if not self._open_slots:
            for setting, reason in settings.refusals:
                warn_once(f"{self.model} does not accept `{setting}` as it is written: {reason}.")
            for setting in settings.unsent:
                warn_once(f"`{setting}` is left out, since {self.api.name} has no such setting.")
        return settings.body

    def _fill_settings(self, values: SlotValues) -> JsonObject:
        if not self._fills_params:
            return to_builtins(self._settings)
        return self._format_settings(self._fill_setting("", self._params, values))

    def _fill_setting(self, key: str, value: Any, values: SlotValues) -> Any:
        if isinstance(value, dict):
            return {name: self._fill_setting(name, item, values) for name, item in value.items()}
        if isinstance(value, list):
            return [self._fill_setting(key, item, values) for item in value]
        if not (isinstance(value, str) and (slots := self.document.slots_in(value))):
            return value
        text = compile_text(self.document, value)(values)
        if key.lower().endswith(_NUMERIC_SETTINGS):
            return convert_value(text, _NUMBER, f"variables.{slots[0].name}", strict=False)
        return text


@lru_cache(maxsize=256)
def warn_once(message: str) -> None:
    log.warning("%s", message)


class _PreviewRenderer(Renderer):
    """Leaves every slot as it was written."""

    _open_slots = True


def preview_request(document: Document, api: str, model: str | None = None) -> JsonObject:
    """Return the body with its cache markers, and its slots unfilled. The tail comes last."""
    return _PreviewRenderer(document, api, model).build(dict.fromkeys(document.variables))
