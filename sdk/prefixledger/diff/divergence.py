"""The first place where two prompts differ, and what kind of difference it is."""

import json
import re
from collections.abc import Sequence
from unicodedata import normalize

from msgspec import Struct

from prefixledger.cache.prompt import Prompt
from prefixledger.documents.blocks import PARTS, Block, Location

_ZERO_WIDTH = re.compile("[\u00ad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufe0f\ufeff]")
_ESCAPED_SPACE = re.compile(r"\\[nrt]")


class Divergence(Struct, frozen=True):
    """A first difference. The blocks before `position` match, then `offset` more characters."""

    position: int
    offset: int
    kind: str
    prompt: Prompt  # The side that has the block. That is the new side, unless it was removed.
    setting: Location | None = None

    @property
    def location(self) -> Location:
        return self.setting or self.prompt.locate(self.position, self.offset)


def find_mismatch(before: Prompt, after: Prompt) -> Divergence | None:
    """Find the first difference in content, ignoring markers, settings and the tail."""
    for position, (old, new) in enumerate(zip(before.blocks, after.blocks, strict=False)):
        if old is not new and old.key != new.key:
            return _compare_blocks(before, after, position)
    position = min(len(before.blocks), len(after.blocks))
    if position < len(before.blocks):
        return Divergence(position, 0, _classify_whole(before.blocks[position], "removed"), before)
    if position < len(after.blocks):
        return Divergence(position, 0, _classify_whole(after.blocks[position], "appended"), after)
    return None


def find_divergence(before: Prompt, after: Prompt) -> Divergence | None:
    """Find where the cache stops matching, because of the content, the model or a setting."""
    if before.model != after.model:
        return Divergence(0, 0, "setting", after, Location("params", 0, "model", path="$.model"))
    found = [find_mismatch(before, after)]
    if before.settings or after.settings:
        found.insert(0, _find_setting_divergence(before, after))
    return min(filter(None, found), key=lambda divergence: divergence.position, default=None)


def count_common(a: Sequence[object], b: Sequence[object]) -> int:
    """Count the characters or items that both start with. Bisecting is faster than a loop."""
    low, high = 0, min(len(a), len(b))
    while low < high:
        middle = (low + high + 1) // 2
        if a[low:middle] == b[low:middle]:
            low = middle
        else:
            high = middle - 1
    return low


def count_common_end(a: str, b: str) -> int:
    return count_common(a[::-1], b[::-1])


def classify_change(old: Block, new: Block) -> str:
    """Name the change to one block. A change that nobody can see gets a name of its own."""
    a, b = old.text, new.text
    if a == b:
        return "role" if old.role != new.role else "variable"
    if old.is_json and new.is_json:
        if len(a) == len(b) and _sort_keys(a) == _sort_keys(b):
            return "key_order"
        a, b = _ESCAPED_SPACE.sub(" ", a), _ESCAPED_SPACE.sub(" ", b)
    if unseen := _classify_invisible(a, b):
        return unseen
    if new.part in ("tools", "params"):
        return "tool" if new.part == "tools" else "setting"
    return "appended" if b.startswith(a) else "text"


def _classify_invisible(a: str, b: str) -> str | None:
    # Compare only what differs, with a margin that keeps an accent together with its letter.
    start = max(count_common(a, b) - 8, 0)
    end = max(count_common_end(a[start:], b[start:]) - 8, 0)
    a, b = a[start : len(a) - end], b[start : len(b) - end]
    x, y = "".join(a[:40].split()), "".join(b[:40].split())
    if (x + y).isascii() and not (x.startswith(y) or y.startswith(x)):
        return None  # The usual case: the first visible characters already differ.
    a, b = "".join(a.split()), "".join(b.split())
    if a == b:
        return "whitespace"
    a, b = _ZERO_WIDTH.sub("", a), _ZERO_WIDTH.sub("", b)
    if a == b:
        return "invisible"
    return "unicode_form" if normalize("NFC", a) == normalize("NFC", b) else None


def _sort_keys(text: str) -> str:
    return json.dumps(json.loads(text), sort_keys=True)


def _classify_whole(block: Block, kind: str) -> str:
    return "tool" if block.part == "tools" else kind


def _compare_blocks(before: Prompt, after: Prompt, position: int) -> Divergence:
    old, new = before.blocks[position], after.blocks[position]
    if PARTS.index(old.part) < PARTS.index(new.part):
        return Divergence(position, 0, _classify_whole(old, "removed"), before)
    if old.part != new.part:
        return Divergence(position, 0, _classify_whole(new, "added"), after)
    if old.part == "tools" and old.name != new.name:
        moved = old.name in _list_tool_names(after) and new.name in _list_tool_names(before)
        return Divergence(position, 0, "tool_order" if moved else "tool", after)
    if old.role != new.role:
        return Divergence(position, 0, "role" if old.text == new.text else "text", after)
    # Declaring a variable turns the same characters from text into a slot.
    redeclared = {slot.start for slot in old.slots} ^ {slot.start for slot in new.slots}
    same = count_common(old.text, new.text)
    if old.text == new.text and not redeclared:
        same = new.slots[0].start if new.slots else 0
    return Divergence(position, min([same, *redeclared]), classify_change(old, new), after)


def _list_tool_names(prompt: Prompt) -> set[str]:
    return {block.name for block in prompt.blocks if block.part == "tools"}


def _find_setting_divergence(before: Prompt, after: Prompt) -> Divergence | None:
    old, new = before.voiding_settings(), after.voiding_settings()
    changed = [
        (name, part) for name, (part, _) in (old | new).items() if old.get(name) != new.get(name)
    ]
    if not changed:
        return None
    name, part = min(changed, key=lambda change: PARTS.index(change[1]))
    kept = [block for block in after.blocks if PARTS.index(block.part) < PARTS.index(part)]
    key = name.partition(".")[0]
    index = list(after.settings if key in after.settings else before.settings).index(key)
    token = sum(block.tokens for block in kept)
    location = Location("params", index, key, token=token, path=f"$.{name}")
    return Divergence(len(kept), 0, "setting", after, location)
