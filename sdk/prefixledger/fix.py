"""Edits that take changing lines out of the way of the text that could be cached."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from prefixledger.document import Document
from prefixledger.slots import Engine, Rate

# A longer line is a paragraph, of which only the sentence with the variable is moved.
LONGEST_LINE = 200
# Anything longer is a piece of the prompt itself, and its place is for the author to decide.
LONGEST_MOVE = 2_000

_SENTENCE_END = re.compile(r"[.!?][\"')\]]* +|[\u3002\uff01\uff1f]")
_JINJA_TAG = re.compile(r"\{#.*?#\}|\{%[-+]?\s*(\w+)(.*?)%\}|\{\{.*?\}\}", re.DOTALL)
_JINJA_BLOCKS = {"if", "for", "macro", "block", "call", "filter", "with", "raw", "autoescape"}
_JINJA_DEFINES = re.compile(r"\{%[-+]?\s*(set|macro|import|from|include|extends)\b")


def fix(document: Document) -> Document:
    """Move the lines that hold a per-request variable to the tail. Fragments stay as they are."""
    data, moved = _take(document, Rate.REQUEST, ("system", "messages"))
    if not moved:
        return document
    return Document.parse(data | {"tail": _join([document.tail, *moved])})


def reorder(document: Document) -> Document:
    """`fix`, then move slower variables' lines to closing sections of their own, slowest first."""
    document = fix(document)
    for rate in (Rate.DAY, Rate.TENANT, Rate.USER, Rate.CONVERSATION):
        data, moved = _take(document, rate, ("system",))
        if moved:
            name = f"per-{rate.label}"
            while any(section.get("name") == name for section in data["system"]):
                name += "-2"
            data["system"].append({"name": name, "text": _join(moved)})
            document = Document.parse(data)
    return document


def _join(pieces: list[str]) -> str:
    return "\n".join(piece.rstrip("\r\n ") for piece in pieces if piece)


def _take(document: Document, rate: Rate, parts: tuple[str, ...]) -> tuple[Any, list[str]]:
    """The document's data without the lines whose fastest variable has this rate, and the lines."""
    data, moved = dict(document.data), []
    for part in filter(data.get, parts):
        data[part] = []
        blocks: list[dict[str, Any]] = [*document.data[part], {}]
        for block, following in pairwise(blocks):
            kept, taken = _split(document, "" if block.get("include") else block["text"], rate)
            # Without a message that the next one answers, the turns would no longer alternate.
            answered = following and following.get("role") != block.get("role")
            if not taken or (answered and not kept.strip()):
                data[part].append(block)
                continue
            moved += taken
            if kept.strip():
                data[part].append(block | {"text": kept})
    return data, moved


def _split(document: Document, text: str, rate: Rate) -> tuple[str, list[str]]:
    engine = document.engine
    slots = engine.slots(text)
    if all(slot.rate != rate for slot in slots):
        return text, []
    starts, names = [slot.start for slot in slots], set(engine.names(text))
    kept, taken = [], []
    for start, end in pairwise(_cuts(engine, text)):
        piece, inside = (
            text[start:end],
            slots[bisect_left(starts, start) : bisect_left(starts, end)],
        )
        if inside and max(slot.rate for slot in inside) == rate and _movable(engine, piece, names):
            taken.append(piece)
            if piece.endswith("\n") and start and text[start - 1] != "\n":
                kept.append(piece[len(piece.rstrip("\r\n")) :])  # The rest of its line still ends.
        else:
            kept.append(piece)
    return "".join(kept), taken


def _movable(engine: Engine, piece: str, free_names: set[str]) -> bool:
    if len(piece) > LONGEST_MOVE:
        return False
    if engine.syntax != "jinja":
        return True
    return not _JINJA_DEFINES.search(piece) and free_names.issuperset(engine.names(piece))


def _cuts(engine: Engine, text: str) -> list[int]:
    """The offsets at which `text` can be taken apart, from 0 to its length."""
    cuts = {0, len(text)}
    for line in re.finditer(r"[^\n]*\n?", text):
        cuts.add(line.end())
        if len(line[0]) > LONGEST_LINE:
            cuts.update(end.end() for end in _SENTENCE_END.finditer(text, *line.span()))
    whole = [(slot.start, slot.end) for slot in engine.slots(text)]
    ordered = sorted(cuts)
    for start, end in [*whole, *_jinja_blocks(text)] if engine.syntax == "jinja" else whole:
        cuts.difference_update(ordered[bisect_right(ordered, start) : bisect_left(ordered, end)])
    return sorted(cuts)


def _jinja_blocks(text: str) -> Iterator[tuple[int, int]]:
    """Where each outermost tag, or block such as `{% if %}...{% endif %}`, starts and ends."""
    depth = start = 0
    raw = False
    for tag in _JINJA_TAG.finditer(text):
        word = tag[1] or ""
        if raw and word != "endraw":
            continue
        raw, start = word == "raw", start if depth else tag.start()
        depth += word in _JINJA_BLOCKS or (word == "set" and "=" not in tag[2])
        depth -= word.startswith("end")
        if not depth:
            yield start, tag.end()
