"""Simulated prompts and traffic, the same on every run."""

import itertools
import json
import random
import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import msgspec
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

MODELS = ("claude-sonnet-4-6", "claude-haiku-4-5")
WORDS = "order refund parcel invoice customer check before reply never the a of and with policy"
Event = dict[str, Any]


def prose(seed: str, words: int) -> str:
    return " ".join(random.Random(seed).choices(WORDS.split(), k=words))


def document(prefix: str, revision: int) -> dict[str, Any]:
    """32 KB, with 20 tools."""
    schema = {"type": "object", "properties": {"query": {"type": "string"}}}
    tools = [
        {"name": f"tool_{n}", "description": prose(f"{prefix}{n}", 70), "input_schema": schema}
        for n in range(20)
    ]
    room = 32 * 1024 - len(json.dumps(tools))
    text = f"{prose(prefix, 5000)[: room - 30]}\nRevision {revision}."
    return {"model": MODELS[0], "tools": tools, "system": [{"name": "rules", "text": text}]}


def events(
    name: str, timelines: Sequence[Sequence[str]], count: int, start: float, end: float
) -> Iterator[Event]:
    """In time order, in conversations of five. Each timeline's versions serve in turn."""
    chance = random.Random(name)
    for number in range(count):
        if number % 5 == 0:
            timeline = chance.choice(timelines)
            version = timeline[number * len(timeline) // count]
            model = chance.choice(MODELS)
        prefix = 6000 + number % 5 * 300
        read = prefix if chance.random() < 0.95 else 0
        yield {
            "id": f"msg_{name}_{number:012}",
            "time": start + (end - start) * number / count,
            "version": version,
            "environment": "production",
            "provider": "anthropic",
            "model": model,
            "conversation": f"{name}-{number // 5}",
            "task": f"{name}-task-{number // 5}",
            "success": True if number % 5 == 4 else None,
            "caller": f"bot-for-{timeline[0][:4]}",
            "usage": {
                "input_tokens": chance.randint(20, 400),
                "cache_read_input_tokens": read,
                "cache_creation_input_tokens": prefix + 300 - read,
                "output_tokens": chance.randint(20, 400),
            },
        }


def spread(calls: Iterable[Event], field: str, names: int = 2000) -> Iterator[Event]:
    """Give each conversation one of many callers or models."""
    for call in calls:
        number = zlib.crc32(call["conversation"].encode()) % names
        yield call | {field: f"{field}-{number}"}


def interleave(calls: Iterable[Event], open_at_once: int = 2000) -> Iterator[Event]:
    """Let conversations overlap, so that a conversation's calls arrive in different batches."""
    calls = iter(calls)
    while group := list(itertools.islice(calls, 5 * open_at_once)):
        turns = [call for turn in range(5) for call in group[turn::5]]
        yield from (call | {"time": slot["time"]} for call, slot in zip(turns, group, strict=True))


def mixed(
    name: str, timelines: Sequence[Sequence[str]], count: int, start: float, end: float
) -> list[Event]:
    """Half the calls go to the first prefix, from 200 callers in all. They arrive out of order:
    most up to a minute late, and one in twenty up to an hour late.
    """
    hot = [timelines[0]] * (len(timelines) - 1)
    calls = spread(
        interleave(events(name, [*hot, *timelines[1:]], count, start, end), 50), "caller", 200
    )
    chance = random.Random(name)
    return sorted(
        calls, key=lambda c: c["time"] + chance.uniform(0, 3600 if chance.random() < 0.05 else 60)
    )


def json_lines(batch: Sequence[Event]) -> bytes:
    return msgspec.json.Encoder().encode_lines(batch)


def spans(batch: Sequence[Event]) -> bytes:
    """The same calls as an OTLP export, in the GenAI conventions."""
    export = ExportTraceServiceRequest()
    scope = export.resource_spans.add().scope_spans.add()
    for event in batch:
        chance, at = random.Random(event["id"]), int(event["time"] * 1e9)
        span = scope.spans.add(name="chat", start_time_unix_nano=at, end_time_unix_nano=at + 10**9)
        span.trace_id, span.span_id = chance.randbytes(16), chance.randbytes(8)
        for key, value in _attributes(event).items():
            kind = "int_value" if isinstance(value, int) else "string_value"
            span.attributes.add(key=f"gen_ai.{key}", value={kind: value})
    return export.SerializeToString()


def _attributes(event: Event) -> dict[str, str | int]:
    fresh, read, written, output = event["usage"].values()
    return {
        "operation.name": "chat",
        "provider.name": "anthropic",
        "request.model": event["model"],
        "response.id": event["id"],
        "prompt.version": event["version"],
        "conversation.id": event["conversation"],
        "usage.input_tokens": fresh + read + written,
        "usage.cache_read.input_tokens": read,
        "usage.cache_creation.input_tokens": written,
        "usage.output_tokens": output,
    }
