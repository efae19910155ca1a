"""LiteLLM's standard logging payload, as its generic API callback and its log files hold it."""

import re
from base64 import b64decode
from contextlib import suppress
from typing import Any

from prefixledger.providers.usage.json_records import decode_cell, decode_object
from prefixledger.providers.usage.streams import ResponseBody, as_object

MARKS = frozenset(
    {"call_type", "custom_llm_provider", "litellm_call_id", "model_group", "cache_hit"}
)
COLUMNS = (
    *MARKS,
    *("request_id", "startTime", "status", "model", "metadata", "response", "request_tags"),
    *("prompt_tokens", "completion_tokens", "total_tokens"),
)
"""What is read from a row of the proxy's spend logs."""
LABELS = ("version", "prefix", "environment", "conversation", "task", "caller", "cache_scope")
LABEL_CARRIERS = ("requester_metadata", "spend_logs_metadata")
NO_PREFIX = re.compile("embedding|mcp|moderation|rerank|transcription|speech|image_")
BATCH_CALLS = ("create_batch", "acreate_batch", "retrieve_batch", "aretrieve_batch")
WRAPPED_ID = re.compile(r"litellm:.*;response_id:(.+)", re.DOTALL)


def is_payload(record: ResponseBody) -> bool:
    return not MARKS.isdisjoint(record) and "usage" not in record


def read_payload(payload: ResponseBody) -> ResponseBody | None:
    """Read a call. Return None if it failed, hit LiteLLM's own cache, or had no prompt."""
    if NO_PREFIX.search(str(payload.get("call_type"))):
        return None
    was_cached = str(payload.get("cache_hit")).lower() in ("true", "1")
    if was_cached or payload.get("status") == "failure":
        return None
    metadata, response = decode_object(payload, "metadata"), decode_cell(payload.get("response"))
    tags = decode_cell(payload.get("request_tags"))
    payload = payload | {"metadata": metadata, "response": response, "request_tags": tags}
    usage = _get_nested(metadata, "usage_object") or _get_nested(response, "usage")
    call_id = _get_nested(response, "id") or payload.get("request_id") or payload.get("id")
    record = {
        "id": _unwrap_response_id(call_id),
        "time": payload.get("startTime"),
        "model": _find_real_model(payload),
        "provider": payload.get("custom_llm_provider"),
        "usage": usage or _collect_counts(payload),
        "service_tier": _get_nested(response, "service_tier"),
        "key": _get_nested(metadata, "user_api_key_alias"),
        "caller": _get_nested(metadata, "user_api_key_team_alias"),
    } | _read_labels(payload)
    return _read_batch(record, payload) if payload.get("call_type") in BATCH_CALLS else record


def _read_batch(record: ResponseBody, payload: ResponseBody) -> ResponseBody | None:
    """Read a finished batch, whose usage is the sum of its calls. Until then it has none."""
    if not any(_get_nested(record, "usage", name) for name in ("prompt_tokens", "input_tokens")):
        return None
    models, requests = (
        _get_nested(payload, "hidden_params", name) or _get_nested(payload, "metadata", name)
        for name in ("batch_models", "batch_successful_requests")
    )
    names = set(map(str, models)) if isinstance(models, list) and models else {record["model"]}
    completed = requests or _get_nested(payload, "response", "request_counts", "completed")
    return record | {
        "model": names.pop() if len(names) == 1 else "several models",  # That has no price.
        "time": _get_nested(payload, "response", "completed_at") or record["time"],
        "request_counts": {"completed": completed},
        "totals": {"only_record": True},  # LiteLLM logs none of a batch's calls.
    }


def _collect_counts(payload: ResponseBody) -> ResponseBody:
    """Older spend logs have no usage object, and keep the cache counts apart from the rest."""
    counts = {key: value for key, value in payload.items() if key.endswith("_tokens")}
    return as_object(_get_nested(payload, "metadata", "additional_usage_values")) | counts


def _find_real_model(payload: ResponseBody) -> str | None:
    """Find the model behind an alias, such as `model_group` or an Azure deployment's name."""
    provider = payload.get("custom_llm_provider")
    names = [
        _get_nested(payload, "response", "model") if provider == "azure" else None,
        payload.get("model"),
        _get_nested(payload, "hidden_params", "litellm_model_name"),
        _get_nested(payload, "model_map_information", "model_map_key"),
        _get_nested(payload, "response", "model"),
    ]
    real = (name for name in names if name and name != payload.get("model_group"))
    model = next(real, payload.get("model"))
    return model.removeprefix(f"{provider}/") if isinstance(model, str) else None


def _unwrap_response_id(response_id: Any) -> Any:
    """Return the provider's own id. LiteLLM wraps the id of a Responses call in another."""
    with suppress(ValueError):
        decoded = b64decode(str(response_id).removeprefix("resp_")).decode()
        if wrapped := WRAPPED_ID.fullmatch(decoded):
            return wrapped[1]
    return response_id


def _read_labels(payload: ResponseBody) -> ResponseBody:
    """Read labels such as `prefixledger_version` from metadata, or from tags like name:value."""
    tags = payload.get("request_tags")
    carriers = [
        *(_get_nested(payload, "metadata", carrier) for carrier in LABEL_CARRIERS),
        dict(str(tag).partition(":")[::2] for tag in tags) if isinstance(tags, list) else {},
        payload.get("metadata"),
    ]
    return {
        label: value
        for carrier in reversed(carriers)
        for label in LABELS
        if (value := _get_nested(carrier, f"prefixledger_{label}"))
    }


def _get_nested(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value
