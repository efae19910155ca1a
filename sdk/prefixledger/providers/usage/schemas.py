"""The fields that we read from providers' JSON.

One wide struct holds every shape, so that a line is decoded once and in C. Whatever is not declared
here is skipped, which is how all text is dropped.
"""

from typing import Annotated

import msgspec
from msgspec import field

from prefixledger.providers.usage.event import MAX_COUNT, MAX_TOTAL, ShortText, SpanLink

TokenCount = Annotated[int, msgspec.Meta(ge=0, le=MAX_TOTAL)]
SmallCount = Annotated[int, msgspec.Meta(ge=0, le=MAX_COUNT)]
RawTime = str | float | None
MAX_PASSES = 1000


class ProviderObject(msgspec.Struct, omit_defaults=True, gc=False):
    """The part of a provider's JSON object that we read."""


class WritesByLifetime(ProviderObject):
    """Written tokens by lifetime: parts of the written total, never an addition to it."""

    ephemeral_5m_input_tokens: TokenCount | None = None
    ephemeral_1h_input_tokens: TokenCount | None = None
    ephemeral_30m_input_tokens: TokenCount | None = None
    ephemeral_12h_input_tokens: TokenCount | None = None
    ttl_30m_tokens: TokenCount | None = None
    ttl_12h_tokens: TokenCount | None = None

    def short(self) -> int:
        five_minutes = self.ephemeral_5m_input_tokens
        return five_minutes or self.ephemeral_30m_input_tokens or self.ttl_30m_tokens or 0

    def long(self) -> int:
        one_hour = self.ephemeral_1h_input_tokens
        return one_hour or self.ephemeral_12h_input_tokens or self.ttl_12h_tokens or 0


class MediaDetails(ProviderObject):
    audio_tokens: TokenCount | None = None
    image_tokens: TokenCount | None = None


class RequestyWrites(ProviderObject):
    caching_1h_tokens: TokenCount | None = None


class InputDetails(MediaDetails):
    cached_tokens: TokenCount | None = None
    cache_write_tokens: TokenCount | None = None
    cache_creation_tokens: TokenCount | None = None
    cache_write_tokens_details: WritesByLifetime | None = None
    cache_creation_token_details: WritesByLifetime | None = None
    cached_tokens_details: MediaDetails | None = None
    cache_creation_input_tokens: TokenCount | None = None  # Qwen and Venice
    cached_creation_tokens: TokenCount | None = None  # New API
    cached_read_tokens: TokenCount | None = None  # Bifrost
    cached_write_tokens: TokenCount | None = None
    caching_tokens: TokenCount | None = None  # Requesty
    caching_token_details: RequestyWrites | None = None


class OutputDetails(MediaDetails):
    reasoning_tokens: TokenCount | None = None


class LangChainDetails(WritesByLifetime):
    cache_read: TokenCount | None = None
    cache_creation: TokenCount | None = None
    priority_cache_read: TokenCount | None = None
    flex_cache_read: TokenCount | None = None
    priority_cache_creation: TokenCount | None = None
    flex_cache_creation: TokenCount | None = None
    priority: int | None = None
    flex: int | None = None

    def tier(self) -> str | None:
        """LangChain shows a service tier only in the names of the counts."""
        if self.priority is not None or self.priority_cache_read is not None:
            return "priority"
        return "flex" if self.flex is not None or self.flex_cache_read is not None else None


class AiSdkDetails(ProviderObject):
    noCacheTokens: TokenCount | None = None
    cacheReadTokens: TokenCount | None = None
    cacheWriteTokens: TokenCount | None = None


class BedrockWrite(ProviderObject, rename="camel"):
    ttl: ShortText = ""
    input_tokens: TokenCount = 0


class ModalityCount(ProviderObject):
    """Gemini's count of one kind of content."""

    modality: ShortText | int | None = None
    tokenCount: TokenCount | None = None
    token_count: TokenCount | None = None


class ServerToolUses(ProviderObject):
    """Searches, in Anthropic's and xAI's names."""

    web_search_requests: SmallCount | None = None
    web_search_calls: SmallCount | None = None
    file_search_calls: SmallCount | None = None


