"""How to ask Anthropic and OpenAI for hourly usage, and how to read their responses."""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import Annotated, Any, NamedTuple

import msgspec

from metrics.models import Bucket, Organisation
from prefixledger.providers.usage.counts import TokenCounts, count_exclusive, count_inclusive
from prefixledger.providers.usage.parsing import make_tariff
from prefixledger.providers.usage.schemas import WritesByLifetime
from prefixledger.providers.usage.times import parse_time

BilledCount = Annotated[int, msgspec.Meta(ge=0, le=2**53)] | None
BilledLabel = Annotated[str, msgspec.Meta(max_length=200, pattern=r"^[^\x00]*$")] | None
EVERY_HOUR = {"bucket_width": "1h", "limit": 168}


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
            "group_by[]": ["api_key_id", "workspace_id", "model", "service_tier", "inference_geo"],
        },
        headers=lambda key: {"x-api-key": key, "anthropic-version": "2023-06-01"},
    ),
    "openai": UsageEndpoint(
        url="https://api.openai.com",
        path="/v1/organization/usage/completions",
        query=lambda since: {
            **EVERY_HOUR,
            "start_time": int(since.timestamp()),
            "group_by[]": ["api_key_id", "project_id", "model", "service_tier", "batch"],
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
    uncached_input_tokens: BilledCount = None
    cache_read_input_tokens: BilledCount = None
    cache_creation: BilledCacheWrites | None = None
    # OpenAI's input includes the rest.
    project_id: BilledLabel = None
    batch: bool | None = None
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
            yield Bucket(
                organisation=organisation,
                start=self.start,
                key=group.api_key_id or "",
                workspace=group.workspace_id or group.project_id or "",
                model=group.model or "",
                tariff=make_tariff(tier, None, group.inference_geo),
                **msgspec.structs.asdict(group.count_tokens()),
            )


class BilledPage(msgspec.Struct):
    data: list[BilledHour]
    has_more: bool | None = None
    next_page: str | None = None
