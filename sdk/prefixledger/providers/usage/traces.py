"""OpenTelemetry spans, in the GenAI and the OpenInference conventions."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import field
from msgspec.structs import replace

from prefixledger.errors import BadInput
from prefixledger.providers.usage import span_counts, unread
from prefixledger.providers.usage.event import MAX_LABEL, ParsedEvents, SpanLink, UsageEvent
from prefixledger.providers.usage.parsing import check_time, make_storable, make_tariff, start_event
from prefixledger.providers.usage.records import convert_leniently
from prefixledger.providers.usage.schemas import (
    PassUsage,
    ProviderUsage,
    ResponseInfo,
    ShortText,
    UsageRecord,
)
from prefixledger.providers.usage.times import parse_time

# Agents and workflows repeat their children's totals, and an embedding has no prefix.
NOT_MODEL_CALLS = frozenset(
    {
        *("invoke_agent", "create_agent", "invoke_workflow", "execute_tool"),
        *("embeddings", "embedding", "ai.generateText", "ai.streamText"),
        *("ai.generateObject", "ai.streamObject"),
    }
)
MODEL_KEYS = ("gen_ai.request.model", "llm.model_name")
RECORD_FIELDS = (
    *("id", "time", "model", "provider", "version", "prefix", "environment"),
    *("conversation", "task", "caller", "cache_scope", "success"),
)
OUR_VERSION = re.compile(r"[0-9a-f]{64}|[a-z0-9._-]+@[0-9]+")
_decode_response = msgspec.json.Decoder(ResponseInfo).decode


class TraceSpan(msgspec.Struct, gc=False):
    link: SpanLink
    nanoseconds: float
    attributes: dict[str, Any]  # The resource's attributes, overridden by the span's own.


def _attribute(name: str, default: str | None = None) -> Any:
    return field(name=name, default=default)


class SpanAttributes(msgspec.Struct, gc=False):
    """The attributes that are read. `old` marks an earlier name, and `oi` OpenInference's."""

    operation: str = _attribute("gen_ai.operation.name", "")
    oi_kind: str = _attribute("openinference.span.kind", "LLM")
    provider: str = _attribute("gen_ai.provider.name", "")
    old_provider: str = _attribute("gen_ai.system", "")
    oi_provider: str = _attribute("llm.provider", "")
    model: str = _attribute("gen_ai.response.model", "")
    oi_model: str = _attribute("llm.response.model_name", "")
    old_oi_model: str = _attribute("llm.model_name", "")
    asked_model: str = _attribute("gen_ai.request.model", "")
    oi_asked_model: str = _attribute("llm.request.model_name", "")
    id: str = _attribute("gen_ai.response.id", "")
    oi_response: Any = _attribute("output.value")
    ai_operation: str = _attribute("ai.operationId", "")
    ai_model: str = _attribute("ai.model.id", "")
    tier: ShortText = _attribute("openai.response.service_tier", "")
    old_tier: ShortText = _attribute("gen_ai.openai.response.service_tier", "")
    prefix: str = _attribute("gen_ai.prompt.name", "")
    version: str | int = _attribute("gen_ai.prompt.version", "")
    oi_version: str | int = _attribute("llm.prompt_template.version", "")
    conversation: str | int = _attribute("gen_ai.conversation.id", "")
    oi_conversation: str | int = _attribute("session.id", "")
    service: str = _attribute("service.name", "")
    environment: str = _attribute("prefixledger.environment", "")
    task: str | int = _attribute("prefixledger.task", "")
    success: bool | None = _attribute("prefixledger.success")
    cache_scope: str = _attribute("prefixledger.cache_scope", "")


KEYS = {each.encode_name for each in msgspec.structs.fields(SpanAttributes)} | span_counts.KEYS


def is_read(key: str) -> bool:
    """Whether an attribute describes usage. No other is decoded, since it may hold a prompt."""
    return key in KEYS or (len(key) <= unread.MAX_NAME and unread.names_cached_tokens(key))


def shorten_texts(shared: dict[str, Any]) -> dict[str, Any]:
    """Every span reads its resource's attributes again. A shortened label is still too long."""
    return {k: v[: MAX_LABEL + 1] if isinstance(v, str) else v for k, v in shared.items()}


