"""A document as the editor's fields hold it, and back again with no byte changed by the trip.

The form carries the document that it started from. Whatever was not touched is taken from there,
with its key order, its unknown keys and its line ends.
"""

import json
import re
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from django.http import QueryDict

from prefixledger.document import Document, Variable
from prefixledger.errors import BadInput
from prefixledger.loading import naming
from prefixledger.parsing import parse_json
from registry.templatetags.ui import pretty_json

Row = dict[str, str]

# The fields of a row in each list. `origin` is the row's place in the starting document.
ROWS = {
    "system": ("origin", "name", "text", "include"),
    "messages": ("origin", "role", "text"),
    "variables": ("origin", "name", "rate", "tokens"),
}
AS_JSON = ("tools", "params", "jinja")
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")


@dataclass(frozen=True)
class Draft:
    source: Document
    fields: Row
    rows: dict[str, list[Row]]

    @classmethod
    def of(cls, document: Document) -> "Draft":
        rows: dict[str, list[tuple[str, ...]]] = {
            "system": [(s.name, s.text, s.include or "") for s in document.system],
            "messages": [(m.role, m.text) for m in document.messages],
            "variables": [_variable_row(*item) for item in document.variables.items()],
        }
        fields = {
            "model": document.model or "",
            "cache": document.cache,
            "syntax": document.syntax,
            "tail": document.tail,
        }
        for key in AS_JSON:
            fields[key] = pretty_json(document.data[key]) if document.data.get(key) else ""
        numbered = {
            part: [
                dict(zip(ROWS[part], (str(n), *row), strict=True)) for n, row in enumerate(found)
            ]
            for part, found in rows.items()
        }
        return cls(document, fields, numbered)

    @classmethod
    def posted(cls, form: QueryDict) -> "Draft":
        start = cls.of(Document.parse(_parsed(form.get("source", "{}"), "source")))
        fields = {key: retype(old, form.get(key, old)) for key, old in start.fields.items()}
        return cls(start.source, fields, {part: list(start._typed(part, form)) for part in ROWS})

    @property
    def carried(self) -> str:
        """The starting document in ASCII, which no browser rewrites."""
        return json.dumps(self.source.data, separators=(",", ":"))

    def document(self) -> Document:
        start, data = Draft.of(self.source), dict(self.source.data)
        edits: dict[str, Any] = {
            key: _parsed(text, key) if key in AS_JSON else text
            for key, text in self.fields.items()
            if text != start.fields[key]
        }
        for part, rows in self.rows.items():
            if rows != start.rows[part]:
                edits[part] = (
                    start._variables(rows) if part == "variables" else start._blocks(part, rows)
                )
        return Document.parse({k: v for k, v in (data | edits).items() if v or k not in edits})

    def _typed(self, part: str, form: QueryDict) -> Iterator[Row]:
        before = {row["origin"]: row for row in self.rows[part]}
        for values in zip(*(form.getlist(f"{part}.{key}") for key in ROWS[part]), strict=False):
            old = before.get(values[0], {})
            yield {k: retype(old.get(k, ""), v) for k, v in zip(ROWS[part], values, strict=True)}

    def _blocks(self, part: str, rows: list[Row]) -> list[Any]:
        given = self.source.data.get(part) or []
        before = {
            row["origin"]: (row, entry) for row, entry in zip(self.rows[part], given, strict=True)
        }
        blocks = []
        for row in rows:
            old, entry = before.get(row["origin"], ({}, {}))
            edits = {k: v for k, v in row.items() if k != "origin" and v != old.get(k)}
            block = {k: v for k, v in (entry | edits).items() if v or k == "text"}
            if edits.get("include"):
                block.pop("text", None)  # The registry fills in the newly pinned fragment's.
            blocks.append(block)
        return blocks

    def _variables(self, rows: list[Row]) -> dict[str, Any]:
        variables: dict[str, Any] = {}
        for row in rows:
            name, rate, tokens = row["name"], row["rate"], row["tokens"]
            if name in variables:
                raise BadInput("is declared twice", f"variables.{name}")
            if row in self.rows["variables"]:
                variables[name] = self.source.data["variables"][name]
            elif name:
                variables[name] = (
                    {"rate": rate, "tokens": _parsed(tokens, name)} if tokens else rate
                )
        return variables


def _parsed(text: str, field: str) -> Any:
    with naming(field):
        return parse_json(text) if text.strip() else None


def _variable_row(name: str, variable: Variable) -> tuple[str, str, str]:
    return name, variable.rate.label, "" if variable.tokens is None else str(variable.tokens)


def retype(original: str, typed: str) -> str:
    """`typed`, less what a browser does to text: it rewrites every line end, and drops NUL.

    A line that is still there gets its own bytes back, and a new one the original's line end.
    """
    kept: defaultdict[str, deque[str]] = defaultdict(deque)
    for line in _LINE.findall(original):
        kept[_as_shown(line)].append(line)
    end = "\r\n" if 2 * original.count("\r\n") > original.count("\n") else "\n"
    lines: list[str] = []
    for line in map(_as_shown, _LINE.findall(typed)):
        line = kept[line].popleft() if kept[line] else line.replace("\n", end)
        merges = line == "\n" and lines and lines[-1].endswith("\r")
        lines.append("\r" if merges else line)  # Or two line ends would become one CRLF.
    return "".join(lines)


def _as_shown(line: str) -> str:
    return re.sub(r"\r\n?", "\n", line).replace("\0", "\N{REPLACEMENT CHARACTER}")
