"""Token counts from providers' responses, streams, traces and log files."""

from prefixledger.providers.usage.counts import TokenCounts
from prefixledger.providers.usage.event import ParsedEvents, UsageEvent
from prefixledger.providers.usage.parsing import parse_records
from prefixledger.providers.usage.responses import count_response, extract_usage

__all__ = [
    "ParsedEvents",
    "TokenCounts",
    "UsageEvent",
    "count_response",
    "extract_usage",
    "parse_records",
]
