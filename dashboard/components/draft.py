"""Converts a document to the editor's form fields and back, without changing any other byte.

The form carries the document that it started from. Whatever the user did not edit is taken from
that document, with its key order, its unknown keys and its line ends.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from django.http import QueryDict

from dashboard.components.formatting import pretty_json
from prefixledger.documents.document import MAX_LINES, Document, count_line_ends
from prefixledger.documents.slots import Variable
from prefixledger.errors import BadInput
from prefixledger.loading import name_file_in_errors
from prefixledger.loading.parsing import parse_json

FormRow = dict[str, str]

# The fields of a row in each list. `origin` is the row's index in the starting document.
ROW_FIELDS = {
    "system": ("origin", "name", "text", "include"),
    "messages": ("origin", "role", "text"),
    "variables": ("origin", "name", "rate", "tokens"),
}
JSON_FIELDS = ("tools", "params", "jinja")
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")


@dataclass(frozen=True)
class EditorDraft:
    source: Document
    fields: FormRow
    rows: dict[str, list[FormRow]]

    @classmethod
    def from_document(cls, document: Document) -> "EditorDraft":
        parts: dict[str, list[FormRow]] = {
            "system": [
                {"name": s.name, "text": s.text, "include": s.include or ""}
                for s in document.system
            ],
            "messages": [{"role": m.role, "text": m.text} for m in document.messages],
            "variables": [_make_variable_row(*item) for item in document.variables.items()],
        }
        for rows in parts.values():
            for index, row in enumerate(rows):
                row["origin"] = str(index)
        fields = {
            "model": document.model or "",
            "cache": document.cache,
            "syntax": document.syntax,
            "tail": document.tail,
        }
        for key in JSON_FIELDS:
            fields[key] = pretty_json(document.data[key]) if document.data.get(key) else ""
        return cls(document, fields, parts)

    @classmethod
    def from_form(cls, form: QueryDict) -> "EditorDraft":
        source = Document.parse(_parse_json_field(form.get("source", "{}"), "source"))
        _check_line_count(form)
        start = cls.from_document(source)
        fields = {k: restore_line_ends(old, form.get(k, old)) for k, old in start.fields.items()}
        rows = {part: list(start._read_rows(part, form)) for part in ROW_FIELDS}
        return cls(source, fields, rows)

    @property
    def source_json(self) -> str:
        """The starting document in ASCII, which no browser rewrites."""
        return json.dumps(self.source.data, separators=(",", ":"))

    def to_document(self) -> Document:
        start, data = EditorDraft.from_document(self.source), dict(self.source.data)
        edits: dict[str, Any] = {
            key: _parse_json_field(text, key) if key in JSON_FIELDS else text
            for key, text in self.fields.items()
            if text != start.fields[key]
        }
        for part, rows in self.rows.items():
            if rows == start.rows[part]:
                continue
            if part == "variables":
                edits[part] = start._build_variables(rows)
            else:
                edits[part] = start._build_blocks(part, rows)
        return Document.parse({k: v for k, v in (data | edits).items() if v or k not in edits})

    def _read_rows(self, part: str, form: QueryDict) -> Iterator[FormRow]:
        before = {row["origin"]: row for row in self.rows[part]}
        columns = [form.getlist(f"{part}.{key}") for key in ROW_FIELDS[part]]
        for values in zip(*columns, strict=False):
            typed = dict(zip(ROW_FIELDS[part], values, strict=True))
            old = before.pop(typed["origin"], {})
            yield {key: restore_line_ends(old.get(key, ""), text) for key, text in typed.items()}

    def _build_blocks(self, part: str, rows: list[FormRow]) -> list[Any]:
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
                block.pop("text", None)  # The registry fills in the fragment's text.
            blocks.append(block)
        return blocks

    def _build_variables(self, rows: list[FormRow]) -> dict[str, Any]:
        variables: dict[str, Any] = {}
        before = {row["origin"]: row for row in self.rows["variables"]}
        for row in rows:
            name, rate, tokens = row["name"], row["rate"], row["tokens"]
            if name in variables:
                raise BadInput("is declared twice", f"variables.{name}")
            if row == before.get(row["origin"]):
                variables[name] = self.source.data["variables"][name]
            elif name and tokens:
                variables[name] = {"rate": rate, "tokens": _parse_json_field(tokens, name)}
            elif name:
                variables[name] = rate
        return variables


def _check_line_count(form: QueryDict) -> None:
    """Refuse before splitting any field into lines. The margin is for indented JSON."""
    lines = 0
    for field, texts in form.lists():
        if (lines := lines + sum(map(count_line_ends, texts))) > 3 * MAX_LINES:
            raise BadInput(f"takes the document over {MAX_LINES:,} lines", field)


def _parse_json_field(text: str, field: str) -> Any:
    with name_file_in_errors(field):
        return parse_json(text) if text.strip() else None


def _make_variable_row(name: str, variable: Variable) -> FormRow:
    tokens = "" if variable.tokens is None else str(variable.tokens)
    return {"name": name, "rate": variable.rate.label, "tokens": tokens}


def restore_line_ends(original: str, typed: str) -> str:
    """Undo what a browser does to submitted text: it rewrites every line end and replaces NUL.

    An unchanged line gets its own bytes back. A new line gets the original's usual line end.
    """
    kept: defaultdict[str, list[str]] = defaultdict(list)
    for line in reversed(_LINE.findall(original)):
        kept[_normalize_line(line)].append(line)
    end = "\r\n" if 2 * original.count("\r\n") > original.count("\n") else "\n"
    lines: list[str] = []
    for line in map(_normalize_line, _LINE.findall(typed)):
        line = kept[line].pop() if kept.get(line) else line.replace("\n", end)
        merges = line == "\n" and lines and lines[-1].endswith("\r")
        lines.append("\r" if merges else line)  # A CR and an LF must stay two line ends.
    return "".join(lines)


def _normalize_line(line: str) -> str:
    return re.sub(r"\r\n?", "\n", line).replace("\0", "\N{REPLACEMENT CHARACTER}")
