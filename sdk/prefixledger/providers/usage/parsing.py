"""Turns records into events that are safe to store."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime
from functools import lru_cache
from hashlib import sha256
from operator import attrgetter
from typing import Any

from msgspec.structs import asdict, fields, replace

from prefixledger.errors import BadInput
from prefixledger.providers.usage.charges import check_tool_uses, read_tool_uses, waive_refusal
from prefixledger.providers.usage.counts import TokenCounts, count_pass, count_usage
from prefixledger.providers.usage.event import MAX_LABEL, ParsedEvents, UsageEvent, UsageTotals
from prefixledger.providers.usage.media import read_media
from prefixledger.providers.usage.records import RecordSource, check_uncached, read_record
from prefixledger.providers.usage.schemas import (
    AiSdkMetadata,
    PassUsage,
    ProviderUsage,
    RawTime,
    ResponseInfo,
    UsageRecord,
)
from prefixledger.providers.usage.times import parse_time
from prefixledger.providers.usage.totals import is_totals, make_totals
from prefixledger.providers.usage.unpacking import check_count

MAX_EVENTS = 200_000  # A record may hold many passes, so a limit on records is not enough.
# Twice the largest context window, because a call that uses server tools adds up several passes.
MAX_CALL_INPUT = 20_000_000
MAX_CALL_OUTPUT = 5_000_000
MAX_CLOCK_SKEW = 24 * 3600  # Enough for a local time that was written without its zone.
NO_METADATA = ResponseInfo()
LONGEST_ID = MAX_LABEL - 10  # Leaves room for the suffix of an extra pass.
UNSTORABLE = re.compile("[\0\ud800-\udfff]")
TARIFF_WORDS = ("batch", "flex", "priority", "fast", "ultrafast", "deferred", "2h", "8h")
TARIFF_ALIASES = {"offpeak": "deferred", "flex_discount": "flex"}
MAIN_PASSES = ("message", "fallback_message")
_get_labels = attrgetter(*(each.name for each in fields(UsageEvent) if each.type is str))


class MissingTime(BadInput):
    """A record has no time of its own, and none was given for it."""


def parse_records(sources: Iterable[tuple[int, RecordSource]], *, received: float) -> ParsedEvents:
    """Read the numbered records of a live feed, where one without a time takes `received`."""
    events, rejected, links = [], [], []
    session: dict[str, Any] = {}
    for line, source in sources:
        try:
            if not (record := read_record(source, session)):
                continue
            if record.prefixledger_span and is_link(record):
                links.append(record.prefixledger_span)
                continue
            found = make_events(record, received, source)
            check_time(found[0].time, received)
            for event in found:
                events.append((line, event))
        except BadInput as error:
            rejected.append((line, str(error)))
        check_count(len(events), MAX_EVENTS)
    return ParsedEvents(events, rejected, links)


def is_link(record: UsageRecord) -> bool:
    """Whether the record stands for a span that is not a model call."""
    return record.prefixledger_span is not None and record.usage is None


def check_time(time: float, received: float) -> None:
    if time > received + MAX_CLOCK_SKEW:
        raise BadInput(
            f"time: {datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M} UTC is more than "
            f"{MAX_CLOCK_SKEW // 3600} hours in the future; check the sender's clock and its dates"
        )


def get_stated_time(r: UsageRecord) -> RawTime:
    return r.time or r.timestamp or r.created or r.created_at or r.createTime or r.create_time


def count_record(record: UsageRecord, source: RecordSource) -> TokenCounts:
    """Count the usage of a record that was read from `source`, without making its events."""
    counts = count_usage(get_usage(record), record.model or "")
    if not (counts.read or counts.written):
        check_uncached(source, states_zero=counts.reported and record.usage is not None)
    return counts


def get_usage(record: UsageRecord) -> ProviderUsage:
    usage = record.usage or record.usageMetadata or record.usage_metadata
    if usage is None:
        raise BadInput("usage: missing; send the response's usage or usageMetadata object")
    if type(more := record.providerMetadata) is AiSdkMetadata and not usage.inputTokenDetails:
        return (more.anthropic and more.anthropic.usage) or usage
    return usage


def make_events(
    r: UsageRecord, default_time: float | None, source: RecordSource | None = None
) -> list[UsageEvent]:
    """Return the call's event, then one for each extra pass that was billed with it.

    `source` is what the record was read from. It is searched for cached tokens that were missed.
    """
    usage = get_usage(r)
    info = r.response_metadata or r.ResponseMetadata or NO_METADATA
    model = (
        r.model or r.modelVersion or r.model_version or r.modelId or info.model_name or info.model
    )
    counts = count_usage(usage, model or "")
    if source and not (counts.read or counts.written):
        check_uncached(source, states_zero=counts.reported and r.usage is not None)
    if not model:
        raise BadInput("model: missing")
    stated = get_stated_time(r)
    time = (stated and parse_time(stated)) or default_time
    if time is None:
        raise MissingTime("time: missing")
    conversation = r.conversation.id if type(r.conversation) is ResponseInfo else r.conversation
    version = r.version or (r.metadata and r.metadata.prefixledger_version)
    event = start_event(model, time, counts)
    event.id = read_call_id(r)
    event.provider = _read_provider(r, usage, info)
    event.tariff = read_tariff(r, usage)
    event.version = str(version or "")
    event.prefix = r.prefix or ""
    event.environment = r.environment or ""
    event.conversation = str(conversation or "")
    event.task = str(r.task or "")
    event.caller = str(r.caller or "")
    event.key = str(r.key or "")
    event.cache_scope = r.cache_scope or ""
    event.variant = r.variant or ""
    event.miss_reason = _read_miss_reason(r)
    event.release = r.release
    event.success = r.success
    event.tail_tokens = r.tail_tokens or 0
    event.drift = bool(r.drift)
    event.media = read_media(usage, counts)
    event.span = r.prefixledger_span
    if tool_uses := read_tool_uses(r, usage):
        event.media = f"{event.media} {tool_uses}".lstrip()
    if is_totals(r, usage):
        return [make_storable(make_totals(event, r, usage))]
    if tool_uses:
        check_tool_uses(tool_uses)
    events = [make_storable(event)]
    if usage.iterations:
        passes = _split_passes(event, usage.iterations, usage.fallback_categories or [])
        events = list(map(make_storable, passes))
    if r.stop_reason == "refusal":
        waive_refusal(events[0], r.stop_details.category if r.stop_details else None)
    return events


def read_call_id(r: UsageRecord) -> str | None:
    info = r.response_metadata or r.ResponseMetadata or NO_METADATA
    call_id = info.id or r.id or r.responseId or r.response_id or info.RequestId
    return str(call_id) if call_id else None


def start_event(model: str, time: float, c: TokenCounts) -> UsageEvent:
    """Make an event without labels. Assigning them is faster than passing so many keywords."""
    return UsageEvent(
        model, time, c.uncached, c.read, c.written, c.output, c.written_long, c.reported
    )


def make_storable(e: UsageEvent) -> UsageEvent:
    """Give the event the guarantees that `UsageEvent` describes, or refuse it."""
    if isinstance(e, UsageTotals):
        _check_labels(e)
    elif e.uncached + e.read + e.written > MAX_CALL_INPUT or e.output > MAX_CALL_OUTPUT:
        raise BadInput(
            f"usage: more than one call can have, which is at most {MAX_CALL_INPUT:,} input and "
            f"{MAX_CALL_OUTPUT:,} output tokens"
        )
    if "@" in e.version:
        e.prefix, _, e.version = e.version.rpartition("@")
    if e.id and len(e.id) > LONGEST_ID and not e.extra:
        e.id = sha256(e.id.encode(errors="replace")).hexdigest()
    labels = _get_labels(e)
    joined = "".join(labels) + (e.id or "")
    too_long = len(joined) > MAX_LABEL and max(map(len, labels)) > MAX_LABEL
    if too_long or "\0" in joined or not joined.isascii():
        _check_labels(e)
    return e


def _check_labels(event: UsageEvent) -> None:
    for name, label in asdict(event).items():
        if isinstance(label, str) and (len(label) > MAX_LABEL or UNSTORABLE.search(label)):
            raise BadInput(f"{name}: expected UTF-8 text of at most {MAX_LABEL} characters, no NUL")


def _read_provider(record: UsageRecord, usage: ProviderUsage, info: ResponseInfo) -> str:
    """OpenRouter puts its own supplier in `provider`, and Groq names none."""
    if usage.from_openrouter is not None:
        return "openrouter"
    return record.provider or info.model_provider or ("groq" if usage.from_groq else "")


def read_tariff(r: UsageRecord, u: ProviderUsage) -> str:
    info = r.response_metadata or r.ResponseMetadata or NO_METADATA
    tier = u.service_tier or r.service_tier or u.serviceTier or u.trafficType or u.traffic_type
    tier = tier or info.service_tier or (r.serviceTier.type if r.serviceTier else None)
    tier = tier or (u.input_token_details.tier() if u.input_token_details else None)
    speed = r.background_options.completion_window if r.background_options else u.speed
    if tier or r.batch or speed or u.inference_geo:
        return make_tariff("batch" if r.batch else tier, speed, u.inference_geo)
    return ""


@lru_cache(maxsize=256)
def make_tariff(tier: object, speed: object = None, geography: object = None) -> str:
    """Return the words among a provider's settings that change the price, such as "fast us"."""
    words = {str(setting).lower().removeprefix("on_demand_") for setting in (tier, speed)}
    words = {TARIFF_ALIASES.get(word, word) for word in words}
    return " ".join([w for w in TARIFF_WORDS if w in words] + ["us"] * (geography == "us"))


