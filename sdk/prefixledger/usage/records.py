"""Reads one call, as JSON text or as an object, into a `Record` that holds no prompt text."""

import json
from typing import Any, TypeVar

import msgspec

from prefixledger import values
from prefixledger.errors import BadInput
from prefixledger.usage.envelopes import unwrap
from prefixledger.usage.jsontext import fault
from prefixledger.usage.wire import Record

_decode = msgspec.json.Decoder(Record).decode
T = TypeVar("T")


def read_record(source: str | dict[str, Any]) -> Record | None:
    """None means that `source` stands for no call. No error quotes it: it may hold a prompt."""
    if isinstance(source, str):
        try:
            record = _decode(source)
        except (ValueError, RecursionError):
            pass  # The slower reader below is more lenient, and says better what is wrong.
        else:
            if record.usage or record.usageMetadata or record.usage_metadata:
                return record
    try:
        body = unwrap(_load(source) if isinstance(source, str) else source)
        return None if body is None else convert(body, Record)
    except RecursionError:
        raise BadInput("nested too deeply") from None


def _load(text: str) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except json.JSONDecodeError as error:
        raise BadInput(f"not valid JSON at column {error.colno}: {fault(error)}") from None
    except ValueError:
        raise BadInput("a number has too many digits") from None
    if not isinstance(value, dict):
        raise BadInput("expected a JSON object with a model and its usage")
    return value


def convert(value: dict[str, Any], shape: type[T]) -> T:
    """Numbers may be text, as they are in CSV and in OTLP's JSON."""
    try:
        return values.convert(value, shape, strict=False)
    except UnicodeError:
        raise BadInput("a name or a count is not valid Unicode; save it as UTF-8") from None
