"""The calls in a log."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import chain
from typing import Any

import msgspec

from prefixledger import bodies
from prefixledger.blocks import Block
from prefixledger.errors import BadInput
from prefixledger.prompt import Prompt
from prefixledger.tools import Json
from prefixledger.usage import Counts, counts_of, jsontext
from prefixledger.usage.times import unix_time
from prefixledger.usage.unpacking import Readable, text_of, unpacked

_SHOWN_SKIPS = 10
_MEDIA_SIZE = 6000  # An image costs about as much as this many characters, whatever its bytes.


class Call(msgspec.Struct, gc=False):
    line: int
    time: float | None
    prompt: Prompt
    head: int  # How many of its blocks are tools and system text.
    keys: list[int]  # A hash of each block.
    sizes: list[int]  # Of each block, in characters.
    tools: bytes  # As they were sent, in JSON.
    response: Any

    @property
    def counts(self) -> Counts | None:
        try:
            return counts_of(self.response) if self.response else None
        except BadInput:
            return None

    @property
    def weight(self) -> int:
        """Roughly the bytes of memory that its text takes."""
        texts = (block.text for block in self.prompt.blocks)
        return sum(map(str.__sizeof__, texts)) + 250 * len(self.keys) + 2000


@dataclass
class Skipped:
    """The lines that hold no request, and why for the first few."""

    count: int = 0
    examples: list[tuple[int, str]] = field(default_factory=list)


def read_calls(log: Readable, skipped: Skipped, model: str | None = None) -> Iterator[Call]:
    """`model` is for the calls that name none."""
    text = text_of(unpacked(log))
    for line, record in jsontext.split(jsontext.head_of(text), text):
        try:
            yield _call(line, msgspec.json.decode(record), model)
        except (ValueError, RecursionError, msgspec.DecodeError) as error:
            skipped.count += 1
            if len(skipped.examples) < _SHOWN_SKIPS:
                skipped.examples.append((line, str(error)))


def _call(line: int, record: Any, model: str | None) -> Call:
    body = _request(record)
    wrapper = record if "request" in record or "body" in record else {}
    response = wrapper["response"] if isinstance(wrapper.get("response"), dict) else {}
    named = (wrapper.get("model"), response.get("model"), response.get("modelVersion"), model)
    model = bodies.model_of(body) or next((name for name in named if isinstance(name, str)), "")
    tools = msgspec.json.encode(bodies.tool_entries(body))
    marked = chain(_tool_blocks(tools), bodies.read_text_blocks(body))
    prompt = Prompt.from_blocks(body, marked, model)
    blocks = prompt.blocks
    return Call(
        line=line,
        time=_time(wrapper.get("time", wrapper.get("timestamp"))),
        prompt=prompt,
        head=len(blocks) - [block.part for block in blocks].count("messages"),
        keys=[hash((block.role, block.text)) for block in blocks],
        sizes=list(map(_size, blocks)),
        tools=tools,
        response=_usage(wrapper) or _usage(response),
    )


def turn_ends(call: Call) -> list[int]:
    """Where each earlier call of its conversation ended: ahead of each answer of the model."""
    blocks = call.prompt.blocks
    later = range(call.head + 1, len(blocks))
    return [at for at in later if blocks[at].role == "assistant" != blocks[at - 1].role]


def _size(block: Block) -> int:
    return min(len(block.text), _MEDIA_SIZE) if block.kind == "image" else len(block.text)


def _request(record: Any) -> Json:
    body = record.get("request", record.get("body", record)) if isinstance(record, dict) else None
    body = bodies.unwrap(msgspec.json.decode(body) if isinstance(body, str) else body or {})
    if body.keys().isdisjoint((*bodies.MESSAGE_KEYS, *bodies.SYSTEM_KEYS)):
        raise BadInput("holds no request body: it has no messages, input or contents")
    return body


@lru_cache(maxsize=32)  # Most calls send the same tools as a recent one.
def _tool_blocks(tools: bytes) -> list[bodies.Marked]:
    return list(bodies.read_tool_blocks(msgspec.json.decode(tools)))


def _time(given: Any) -> float | None:
    try:
        return unix_time(given) if isinstance(given, (str, int, float)) else None
    except BadInput:
        return None


def _usage(record: Json) -> Json:
    return {
        key: record[key] for key in ("usage", "usageMetadata", "usage_metadata") if key in record
    }
