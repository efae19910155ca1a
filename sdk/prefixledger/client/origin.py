"""How a request remembers where it came from, even after `create(**request)` takes it apart.

A few of its strings are replaced by equal ones that carry an `Origin`. Nothing is added to the
body, and requests that are built and sent concurrently cannot be mistaken for each other.
"""

import math
import re
from collections.abc import Iterator, Mapping
from hashlib import sha256
from typing import Any, NamedTuple, Self

from prefixledger.document import Rate
from prefixledger.rendering import Renderer
from prefixledger.rules import rule_for

MODEL_KEYS = ("model", "modelId")
# These keep their stamp when a caller replaces the model, edits a text or inserts a message.
ITEM_KEYS = {"system": "type", "messages": "role", "input": "role"}
ITEMS_SEARCHED = 4

# One match is at least one token in common vocabularies, some of which split every digit.
_PIECE = re.compile(r"[A-Za-z]{1,6}|\S|\n| (?=\d)")
_MESSAGE_FRAMING_TOKENS = 6


class Origin(NamedTuple):
    renderer: Renderer
    variables: dict[str, Any]
    labels: dict[str, Any]

    def variant(self) -> str | None:
        """A digest of the values that pick one cache entry among this version's."""
        rates = self.renderer.prefix_variables
        values = [self.variables.get(name) for name, rate in rates.items() if rate < Rate.REQUEST]
        return sha256(ascii(values).encode()).hexdigest()[:16] if values else None

    def tail_tokens(self) -> int:
        """An estimate that leans high, since the shortfall of a low one would be booked as a miss.

        It also spares every agent the 60 MB of a tokenizer's vocabulary.
        """
        pieces = len(_PIECE.findall(self.renderer.tail(self.variables)))
        scale = max(rule_for(self.renderer.model).scale, 1)
        return math.ceil(pieces * scale) + _MESSAGE_FRAMING_TOKENS if pieces else 0


class Stamped(str):
    origin: Origin

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        return str, (str(self),)


def stamp(request: dict[str, Any], origin: Origin) -> None:
    def stamped(text: str) -> Stamped:
        result = Stamped(text)
        result.origin = origin
        return result

    for key in MODEL_KEYS:
        if key in request:
            request[key] = stamped(request[key])
    for key, item_key in ITEM_KEYS.items():
        items = request.get(key)
        if items and isinstance(first := items[0], dict) and item_key in first:
            items[0] = first | {item_key: stamped(first[item_key])}


def origin_of(request: Mapping[str, Any]) -> Origin | None:
    return next((text.origin for text in _places(request) if isinstance(text, Stamped)), None)


def _places(request: Mapping[str, Any]) -> Iterator[object]:
    yield from map(request.get, MODEL_KEYS)
    for key, item_key in ITEM_KEYS.items():
        if isinstance(items := request.get(key), list):
            yield from (i.get(item_key) for i in items[:ITEMS_SEARCHED] if isinstance(i, dict))
