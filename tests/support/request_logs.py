"""Simulated request logs with known faults. They share no code with the product."""

import json
import random
import string
import uuid
import zlib
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import cache

MODELS = {
    "anthropic": "claude-sonnet-4-6",
    "openai-chat": "gpt-5.4",
    "openai-responses": "gpt-5.4",
    "gemini": "gemini-2.5-flash",
    "bedrock-converse": "us.anthropic.claude-sonnet-4-6",
}
START = datetime(2026, 12, 21, 9, tzinfo=UTC)


def words(rng, count):
    return " ".join(
        "".join(rng.choices(string.ascii_lowercase, k=rng.randint(3, 8))) for _ in range(count)
    )


@cache
def prose(seed, lines=120):
    rng = random.Random(seed)
    return "".join(f"{words(rng, 12).capitalize()}.\n" for _ in range(lines))


def some_tools(seed, count=6):
    rng = random.Random(seed)
    properties = {"query": {"type": "string"}, "limit": {"type": "integer"}, "exact": {}}
    return [
        {
            "name": words(rng, 2).replace(" ", "_"),
            "description": words(rng, 30),
            "inputSchema": {"type": "object", "properties": properties},
        }
        for _ in range(count)
    ]


@dataclass
class Draft:
    """One call before it takes an API's shape. A turn is (kind, text): user, call, result, ..."""

    system: str
    tools: list
    turns: list
    time: datetime
    conversation: int
    settings: dict = field(default_factory=dict)
    tail: str = ""


def drafts(system, tools=(), *, seed=0, conversations=6, turns=4, opening=()):
    """Interleaved conversations that only ever append."""
    rng = random.Random(seed)
    histories = [[*opening, ("user", f"{words(rng, 9)}?")] for _ in range(conversations)]
    order = [number for number in range(conversations) for _ in range(turns)]
    rng.shuffle(order)
    for tick, number in enumerate(order):
        history = histories[number]
        time = START + timedelta(seconds=7 * tick + rng.random())
        yield Draft(system, list(tools), list(history), time, number)
        if len(history) % 4 == 1:
            history += [("call", words(rng, 2)), ("result", f"rows: {words(rng, 150)}")]
        else:
            history += [("assistant", words(rng, 40)), ("user", f"{words(rng, 9)}?")]


def insert_line(draft, line, at=2):
    lines = draft.system.split("\n")
    draft.system = "\n".join([*lines[:at], line, *lines[at:]])


def shuffle_keys(draft, rng):
    def shuffled(tool):
        properties = list(tool["inputSchema"].get("properties", {}).items())
        properties = dict(rng.sample(properties, len(properties)))
        return tool | {"inputSchema": tool["inputSchema"] | {"properties": properties}}

    draft.tools = [shuffled(tool) for tool in draft.tools]


def shorten_old_results(draft, rng):
    *old, last = draft.turns
    draft.turns = [(k, f"{text[:40]} [cut]" if k == "result" else text) for k, text in old] + [last]


def vary_format(draft, rng):
    shape = {"type": "json_schema", "schema": {"title": words(rng, 1)}}
    draft.settings = {"response_format": shape}


# By the kind that an audit should name.
FAULTS = {
    "timestamp": lambda d, rng: insert_line(d, f"Current time: {d.time.isoformat()}"),
    "id": lambda d, rng: insert_line(d, f"Session: {uuid.UUID(int=rng.getrandbits(128))}"),
    "path": lambda d, rng: insert_line(
        d, f"Folder: /srv/{words(random.Random(d.conversation), 1)}/app"
    ),
    "text": lambda d, rng: insert_line(d, f"Mood: {words(rng, rng.randint(1, 4))}"),
    "tool_order": lambda d, rng: rng.shuffle(d.tools),
    "key_order": shuffle_keys,
    "setting": vary_format,
    "history_edit": shorten_old_results,
}


def planted(calls, fault, seed=0):
    rng = random.Random(seed)
    for draft in calls:
        fault(draft, rng)
        yield draft


def as_log(calls, api="anthropic"):
    ordered = sorted(calls, key=lambda draft: draft.time)
    return "".join(line_of(draft, api) for draft in ordered).encode()


def line_of(draft, api):
    record = {"time": draft.time.isoformat(), "model": MODELS[api], "request": body_of(draft, api)}
    return json.dumps(record) + "\n"


