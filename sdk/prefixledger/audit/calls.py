"""Reads the calls in a request log."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import chain
from typing import Any

import msgspec

from prefixledger.cache.prompt import Prompt
from prefixledger.documents.blocks import Block
from prefixledger.documents.document import MESSAGE_KEYS, SYSTEM_KEYS
from prefixledger.documents.tools import JsonObject
from prefixledger.errors import BadInput
from prefixledger.providers import request_bodies
from prefixledger.providers.usage import TokenCounts, count_response, json_records
from prefixledger.providers.usage.streams import USAGE_KEYS
from prefixledger.providers.usage.times import parse_time
from prefixledger.providers.usage.unpacking import ByteSource, decode_stream, unpack_stream

_SHOWN_SKIPS = 10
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
    response: Any

    @property
    def counts(self) -> TokenCounts | None:
        try:
            return count_response(self.response) if self.response else None
        except BadInput:
            return None

    @property
    def memory_size(self) -> int:
        """The approximate number of bytes that this call takes in memory."""
        texts = (block.text for block in self.prompt.blocks)
        return sum(map(str.__sizeof__, texts)) + 250 * len(self.keys) + 2000


@dataclass
class SkippedLines:
    """How many lines held no request, with the reasons for the first few."""

    count: int = 0
    examples: list[tuple[int, str]] = field(default_factory=list)


def read_calls(
    log: ByteSource, skipped: SkippedLines, model: str | None = None
) -> Iterator[LoggedCall]:
    """Yield each call, and count bad lines in `skipped`. `model` is the default model."""
    text = decode_stream(unpack_stream(log))
    for line, record in json_records.split_records(json_records.read_chunk(text), text):
        try:
            yield _read_call(line, _decode_record(record), model)
        except (ValueError, RecursionError, msgspec.DecodeError) as error:
            skipped.count += 1
            if len(skipped.examples) < _SHOWN_SKIPS:
                skipped.examples.append((line, str(error)))


def _decode_record(text: str) -> Any:
    json_records.check_values(text)
    return msgspec.json.decode(text)


def _read_call(line: int, record: Any, model: str | None) -> LoggedCall:
    body = _read_request(record)
    wrapper = record if "request" in record or "body" in record else {}
    response = wrapper["response"] if isinstance(wrapper.get("response"), dict) else {}
    named = (wrapper.get("model"), response.get("model"), response.get("modelVersion"), model)
    fallback = {"model": next((name for name in named if isinstance(name, str)), "")}
    model = request_bodies.read_model(body) or request_bodies.read_model(fallback)
    tools = msgspec.json.encode(request_bodies.read_tool_entries(body))
    read_tools = _read_tools if len(tools) > _LARGEST_CACHED_TOOLS else _read_cached_tools
    marked = chain(read_tools(tools), request_bodies.read_text_blocks(body))
    prompt = Prompt.from_blocks(body, marked, model)
    blocks = prompt.blocks
    return LoggedCall(
        line=line,
        time=_read_time(wrapper.get("time", wrapper.get("timestamp"))),
        prompt=prompt,
        head=len(blocks) - [block.part for block in blocks].count("messages"),
        keys=[hash((block.role, block.text)) for block in blocks],
        sizes=list(map(_measure_block, blocks)),
        tools=tools,
        response=_pick_usage(wrapper) or _pick_usage(response),
    )


def find_turn_ends(call: LoggedCall) -> list[int]:
    """Return where each earlier call of the conversation ended, which is before each reply."""
    blocks = call.prompt.blocks
    later = range(call.head + 1, len(blocks))
    return [at for at in later if blocks[at].role == "assistant" != blocks[at - 1].role]


def _measure_block(block: Block) -> int:
    return min(len(block.text), _MEDIA_SIZE) if block.kind == "image" else len(block.text)


def _read_request(record: Any) -> JsonObject:
    body = record.get("request", record.get("body", record)) if isinstance(record, dict) else None
    body = _decode_record(body) if isinstance(body, str) else body or {}
    body = request_bodies.unwrap_body(body)
    if body.keys().isdisjoint((*MESSAGE_KEYS, *SYSTEM_KEYS)):
        raise BadInput("holds no request body: it has no messages, input or contents")
    return body


def _read_tools(tools: bytes) -> list[request_bodies.MarkedBlock]:
    return list(request_bodies.read_tool_blocks(msgspec.json.decode(tools)))


_read_cached_tools = lru_cache(maxsize=32)(_read_tools)  # Most calls repeat a recent call's tools.


def _read_time(given: Any) -> float | None:
    try:
        return parse_time(given) if isinstance(given, (str, int, float)) else None
    except BadInput:
        return None


def _pick_usage(record: JsonObject) -> JsonObject:
    return {key: record[key] for key in USAGE_KEYS if key in record}
