"""Variables, and the slots that they fill in text."""

import re
from collections.abc import Callable, Mapping
from enum import IntEnum
from typing import Any, Literal

from msgspec import Struct

SlotSyntax = Literal["mustache", "dollar", "format", "jinja"]
SlotValues = Mapping[str, Any]
SlotFiller = Callable[[SlotValues], str]

NAME = r"[^\W\d][\w.-]*"

# In each pattern, a match with no named group is an escape: a doubled character.
PATTERNS = {
    "mustache": re.compile(rf"\{{\{{[ \t]*(?P<name>{NAME})[ \t]*\}}\}}"),
    "dollar": re.compile(rf"\$(?:\$|\{{(?P<name>{NAME})\}}|(?P<bare>[A-Za-z_][A-Za-z0-9_]*))"),
    "format": re.compile(rf"\{{\{{|\}}\}}|\{{(?P<name>{NAME})\}}"),
}


class Rate(IntEnum):
    """How often a variable's value changes. A faster rate compares greater."""

    DEPLOYMENT = 1
    DAY = 2
    TENANT = 3
    USER = 4
    CONVERSATION = 5
    REQUEST = 6

    @property
    def label(self) -> str:
        return self.name.lower()


class Variable(Struct, frozen=True):
    rate: Rate
    tokens: int | None = None  # The typical size of a value.


class Slot(Struct, frozen=True):
    """One use of a variable: `text[start:end]` stands for its value."""

    name: str
    start: int
    end: int
    rate: Rate
    tokens: int | None = None


class TemplateEngine(Struct, frozen=True):
    """Finds and fills the slots of one document."""

    syntax: str
    variables: Mapping[str, Variable]

    def check(self, text: str, field: str) -> None:
        """Raise `BadInput` if `text` is not a valid template. Only Jinja text can be invalid."""

    def names(self, text: str) -> list[str]:
        """List the names in everything that is written like a slot, whether declared or not."""
        found = (match[match.lastgroup] for match in self._scan(text) if match.lastgroup)
        return list(dict.fromkeys(found))

    def slots(self, text: str) -> tuple[Slot, ...]:
        return tuple(
            self._make_slot(match[match.lastgroup], match)
            for match in self._scan(text)
            if match.lastgroup and match[match.lastgroup] in self.variables
        )

    def signature(self, text: str) -> str:
        """Return what affects rendering besides the slots, or "" if the text needs no escapes."""
        return "" if all(match.lastgroup for match in self._scan(text)) else self.syntax

    def compile(self, text: str) -> str | SlotFiller:
        """Return the rendered text if it has no slots, or else a function that fills them."""
        literals: list[list[str]] = [[]]
        names, position = [], 0
        for match in self._scan(text):
            if match.lastgroup is None:
                literals[-1].append(text[position : match.end() - 1])
            elif match[match.lastgroup] in self.variables:
                literals[-1].append(text[position : match.start()])
                literals.append([])
                names.append(match[match.lastgroup])
            else:
                continue
            position = match.end()
        literals[-1].append(text[position:])
        first, *rest = map("".join, literals)
        return _make_filler(first, list(zip(names, rest, strict=True))) if names else first

    def _scan(self, text: str) -> list[re.Match[str]]:
        return list(PATTERNS[self.syntax].finditer(text))

    def _make_slot(self, name: str, match: re.Match[str]) -> Slot:
        variable = self.variables[name]
        return Slot(name, match.start(), match.end(), variable.rate, variable.tokens)


def _make_filler(first: str, rest: list[tuple[str, str]]) -> SlotFiller:
    def fill(values: SlotValues) -> str:
        pieces = [first]
        for name, literal in rest:
            pieces += (str(values[name]), literal)
        return "".join(pieces)

    return fill
