"""The token counts of one model call, whatever reported them."""

from collections.abc import Sequence
from typing import Annotated, NamedTuple

import msgspec

MAX_COUNT = 2**31 - 1
MAX_TOTAL = 10**15
MAX_LABEL = 200

ShortText = Annotated[str, msgspec.Meta(max_length=MAX_LABEL)]


class SpanLink(msgspec.Struct, gc=False):
    """A span's place in its trace, which shows whether it repeats the usage of a span inside it."""

    trace: ShortText
    id: ShortText
    parent: ShortText = ""


class UsageEvent(msgspec.Struct, array_like=True, gc=False):
    """One call's usage, without prompt text. The four counts are disjoint; "" means unknown.

    Parsers guarantee that it can be stored: the input as a whole and the output are each at most
    `MAX_COUNT`, and a label is valid Unicode of at most `MAX_LABEL` characters without NUL.
    """

    model: str
    time: float
    """Unix seconds."""
    uncached: int = 0
    read: int = 0
    written: int = 0
    output: int = 0
    written_long: int = 0
    """The part of `written` that has a one-hour or twelve-hour lifetime."""
    reported: bool = True
    """Whether the provider gave cache fields at all."""
    id: str | None = None
    provider: str = ""
    tariff: str = ""
    """Price modifiers, such as "batch" or "fast us"."""
    extra: bool = False
    """A compaction or advisor pass, billed beside the main call but not a request of its own."""
    version: str = ""
    """A version id, or a version number when `prefix` is set."""
    prefix: str = ""
    environment: str = ""
    conversation: str = ""
    task: str = ""
    caller: str = ""
    key: str = ""
    cache_scope: str = ""
    variant: str = ""
    miss_reason: str = ""
    release: int | None = None
    success: bool | None = None
    tail_tokens: int = 0
    drift: bool = False
    media: str = ""
    """What has a price of its own, such as "input_audio=37 read_audio=284 web_searches=2"."""
    span: SpanLink | None = None
    """The span that reported the call, if one did."""


class UsageTotals(UsageEvent):
    """The sums of many calls, from `time` to `end`. They may be as large as `MAX_TOTAL`."""

    end: float = 0
    requests: int | None = None
    workspace: str = ""
    export: str = ""
    """An id that the rows of one load of a console's export share."""
    min_input: int = 0
    """The input that each of the calls had at least, if the provider says so."""
    only_record: bool = False
    """No event describes these calls, so the totals count in their place."""


class ParsedEvents(NamedTuple):
    """A feed's events, and why other lines were rejected. Lines are numbered from 1."""

    events: list[tuple[int, UsageEvent]]
    rejected: list[tuple[int, str]]
    links: Sequence[SpanLink] = ()
    """The spans that are not model calls. They may lie between two that report the same call."""
