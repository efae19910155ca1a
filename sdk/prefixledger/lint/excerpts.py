"""Removes the sentences that hold a variable from one template, and closes the gaps."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from itertools import groupby

from prefixledger.documents.jinja_tags import find_tags
from prefixledger.documents.slots import Rate, TemplateEngine
from prefixledger.lint.sentences import BLOCK_MASK, LINE_END, VALUE_MASK, TextPiece, split_sentences

# Anything longer is a piece of the prompt itself, and its place is for the author to decide.
LONGEST_MOVE = 2_000
DEEPEST_WRAPPING = 20  # How many layers of bullets, tags and labels move with a sentence.

_JINJA_KEYWORD = re.compile(r"[-+]?\s*(\w+)")
_JINJA_BLOCKS = {"if", "for", "macro", "block", "call", "filter", "with", "autoescape"}
_JINJA_DEFINES = re.compile(r"\{%[-+]?\s*(set|macro|import|from|include|extends)\b")
_JINJA_STATEMENT = re.compile(r"\{#.*?(?:#\}|\Z)|\{%.*?(?:%\}|\Z)", re.DOTALL)
_STOPS = tuple(".!?\u3002\uff01\uff1f")
_WORD_OUTSIDE_TAGS = re.compile(r"<[^<>]*>|`{3,}.*|(\w)")
_LABEL = re.compile(rf"[^{VALUE_MASK}{BLOCK_MASK}]*[:\uff1a][*_]*")


def take_sentences(engine: TemplateEngine, text: str, rate: Rate) -> tuple[str, dict[int, str]]:
    """Remove the sentences whose fastest variable has this rate.

    Return the remaining text, and the removed sentences by their offset.
    """
    if all(slot.rate != rate for slot in engine.slots(text)):
        return text, {}
    masked = _mask_syntax(engine, text)
    pieces = split_sentences(masked)
    taken = set(_choose_pieces(engine, text, pieces, rate))
    _add_wrappers(masked, pieces, taken)
    kept: list[str] = []
    excerpts, position = {}, 0
    for first, last in _find_runs(taken):
        excerpts[pieces[first].start] = text[pieces[first].start : pieces[last].end]
        kept.append(text[position : _find_gap(text, pieces, first)[0]])
        kept.append(_close_gap(text, pieces, first, last))
        position = _find_gap(text, pieces, last + 1)[1]
    return "".join([*kept, text[position:]]), excerpts


def _mask_syntax(engine: TemplateEngine, text: str) -> str:
    """Replace each slot and each Jinja block with one word of the same length."""
    spans = [(slot.start, slot.end, VALUE_MASK) for slot in engine.slots(text)]
    spans += _find_jinja_blocks(text) if engine.syntax == "jinja" else []
    characters = list(text)
    for start, end, mask in dict.fromkeys(spans):  # A Jinja tag may hold many slots.
        characters[start:end] = mask * (end - start)
        words = _JINJA_STATEMENT.sub("", text[start:end]) if mask == BLOCK_MASK else ""
        if words.rstrip().endswith(_STOPS):
            characters[end - 1] = "!"  # A full stop could be mistaken for an abbreviation.
    return "".join(characters)


def _choose_pieces(
    engine: TemplateEngine, text: str, pieces: list[TextPiece], rate: Rate
) -> Iterator[int]:
    slots, names = engine.slots(text), set(engine.names(text))
    starts = [slot.start for slot in slots]
    for index, piece in enumerate(pieces):
        inside = slots[bisect_left(starts, piece.start) : bisect_left(starts, piece.end)]
        if inside and max(slot.rate for slot in inside) == rate and piece.partner is None:
            words = text[piece.start : piece.end]
            if len(words) <= LONGEST_MOVE and _stands_alone(engine, words, rate, names):
                yield index


def _stands_alone(engine: TemplateEngine, piece: str, rate: Rate, free_names: set[str]) -> bool:
    """Whether a piece of Jinja means the same when moved, and contains no other sentence."""
    if engine.syntax != "jinja":
        return True
    if _JINJA_DEFINES.search(piece) or not free_names.issuperset(engine.names(piece)):
        return False
    if not (statements := "".join(_JINJA_STATEMENT.findall(piece))):
        return True
    if any(slot.rate == rate for slot in engine.slots(statements)):
        return True  # The whole block depends on the variable.
    masked = _mask_syntax(engine, _JINJA_STATEMENT.sub("", piece))
    pieces = split_sentences(masked)
    taken = {at for at, each in enumerate(pieces) if VALUE_MASK in masked[each.start : each.end]}
    _add_wrappers(masked, pieces, taken)
    return len(taken) == len(pieces)


def _add_wrappers(text: str, pieces: list[TextPiece], taken: set[int]) -> None:
    """Add to `taken` the bullets, tags, fences and labels that belong only to taken pieces."""
    for _ in range(DEEPEST_WRAPPING):
        found = [at for run in _find_runs(taken) for at in _find_wrappers(text, pieces, *run)]
        if not found:
            return
        taken.update(found)


def _find_wrappers(text: str, pieces: list[TextPiece], first: int, last: int) -> list[int]:
    if not first:
        return []
    before, start, end = pieces[first - 1], pieces[first].start, pieces[last].end
    after = pieces[last + 1] if last + 1 < len(pieces) else None
    if before.is_bullet:
        item_ends = not after or after.is_bullet or _starts_line(text, end, after, before)
        return [first - 1] if item_ends else []
    if after and before.partner == after.start:
        return [first - 1, last + 1]
    # A value with no words of its own would mean nothing without the line that introduces it.
    if before.partner is not None or any(_WORD_OUTSIDE_TAGS.findall(text, start, end)):
        return []
    if pieces[first].is_bullet or before.end - before.start > LONGEST_MOVE:
        return []
    is_heading = first > 1 and pieces[first - 2].is_bullet and text[pieces[first - 2].start] == "#"
    if is_heading and VALUE_MASK not in text[before.start : before.end]:
        return [first - 1] if not after or text[after.start] == "#" else []
    return [first - 1] if _LABEL.fullmatch(text, before.start, before.end) else []


def _starts_line(text: str, end: int, piece: TextPiece, bullet: TextPiece) -> bool:
    """Whether `piece` starts a line that is not indented under the bullet."""
    *above, indent = LINE_END.split(text[end : piece.start])
    return bool(above) and len(indent) <= bullet.start - text.rfind("\n", 0, bullet.start) - 1


def _find_runs(indexes: set[int]) -> Iterator[tuple[int, int]]:
    """Yield the first and last number of each run of consecutive numbers."""
    for _, run in groupby(enumerate(sorted(indexes)), lambda pair: pair[1] - pair[0]):
        numbers = [number for _, number in run]
        yield numbers[0], numbers[-1]


def _find_gap(text: str, pieces: list[TextPiece], index: int) -> tuple[int, int]:
    """Return the start and end of the whitespace before a piece, or after the last piece."""
    start = pieces[index - 1].end if index else 0
    return start, pieces[index].start if index < len(pieces) else len(text)


def _close_gap(text: str, pieces: list[TextPiece], first: int, last: int) -> str:
    """Return the whitespace that replaces a run of pieces and the gaps on both sides of it."""
    gaps = [text[slice(*_find_gap(text, pieces, index))] for index in range(first, last + 2)]
    before, after = gaps[0], gaps[-1]
    breaks = [gap for gap in (before, after) if LINE_END.search(gap)]
    breaks = breaks or [gap for gap in gaps if LINE_END.search(gap)]
    if last + 1 == len(pieces):
        return after if LINE_END.search(after) else "".join(LINE_END.findall(before)[:1])
    if first and pieces[first - 1].is_bullet:
        return before
    if not breaks:
        opens = not first or (pieces[first - 1].partner or 0) > pieces[first].start
        closes = pieces[last + 1].partner is not None and not after
        return before if opens else after if closes else before or after
    widest = max(breaks, key=lambda gap: len(LINE_END.findall(gap))) if first else before
    indent = LINE_END.split(breaks[-1])[-1]
    return widest.removesuffix(LINE_END.split(widest)[-1]) + indent


def _find_jinja_blocks(text: str) -> Iterator[tuple[int, int, str]]:
    """Yield the range and the mask of each outermost Jinja tag or block."""
    depth = start = 0
    for tag in find_tags(text):
        keyword = tag.kind == "statement" and _JINJA_KEYWORD.match(tag.code)
        word, start = keyword[1] if keyword else "", start if depth else tag.start
        depth += word in _JINJA_BLOCKS or (word == "set" and "=" not in tag.code)
        depth -= word.startswith("end")
        if not depth:
            yield start, tag.end, VALUE_MASK if tag.kind == "expression" else BLOCK_MASK
