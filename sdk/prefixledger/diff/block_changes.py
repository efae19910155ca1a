"""Every block that differs between two documents or requests."""

from collections.abc import Hashable, Iterator, Mapping
from itertools import zip_longest
from typing import Any

import msgspec

from prefixledger.cache.prompt import Prompt
from prefixledger.diff import lines
from prefixledger.diff.alignment import find_differences
from prefixledger.diff.divergence import classify_change
from prefixledger.documents.blocks import PARTS, Block, list_blocks, make_tail
from prefixledger.documents.document import Document
from prefixledger.documents.json_values import dump_compact
from prefixledger.documents.tools import Tool

SUMMARIES = {
    "text": "the text changed",
    "appended": "text was added at the end",
    "added": "added",
    "removed": "removed",
    "renamed": "only the name changed, and no provider receives that",
    "moved": "moved",
    "role": "the role changed",
    "variable": "the same text is now filled in differently",
    "whitespace": "only whitespace changed",
    "invisible": "only invisible characters changed",
    "unicode_form": "only the Unicode form changed",
    "key_order": "only the order of the keys changed",
    "tool_order": "the same tools come in another order",
    "tool": "the definition changed",
    "setting": "the setting changed",
    "unsent": "only fields that no provider receives changed",
}


class _ComparedBlock(msgspec.Struct, frozen=True):
    block: Block
    written: Any = None  # What the author wrote, where that is more than a provider receives.


class BlockChange(msgspec.Struct, frozen=True):
    """One block that was added, removed, moved or edited. `kind` is a key of SUMMARIES."""

    kind: str
    before: Block | None
    after: Block | None
    before_text: str  # Both texts are formatted for reading, so JSON is indented.
    after_text: str
    moved: bool = False

    @property
    def block(self) -> Block:
        block = self.after or self.before
        assert block is not None
        return block

    @property
    def summary(self) -> str:
        old, new = self.before_text, self.after_text
        summary = SUMMARIES[self.kind]
        if self.kind == "whitespace" and old.replace("\r", "") == new.replace("\r", ""):
            spelled = "LF to CRLF" if len(new) > len(old) else "CRLF to LF"
            summary = f"only the line ends changed ({spelled})"
        if self.moved and self.before:
            summary += f" (was {self.before.part}[{self.before.index}])"
        return summary

    def rows(self) -> Iterator[lines.DiffRow]:
        return lines.pair_lines(self.before_text, self.after_text)

    def as_json(self) -> dict[str, Any]:
        old, new = lines.split_lines(self.before_text), lines.split_lines(self.after_text)
        return {
            "part": self.block.part,
            "index": self.block.index,
            "name": self.block.name,
            "kind": self.kind,
            "summary": self.summary,
            "before_index": self.before and self.before.index,
            "after_index": self.after and self.after.index,
            "hunks": [
                {
                    "before_line": gone.start + 1,
                    "after_line": come.start + 1,
                    "removed": old[gone.start : gone.stop],
                    "added": new[come.start : come.stop],
                }
                for gone, come in find_differences(old, new)
            ],
        }


def list_block_changes(before: Document | Prompt, after: Document | Prompt) -> list[BlockChange]:
    """List the changes in cache order, with settings first and the tail last."""
    old, new = _group_by_part(before), _group_by_part(after)
    return [
        change
        for part in (*PARTS, "tail")
        for a, b, moved in _pair_blocks(old[part], new[part])
        if (change := _make_change(a, b, moved and part != "params"))
    ]


def _group_by_part(side: Document | Prompt) -> dict[str, list[_ComparedBlock]]:
    items: dict[str, list[_ComparedBlock]] = {part: [] for part in PARTS}
    for index, (name, value) in enumerate(_collect_settings(side).items()):
        block = Block("params", index, name, dump_compact(value), "setting", is_json=True)
        items["params"].append(_ComparedBlock(block))
    if isinstance(side, Prompt):
        blocks, tail = [_ComparedBlock(block) for block in side.blocks], side.tail
    else:
        blocks = [_ComparedBlock(block, _get_written(side, block)) for block in list_blocks(side)]
        tail = make_tail(side)
    for item in blocks:
        items[item.block.part].append(item)
    return items | {"tail": [_ComparedBlock(tail)] if tail else []}


