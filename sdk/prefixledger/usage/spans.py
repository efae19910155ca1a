"""OpenTelemetry spans, in the GenAI and the OpenInference conventions."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import field

from prefixledger.errors import BadInput
from prefixledger.usage.calls import storable, tariff
from prefixledger.usage.event import Event, Parsed
from prefixledger.usage.records import convert
from prefixledger.usage.shapes import Counts, either, exclusive, inclusive
from prefixledger.usage.times import unix_time
from prefixledger.usage.wire import Count, Metadata

# Agents and workflows repeat their children's totals, and an embedding has no prefix.
NOT_MODEL_CALLS = frozenset(
    {"invoke_agent", "create_agent", "invoke_workflow", "execute_tool", "embeddings", "embedding"}
)
OUR_VERSION = re.compile(r"[0-9a-f]{64}|[a-z0-9._-]+@[0-9]+")
_decode_response = msgspec.json.Decoder(Metadata).decode


class Span(msgspec.Struct, gc=False):
    id: str
    nanoseconds: float
    attributes: dict[str, Any]
    """The span's own, laid over its resource's."""


def _named(name: str, default: str | None = None) -> Any:
    return field(name=name, default=default)


class Attributes(msgspec.Struct, gc=False):
    """All that is read from a span. A name with `old` or `oi` is another spelling of one fact."""

    operation: str = _named("gen_ai.operation.name", "")
    oi_kind: str = _named("openinference.span.kind", "LLM")
    provider: str = _named("gen_ai.provider.name", "")
    old_provider: str = _named("gen_ai.system", "")
    oi_provider: str = _named("llm.provider", "")
    model: str = _named("gen_ai.response.model", "")
    oi_model: str = _named("llm.response.model_name", "")
    old_oi_model: str = _named("llm.model_name", "")
    asked_model: str = _named("gen_ai.request.model", "")
    oi_asked_model: str = _named("llm.request.model_name", "")
    id: str = _named("gen_ai.response.id", "")
    oi_response: Any = _named("output.value")
    input: Count | None = _named("gen_ai.usage.input_tokens")
    old_input: Count | None = _named("gen_ai.usage.prompt_tokens")
    oi_input: Count | None = _named("llm.token_count.prompt")
    read: Count | None = _named("gen_ai.usage.cache_read.input_tokens")
    old_read: Count | None = _named("gen_ai.usage.cache_read_input_tokens")
    oi_read: Count | None = _named("llm.token_count.prompt_details.cache_read")
    written: Count | None = _named("gen_ai.usage.cache_write.input_tokens")
    old_written: Count | None = _named("gen_ai.usage.cache_creation.input_tokens")
    oldest_written: Count | None = _named("gen_ai.usage.cache_creation_input_tokens")
    oi_written: Count | None = _named("llm.token_count.prompt_details.cache_write")
    output: Count | None = _named("gen_ai.usage.output_tokens")
    old_output: Count | None = _named("gen_ai.usage.completion_tokens")
    oi_output: Count | None = _named("llm.token_count.completion")
    tier: str = _named("openai.response.service_tier", "")
    old_tier: str = _named("gen_ai.openai.response.service_tier", "")
    prefix: str = _named("gen_ai.prompt.name", "")
    version: str | int = _named("gen_ai.prompt.version", "")
    oi_version: str | int = _named("llm.prompt_template.version", "")
    conversation: str | int = _named("gen_ai.conversation.id", "")
    oi_conversation: str | int = _named("session.id", "")
    service: str = _named("service.name", "")
    environment: str = _named("prefixledger.environment", "")
    task: str | int = _named("prefixledger.task", "")
    success: bool | None = _named("prefixledger.success")
    cache_scope: str = _named("prefixledger.cache_scope", "")


KEYS = frozenset(each.encode_name for each in msgspec.structs.fields(Attributes))
INPUT_KEYS = {"gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt"}


def parse_spans(spans: Iterable[tuple[int, Span]], *, received: float) -> Parsed:
    """An event for each model call. Other spans are passed over, not refused."""
    events, rejected = [], []
    for number, span in spans:
        if span.attributes.keys().isdisjoint(INPUT_KEYS):
            continue
        try:
            attributes = convert(span.attributes, Attributes)
            if attributes.operation not in NOT_MODEL_CALLS and attributes.oi_kind == "LLM":
                events.append((number, _event(span, attributes, received)))
        except BadInput as error:
            rejected.append((number, str(error)))
    return Parsed(events, rejected)


def _event(span: Span, a: Attributes, received: float) -> Event:
    model = a.model or a.oi_model or a.old_oi_model or a.asked_model or a.oi_asked_model
    if not model:
        raise BadInput("missing", "gen_ai.request.model")
    version = a.version
    if a.oi_version and not version and OUR_VERSION.fullmatch(f"{a.oi_version}"):
        version = a.oi_version
    counts = _counts(a)
    tier = a.tier or a.old_tier
    event = Event(
        model=model,
        time=unix_time(span.nanoseconds / 1e9) or received,
        uncached=counts.uncached,
        read=counts.read,
        written=counts.written,
        output=counts.output,
        written_long=counts.written_long,
        reported=counts.reported,
        id=a.id or _response_id(a.oi_response) or span.id or None,
        provider=a.provider or a.old_provider or a.oi_provider,
        tariff=tier and tariff(tier),
        version=str(version),
        prefix=a.prefix,
        environment=a.environment,
        conversation=str(a.conversation or a.oi_conversation),
        task=str(a.task),
        caller="" if "unknown_service" in a.service else a.service,
        cache_scope=a.cache_scope,
        success=a.success,
    )
    return storable(event)


def _counts(a: Attributes) -> Counts:
    total = a.input or a.old_input or a.oi_input or 0
    read = either(a.read, a.old_read, a.oi_read)
    written = either(a.written, a.old_written, a.oldest_written, a.oi_written)
    output = a.output or a.old_output or a.oi_output or 0
    # The conventions say that input includes the cache, but some emitters leave it out.
    shape = exclusive if (read or 0) > total or (written or 0) > total else inclusive
    return shape(total, read=read, written=written, output=output)


def _response_id(response: Any) -> str | None:
    """OpenInference has the provider's id only inside the response that it records."""
    if isinstance(response, str):
        with suppress(ValueError, RecursionError):
            return _decode_response(response).id
    return None
