"""What a call is charged for besides its tokens, and when its tokens are not charged at all."""

from collections import Counter
from typing import Any

from prefixledger.errors import BadInput
from prefixledger.providers.usage.event import UsageEvent
from prefixledger.providers.usage.schemas import ProviderUsage, UsageRecord
from prefixledger.providers.usage.streams import USAGE_KEYS, ResponseBody, as_list

# Anthropic bills a refusal that comes before any output only in these categories.
BILLED_REFUSALS = ("bio", "frontier_llm", "reasoning_extraction")
MAX_CALL_SEARCHES = 1000


def waive_refusal(event: UsageEvent, category: str | None) -> None:
    if not event.output and category not in BILLED_REFUSALS:
        event.tariff = "unbilled"


def read_tool_uses(record: UsageRecord, usage: ProviderUsage) -> str:
    """Return the words of `UsageEvent.media` that count searches, such as "web_searches=2"."""
    tools = (
        usage.server_tool_use
        or usage.server_tool_use_details
        or usage.server_side_tool_usage_details
    )
    if not (tools or record.tool_usage or usage.grounding_tool_count):
        return ""
    web = (tools.web_search_requests or tools.web_search_calls) if tools else 0
    if record.tool_usage and record.tool_usage.web_search:
        web = record.tool_usage.web_search.num_requests  # It leaves out the free ones.
    for tool in usage.grounding_tool_count or ():
        web = tool.count if tool.type == "google_search" else web
    uses = {"web_searches": web, "file_searches": tools and tools.file_search_calls}
    return " ".join(f"{name}={count}" for name, count in uses.items() if count)


def check_tool_uses(words: str) -> None:
    if any(int(word.partition("=")[2]) > MAX_CALL_SEARCHES for word in words.split()):
        raise BadInput(
            f"usage: more searches than one call can make, which is at most {MAX_CALL_SEARCHES:,}"
        )


def has_charges_in_content(record: UsageRecord, text: str) -> bool:
    """Check quickly whether a record's JSON needs `count_content`."""
    if record.usage is None:
        return "webSearchQueries" in text or "web_search_queries" in text
    if record.usage.input_tokens_details:
        return '_search_call"' in text
    return record.usage.iterations is not None and '"fallback"' in text


def count_content(body: ResponseBody) -> ResponseBody:
    """Copy to the usage what only the response's content tells, since the content is dropped."""
    key = next((key for key in USAGE_KEYS if isinstance(body.get(key), dict)), None)
    if key is None:
        return body
    usage, found = body[key], dict[str, Any]()
    if searches := _count_searches(body):
        found["server_tool_use"] = searches
    if categories := _list_fallback_categories(body.get("content")):
        found["fallback_categories"] = categories
    if not found or usage.get("server_side_tool_usage_details"):
        return body
    return body | {key: usage | found}


def _list_fallback_categories(content: object) -> list[str | None]:
    """Return why each model declined, in the order in which they were tried."""
    blocks = (block for block in as_list(content) if _get(block, "type") == "fallback")
    return [_get(_get(block, "trigger"), "category") for block in blocks]


def _count_searches(body: ResponseBody) -> Counter[str]:
    uses: Counter[str] = Counter()
    for item in as_list(body.get("output")):
        kind, action = _get(item, "type"), _get(_get(item, "action"), "type")
        if kind == "file_search_call" or (kind == "web_search_call" and action in (None, "search")):
            uses[f"{kind}s"] += 1
    for candidate in as_list(body.get("candidates")):
        grounding = _get(candidate, "groundingMetadata") or _get(candidate, "grounding_metadata")
        queries = _get(grounding, "webSearchQueries") or _get(grounding, "web_search_queries")
        uses["web_search_calls"] += len(as_list(queries))
    return +uses


def _get(value: object, name: str) -> Any:
    """Read a field of a JSON object, or of the object that an SDK made of it."""
    return value.get(name) if isinstance(value, dict) else getattr(value, name, None)
