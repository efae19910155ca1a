"""Reads one call, from JSON text or an object, into a `UsageRecord` without prompt text."""

import json
from typing import Any, TypeVar

import msgspec

from prefixledger.documents import json_values
from prefixledger.errors import BadInput
from prefixledger.providers.usage import unread
from prefixledger.providers.usage.charges import count_content, has_charges_in_content
from prefixledger.providers.usage.envelopes import unwrap_record
from prefixledger.providers.usage.json_records import check_values, describe_json_error
from prefixledger.providers.usage.schemas import ProviderUsage, UsageRecord

_decode = msgspec.json.Decoder(UsageRecord).decode
T = TypeVar("T")
RecordSource = str | dict[str, Any]


def read_record(source: RecordSource, session: dict[str, Any] | None = None) -> UsageRecord | None:
    """Return the call, or None if it is not one. Errors never quote it: it may hold a prompt.

    Pass the same `session`, empty at first, with every line of one log.
    """
    if isinstance(source, str):
        check_values(source)
        try:
            record = _decode(source)
        except (ValueError, RecursionError):
            pass  # The slower reader below is more lenient, and says better what is wrong.
        else:
            usage = record.usage or record.usageMetadata or record.usage_metadata
            if usage and _has_input_count(usage) and not has_charges_in_content(record, source):
                return record
    body = _unwrap_source(source, {} if session is None else session)
    return None if body is None else convert_leniently(count_content(body), UsageRecord)


def check_uncached(source: RecordSource, *, states_zero: bool) -> None:
    """Refuse a record in which no cached tokens were found, if it seems to count some."""
    if not isinstance(source, str) or unread.may_count_cached_tokens(source):
        unread.refuse_unread_cache(_unwrap_source(source, {}) or {}, states_zero=states_zero)


def _has_input_count(u: ProviderUsage) -> bool:
    return u.input_tokens is not None or bool(
        u.prompt_tokens
        or u.inputTokens
        or u.uncached_tokens
        or u.promptTokenCount
        or u.prompt_token_count
    )


def _unwrap_source(source: RecordSource, session: dict[str, Any]) -> dict[str, Any] | None:
    try:
        return unwrap_record(_load_object(source) if isinstance(source, str) else source, session)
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
