"""A request of any API as a flat list of blocks, which the cache and the signatures work on."""

import json
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

_MARKER_KEYS = ("cache_control", "prompt_cache_breakpoint")


@dataclass(eq=False)
class Block:
    section: str  # "tools", "system" or "messages".
    role: str
    kind: str  # "text", "call", "result", "reasoning", or the API's own name for anything else.
    content: dict
    path: str
    id: str | None = None  # The id that pairs a tool call with its result.
    marker: str | None = None  # The lifetime of the cache marker on this block.
    ends_message: bool = False

    def __post_init__(self):
        self.content = remove_markers(self.content)

    @property
    def text(self):
        return self.content["text"] if self.kind == "text" else ""

    @cached_property
    def rendered(self):
        """The block as the cache sees it, padded to whole tokens of four characters."""
        text = f"{self.role[:1]}:{self.text or json.dumps(self.content, ensure_ascii=False)}"
        return text + "\0" * (-len(text) % 4)

    @property
    def tokens(self):
        return len(self.rendered) // 4


def remove_markers(content):
    """Drop markers and nulls, and sort the keys. Order inside schemas and arguments stays."""
    return {
        key: value
        for key, value in sorted(content.items())
        if key not in _MARKER_KEYS and value is not None
    }


def list_parts(content):
    """Return content as a list of parts, since a string stands for one text part."""
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def group_turns(blocks):
    """Return (role, blocks) for each turn, where consecutive messages of one role are one turn."""
    messages = (block for block in blocks if block.section == "messages")
    return [(role, list(turn)) for role, turn in groupby(messages, lambda block: block.role)]


def list_ids(blocks, kind):
    return [block.id for block in blocks if block.kind == kind]


def find_current_turn(blocks):
    """Return the latest user turn that holds no tool result, and all the blocks after it."""
    for role, turn in reversed(group_turns(blocks)):
        if role == "user" and not list_ids(turn, "result"):
            return turn, blocks[blocks.index(turn[-1]) + 1 :]
    return [], blocks


def remove_earlier_reasoning(blocks):
    current = set(find_current_turn(blocks)[1])
    return [block for block in blocks if block.kind != "reasoning" or block in current]
