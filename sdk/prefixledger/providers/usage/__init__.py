"""Token counts from providers' responses, streams, traces and log files.

A record is the JSON of one call, and an event is its checked counts and labels. In reading order:

    unpacking       bytes into text, undoing gzip
    json_records    text into one piece of JSON for each record; csv_records does the same for CSV
    records         that JSON into a `UsageRecord`, which has the fields that schemas declares
    envelopes       a response out of its wrapper, with streams, litellm, langfuse and agent_logs
    counts          a provider's usage into disjoint counts, with media and unread
    parsing         a record into events, with times, charges and totals

files reads a whole log, with date_order and consoles. traces reads spans, with otlp_json and
span_counts. responses reads what an SDK returns.
"""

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
