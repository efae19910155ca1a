"""Reads one call, from JSON text or an object, into a `UsageRecord` without prompt text."""

import json
from typing import Any, TypeVar

import msgspec

from prefixledger.documents import json_values
from prefixledger.errors import BadInput
from prefixledger.providers.usage.envelopes import unwrap_record
from prefixledger.providers.usage.json_records import check_values, describe_json_error
from prefixledger.providers.usage.schemas import UsageRecord

_decode = msgspec.json.Decoder(UsageRecord).decode
T = TypeVar("T")


def read_record(source: str | dict[str, Any]) -> UsageRecord | None:
    """Return the call, or None if it is not one. Errors never quote it: it may hold a prompt."""
    if isinstance(source, str):
        check_values(source)
        try:
            record = _decode(source)
        except (ValueError, RecursionError):
            pass  # The slower reader below is more lenient, and says better what is wrong.
        else:
            if record.usage or record.usageMetadata or record.usage_metadata:
                return record
    try:
        body = unwrap_record(_load_object(source) if isinstance(source, str) else source)
        return None if body is None else convert_leniently(body, UsageRecord)
    except RecursionError:
        raise BadInput("nested too deeply") from None


def _load_object(text: str) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except json.JSONDecodeError as error:
        problem = describe_json_error(error)
        raise BadInput(f"not valid JSON at column {error.colno}: {problem}") from None
    except ValueError:
        raise BadInput("a number has too many digits") from None
    if not isinstance(value, dict):
        raise BadInput("expected a JSON object with a model and its usage")
    return value


def convert_leniently(value: dict[str, Any], shape: type[T]) -> T:
    """Numbers may be text, as they are in CSV and in OTLP's JSON."""
    try:
        return json_values.convert_value(value, shape, strict=False)
    except UnicodeError:
        raise BadInput("a name or a count is not valid Unicode; save it as UTF-8") from None
