"""Finds the version that introduced each line of a live version."""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from prefixledger.diff.alignment import find_differences
from prefixledger.documents.document import Document, ToolSlot
from registry.models import Environment, Version

# A block's part and name.
BlockKey = tuple[str, str]
LinesByBlock = dict[BlockKey, list[str]]


@dataclass(eq=False)
class BlameLine:
    part: str
    name: str
    number: int
    text: str
    version: Version
    # The reason of the change that first released that version here, or else its own message.
    reason: str = ""


# The lines whose origin is not yet known, by their block and index in some version.
UntracedLines = dict[tuple[BlockKey, int], set[BlameLine]]


def blame_lines(environment: Environment) -> list[BlameLine]:
    """Trace each line back through every version's parent and the version that it replaced."""
    if not (live := environment.live_version):
        return []
    rows = environment.releases.values_list("version", "previous__version", "reason")
    first_release = {version: (replaced, reason) for version, replaced, reason in rows}
    live_blocks = _split_blocks(live.document)
    lines = {
        (key, index): BlameLine(*key, index + 1, text, live)
        for key, texts in live_blocks.items()
        for index, text in enumerate(texts)
    }
    # By the id of an older version: the lines to look for in it, with their own version's blocks.
    waiting: dict[int, list[tuple[LinesByBlock, UntracedLines]]] = defaultdict(list)
    waiting[live.pk].append((live_blocks, {place: {line} for place, line in lines.items()}))
    history = live.prefix.versions.filter(pk__lte=live.pk).select_related("author")
    for version in history.iterator(chunk_size=20):
        if version.pk not in waiting:
            continue
        blocks = _split_blocks(version.document)
        replaced, reason = first_release.get(version.pk, (None, version.message))
        found = _trace_lines(blocks, waiting.pop(version.pk))
        for line in (line for each in found.values() for line in each):
            line.version, line.reason = version, reason
        for earlier in {replaced, version.parent_id}:
            if found and earlier and earlier < version.pk:
                waiting[earlier].append((blocks, found))
        if not waiting:
            break
    return list(lines.values())


def _trace_lines(
    older: LinesByBlock, waiting: list[tuple[LinesByBlock, UntracedLines]]
) -> UntracedLines:
    found: UntracedLines = {}
    for newer, untraced in waiting:
        for key in {key for key, _ in untraced}:
            source = key if key in older else _find_old_key(older, newer, key)
            for new, old in _match_unchanged_lines(older.get(source, []), newer[key]):
                if lines := untraced.get((key, new)):
                    found.setdefault((source, old), set()).update(lines)
    return found


def _find_old_key(older: LinesByBlock, newer: LinesByBlock, key: BlockKey) -> BlockKey:
    """Guess the old name of a new block: the removed block that shares the most lines with it."""
    gone, texts = [each for each in older if each not in newer], set(newer[key])
    return max(gone, key=lambda each: len(texts.intersection(older[each])), default=key)


def _match_unchanged_lines(old: list[str], new: list[str]) -> Iterator[tuple[int, int]]:
    """Pair the new and the old index of each line that did not change."""
    runs = list(find_differences(old, new))
    removed, added = ({index for run in runs for index in run[side]} for side in (0, 1))
    kept_new = (index for index in range(len(new)) if index not in added)
    kept_old = (index for index in range(len(old)) if index not in removed)
    return zip(kept_new, kept_old, strict=True)


def _split_blocks(document: Document) -> LinesByBlock:
    texts = {("params", ""): _format_json(document.params)} if document.params else {}
    for tool in document.tools:
        if isinstance(tool, ToolSlot):
            texts["tools", tool.slot] = _format_json({"slot": tool.slot})
        else:
            texts["tools", tool.name] = _format_json(tool.fields)
    texts |= {("system", section.name): section.text for section in document.system}
    for index, message in enumerate(document.messages):
        texts["messages", f"{index + 1} ({message.role})"] = message.text
    texts["tail", ""] = document.tail
    return {key: text.removesuffix("\n").split("\n") for key, text in texts.items() if text}


def _format_json(value: object) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False)
