"""Records that add up many calls. They say nothing of any one call, so they are kept apart."""

import re

from msgspec.structs import asdict

from prefixledger.errors import BadInput
from prefixledger.providers.usage.event import UsageEvent, UsageTotals
from prefixledger.providers.usage.schemas import ProviderUsage, TotalsInfo, UsageRecord
from prefixledger.providers.usage.times import parse_time

HOUR, DAY = 3600, 86_400
# Anthropic's API says "0-200k" or "200k-1M", and its console says "≤ 200k" or "> 200k".
LONG_CONTEXT = re.compile(r">\s*(\d{1,4})k|(\d{1,4})k\s*[-+\N{EN DASH}]", re.I)


def is_totals(record: UsageRecord, usage: ProviderUsage) -> bool:
    requests = record.requests or usage.requests or 0
    return requests > 1 or record.totals is not None or record.request_counts is not None


def make_totals(event: UsageEvent, record: UsageRecord, usage: ProviderUsage) -> UsageTotals:
    info, batch = record.totals or TotalsInfo(), record.request_counts
    totals = UsageTotals(
        **asdict(event),
        requests=record.requests or usage.requests or (batch.completed if batch else None),
        end=(info.end and parse_time(info.end)) or event.time + (HOUR if event.time % DAY else DAY),
        workspace=info.workspace or "",
        export=info.export or "",
        min_input=read_min_input(info.context_window),
        only_record=bool(batch and info.only_record),
    )
    if totals.end <= totals.time:
        raise BadInput("the period of these totals ends before it starts", "time")
    if batch and "batch" not in totals.tariff:
        totals.tariff = f"batch {totals.tariff}".strip()
    return totals


def read_min_input(context_window: str | None) -> int:
    """Return the input that every call in a band of context sizes has at least."""
    band = LONG_CONTEXT.match(context_window or "")
    return int(band[1] or band[2]) * 1000 + 1 if band else 0
