"""Reads a request with its response: an entry of a HAR file, a cassette, or a proxy's log."""

import re
from functools import lru_cache
from typing import Any
from urllib.parse import unquote

import msgspec

from prefixledger.audit.recordings.bodies import decode_body, merge_reply
from prefixledger.audit.recordings.recorded import (
    Failed,
    RecordedCall,
    Unrelated,
    add_usage_record,
    pick_field,
    read_request_body,
    read_time,
)
from prefixledger.documents.tools import JsonObject
from prefixledger.errors import BadInput
from prefixledger.providers.usage import count_response
from prefixledger.providers.usage.event import MAX_LABEL
from prefixledger.providers.usage.streams import USAGE_KEYS, as_object

NO_REQUEST = "holds no request body: it has no messages, input or contents"

# Each recorder has its own names for the same few things.
_REQUEST = ("request", "req", "when", "request_body", "requestBody")
_RESPONSE = ("response", "res", "then", "response_body", "responseBody", "modelOutput")
_BODY = ("body", "parsed_body", "postData", "body_raw", "json", "modelInput")
_URL = ("url", "uri", "path", "endpoint")
_STATUS = {"status", "status_code", "statusCode", "code"}
_TIME = ("startedDateTime", "time", "timestamp", "ts", "recorded_at", "created_at", "logged_at")
_MODEL_FIELDS = {"model", "modelId", "contents", "system", "tools", "max_tokens"}
_OUTCOME_KEYS = {*USAGE_KEYS, "error"}
_WRAPPER_KEYS = frozenset((*_REQUEST, *_BODY))

# Browsers give the status 0 or -1 to a request that got no response.
_FAILED = re.compile(r"(0|-1|[345]\d\d|error|failed|failure)\b")
_ORIGIN = re.compile(r"^\w+://[^/]*")
_MODEL_PATH = re.compile(
    r"(/v1/messages|/completions|/responses(/compact)?|/interactions|/converse(-stream)?"
    r"|/invoke(-with-response-stream)?|:(stream)?(GenerateContent|RawPredict))/?$",
    re.IGNORECASE,
)
_NO_REPLY = re.compile(
    r"embed|moderation|rerank|count[-_]?tokens|/input_tokens|tokenize|cachedContents|/batches"
    r"|/audio/|/images/|/assistants|/threads|/realtime|(^|/)tts-|-tts$",
    re.IGNORECASE,
)
_MODEL_IN_PATH = re.compile(r"/model/(.+)/(?:converse|invoke)|/models/([^/:]+):")


def is_model_call_path(path: str) -> bool:
    return bool(_MODEL_PATH.search(path)) and not _NO_REPLY.search(path)


def find_model_in_path(path: str) -> str:
    found = _MODEL_IN_PATH.search(path)
    return found[1] or found[2] if found else ""


def read_exchange(line: int, entry: JsonObject) -> RecordedCall:
    if _WRAPPER_KEYS.isdisjoint(entry) and "method" not in entry:
        return _read_bare(line, entry)
    request = pick_field(entry, *_REQUEST) or entry
    envelope = as_object(request)
    url = pick_field(envelope, *_URL) or pick_field(entry, *_URL)
    path = unquote(_ORIGIN.sub("", url).partition("?")[0]) if isinstance(url, str) else ""
    method = envelope.get("method") or entry.get("method")
    if (method and str(method).upper() != "POST") or _NO_REPLY.search(path):
        raise Unrelated
    call = _read_request(line, pick_field(envelope, *_BODY) or request, path, bool(method))
    named = pick_field(call.body or {}, "model", "modelId") or pick_field(entry, "model", "modelId")
    _set_model(call, named or find_model_in_path(path))
    response = pick_field(entry, *_RESPONSE)
    _read_response(call, entry, response)
    call.time = (
        read_time(*map(entry.get, _TIME))
        or read_time(*map(envelope.get, _TIME))
        or read_time(_find_date(entry, as_object(response)))
    )
    return call


def _read_bare(line: int, entry: JsonObject) -> RecordedCall:
    """Read a request body that has no wrapper, or a response that is logged on its own."""
    # A response of OpenAI's Responses API repeats the request's instructions.
    body = None if entry.get("object") == "response" else read_request_body(entry)
    call = RecordedCall(line, body, NO_REQUEST, is_call=body is not None)
    _set_model(call, pick_field(entry, "model", "modelId"))
    call.time = read_time(entry.get("time"), entry.get("timestamp"))
    _read_response(call, entry, pick_field(entry, *_RESPONSE))
    return call


def _set_model(call: RecordedCall, name: Any) -> None:
    call.model = name if isinstance(name, str) else ""
    if _is_other_model(call.model[:MAX_LABEL]):
        raise Unrelated


@lru_cache(maxsize=256)
def _is_other_model(name: str) -> bool:
    return bool(_NO_REPLY.search(name))


def _read_request(line: int, stored: Any, path: str, is_http: bool) -> RecordedCall:
    is_model_path = bool(_MODEL_PATH.search(path))
    try:
        body = read_request_body(decode_body(stored))
    except (BadInput, msgspec.DecodeError) as error:
        if is_model_path or (isinstance(stored, str | dict) and '"messages"' in str(stored)[:2000]):
            return RecordedCall(line, body_problem=str(error))
        if path or is_http:
            raise Unrelated from None
        raise
    # A web app's own API may take `messages` too, but little else that a model's does.
    if body and (is_model_path or not (path and is_http) or not _MODEL_FIELDS.isdisjoint(body)):
        return RecordedCall(line, body)
    if is_model_path:
        return RecordedCall(line)
    raise Unrelated if path or is_http else BadInput(NO_REQUEST)


def _read_response(call: RecordedCall, entry: JsonObject, response: Any) -> None:
    """Give the call its counts and, if the request names no model, the one that answered."""
    envelope = as_object(response)
    if _has_failed(envelope) or _has_failed(entry):
        raise Failed
    if not response and _OUTCOME_KEYS.isdisjoint(entry):
        return
    try:
        reply = _decode_reply(response) if response else {}
        if not call.model:
            _set_model(call, pick_field(reply, "model", "modelVersion"))
        usage = {key: found for key in USAGE_KEYS if (found := entry.get(key) or reply.get(key))}
        if as_object(usage.get("usage")).get("iterations"):
            add_usage_record(call, usage | {"model": call.model or "unknown"})
        elif usage:
            call.counts = count_response(usage | {"model": call.model})
        elif reply.get("error") or entry.get("error"):
            raise Failed
    except (BadInput, msgspec.DecodeError, RecursionError) as error:
        call.usage_problem = str(error)


def _decode_reply(response: Any) -> JsonObject:
    envelope = as_object(response)
    if not envelope.keys().isdisjoint(USAGE_KEYS):
        return envelope
    stored = pick_field(envelope, *_BODY, "content", "events", "chunks") or response
    return envelope | merge_reply(decode_body(stored))


def _has_failed(envelope: JsonObject) -> bool:
    for key in _STATUS.intersection(envelope):
        status = envelope[key]
        if _FAILED.match(str(status.get("code") if isinstance(status, dict) else status)):
            return True
    return False


def _find_date(entry: JsonObject, response: JsonObject) -> Any:
    """Find the response's Date header, which is the only time in many cassettes."""
    headers = response.get("headers")
    if isinstance(raw := entry.get("rawHeaders"), list):
        headers = dict(zip(map(str, raw[::2]), raw[1::2], strict=False))
    date = pick_field(as_object(headers or raw), "Date", "date")
    return date[0] if isinstance(date, list) else date
