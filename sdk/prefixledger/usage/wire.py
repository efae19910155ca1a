"""The fields that we read from providers' JSON.

One wide struct holds every shape, so that a line is decoded once and in C. Whatever is not declared
here is skipped, which is how all text is dropped.
"""

from typing import Annotated

import msgspec
from msgspec import field

from prefixledger.usage.event import MAX_COUNT, MAX_LABEL

Count = Annotated[int, msgspec.Meta(ge=0, le=MAX_COUNT)]
Label = Annotated[str, msgspec.Meta(max_length=MAX_LABEL)]
Time = str | float | None
MAX_PASSES = 1000


class Wire(msgspec.Struct, omit_defaults=True, gc=False):
    """The part of a provider's JSON object that we read."""


class Lifetimes(Wire):
    """Written tokens by lifetime: parts of the written total, never an addition to it."""

    ephemeral_5m_input_tokens: Count | None = None
    ephemeral_1h_input_tokens: Count | None = None
    ephemeral_30m_input_tokens: Count | None = None
    ephemeral_12h_input_tokens: Count | None = None
    ttl_30m_tokens: Count | None = None
    ttl_12h_tokens: Count | None = None

    def short(self) -> int:
        five_minutes = self.ephemeral_5m_input_tokens
        return five_minutes or self.ephemeral_30m_input_tokens or self.ttl_30m_tokens or 0

    def long(self) -> int:
        one_hour = self.ephemeral_1h_input_tokens
        return one_hour or self.ephemeral_12h_input_tokens or self.ttl_12h_tokens or 0


class Media(Wire):
    audio_tokens: Count | None = None
    image_tokens: Count | None = None


class InputDetails(Media):
    cached_tokens: Count | None = None
    cache_write_tokens: Count | None = None
    cache_creation_tokens: Count | None = None
    cache_write_tokens_details: Lifetimes | None = None
    cache_creation_token_details: Lifetimes | None = None
    cached_tokens_details: Media | None = None


class OutputDetails(Media):
    reasoning_tokens: Count | None = None


class LangChainDetails(Lifetimes):
    cache_read: Count | None = None
    cache_creation: Count | None = None
    priority_cache_read: Count | None = None
    flex_cache_read: Count | None = None


class BedrockWrite(Wire, rename="camel"):
    ttl: Label = ""
    input_tokens: Count = 0


class Modality(Wire):
    """Gemini's count of one kind of content."""

    modality: Label | int | None = None
    tokenCount: Count | None = None
    token_count: Count | None = None


class Pass(Wire):
    """Anthropic's counts. It is kept small, since one line can list very many."""

    input_tokens: Count | None = None
    cache_creation_input_tokens: Count | None = None
    cache_read_input_tokens: Count | None = None
    cache_creation: Lifetimes | None = None
    output_tokens: Count | None = None
    type: Label | None = None
    model: Label | None = None


class Usage(Pass):
    iterations: Annotated[list[Pass], msgspec.Meta(max_length=MAX_PASSES)] | None = None
    # OpenAI Responses and LangChain, whose `input_tokens` includes the cache
    input_tokens_details: InputDetails | None = None
    input_token_details: LangChainDetails | None = None
    # OpenAI Chat, with the names of DeepSeek, Mistral and others
    prompt_tokens: Count | None = None
    completion_tokens: Count | None = None
    total_tokens: int | None = None
    prompt_tokens_details: InputDetails | list[Modality] | None = None
    completion_tokens_details: OutputDetails | None = None
    prompt_cache_hit_tokens: Count | None = None
    num_cached_tokens: Count | None = None
    cached_tokens: Count | None = None
    cache_read_tokens: Count | None = None
    cache_write_tokens: Count | None = None
    # Gemini on the wire, in its SDK, and in Interactions
    promptTokenCount: Count | None = None
    cachedContentTokenCount: Count | None = None
    toolUsePromptTokenCount: Count | None = None
    candidatesTokenCount: Count | None = None
    thoughtsTokenCount: Count | None = None
    prompt_token_count: Count | None = None
    cached_content_token_count: Count | None = None
    tool_use_prompt_token_count: Count | None = None
    candidates_token_count: Count | None = None
    thoughts_token_count: Count | None = None
    promptTokensDetails: list[Modality] | None = None
    cacheTokensDetails: list[Modality] | None = None
    candidatesTokensDetails: list[Modality] | None = None
    cache_tokens_details: list[Modality] | None = None
    candidates_tokens_details: list[Modality] | None = None
    total_input_tokens: Count | None = None
    total_cached_tokens: Count | None = None
    total_tool_use_tokens: Count | None = None
    total_output_tokens: Count | None = None
    total_thought_tokens: Count | None = None
    # Bedrock Converse
    inputTokens: Count | None = None
    cacheReadInputTokens: Count | None = None
    cacheWriteInputTokens: Count | None = None
    cacheDetails: list[BedrockWrite] | None = None
    outputTokens: Count | None = None
    # Our own names, as in a row of figures
    uncached_tokens: Count | None = None
    read_tokens: Count | None = None
    write_tokens: Count | None = None
    # What decides the price
    service_tier: Label | None = None
    serviceTier: Label | None = None
    traffic_type: Label | int | None = None
    trafficType: Label | int | None = None
    speed: Label | None = None
    inference_geo: Label | None = None
    from_openrouter: bool | None = field(default=None, name="is_byok")
    from_groq: float | None = field(default=None, name="queue_time")


class Reason(Wire):
    type: Label | None = None
    reason: Label | None = None


class Diagnostics(Wire):
    cache_miss_reason: Reason | None = None


class Metadata(Wire):
    """The side objects in which LangChain and boto3 keep a response's id and model."""

    id: str | None = None
    RequestId: str | None = None
    model: Label | None = None
    model_name: Label | None = None
    model_provider: Label | None = None
    service_tier: Label | None = None


class Tags(Wire):
    """What a caller attached to the request, which the provider echoes."""

    prefixledger_version: Label | None = None


class Record(Wire):
    """One call: a response body, plus what the caller knows."""

    id: str | int | None = None
    time: Time = None
    version: Label | int | None = None
    environment: Label | None = None
    provider: Label | None = None
    model: Label | None = None
    usage: Usage | None = None
    conversation: Label | int | Metadata | None = None
    task: Label | int | None = None
    success: bool | None = None
    caller: Label | int | None = None
    prefix: Label | None = None
    key: Label | int | None = None
    cache_scope: Label | None = None
    release: Count | None = None
    variant: Label | None = None
    tail_tokens: Count | None = None
    drift: Wire | bool | None = None
    batch: bool | None = None
    # Other names for the above
    timestamp: Time = None
    created: Time = None
    created_at: Time = None
    createTime: Time = None
    create_time: Time = None
    responseId: str | None = None
    response_id: str | None = None
    modelVersion: Label | None = None
    model_version: Label | None = None
    modelId: Label | None = None
    usageMetadata: Usage | None = None
    usage_metadata: Usage | None = None
    metadata: Tags | None = None
    response_metadata: Metadata | None = None
    ResponseMetadata: Metadata | None = None
    # What decides the price, and the provider's own reason for a miss
    service_tier: Label | None = None
    serviceTier: Reason | None = None
    stop_reason: Label | None = None
    diagnostics: Diagnostics | None = None
    prompt_cache_diagnostics: Reason | None = None
