"""Folds the events of a streamed call into the body that it would have had unstreamed."""

from typing import Any

ResponseBody = dict[str, Any]

USAGE_KEYS = ("usage", "usageMetadata", "usage_metadata")
# Where the events of Anthropic, OpenAI Responses, Gemini Interactions, Bedrock and Groq keep it.
CARRIERS = ("message", "delta", "response", "interaction", "metadata", "x_groq")


def is_fallback_event(event: ResponseBody) -> bool:
    """Anthropic says only in such a block why a model declined, which decides if it is billed."""
    return isinstance(block := event.get("content_block"), dict) and block.get("type") == "fallback"


def merge_event(body: ResponseBody, event: ResponseBody) -> None:
    """Merge `event` into `body`. Streamed counts are running totals, so the latest one wins."""
    if is_fallback_event(event):
        earlier = body.get("content")
        body["content"] = earlier = earlier if isinstance(earlier, list) else []
        earlier.append(event["content_block"])
    parts = [part for key in CARRIERS if isinstance(part := event.get(key), dict)]
    if usage := find_choice_usage(event):
        parts.append({"usage": usage})
    for part in [*parts, event]:
        for key, value in part.items():
            if key in USAGE_KEYS and isinstance(value, dict):
                counts = body.setdefault(key, {})
                counts |= {name: count for name, count in value.items() if count is not None}
            elif value and key not in USAGE_KEYS and not (part is event and key in CARRIERS):
                body[key] = value


def find_choice_usage(body: ResponseBody) -> Any:
    """Moonshot puts the usage inside the first choice."""
    choices = body.get("choices")
    return as_object(choices[0]).get("usage") if choices and isinstance(choices, list) else None


def as_object(value: Any) -> ResponseBody:
    return value if isinstance(value, dict) else {}


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