def _collect_settings(side: Document | Prompt) -> Mapping[str, Any]:
    own: dict[str, Any]
    if isinstance(side, Prompt):
        places = ((side.blocks[at], life) for at, life in side.markers.items())
        markers = {f"{block.part}[{block.index}]": life for block, life in places}
        given, own = side.settings, {"markers": markers or None}
    else:
        given, own = side.params, {"cache": side.cache, "syntax": side.syntax}
        own["jinja"] = side.data.get("jinja")
        own |= {f"variables.{name}": side.data["variables"][name] for name in side.variables}
    own = {"model": side.model or None, **own}
    # A param may be called `cache` too.
    settings = {f"params.{k}" if k in own else k: value for k, value in given.items()}
    return settings | {name: value for name, value in own.items() if value is not None}


def _get_written(document: Document, block: Block) -> Any:
    if block.part == "system":
        return document.system[block.index].include
    tool = document.tools[block.index] if block.part == "tools" else None
    return tool.given if isinstance(tool, Tool) else None


def _get_identity(item: _ComparedBlock) -> Hashable:
    block = item.block
    return block.name if block.name and block.part != "messages" else block.key


def _pair_blocks(
    old: list[_ComparedBlock], new: list[_ComparedBlock]
) -> Iterator[tuple[_ComparedBlock | None, _ComparedBlock | None, bool]]:
    """Yield each block with its counterpart on the other side, and whether it moved."""
    old_ids, new_ids = list(map(_get_identity, old)), list(map(_get_identity, new))
    runs = list(find_differences(old_ids, new_ids))
    left = {old_ids[i]: i for old_run, _ in runs for i in old_run}
    came_from = {
        j: left.pop(new_ids[j]) for _, new_run in runs for j in new_run if new_ids[j] in left
    }
    moved = set(came_from.values())
    i = j = 0
    for old_run, new_run in (*runs, (range(len(old), 0), range(len(new), 0))):
        for a, b in zip(old[i : old_run.start], new[j : new_run.start], strict=True):
            yield a, b, False
        yield from ((old[came_from[at]], new[at], True) for at in new_run if at in came_from)
        removed = [old[at] for at in old_run if at not in moved]
        added = [new[at] for at in new_run if at not in came_from]
        # A removed text pairs with an added one. Tools and settings with different names never do.
        apart = [None for item in removed if item.block.part in ("params", "tools")]
        yield from ((x, y, False) for x, y in zip_longest(removed, [*apart, *added]))
        i, j = old_run.stop, new_run.stop


def _make_change(
    old: _ComparedBlock | None, new: _ComparedBlock | None, moved: bool
) -> BlockChange | None:
    kind = _classify_pair(old, new, moved) if old and new else "added" if new else "removed"
    if kind is None:
        return None
    blocks = (old.block if old else None, new.block if new else None)
    return BlockChange(kind, *blocks, _format_side(old, kind), _format_side(new, kind), moved)


def _classify_pair(old: _ComparedBlock, new: _ComparedBlock, moved: bool) -> str | None:
    if old.block.key != new.block.key:
        return "setting" if new.block.part == "params" else classify_change(old.block, new.block)
    if moved:
        return "tool_order" if new.block.part == "tools" else "moved"
    if old.written != new.written:
        return "unsent"
    return "renamed" if old.block.name != new.block.name else None


def _format_side(item: _ComparedBlock | None, kind: str) -> str:
    if item is None:
        return ""
    if kind == "renamed":
        return item.block.name
    if kind == "unsent":
        return msgspec.json.format(dump_compact(item.written))
    return msgspec.json.format(item.block.text) if item.block.is_json else item.block.text
