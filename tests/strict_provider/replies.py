"""What the model says, and how a stream of it is framed."""

import json
import re
import secrets
from dataclasses import dataclass

from .prompts import find_current_turn, list_ids

TEXT = "Happy to help."
THOUGHT = "The user needs an answer."
OUTPUT_TOKENS = 12
_ARGUMENTS = {"integer": 1, "number": 1, "boolean": True, "array": [], "object": {}}


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: dict


def make_id(prefix):
    return f"{prefix}{secrets.token_hex(12)}"


def choose_tool_call(blocks, functions):
    """Call the first function if the user speaks of an order that no tool has looked up yet.

    `functions` maps the name of each function that the model may call to its JSON schema.
    """
    turn, later = find_current_turn(blocks)
    asked = any(re.search(r"\border\b", block.text, re.IGNORECASE) for block in turn)
    if not (functions and asked) or list_ids(later, "result"):
        return None
    name, schema = next(iter(functions.items()))
    properties = (schema or {}).get("properties") or {}
    arguments = {
        key: _ARGUMENTS.get(str(kind.get("type")).lower(), "A1")
        for key, kind in properties.items()
        if isinstance(kind, dict)
    }
    return ToolCall(make_id("call_"), name, arguments)


def encode_events(events):
    """Return server-sent events, named after their `type` where they have one."""
    return "".join(
        (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n"
        for event in events
    ).encode()
