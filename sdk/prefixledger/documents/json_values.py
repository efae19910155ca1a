"""JSON values: checking them, writing them, and naming places in them."""

import json
import math
import re
from collections.abc import Iterable
from itertools import islice
from typing import Any, TypeVar

import msgspec

from prefixledger.errors import BadInput

T = TypeVar("T")

MAX_DEPTH = 64
MAX_VALUES = 500_000
MAX_INDENTS = 5_000_000  # The depths of all values, added up. The editor and diffs indent JSON.
MAX_BYTES = 8 * 2**20
TOO_LARGE = f"is over the limit of {MAX_BYTES >> 20} MB or {MAX_VALUES:,} values"
_TOO_INDENTED = f"nests too many values too deeply; their depths may add up to {MAX_INDENTS:,}"

# Without the possessive `*+`, matching a string would take 100 bytes for each escape in it.
JSON_STRING = re.compile(r'"[^"\\]*+(?:\\.[^"\\]*+)*+"?', re.DOTALL)
_JSON_TOKEN = re.compile(rf"{JSON_STRING.pattern}:?|[][{{}},]", re.DOTALL)
_STRING_OR_ITEM = re.compile(rf"{JSON_STRING.pattern}|(,|[\[{{](?!\s*[\]}}]))", re.DOTALL)


def dump_compact(value: Any) -> str:
    """Write JSON with no spaces or reordering. Version ids depend on this, so never change it."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def dump_comparable(value: Any) -> str:
    """Write JSON like `dump_compact`, ten times as fast. Some floats are spelled differently."""
    return msgspec.json.encode(value, enc_hook=_encode_unknown).decode()


def _encode_unknown(value: Any) -> Any:
    return dump_sdk_object(value) if hasattr(value, "model_dump") else repr(value)


def dump_sdk_object(value: Any) -> Any:
    """Convert an SDK's object to the dict that the SDK would send. Other values are unchanged."""
    if hasattr(value, "model_dump"):
        added = getattr(value, "__api_exclude__", None)  # What a parsing helper has added.
        return value.model_dump(
            mode="json", by_alias=True, exclude_unset=True, exclude_none=True, exclude=added
        )
    return value


def join_path(steps: Iterable[str | int]) -> str:
    path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps)
    return path.removeprefix(".")


def find_json_path(text: str, offset: int) -> list[str | int]:
    """Return the keys and indexes that lead to the character at `offset` of compact JSON."""
    steps: list[Any] = []
    for match in _JSON_TOKEN.finditer(text):
        token = match[0]
        if match.start() > offset or (match.start() == offset and token in "[]{}"):
            break
        if token in "[{":
            steps.append(0 if token == "[" else None)
        elif token in "]}":
            steps.pop()
        elif token == "," and isinstance(steps[-1], int):
            steps[-1] += 1
        elif token == ",":
            steps[-1], offset = None, max(offset, match.end())  # A comma belongs to the next key.
        elif token.endswith(":"):
            steps[-1] = json.loads(token[:-1])
    return [step for step in steps if step is not None]


def convert_value(value: Any, kind: type[T], field: str = "", strict: bool = True) -> T:
    """Convert `value` to `kind`, or raise `BadInput` that names the place within `field`."""
    if type(value) is kind:
        return value
    try:
        return msgspec.convert(value, kind, strict=strict)
    except msgspec.ValidationError as error:
        message, _, path = str(error).partition(" - at `$")
        field += path.removesuffix("`")
        if named := re.fullmatch(r"Object .*(unknown|required) field `(.*)`", message, re.DOTALL):
            message = "is required" if named[1] == "required" else "is not a known key"
            field += f".{named[2]}"
        raise BadInput(message[0].lower() + message[1:], field.removeprefix(".")) from None


def has_more_values(text: str, limit: int) -> bool:
    """Whether JSON text holds over `limit` values. Ask before decoding: `{},` becomes 80 bytes."""
    if len(text) <= limit or (most := sum(map(text.count, "{[,"))) < limit:
        return False
    if most - text.count("[]") - text.count("{}") < limit:
        return False
    items = (match for match in _STRING_OR_ITEM.finditer(text) if match[1])
    return any(islice(items, limit - 1, None))


def check_json(root: Any) -> None:
    """Refuse what JSON cannot hold, and what is past the limits.

    Sizes are summed on the way, because YAML aliases let a tiny file stand for a huge value.
    """
    values = characters = indents = 0

    def check_container(container: Any, steps: tuple[str | int, ...]) -> None:
        nonlocal values, characters, indents
        if len(steps) > MAX_DEPTH:
            raise BadInput(f"is nested over {MAX_DEPTH} levels deep", join_path(steps[1:5]))
        if (values := values + len(container)) > MAX_VALUES:
            raise BadInput(TOO_LARGE)
        if (indents := indents + len(container) * len(steps)) > MAX_INDENTS:
            raise BadInput(_TOO_INDENTED, join_path(steps[1:5]))
        if isinstance(container, dict):
            characters += _measure_keys(container, steps)
        for key, item in container.items() if isinstance(container, dict) else enumerate(container):
            if isinstance(item, str) and item.isascii():
                characters += len(item)
            elif isinstance(item, (dict, list)):
                check_container(item, (*steps, key))
            elif problem := _find_problem(item):
                raise BadInput(problem, join_path((*steps, key)[1:]))
            else:
                characters += len(str(item))
            if characters > MAX_BYTES:
                raise BadInput(TOO_LARGE)

    check_container([root], ())


def _measure_keys(mapping: dict[Any, Any], steps: tuple[str | int, ...]) -> int:
    try:
        return len("".join(mapping).encode())
    except (TypeError, UnicodeEncodeError):
        raise BadInput("has a key that is not valid text", join_path(steps[1:])) from None


def _find_problem(value: Any) -> str | None:
    if isinstance(value, str):
        try:
            value.encode()
        except UnicodeEncodeError as error:
            return f"holds half of a surrogate pair, {value[error.start]!a}"
        return None
    if isinstance(value, float):
        return None if math.isfinite(value) else "must be a finite number"
    if isinstance(value, int):
        return None if value.bit_length() <= 1024 else "is too large a number"
    return None if value is None else f"JSON cannot hold a {type(value).__name__}"
