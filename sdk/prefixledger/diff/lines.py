"""The changed lines of a block, ready to be drawn inline or side by side."""

import re
import unicodedata
from collections.abc import Iterator
from itertools import zip_longest

from msgspec import Struct

from prefixledger.diff.alignment import find_differences
from prefixledger.diff.divergence import count_common, count_common_end

_LINE = re.compile(r".*\n|.+")
_SYMBOLS = {" ": "·", "\t": "→", "\r": "␍", "\n": "␊"}
_UNSEEN_CATEGORIES = {"Cc", "Cf", "Cs", "Zl", "Zp", "Zs"}


class DiffLine(Struct, frozen=True):
    """A line with its line end. `text[start:end]` is the part that changed."""

    number: int
    text: str
    start: int = 0
    end: int = 0

    @property
    def pieces(self) -> tuple[str, str, str]:
        return self.text[: self.start], self.text[self.start : self.end], self.text[self.end :]


class DiffRow(Struct, frozen=True):
    before: DiffLine | None
    after: DiffLine | None
    changed: bool


def split_lines(text: str) -> list[str]:
    """Split at line feeds only, which is how a `Location` counts lines."""
    return _LINE.findall(text)


def pair_lines(before: str, after: str) -> Iterator[DiffRow]:
    """Yield every line of both texts, with each changed line beside the one that it replaced."""
    old, new = split_lines(before), split_lines(after)
    i = j = 0
    for removed, added in (*find_differences(old, new), (range(len(old), 0), range(len(new), 0))):
        for a, b in zip(range(i, removed.start), range(j, added.start), strict=True):
            yield DiffRow(DiffLine(a + 1, old[a]), DiffLine(b + 1, new[b]), changed=False)
        for left, right in zip_longest(removed, added):
            yield _mark_changed_part(_mark_whole_line(old, left), _mark_whole_line(new, right))
        i, j = removed.stop, added.stop


def show_invisible(text: str) -> str:
    """Replace invisible characters with symbols. Spaces stay, unless there is nothing else."""
    shown = "" if text.isspace() else " "
    return "".join(c if c == shown else _spell_character(c) for c in text)


def _spell_character(character: str) -> str:
    if character in _SYMBOLS:
        return _SYMBOLS[character]
    # A combining Latin accent looks like the composed letter, so it counts as invisible.
    is_accent = "\u0300" <= character <= "\u036f"
    unseen = is_accent or unicodedata.category(character) in _UNSEEN_CATEGORIES
    return f"<U+{ord(character):04X}>" if unseen else character


def _mark_whole_line(lines: list[str], index: int | None) -> DiffLine | None:
    if index is None:
        return None
    return DiffLine(index + 1, lines[index], 0, len(lines[index].rstrip("\r\n") or lines[index]))


def _mark_changed_part(old: DiffLine | None, new: DiffLine | None) -> DiffRow:
    if old and new:
        head = count_common(old.text, new.text)
        tail = count_common_end(old.text[head:], new.text[head:])
        old, new = (DiffLine(s.number, s.text, head, len(s.text) - tail) for s in (old, new))
    return DiffRow(old, new, changed=True)