class ToolCount(ProviderObject):
    """One tool's uses, in Gemini's and OpenAI's names."""

    type: ShortText | None = None
    count: SmallCount | None = None
    num_requests: SmallCount | None = None


class PassUsage(ProviderObject):
    """Anthropic's counts. It is kept small, since one line can list very many."""

    input_tokens: TokenCount | None = None
    cache_creation_input_tokens: TokenCount | None = None
    cache_read_input_tokens: TokenCount | None = None
    cache_creation: WritesByLifetime | None = None
    output_tokens: TokenCount | None = None
    type: ShortText | None = None
    model: ShortText | None = None


class ProviderUsage(PassUsage):
    iterations: Annotated[list[PassUsage], msgspec.Meta(max_length=MAX_PASSES)] | None = None
    # OpenAI Responses and LangChain, whose `input_tokens` includes the cache
    input_tokens_details: InputDetails | None = None
    input_token_details: LangChainDetails | None = None
    cached_input_tokens: TokenCount | None = None  # Codex
    # OpenAI Chat, with the names of DeepSeek, Mistral and others
    prompt_tokens: TokenCount | None = None
    completion_tokens: TokenCount | None = None
    total_tokens: int | None = None
    prompt_tokens_details: InputDetails | list[ModalityCount] | None = None
    completion_tokens_details: OutputDetails | None = None
    prompt_cache_hit_tokens: TokenCount | None = None
    num_cached_tokens: TokenCount | None = None
    cached_tokens: TokenCount | None = None
    cache_read_tokens: TokenCount | None = None
    cache_write_tokens: TokenCount | None = None
    cache_write_input_tokens: TokenCount | None = None
    cache_creation_tokens: TokenCount | None = None
    prompt_audio_seconds: float | None = None
    # Gemini on the wire, in its SDK, and in Interactions
    promptTokenCount: TokenCount | None = None
    cachedContentTokenCount: TokenCount | None = None
    toolUsePromptTokenCount: TokenCount | None = None
    candidatesTokenCount: TokenCount | None = None
    thoughtsTokenCount: TokenCount | None = None
    totalTokenCount: int | None = None
    prompt_token_count: TokenCount | None = None
    cached_content_token_count: TokenCount | None = None
    tool_use_prompt_token_count: TokenCount | None = None
    candidates_token_count: TokenCount | None = None
    thoughts_token_count: TokenCount | None = None
    total_token_count: int | None = None
    promptTokensDetails: list[ModalityCount] | None = None
    cacheTokensDetails: list[ModalityCount] | None = None
    candidatesTokensDetails: list[ModalityCount] | None = None
    cache_tokens_details: list[ModalityCount] | None = None
    candidates_tokens_details: list[ModalityCount] | None = None
    total_input_tokens: TokenCount | None = None
    total_cached_tokens: TokenCount | None = None
    total_tool_use_tokens: TokenCount | None = None
    total_output_tokens: TokenCount | None = None
    total_thought_tokens: TokenCount | None = None
    # Bedrock Converse
    inputTokens: TokenCount | None = None
    cacheReadInputTokens: TokenCount | None = None
    cacheWriteInputTokens: TokenCount | None = None
    cacheCreationInputTokens: TokenCount | None = None  # Anthropic's name, in camel case
    cacheReadInputTokenCount: TokenCount | None = None  # Nova's names, through InvokeModel
    cacheWriteInputTokenCount: TokenCount | None = None
    cacheDetails: list[BedrockWrite] | None = None
    outputTokens: TokenCount | None = None
    totalTokens: int | None = None
    # The AI SDK, which shares Bedrock's names but includes the cache in `inputTokens`
    inputTokenDetails: AiSdkDetails | None = None
    cachedInputTokens: TokenCount | None = None
    reasoningTokens: TokenCount | None = None
    # Our own names, as in a row of figures
    uncached_tokens: TokenCount | None = None
    read_tokens: TokenCount | None = None
    write_tokens: TokenCount | None = None
    # What decides the price
    service_tier: ShortText | None = None
    serviceTier: ShortText | None = None
    traffic_type: ShortText | int | None = None
    trafficType: ShortText | int | None = None
    speed: ShortText | None = None
    inference_geo: ShortText | None = None
    requests: TokenCount | None = None
    server_tool_use: ServerToolUses | None = None
    server_tool_use_details: ServerToolUses | None = None
    server_side_tool_usage_details: ServerToolUses | None = None
    grounding_tool_count: list[ToolCount] | None = None
    fallback_categories: list[ShortText | None] | None = None
    from_openrouter: bool | None = field(default=None, name="is_byok")
    from_groq: float | None = field(default=None, name="queue_time")


