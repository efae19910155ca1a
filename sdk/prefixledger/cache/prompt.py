"""A request as a cache sees it, whether it comes from a document or from a request body."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property, reduce
from itertools import chain
from operator import or_
from typing import Any, Self

from msgspec import Struct

from prefixledger.cache.markers import place_markers
from prefixledger.cache.rules import CacheRule, get_rule
from prefixledger.documents.blocks import Block, Location, is_in_prefix, list_blocks, make_tail
from prefixledger.documents.document import Document
from prefixledger.documents.json_values import dump_compact
from prefixledger.documents.slots import Slot
from prefixledger.documents.tools import JsonObject
from prefixledger.providers import request_bodies
from prefixledger.providers.scopes import select_params


class Prompt(Struct, frozen=True, dict=True):
    model: str
    blocks: tuple[Block, ...]  # In cache order: tools, system, messages. The tail is not here.
    markers: Mapping[int, str] = {}  # From a position in `blocks` to "short" or "long".
    api: str = ""
    automatic: str | None = None  # The lifetime of Anthropic's top-level marker.
    explicit: bool = False  # OpenAI's implicit marker is turned off.
    settings: Mapping[str, Any] = {}
    tail: Block | None = None
    marker_positions: tuple[int, ...] = ()  # One for each marker of a request, so some may repeat.
    is_request: bool = False

    @classmethod
    def from_document(cls, document: Document, model: str | None = None, api: str = "") -> Self:
        model = model or document.model or ""
        blocks = tuple(block for block in list_blocks(document) if is_in_prefix(document, block))
        markers = place_markers(blocks, get_rule(model, api), document.cache)
        settings = reduce(or_, select_params(document.params, model, api))
        tail = make_tail(document)
        return cls(model, blocks, markers, api, explicit=True, settings=settings, tail=tail)

    @classmethod
    def from_request(cls, body: Any, model: str | None = None) -> Self:
        body = request_bodies.unwrap_body(body)
        tools = request_bodies.read_tool_blocks(request_bodies.read_tool_entries(body))
        return cls.from_blocks(body, chain(tools, request_bodies.read_text_blocks(body)), model)

    @classmethod
    def from_blocks(
        cls, body: JsonObject, marked: Iterable[request_bodies.MarkedBlock], model: str | None
    ) -> Self:
        """Build the prompt of a request body whose blocks have already been read."""
        options = body.get("prompt_cache_options")
        options = options if isinstance(options, dict) else {}
        blocks: list[Block] = []
        markers, positions = {}, []
        for block, lifetime in marked:
            if block is not None:
                blocks.append(block)
            if lifetime and blocks:
                markers[len(blocks) - 1] = "long" if options.get("ttl") == "12h" else lifetime
                positions.append(len(blocks) - 1)
        return cls(
            model=model or request_bodies.read_model(body),
            blocks=tuple(blocks),
            markers=markers,
            api=request_bodies.detect_api(body),
            automatic=request_bodies.read_lifetime(body.get("cache_control")),
            explicit=options.get("mode") == "explicit",
            settings=request_bodies.read_settings(body),
            marker_positions=tuple(positions),
            is_request=True,
        )

    @cached_property
    def rule(self) -> CacheRule:
        return get_rule(self.model, self.api)

    @property
    def tokens(self) -> int:
        return sum(block.tokens for block in self.blocks)

    @property
    def cache(self) -> str:
        """The longest lifetime that the request asks for, "short" or "long"."""
        return "long" if "long" in (self.automatic, *self.markers.values()) else "short"

    def locate(self, position: int, offset: int = 0) -> Location:
        ahead = sum(block.tokens for block in self.blocks[:position])
        return self.blocks[position].locate(offset, ahead)

    def first_variable(self) -> Location | None:
        """Locate where two calls first differ: the fastest variable before the tail."""
        slots = [(at, slot) for at, block in enumerate(self.blocks) for slot in block.slots]
        if not slots:
            return None
        position, slot = max(slots, key=lambda found: found[1].rate)
        return self.locate(position, slot.start)

    def voiding_settings(self) -> dict[str, tuple[str, str]]:
        """Map each setting that affects the cache to the first part that it voids, and its JSON."""
        return {
            name: (part, dump_compact(value))
            for name, value in _flatten_settings(self.settings)
            if (part := self.rule.find_voided_part(name))
        }

    def setting_slots(self, document: Document) -> list[tuple[str, Slot]]:
        """List the slots in settings that affect the cache, each with its setting's name."""
        return [
            (name, slot)
            for name, value in _flatten_settings(self.settings)
            if self.rule.find_voided_part(name)
            for slot in document.slots_in(value)
        ]


def _flatten_settings(settings: Mapping[str, Any], depth: int = 3) -> Iterator[tuple[str, Any]]:
    for key, value in settings.items():
        yield key, value
        if depth > 1 and isinstance(value, dict):
            for name, item in _flatten_settings(value, depth - 1):
                yield f"{key}.{name}", item
