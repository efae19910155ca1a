"""Variables, and the slots that they fill in text."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from enum import IntEnum
from itertools import islice
from typing import Any, Literal

from msgspec import Struct

from prefixledger.errors import BadInput

SlotSyntax = Literal["mustache", "dollar", "format", "jinja"]
SlotValues = Mapping[str, Any]
SlotFiller = Callable[[SlotValues], str]

MAX_SLOTS = 100_000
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

    def check(self, texts: Mapping[str, str]) -> None:
        """Raise `BadInput` if a template is not valid, which only Jinja can be. Keys are fields."""

    def check_slot_count(self, texts: Iterable[tuple[str, str]]) -> None:
        """Refuse more slots than lint and diff can hold, without making any of them."""
        problem = f"takes the document over {MAX_SLOTS:,} slots, declared or not, and escapes"
        check_total(((field, self._scan_all(text)) for field, text in texts), MAX_SLOTS, problem)

    def names(self, text: str) -> list[str]:
        """List the names in everything that is written like a slot, whether declared or not."""
        found = (match[match.lastgroup] for match in self._scan(text) if match.lastgroup)
        return list(dict.fromkeys(found))

    def slots(self, text: str) -> tuple[Slot, ...]:
        return tuple(
            self._make_slot(match[match.lastgroup], *match.span())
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

    def _scan(self, text: str) -> Iterator[re.Match[str]]:
        return PATTERNS[self.syntax].finditer(text)

    def _scan_all(self, text: str) -> Iterator[object]:
        """Yield one item for everything that is, or could be declared as, a slot."""
        return self._scan(text)

    def _make_slot(self, name: str, start: int, end: int) -> Slot:
        variable = self.variables[name]
        return Slot(name, start, end, variable.rate, variable.tokens)


def check_total(items: Iterable[tuple[str, Iterable[object]]], limit: int, problem: str) -> None:
    """Count the items of every field, and stop at the field that passes the limit."""
    for field, found in items:
        limit -= sum(1 for _ in islice(found, limit + 1))
        if limit < 0:
            raise BadInput(problem, field)


def _make_filler(first: str, rest: list[tuple[str, str]]) -> SlotFiller:
    def fill(values: SlotValues) -> str:
        pieces = [first]
        for name, literal in rest:
            pieces += (str(values[name]), literal)
        return "".join(pieces)

    return fill
