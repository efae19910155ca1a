"""Takes a response body out of what it came in: a stream, a batch result or a log record."""

import re
from typing import Any

from prefixledger.errors import BadInput
from prefixledger.providers.usage import agent_logs, langfuse, litellm
from prefixledger.providers.usage.streams import (
    USAGE_KEYS,
    ResponseBody,
    as_object,
    find_choice_usage,
    merge_event,
)

WRAPPERS = ("response", "result", "body", "message", "modelOutput", "interaction", "data", "kwargs")
FAILED_RESULTS = ("errored", "canceled", "expired")
MAX_WRAPPERS = 10  # Each one copies the fields of the body inside it.
BATCH_MARKS = ("custom_id", "recordId", "processed_time")
ROLE_SESSION = re.compile(r"(:assumed-role/[^/]+)/.*")


def unwrap_record(record: ResponseBody, session: dict[str, Any]) -> ResponseBody | None:
    """Return one flat response body, or None if the record is not a call that was answered.

    `session` holds what earlier lines of the same log said about later ones.
    """
    if langfuse.is_observation(record):
        return langfuse.read_observation(record)
    body: ResponseBody | None = record
    if not _has_usage(record):
        if agent_logs.is_claude_code(record):
            body = agent_logs.read_claude_code(record)
        elif agent_logs.is_codex(record, session):
            body = agent_logs.read_codex(record, session)
    if body is None or (body := _unwrap_body(body)) is None:
        return None
    if not _has_usage(body):
        return None if _has_failed(body) else body
    if "input" in as_object(body.get("usage")):
        return body | {"usage": langfuse.read_short_names(body["usage"])}
    return body


def _has_failed(body: ResponseBody) -> bool:
    """Whether a log's record, an API's answer or a line of a batch's results reports an error."""
    result = as_object(body.get("result")).get("type")
    answer = as_object(as_object(body.get("response")).get("body"))
    return any([body.get("errorCode"), body.get("error"), answer.get("error")]) or (
        result in FAILED_RESULTS
    )


def _unwrap_body(record: ResponseBody, depth: int = 0) -> ResponseBody | None:
    if litellm.is_payload(record):
        return litellm.read_payload(record)
    if isinstance(record.get("input"), dict) and "modelId" in record:
        return record | _read_invocation(record)
    if "events" in record:
        return _read_stream(record)
    if not _has_usage(record) and depth < MAX_WRAPPERS:
        if usage := find_choice_usage(record):
            return record | {"usage": usage}
        for key in WRAPPERS:
            inner = record.get(key)
            body = _unwrap_body(inner, depth + 1) if isinstance(inner, dict) else None
            if body and _has_usage(body):
                return _add_labels(body, record, own=("id", "model"))
    return record


def _has_usage(body: ResponseBody) -> bool:
    return any(map(body.get, USAGE_KEYS))


def _add_labels(body: ResponseBody, wrapper: ResponseBody, *, own: tuple[str, ...]) -> ResponseBody:
    """Merge the wrapper's fields into the body. The wrapper wins, except for those in `own`."""
    labels = {key: value for key, value in wrapper.items() if value is not None}
    if any(mark in wrapper for mark in BATCH_MARKS):
        labels["batch"] = True  # OpenAI's body says "default": only the wrapper shows a batch.
    return body | labels | {key: body[key] for key in own if body.get(key)}


def _read_stream(record: ResponseBody) -> ResponseBody:
    events = record["events"]
    if _has_usage(record):
        return record
    if not isinstance(events, list) or not all(isinstance(event, dict) for event in events):
        raise BadInput("events: expected a list of a stream's events, each an object")
    if len({_get_call_id(event) for event in events if _has_usage(event)}) > 1:
        raise BadInput("events: these are several calls, not one stream; send one to a line")
    body: ResponseBody = {}
    for event in events:
        merge_event(body, event)
    return _add_labels(body, record, own=("model",))


def _get_call_id(event: ResponseBody) -> str:
    """Chunks of one stream share an id, or else name no model."""
    return str(event.get("id") or event.get("responseId") or ("model" in event and id(event)))


def _read_invocation(log: ResponseBody) -> ResponseBody:
    """Read a record of Bedrock's invocation log."""
    sent, received = log["input"], as_object(log.get("output"))
    answer = received.get("outputBodyJson")
    logged = _read_stream({"events": answer}) if isinstance(answer, list) else as_object(answer)
    usage = {
        "inputTokens": sent.get("inputTokenCount"),
        "cacheReadInputTokens": sent.get("cacheReadInputTokenCount"),
        "cacheWriteInputTokens": sent.get("cacheWriteInputTokenCount"),
        "outputTokens": received.get("outputTokenCount"),
    }
    if log.get("errorCode") and not any(usage.values()):
        return {}
    role = ROLE_SESSION.sub(r"\1", str(as_object(log.get("identity")).get("arn") or ""))
    return {
        "id": logged.get("id") or log.get("requestId"),
        # The record's own cache counts can be null, and never split writes by lifetime.
        "usage": logged["usage"] if _has_cache_counts(as_object(logged.get("usage"))) else usage,
        "provider": "bedrock",
        "caller": log.get("caller") or role,
        "cache_scope": log.get("region"),
        "metadata": log.get("requestMetadata"),
    }


def _has_cache_counts(usage: ResponseBody) -> bool:
    return any("cache" in key or "details" in key for key in usage)
