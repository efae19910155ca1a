"""One request on its way through the server, and the record that it leaves."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from .caching import Cache
from .models import Model


@dataclass
class Call:
    """The counts are None if the request was refused."""

    api: str
    model: str  # The name in the request, which may be an alias.
    body: dict = field(repr=False)
    status: int = 200
    refusal: str | None = None
    input_tokens: int | None = None  # The whole prompt, including what was read and written.
    read_tokens: int | None = None
    written_tokens: int | None = None
    reasoning_kept: int | None = None  # Reasoning that was sent back and found valid.
    reasoning_dropped: int | None = None  # Reasoning that was sent back and silently discarded.


@dataclass
class Exchange:
    call: Call
    name: str  # The name of the model, with any alias resolved.
    model: Model
    headers: Mapping
    cache: Cache
    stored: dict  # What the Responses API keeps by id.

    @property
    def body(self):
        return self.call.body

    def record(self, usage, kept=0, dropped=0):
        call = self.call
        call.input_tokens, call.read_tokens = usage.total, usage.read
        call.written_tokens = usage.written
        call.reasoning_kept, call.reasoning_dropped = kept, dropped
