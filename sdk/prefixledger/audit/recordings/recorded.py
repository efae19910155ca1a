"""What every reader of recordings gives. Headers and addresses never get this far."""

import re
from typing import Any

import msgspec

from prefixledger.documents.document import MESSAGE_KEYS, SYSTEM_KEYS
from prefixledger.documents.tools import JsonObject
from prefixledger.errors import BadInput
from prefixledger.providers import request_bodies
from prefixledger.providers.usage import TokenCounts, UsageEvent, parse_records
from prefixledger.providers.usage.times import LATEST, parse_time

NOT_RECORDED = "its request was not recorded"
CUT = "the recorder cut or redacted its request"

_PROMPT_KEYS = frozenset((*MESSAGE_KEYS, *SYSTEM_KEYS))
# Arguments of an SDK's method, and fields that a gateway adds. None of them is sent in the body.
_NOT_SENT = {
    *("api_key", "api_base", "headers", "extra_headers", "extra_query", "http_options"),
    *("secret_fields", "provider_specific_header", "litellm_metadata", "proxy_server_request"),
}
# What LiteLLM and tracing libraries leave in place of text.
_CUT_MARK = re.compile(
    rb"litellm_truncated|truncated by litellm|redacted-by-litellm|__REDACTED__"
    rb'|"[\[<](?:REDACTED|redacted|elided)[\]>]"'
)


class Failed(Exception):
    """The provider did not complete the request, so it neither read nor wrote the cache."""


class Unrelated(Exception):
    """The request did not ask a model for a reply."""


class RecordedCall(msgspec.Struct, gc=False):
    line: int
    body: JsonObject | None = None
    body_problem: str = NOT_RECORDED  # Why there is no body.
    id: str | None = None  # The response's id, where the usage readers give it.
    model: str = ""
    time: float | None = None
    counts: TokenCounts | None = None
    passes: list[TokenCounts] = []
    usage_problem: str = ""
    verbatim: bool = True  # See `LoggedCall`.
    is_call: bool = True  # False for a response that is logged apart from its request.


def read_request_body(value: Any) -> JsonObject | None:
    """Return the body of a model request, or None if `value` is something else."""
    if not isinstance(value, dict):
        return None
    body = request_bodies.unwrap_body(value)
    if _PROMPT_KEYS.isdisjoint(body):
        return None
    return body if _NOT_SENT.isdisjoint(body) else {k: body[k] for k in body if k not in _NOT_SENT}


def make_paraphrased_call(line: int, body: JsonObject | None) -> RecordedCall:
    """Make a call from a gateway's or a tracer's account of the request, which may be cut."""
    if body and _CUT_MARK.search(msgspec.json.encode(body)):
        return RecordedCall(line, body_problem=CUT)
    return RecordedCall(line, body)


def add_events(call: RecordedCall, events: list[UsageEvent]) -> None:
    """Give the call the model and the counts that `ingest` would store."""
    call.model, call.id = events[0].model, events[0].id
    call.counts, *call.passes = (
        TokenCounts(e.uncached, e.read, e.written, e.output, e.written_long, e.reported)
        for e in events
    )


def add_usage_record(call: RecordedCall, record: JsonObject) -> bool:
    """Read a record as `ingest` does. Return False if it passes over the record."""
    parsed = parse_records([(call.line, record)], received=LATEST)
    if parsed.events:
        add_events(call, [event for _, event in parsed.events])
    elif parsed.rejected and not parsed.rejected[0][1].startswith("usage: missing"):
        call.usage_problem = parsed.rejected[0][1]
    return any(parsed)


def read_time(*candidates: Any) -> float | None:
    """Return the first of the candidates that is a time."""
    for given in candidates:
        if given and isinstance(given, (str, int, float)):
            try:
                return parse_time(given)
            except BadInput:
                continue
    return None


def pick_field(record: JsonObject, *keys: str) -> Any:
    """Return the first of these fields that is not empty."""
    for key in keys:
        if value := record.get(key):
            return value
    return None
