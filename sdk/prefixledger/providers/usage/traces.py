"""OpenTelemetry spans, in the GenAI and the OpenInference conventions."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import field

from prefixledger.errors import BadInput
from prefixledger.providers.usage import counts
from prefixledger.providers.usage.event import ParsedEvents, UsageEvent
from prefixledger.providers.usage.parsing import make_storable, make_tariff, start_event
from prefixledger.providers.usage.records import convert_leniently
from prefixledger.providers.usage.schemas import ResponseInfo, ShortText, TokenCount
from prefixledger.providers.usage.times import parse_time

# Agents and workflows repeat their children's totals, and an embedding has no prefix.
NOT_MODEL_CALLS = frozenset(
    {"invoke_agent", "create_agent", "invoke_workflow", "execute_tool", "embeddings", "embedding"}
)
OUR_VERSION = re.compile(r"[0-9a-f]{64}|[a-z0-9._-]+@[0-9]+")
_decode_response = msgspec.json.Decoder(ResponseInfo).decode


class TraceSpan(msgspec.Struct, gc=False):
    id: str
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
    input: TokenCount | None = _attribute("gen_ai.usage.input_tokens")
    old_input: TokenCount | None = _attribute("gen_ai.usage.prompt_tokens")
    oi_input: TokenCount | None = _attribute("llm.token_count.prompt")
    read: TokenCount | None = _attribute("gen_ai.usage.cache_read.input_tokens")
    old_read: TokenCount | None = _attribute("gen_ai.usage.cache_read_input_tokens")
    oi_read: TokenCount | None = _attribute("llm.token_count.prompt_details.cache_read")
    written: TokenCount | None = _attribute("gen_ai.usage.cache_write.input_tokens")
    old_written: TokenCount | None = _attribute("gen_ai.usage.cache_creation.input_tokens")
    oldest_written: TokenCount | None = _attribute("gen_ai.usage.cache_creation_input_tokens")
    oi_written: TokenCount | None = _attribute("llm.token_count.prompt_details.cache_write")
    output: TokenCount | None = _attribute("gen_ai.usage.output_tokens")
    old_output: TokenCount | None = _attribute("gen_ai.usage.completion_tokens")
    oi_output: TokenCount | None = _attribute("llm.token_count.completion")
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


KEYS = frozenset(each.encode_name for each in msgspec.structs.fields(SpanAttributes))
INPUT_KEYS = {"gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt"}


def parse_spans(spans: Iterable[tuple[int, TraceSpan]], *, received: float) -> ParsedEvents:
    """Make an event for each model call. Other spans are skipped, not rejected."""
    events, rejected = [], []
    for number, span in spans:
        if span.attributes.keys().isdisjoint(INPUT_KEYS):
            continue
        try:
            attributes = convert_leniently(span.attributes, SpanAttributes)
            if attributes.operation not in NOT_MODEL_CALLS and attributes.oi_kind == "LLM":
                events.append((number, _make_event(span, attributes, received)))
        except BadInput as error:
            rejected.append((number, str(error)))
    return ParsedEvents(events, rejected)


def _make_event(span: TraceSpan, a: SpanAttributes, received: float) -> UsageEvent:
    model = a.model or a.oi_model or a.old_oi_model or a.asked_model or a.oi_asked_model
    if not model:
        raise BadInput("missing", "gen_ai.request.model")
    version = a.version
    if a.oi_version and not version and OUR_VERSION.fullmatch(f"{a.oi_version}"):
        version = a.oi_version
    tier = a.tier or a.old_tier
    event = start_event(model, parse_time(span.nanoseconds / 1e9) or received, _count_span(a))
    event.id = a.id or _read_response_id(a.oi_response) or span.id or None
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


def _count_span(a: SpanAttributes) -> counts.TokenCounts:
    total = a.input or a.old_input or a.oi_input or 0
    read = counts.pick_count(a.read, a.old_read, a.oi_read)
    written = counts.pick_count(a.written, a.old_written, a.oldest_written, a.oi_written)
    output = a.output or a.old_output or a.oi_output or 0
    # The conventions say that input includes the cache, but some emitters leave it out.
    excludes_cache = (read or 0) > total or (written or 0) > total
    count = counts.count_exclusive if excludes_cache else counts.count_inclusive
    return count(total, read=read, written=written, output=output)


def _read_response_id(response: Any) -> str | None:
    """OpenInference has the provider's id only inside the response that it records."""
    if isinstance(response, str):
        with suppress(ValueError, RecursionError):
            return _decode_response(response).id
    return None