def body_of(draft, api):
    tools = [(tool["name"], tool["description"], tool["inputSchema"]) for tool in draft.tools]
    turns = [*draft.turns, *([("user", draft.tail)] if draft.tail else [])]
    body = _BODIES[api](draft.system, tools, turns, len(draft.turns) - 1)
    return body | draft.settings


def _anthropic(system, tools, turns, marked):
    marker = {"cache_control": {"type": "ephemeral"}}
    messages = []
    for n, (kind, text) in enumerate(turns):
        part = {
            "call": {
                "type": "tool_use",
                "id": _id(turns, n),
                "name": "find",
                "input": {"query": text},
            },
            "result": {"type": "tool_result", "tool_use_id": _id(turns, n - 1), "content": text},
        }.get(kind, {"type": "text", "text": text})
        messages.append({"role": _role(kind), "content": [part | marker if n == marked else part]})
    return {
        "model": MODELS["anthropic"],
        "tools": [{"name": n, "description": d, "input_schema": s} for n, d, s in tools],
        "system": [{"type": "text", "text": system, **marker}],
        "messages": messages,
    }


def _chat(system, tools, turns, marked):
    messages = [{"role": "system", "content": system}]
    for n, (kind, text) in enumerate(turns):
        function = {"name": "find", "arguments": json.dumps({"query": text})}
        call = {"id": _id(turns, n), "type": "function", "function": function}
        messages.append(
            {
                "call": {"role": "assistant", "content": None, "tool_calls": [call]},
                "result": {"role": "tool", "tool_call_id": _id(turns, n - 1), "content": text},
            }.get(kind, {"role": kind, "content": text})
        )
    functions = [{"name": n, "description": d, "parameters": s} for n, d, s in tools]
    tools = [{"type": "function", "function": function} for function in functions]
    return {"model": MODELS["openai-chat"], "tools": tools, "messages": messages}


def _responses(system, tools, turns, marked):
    items = [
        {
            "call": {
                "type": "function_call",
                "call_id": _id(turns, n),
                "arguments": json.dumps(text),
            },
            "result": {
                "type": "function_call_output",
                "call_id": _id(turns, n - 1),
                "output": text,
            },
        }.get(kind, {"role": kind, "content": text})
        for n, (kind, text) in enumerate(turns)
    ]
    tools = [
        {"type": "function", "name": n, "description": d, "parameters": s} for n, d, s in tools
    ]
    return {
        "model": MODELS["openai-responses"],
        "tools": tools,
        "instructions": system,
        "input": items,
    }


def _gemini(system, tools, turns, marked):
    contents = []
    for kind, text in turns:
        part = {
            "call": {"functionCall": {"name": "find", "args": {"query": text}}},
            "result": {"functionResponse": {"name": "find", "response": {"output": text}}},
        }.get(kind, {"text": text})
        contents.append({"role": _role(kind).replace("assistant", "model"), "parts": [part]})
    functions = [{"name": n, "description": d, "parameters": s} for n, d, s in tools]
    return {
        "tools": [{"functionDeclarations": functions}],
        "systemInstruction": {"parts": [{"text": system}]},
        "contents": contents,
    }


def _bedrock(system, tools, turns, marked):
    marker = {"cachePoint": {"type": "default"}}
    messages = []
    for n, (kind, text) in enumerate(turns):
        part = {
            "call": {
                "toolUse": {"toolUseId": _id(turns, n), "name": "find", "input": {"query": text}}
            },
            "result": {"toolResult": {"toolUseId": _id(turns, n - 1), "content": [{"text": text}]}},
        }.get(kind, {"text": text})
        messages.append({"role": _role(kind), "content": [part, marker] if n == marked else [part]})
    specs = [{"name": n, "description": d, "inputSchema": {"json": s}} for n, d, s in tools]
    return {
        "toolConfig": {"tools": [{"toolSpec": spec} for spec in specs]},
        "system": [{"text": system}, marker],
        "messages": messages,
    }


def _id(turns, n):
    return f"call_{zlib.crc32(turns[n][1].encode())}"


def _role(kind):
    return "assistant" if kind in ("assistant", "call") else "user"


_BODIES = dict(zip(MODELS, (_anthropic, _chat, _responses, _gemini, _bedrock), strict=True))