def _read_miss_reason(record: UsageRecord) -> str:
    if record.diagnostics and record.diagnostics.cache_miss_reason:
        return record.diagnostics.cache_miss_reason.type or ""
    return (record.prompt_cache_diagnostics and record.prompt_cache_diagnostics.reason) or ""


def _split_passes(
    call: UsageEvent, iterations: list[PassUsage], categories: list[str | None]
) -> list[UsageEvent]:
    """Anthropic's top-level counts leave some passes out, so `iterations` replaces them."""
    messages = [each for each in iterations if each.type in MAIN_PASSES]
    served = [each for each in messages if each.model == messages[-1].model]
    events = [_replace_counts(call, served) if served else call]
    declined = dict.fromkeys(each.model for each in messages if each.model != messages[-1].model)
    category_of = dict(zip(declined, categories, strict=False))
    for number, each in enumerate(iterations, start=1):
        if each.type not in MAIN_PASSES or each.model != messages[-1].model:
            extra = replace(
                _replace_counts(call, [each]),
                model=each.model or call.model,
                id=call.id and f"{call.id}#{number}",
                extra=True,
                media="",
                span=None,
            )
            if each.type in MAIN_PASSES:  # A model that declined before a fallback answered.
                waive_refusal(extra, category_of.get(each.model))
            events.append(extra)
    return events


def _replace_counts(event: UsageEvent, passes: list[PassUsage]) -> UsageEvent:
    counts = [count_pass(each) for each in passes]
    return replace(
        event,
        uncached=sum(each.uncached for each in counts),
        read=sum(each.read for each in counts),
        written=sum(each.written for each in counts),
        output=sum(each.output for each in counts),
        written_long=sum(each.written_long for each in counts),
        reported=any(each.reported for each in counts),
    )
