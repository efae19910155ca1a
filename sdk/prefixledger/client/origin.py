"""How a request remembers where it came from, even after `create(**request)` takes it apart.

A few of its strings are replaced by equal ones that carry a `RequestOrigin`. Nothing is added to
the body, and requests that are built and sent concurrently cannot be mistaken for each other.
"""

from collections.abc import Mapping
from typing import Any, Self

from msgspec import Struct

from prefixledger.rendering import Renderer

# A stamp on one of these survives when a caller changes the model or a text, or adds a message.
ITEM_KEYS = (("system", "type"), ("messages", "role"), ("input", "role"))
ITEMS_SEARCHED = 4


class RequestOrigin(Struct, frozen=True):
    renderer: Renderer
    filled: Mapping[str, str]
    variables: dict[str, Any]
    labels: dict[str, Any]


class StampedString(str):
    __slots__ = ("origin",)
    origin: RequestOrigin

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        return str, (str(self),)


def stamp_request(request: dict[str, Any], origin: RequestOrigin) -> None:
    key = "modelId" if "modelId" in request else "model"
    request[key] = model = StampedString(request[key])
    model.origin = origin
    for key, item_key in ITEM_KEYS:
        items = request.get(key)
        if items and isinstance(first := items[0], dict) and item_key in first:
            text = StampedString(first[item_key])
            text.origin = origin
            items[0] = {**first, item_key: text}
            return


def read_model(request: Mapping[str, Any]) -> str | None:
    return request.get("model") or request.get("modelId")


def find_origin(request: Mapping[str, Any]) -> RequestOrigin | None:
    if isinstance(model := read_model(request), StampedString):
        return model.origin
    for key, item_key in ITEM_KEYS:
        items = request.get(key)
        for item in items[:ITEMS_SEARCHED] if isinstance(items, list) else ():
            if isinstance(item, dict) and isinstance(text := item.get(item_key), StampedString):
                return text.origin
    return None
