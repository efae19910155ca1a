"""One model call, in the form that the audit compares. It may come from a log or from an agent."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import chain

import msgspec
from msgspec import structs

from prefixledger.cache.prompt import Prompt
from prefixledger.documents.blocks import Block
from prefixledger.documents.tools import JsonObject
from prefixledger.providers import request_bodies
from prefixledger.providers.usage import TokenCounts

_LARGEST_CACHED_TOOLS = 2**20
_MEDIA_SIZE = 6000  # An image costs about as much as this many characters, whatever its bytes.


class LoggedCall(msgspec.Struct, gc=False):
    line: int
    time: float | None
    prompt: Prompt
    head: int  # How many of its blocks are tools and system text.
    keys: list[int]  # A hash of each block.
    sizes: list[int]  # The length of each block, in characters.
    tools: bytes  # The tool definitions as they were sent, in JSON.
    counts: TokenCounts | None
    passes: Sequence[TokenCounts]  # What was billed beside it, such as a compaction.
    verbatim: bool  # False in a trace, which may leave out markers and cut text unannounced.
    memory_size: int  # The approximate number of bytes that it takes in memory.

    @property
    def cache_counts(self) -> TokenCounts | None:
        """The counts, if they say what the cache did."""
        return self.counts if self.counts and self.counts.reported else None


def make_call(
    body: JsonObject,
    model: str,
    *,
    line: int,
    time: float | None = None,
    counts: TokenCounts | None = None,
    passes: Sequence[TokenCounts] = (),
    verbatim: bool = True,
) -> LoggedCall:
    tools = msgspec.json.encode(request_bodies.read_tool_entries(body))
    read_tools = _read_tools if len(tools) > _LARGEST_CACHED_TOOLS else _read_cached_tools
    marked = chain(read_tools(tools), request_bodies.read_text_blocks(body))
    # Empty text is a block only while it has a marker, so it would look like an edit later.
    nonempty = [(block if block and block.text else None, marker) for block, marker in marked]
    prompt = Prompt.from_blocks(body, nonempty, model)
    blocks = prompt.blocks
    head = len(blocks) - [block.part for block in blocks].count("messages")
    if not prompt.markers and _has_unseen_markers(prompt, counts, verbatim):
        lifetime = "long" if counts and counts.written_long else "short"
        ends = {end - 1: lifetime for end in (head, len(blocks)) if end}
        prompt = structs.replace(prompt, markers=ends)
    text_bytes = sum(map(str.__sizeof__, [block.text for block in blocks]))
    return LoggedCall(
        line=line,
        time=time,
        prompt=prompt,
        head=head,
        keys=[hash((block.role, block.text)) for block in blocks],
        sizes=list(map(_measure_block, blocks)),
        tools=tools,
        counts=counts,
        passes=passes,
        verbatim=verbatim,
        memory_size=text_bytes + 250 * len(blocks) + 2000,
    )


def count_input(counts: TokenCounts) -> int:
    return counts.uncached + counts.read + counts.written


def find_turn_ends(call: LoggedCall) -> list[int]:
    """Return where each earlier call of the conversation ended, which is before each reply."""
    blocks = call.prompt.blocks
    later = range(call.head + 1, len(blocks))
    return [at for at in later if blocks[at].role == "assistant" != blocks[at - 1].role]


def _has_unseen_markers(prompt: Prompt, counts: TokenCounts | None, verbatim: bool) -> bool:
    """A span leaves markers out, and a gateway may add its own after the request is recorded."""
    if not prompt.rule.needs_marker or prompt.automatic or prompt.rule.automatic:
        return False
    if counts and counts.reported:
        return bool(counts.read or counts.written)
    return not verbatim


def _measure_block(block: Block) -> int:
    return min(len(block.text), _MEDIA_SIZE) if block.kind == "image" else len(block.text)


def _read_tools(tools: bytes) -> list[request_bodies.MarkedBlock]:
    return list(request_bodies.read_tool_blocks(msgspec.json.decode(tools)))


_read_cached_tools = lru_cache(maxsize=32)(_read_tools)  # Most calls repeat a recent call's tools.
