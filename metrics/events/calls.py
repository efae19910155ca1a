"""One model call as a plain struct, which is much cheaper than a model instance."""

from collections.abc import Collection, Mapping

import msgspec
from xxhash import xxh3_64_intdigest

from metrics.periods import QUARTER

UNATTRIBUTED = 0
MERGED = -1
SUPERSEDED = -2
"""In place of a prefix: a span that turned out to repeat the usage of spans inside it."""
SIZE_CLASS_TOKENS, MAX_SIZE_CLASS = 512, 16
"""Calls are classed by their input, so that a short one never stands in for a long one."""
BATCH_WORD = "batch_requests="
"""A finished batch is stored as an extra pass whose `media` ends with this and its requests."""

Periods = Mapping[int, Collection[int]]
"""Quarter-hours, by the id of their prefix."""


def digest_text(text: str) -> int:
    """Return a digest that fits a signed 64-bit column."""
    return xxh3_64_intdigest(text.encode()) - 2**63


class Call(msgspec.Struct, array_like=True, gc=False):
    """An `Event` joined with its `Labels`. Those models document the fields.

    A queued batch stores its calls as arrays in this order, so add new fields at the end.
    """

    time: float
    input: int
    read: int = 0
    written: int = 0
    written_long: int = 0
    output: int = 0
    tail: int = 0
    prefix_id: int = UNATTRIBUTED
    version_id: int = 0
    release_id: int = 0
    conversation: int | None = None
    task: int | None = None
    variant: int | None = None
    cache_scope: int | None = None
    reported: bool = True
    extra: bool = False
    drift: bool = False
    success: bool | None = None
    media: str = ""
    # Its labels
    model: str = ""
    provider: str = ""
    tariff: str = ""
    environment: str = ""
    caller: str = ""
    key: str = ""
    miss_reason: str = ""
    digest: int = 0
    # These affect no figure, and are loaded only to merge duplicates.
    named_prefix_id: int = UNATTRIBUTED
    conflict: bool = False
    caller_given: bool = True

    @property
    def quarter(self) -> int:
        return int(self.time // QUARTER)

    @property
    def batch_requests(self) -> int:
        """The requests of a finished batch, or 0 for anything else."""
        return int(self.media.partition(BATCH_WORD)[2] or 0)

    @property
    def is_pass(self) -> bool:
        """Whether it was billed beside another call, and so is no record of its own."""
        return self.extra and not self.batch_requests

    def is_cacheable(self, minimum: int) -> bool:
        """Return False if the call's size class is below a model's minimum for caching."""
        return self.input // SIZE_CLASS_TOKENS >= min(minimum // SIZE_CLASS_TOKENS, MAX_SIZE_CLASS)

    @property
    def identity(self) -> tuple[int, int, int]:
        return self.digest, self.input, self.named_prefix_id
