"""How to ask Anthropic and OpenAI for hourly usage, and how to read their responses."""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, NamedTuple

import msgspec

from metrics.models import Bucket, Organisation
from prefixledger.providers.usage.counts import TokenCounts, count_exclusive, count_inclusive
from prefixledger.providers.usage.parsing import make_tariff
from prefixledger.providers.usage.schemas import ServerToolUses, WritesByLifetime
from prefixledger.providers.usage.times import parse_time
from prefixledger.providers.usage.totals import read_min_input

BilledCount = Annotated[int, msgspec.Meta(ge=0, le=2**53)] | None
BilledLabel = Annotated[str, msgspec.Meta(max_length=200, pattern=r"^[^\x00]*$")] | None
EVERY_HOUR = {"bucket_width": "1h", "limit": 168}
# Each provider is also asked to group by every setting that changes its prices.
GROUPS = ["api_key_id", "model", "service_tier"]


class UsageEndpoint(NamedTuple):
    url: str
    path: str
    query: Callable[[datetime], dict[str, Any]]
    headers: Callable[[str], dict[str, str]]


PROVIDERS = {
    "anthropic": UsageEndpoint(
        url="https://api.anthropic.com",
        path="/v1/organizations/usage_report/messages",
        query=lambda since: {
            **EVERY_HOUR,
            "starting_at": f"{since:%Y-%m-%dT%H:%M:%SZ}",
            "group_by[]": [*GROUPS, "workspace_id", "inference_geo", "speed", "context_window"],
        },
        headers=lambda key: {
            "x-api-key": key,
            "anthropic-version": "2023-06-01",
            "anthropic-beta": "fast-mode-2026-02-01",  # Needed to group by speed.
        },
    ),
    "openai": UsageEndpoint(
        url="https://api.openai.com",
        path="/v1/organization/usage/completions",
        query=lambda since: {
            **EVERY_HOUR,
            "start_time": int(since.timestamp()),
            "group_by[]": [*GROUPS, "project_id", "batch", "completion_window"],
        },
        headers=lambda key: {"Authorization": f"Bearer {key}"},
    ),
}


class BilledCacheWrites(msgspec.Struct):
    ephemeral_5m_input_tokens: BilledCount = None
    ephemeral_1h_input_tokens: BilledCount = None


class BilledGroup(msgspec.Struct):
    """One group's sums, in either provider's names. Any of them may be null."""

    api_key_id: BilledLabel = None
    model: BilledLabel = None
    service_tier: BilledLabel = None
    output_tokens: BilledCount = None
    # Anthropic's counts are disjoint.
    workspace_id: BilledLabel = None
    inference_geo: BilledLabel = None
    speed: BilledLabel = None
    context_window: BilledLabel = None
    server_tool_use: ServerToolUses | None = None
    uncached_input_tokens: BilledCount = None
    cache_read_input_tokens: BilledCount = None
    cache_creation: BilledCacheWrites | None = None
    # OpenAI's input includes the rest.
    project_id: BilledLabel = None
    batch: bool | None = None
    completion_window: BilledLabel = None
    num_model_requests: BilledCount = None
    input_tokens: BilledCount = None
    input_cached_tokens: BilledCount = None
    input_cache_write_tokens: BilledCount = None
    input_cache_write_30m_tokens: BilledCount = None
    input_cache_write_12h_tokens: BilledCount = None

    def count_tokens(self) -> TokenCounts:
        output = self.output_tokens or 0
        split = None
        if self.input_tokens is None:
            if self.cache_creation:
                split = WritesByLifetime(**msgspec.structs.asdict(self.cache_creation))
            return count_exclusive(
                self.uncached_input_tokens or 0,
                read=self.cache_read_input_tokens,
                written=None,
                output=output,
                split=split,
            )
        short, long = self.input_cache_write_30m_tokens, self.input_cache_write_12h_tokens
        if short or long:
            split = WritesByLifetime(
                ephemeral_30m_input_tokens=short, ephemeral_12h_input_tokens=long
            )
        return count_inclusive(
            self.input_tokens,
            read=self.input_cached_tokens,
            written=self.input_cache_write_tokens,
            output=output,
            split=split,
        )


class BilledHour(msgspec.Struct):
    results: list[BilledGroup] | None = None
    starting_at: str = ""
    start_time: float = 0

    @property
    def start(self) -> datetime:
        if not (seconds := parse_time(self.starting_at or self.start_time)):
            raise ValueError("a bucket has no start")
        return datetime.fromtimestamp(seconds, UTC)

    def list_buckets(self, organisation: Organisation) -> Iterator[Bucket]:
        for group in self.results or ():
            tier = "batch" if group.batch else group.service_tier
            speed = group.speed or group.completion_window
            searches = group.server_tool_use and group.server_tool_use.web_search_requests
            yield Bucket(
                organisation=organisation,
                start=self.start,
                end=self.start + timedelta(hours=1),
                provider=organisation.provider,
                key=group.api_key_id or "",
                workspace=group.workspace_id or group.project_id or "",
                model=group.model or "",
                tariff=make_tariff(tier, speed, group.inference_geo),
                requests=group.num_model_requests,
                min_input=read_min_input(group.context_window),
                media=f"web_searches={searches}" if searches else "",
                **msgspec.structs.asdict(group.count_tokens()),
            )


class BilledPage(msgspec.Struct):
    data: list[BilledHour]
    has_more: bool | None = None
    next_page: str | None = None