def parse_spans(spans: Iterable[tuple[int, TraceSpan]], *, received: float) -> ParsedEvents:
    """Make an event for each model call. Other spans are skipped, not rejected."""
    events, rejected, links = [], [], []
    for number, span in spans:
        try:
            if found := read_span(span, received):
                check_time(found[0].time, received)
                for event in found:
                    events.append((number, event))
                continue
        except BadInput as error:
            rejected.append((number, str(error)))
        links.append(span.link)
    return ParsedEvents(events, rejected, links)


def read_span(span: TraceSpan, default_time: float) -> list[UsageEvent]:
    """Return the span's model call, if it is one, and then any compaction billed with it."""
    stated = span_counts.find_counts(span.attributes)
    if not stated and span.attributes.keys().isdisjoint(MODEL_KEYS):
        return []
    a = convert_leniently(span.attributes, SpanAttributes)
    if a.operation in NOT_MODEL_CALLS or a.ai_operation in NOT_MODEL_CALLS or a.oi_kind != "LLM":
        return []
    if not (stated.get("read") or stated.get("written")):
        for name in filter(unread.names_cached_tokens, span.attributes):
            unread.refuse_unread_cache({name: span.attributes[name]}, states_zero="read" in stated)
        if "input" not in stated and "uncached" not in stated:
            return []
    call = _make_event(span, a, stated, default_time)
    if not stated.get("compaction_input"):
        return [call]
    # The span does not say how much of a compaction's input was cached. It is the call's first
    # pass, so this id merges it with a copy from the response, which does say.
    compaction = replace(call, id=call.id and f"{call.id}#1", extra=True, reported=False, span=None)
    compaction.uncached = stated["compaction_input"]
    compaction.output = stated.get("compaction_output", 0)
    compaction.read = compaction.written = 0
    return [call, make_storable(compaction)]


def make_record(span: TraceSpan) -> UsageRecord:
    """Reduce a span in a file to a record for `POST /usage`, which counts just as the span does."""
    if not (events := read_span(span, 0)):
        return UsageRecord(prefixledger_span=span.link)
    call, *extras = events
    usage = ProviderUsage(uncached_tokens=call.uncached, output_tokens=call.output)
    if call.reported:
        usage.read_tokens, usage.write_tokens = call.read, call.written
    usage.iterations = [
        PassUsage(type="compaction", input_tokens=each.uncached, output_tokens=each.output)
        for each in extras
    ] or None
    labels = {name: value for name in RECORD_FIELDS if (value := getattr(call, name)) != ""}
    return UsageRecord(**labels, usage=usage, service_tier=call.tariff, prefixledger_span=span.link)


def _make_event(
    span: TraceSpan, a: SpanAttributes, stated: dict[str, int], default_time: float
) -> UsageEvent:
    model = a.model or a.oi_model or a.old_oi_model or a.asked_model or a.oi_asked_model
    if not (model := model or a.ai_model):
        raise BadInput("missing", "gen_ai.request.model")
    version = a.version
    if a.oi_version and not version and OUR_VERSION.fullmatch(f"{a.oi_version}"):
        version = a.oi_version
    tier = a.tier or a.old_tier
    time = parse_time(span.nanoseconds / 1e9) or default_time
    event = start_event(model, time, span_counts.count_span(span.attributes, stated, model))
    event.span = link = span.link
    event.id = a.id or _read_response_id(a.oi_response) or link.trace + link.id or None
    event.provider = a.provider or a.old_provider or a.oi_provider
    event.tariff = tier and make_tariff(tier)
    event.version = str(version)
    event.prefix = a.prefix
    event.environment = a.environment
    event.conversation = str(a.conversation or a.oi_conversation)
    event.task = str(a.task)
    event.caller = "" if "unknown_service" in a.service else a.service
    event.cache_scope = a.cache_scope
    event.success = a.success
    return make_storable(event)


def _read_response_id(response: Any) -> str | None:
    """OpenInference has the provider's id only inside the response that it records."""
    if isinstance(response, str):
        with suppress(ValueError, RecursionError):
            return _decode_response(response).id
    return None
