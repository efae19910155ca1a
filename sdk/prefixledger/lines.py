"""The changed lines of a block, ready to be drawn inline or side by side."""

import io
import unicodedata
from collections.abc import Iterator
from itertools import zip_longest

from msgspec import Struct

from prefixledger.alignment import differences
from prefixledger.divergence import common_length

_SYMBOLS = {" ": "·", "\t": "→", "\r": "␍", "\n": "␊"}
_UNSEEN_CATEGORIES = {"Cc", "Cf", "Cs", "Zl", "Zp", "Zs"}


class Line(Struct, frozen=True):
    """A line with its line end. `text[start:end]` is the part that changed."""

    number: int
    text: str
    start: int = 0
    end: int = 0

    @property
    def pieces(self) -> tuple[str, str, str]:
        return self.text[: self.start], self.text[self.start : self.end], self.text[self.end :]


class Row(Struct, frozen=True):
    before: Line | None
    after: Line | None
    changed: bool


def split(text: str) -> list[str]:
    """Lines as a location counts them: only a line feed ends one."""
    return io.StringIO(text, newline="\n").readlines()


def rows(before: str, after: str) -> Iterator[Row]:
    """Every line of both texts, with each changed line beside the one that it replaced."""
    old, new = split(before), split(after)
    i = j = 0
    for gone, come in (*differences(old, new), (range(len(old), 0), range(len(new), 0))):
        for a, b in zip(range(i, gone.start), range(j, come.start), strict=True):
            yield Row(Line(a + 1, old[a]), Line(b + 1, new[b]), changed=False)
        for left, right in zip_longest(gone, come):
            yield _changed(_whole(old, left), _whole(new, right))
        i, j = gone.stop, come.stop


def visible(text: str) -> str:
    """Spell out what cannot be seen. Spaces stay as they are, unless there is nothing else."""
    shown = "" if text.isspace() else " "
    return "".join(c if c == shown else _spelled(c) for c in text)


def _spelled(character: str) -> str:
    if character in _SYMBOLS:
        return _SYMBOLS[character]
    # Latin accents that stand apart look like the composed letter; other scripts' marks do not.
    unseen = (
        unicodedata.category(character) in _UNSEEN_CATEGORIES or "\u0300" <= character <= "\u036f"
    )
    return f"<U+{ord(character):04X}>" if unseen else character


def _whole(lines: list[str], index: int | None) -> Line | None:
    if index is None:
        return None
    return Line(index + 1, lines[index], 0, len(lines[index].rstrip("\r\n") or lines[index]))


def _changed(old: Line | None, new: Line | None) -> Row:
    if old and new:
        head = common_length(old.text, new.text)
        tail = common_length(old.text[head:][::-1], new.text[head:][::-1])
        old, new = (Line(s.number, s.text, head, len(s.text) - tail) for s in (old, new))
    return Row(old, new, changed=True)
