"""How a request remembers where it came from, even after `create(**request)` takes it apart.

A few of its strings are replaced by equal ones that carry an `Origin`. Nothing is added to the
body, and requests that are built and sent concurrently cannot be mistaken for each other.
"""

import math
import string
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

_WORDS = f"{string.ascii_letters} ".encode()
_WORD_CHARACTERS_A_TOKEN = 3
_MESSAGE_FRAMING_TOKENS = 6


class Origin(NamedTuple):
    renderer: Renderer
    variables: dict[str, Any]
    labels: dict[str, Any]

    def variant(self) -> str | None:
        """A digest of the values that pick one cache entry among this version's."""
        rates = self.renderer.prefix_variables
        values = [self.variables.get(name) for name, rate in rates.items() if rate < Rate.REQUEST]
        text = "\0".join(map(str, values))
        return sha256(text.encode(errors="replace")).hexdigest()[:16] if values else None

    def tail_tokens(self) -> int:
        """An estimate that leans high, since the shortfall of a low one would be booked as a miss.

        It also spares every agent the 60 MB of a tokenizer's vocabulary. Whatever is not part of
        an English word counts as a token, because some vocabularies split every digit.
        """
        tail = self.renderer.tail(self.variables)
        others = len(tail.encode("ascii", "replace").translate(None, _WORDS))
        pieces = others + (len(tail) - others) / _WORD_CHARACTERS_A_TOKEN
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
    for text in _places(request):
        if isinstance(text, Stamped):
            return text.origin
    return None


def _places(request: Mapping[str, Any]) -> Iterator[object]:
    yield from map(request.get, MODEL_KEYS)
    for key, item_key in ITEM_KEYS.items():
        if isinstance(items := request.get(key), list):
            yield from (i.get(item_key) for i in items[:ITEMS_SEARCHED] if isinstance(i, dict))
