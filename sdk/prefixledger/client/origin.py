"""How a request remembers where it came from, even after `create(**request)` takes it apart.

A few of its strings are replaced by equal ones that carry an `Origin`. Nothing is added to the
body, and requests that are built and sent concurrently cannot be mistaken for each other.
"""

from collections.abc import Mapping
from typing import Any, Self

from msgspec import Struct

from prefixledger.rendering import Renderer

# These keep their stamp when a caller replaces the model, edits a text or inserts a message.
ITEM_KEYS = (("system", "type"), ("messages", "role"), ("input", "role"))
ITEMS_SEARCHED = 4


class Origin(Struct, frozen=True):
    renderer: Renderer
    fills: Mapping[str, str]
    variables: dict[str, Any]
    labels: dict[str, Any]


class Stamped(str):
    __slots__ = ("origin",)
    origin: Origin

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        return str, (str(self),)


def stamp(request: dict[str, Any], origin: Origin) -> None:
    key = "modelId" if "modelId" in request else "model"
    request[key] = model = Stamped(request[key])
    model.origin = origin
    for key, item_key in ITEM_KEYS:
        items = request.get(key)
        if items and isinstance(first := items[0], dict) and item_key in first:
            text = Stamped(first[item_key])
            text.origin = origin
            items[0] = {**first, item_key: text}
            return


def model_of(request: Mapping[str, Any]) -> str | None:
    return request.get("model") or request.get("modelId")


def origin_of(request: Mapping[str, Any]) -> Origin | None:
    if isinstance(model := model_of(request), Stamped):
        return model.origin
    for key, item_key in ITEM_KEYS:
        items = request.get(key)
        for item in items[:ITEMS_SEARCHED] if isinstance(items, list) else ():
            if isinstance(item, dict) and isinstance(text := item.get(item_key), Stamped):
                return text.origin
    return None