class ProviderReason(ProviderObject):
    type: ShortText | None = None
    reason: ShortText | None = None


class CacheDiagnostics(ProviderObject):
    cache_miss_reason: ProviderReason | None = None


class ResponseInfo(ProviderObject):
    """The side objects in which LangChain and boto3 keep a response's id and model."""

    id: str | None = None
    RequestId: str | None = None
    model: ShortText | None = None
    model_name: ShortText | None = None
    model_provider: ShortText | None = None
    service_tier: ShortText | None = None


class AnthropicMetadata(ProviderObject):
    usage: ProviderUsage | None = None


class AiSdkMetadata(ProviderObject):
    """The AI SDK's `providerMetadata`, which holds Anthropic's usage unchanged."""

    anthropic: AnthropicMetadata | None = None


class RequestTags(ProviderObject):
    """What a caller attached to the request, which the provider echoes."""

    prefixledger_version: ShortText | None = None


class StopDetails(ProviderObject):
    category: ShortText | None = None


class BackgroundOptions(ProviderObject):
    completion_window: ShortText | None = None


class HostedToolUsage(ProviderObject):
    web_search: ToolCount | None = None


class BatchCounts(ProviderObject):
    completed: TokenCount | None = None


class TotalsInfo(ProviderObject):
    """Marks a record as the sum of many calls. `UsageTotals` describes the fields."""

    end: RawTime = None
    workspace: ShortText | None = None
    export: ShortText | None = None
    context_window: ShortText | None = None
    only_record: bool = False


class UsageRecord(ProviderObject):
    """One call: a response body, plus what the caller knows."""

    id: str | int | None = None
    time: RawTime = None
    version: ShortText | int | None = None
    environment: ShortText | None = None
    provider: ShortText | None = None
    model: ShortText | None = None
    usage: ProviderUsage | None = None
    conversation: ShortText | int | ResponseInfo | None = None
    task: ShortText | int | None = None
    success: bool | None = None
    caller: ShortText | int | None = None
    prefix: ShortText | None = None
    key: ShortText | int | None = None
    cache_scope: ShortText | None = None
    release: SmallCount | None = None
    variant: ShortText | None = None
    tail_tokens: SmallCount | None = None
    drift: ProviderObject | bool | None = None
    batch: bool | None = None
    prefixledger_span: SpanLink | None = None
    # What shows that it is a row of totals
    requests: TokenCount | None = None
    request_counts: BatchCounts | None = None
    totals: TotalsInfo | None = None
    # Other names for the above
    timestamp: RawTime = None
    created: RawTime = None
    created_at: RawTime = None
    createTime: RawTime = None
    create_time: RawTime = None
    responseId: str | None = None
    response_id: str | None = None
    modelVersion: ShortText | None = None
    model_version: ShortText | None = None
    modelId: ShortText | None = None
    usageMetadata: ProviderUsage | None = None
    usage_metadata: ProviderUsage | None = None
    providerMetadata: AiSdkMetadata | str | None = None
    metadata: RequestTags | None = None
    response_metadata: ResponseInfo | None = None
    ResponseMetadata: ResponseInfo | None = None
    # What decides the price, and the provider's own reason for a miss
    service_tier: ShortText | None = None
    serviceTier: ProviderReason | None = None
    background_options: BackgroundOptions | None = None
    tool_usage: HostedToolUsage | None = None
    stop_reason: ShortText | None = None
    stop_details: StopDetails | None = None
    diagnostics: CacheDiagnostics | None = None
    prompt_cache_diagnostics: ProviderReason | None = None
