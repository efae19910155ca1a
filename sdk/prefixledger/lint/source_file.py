"""Finds where a finding is in the source file, and writes a fix back into that file."""

import io
import json
import re
from bisect import bisect_right
from collections import defaultdict
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from yaml import CSafeLoader, ScalarToken, scan

from prefixledger.documents.document import Document
from prefixledger.documents.json_values import JSON_STRING
from prefixledger.errors import BadInput
from prefixledger.lint.findings import Finding
from prefixledger.lint.fix import MovedText
from prefixledger.loading import load_text, parse_text

_WORD = re.compile(r"[{$%]*[\w:-]+|.", re.DOTALL)
_BOM = "\ufeff"


class SourceScalar(NamedTuple):
    value: str
    start: int
    end: int


class SourceFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.original = path.read_bytes().decode() if path.is_file() else ""
        self.text = self.original.removeprefix(_BOM)
        self.is_json = (
            path.suffix.lower() not in (".yaml", ".yml") and self.text.lstrip()[:1] in "{["
        )

    def locate(self, finding: Finding) -> tuple[int, int]:
        """Return the line and column of a finding in the file."""
        block = finding.block
        if self._is_plain:
            return finding.location.line or 1, finding.location.column or 1
        setting = finding.location.name.rpartition(".")[2]
        wanted = setting if not block else block.name if block.is_json else block.text
        scalars = self._by_value.get(wanted) or self._by_value.get(block.name if block else "")
        if not scalars:
            return 1, 1
        scalar = scalars[min(finding.duplicates_ahead, len(scalars) - 1)]
        at = scalar.start
        if block and finding.offset and scalar.value == block.text:
            at = self._find_in_scalar(scalar, finding.offset)
        elif block and self.text[at] in "|>":
            at = self._find_in_scalar(scalar, 0)
        return self._locate_offset(at)

    def locate_move(self, original: Document, move: MovedText) -> tuple[int, int]:
        """Return the line and column that moved text had in the file, before `rewrite`."""
        texts = dict(original.texts())
        duplicates = [field for field, text in texts.items() if text == texts[move.field]]
        scalars = self._by_value[texts[move.field]]
        scalar = scalars[min(duplicates.index(move.field), len(scalars) - 1)]
        return self._locate_offset(self._find_in_scalar(scalar, move.offset))

    def rewrite(self, original: Document, fixed: Document) -> None:
        """Write `fixed` to the file, with its comments, line ends and byte order mark."""
        text = self._format_json(fixed) if self.is_json else self._format_yaml(original, fixed)
        if line_end := re.search(r"\r\n?", self.text):
            text = text.replace("\n", line_end[0])
        if load_text(text, self.path.name) != fixed:
            raise BadInput("cannot be rewritten safely; move the sentences by hand", str(self.path))
        self.path.write_bytes((_BOM * self.original.startswith(_BOM) + text).encode())

    def _locate_offset(self, offset: int) -> tuple[int, int]:
        line = bisect_right(self._line_starts, offset)
        return line, offset - self._line_starts[line - 1] + 1

    def _find_in_scalar(self, scalar: SourceScalar, offset: int) -> int:
        """Quoting and folding shift offsets, so the word there is found again by counting it."""
        word = _WORD.findall(scalar.value, offset, offset + 100)[0]
        at = self.text.find("\n", scalar.start) if self.text[scalar.start] in "|>" else scalar.start
        for _ in range(scalar.value.count(word, 0, offset)):
            at = self.text.find(word, at, scalar.end) + len(word)
        return max(self.text.find(word, at, scalar.end), scalar.start)

    @cached_property
    def _is_plain(self) -> bool:
        named = self.path.suffix.lower() in (".json", ".yaml", ".yml")
        return not named and isinstance(parse_text(self.text, self.path.name), str)

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(match.end() for match in re.finditer(r"\r\n?|\n", self.text))]

    @cached_property
    def _by_value(self) -> dict[str, list[SourceScalar]]:
        found = defaultdict(list)
        for scalar in self._list_scalars(self.text):
            found[scalar.value].append(scalar)
        return found

    def _list_scalars(self, text: str) -> list[SourceScalar]:
        if self.is_json:
            return [SourceScalar(json.loads(m[0]), *m.span()) for m in JSON_STRING.finditer(text)]
        tokens: list[Any] = [t for t in scan(text, CSafeLoader) if isinstance(t, ScalarToken)]
        return [SourceScalar(t.value, t.start_mark.index, t.end_mark.index) for t in tokens]

    def _format_json(self, fixed: Document) -> str:
        indent = re.search(r"\n([ \t]+)", self.text)
        return json.dumps(fixed.data, ensure_ascii=False, indent=indent and indent[1]) + "\n"

    def _format_yaml(self, original: Document, fixed: Document) -> str:
        from ruamel.yaml import YAML  # Slow to load and to run, but it alone keeps comments.

        yaml, source = YAML(), re.sub(r"\r\n?", "\n", self.text)
        yaml.preserve_quotes, yaml.width = True, 10**9
        dash = re.search(r"^(?:system|messages):.*\n(?:\s*#.*\n|\n)*( *)-", source, re.MULTILINE)
        offset = len(dash[1]) if dash else 2
        yaml.indent(mapping=2, sequence=offset + 2, offset=offset)
        tree = yaml.load(source)
        for part in ("system", "messages"):
            old, new = original.data.get(part) or [], fixed.data.get(part) or []
            _update_nodes(tree.get(part) or [], old, new)
        tree["tail"] = _style_text(fixed.tail, tree.get("tail"))
        yaml.dump(tree, written := io.StringIO())
        text = written.getvalue()
        # Removing a block drops its comments, so they are added back at the end of the file.
        return text + "".join(f"{c}\n" for c in self._list_comments(source) if c not in text)

    def _list_comments(self, text: str) -> list[str]:
        between, position = [], 0
        for scalar in self._list_scalars(text):
            header = text.find("\n", scalar.start) if text[scalar.start] in "|>" else scalar.start
            between.append(text[position:header])
            position = scalar.end
        return re.findall(r"#.*\S", "\n".join([*between, text[position:]]))


def _update_nodes(nodes: list[Any], old: list[dict[str, Any]], new: list[dict[str, Any]]) -> None:
    """Update the YAML `nodes` from `old` to `new`, in which some blocks are shorter or gone."""
    left = list(new)
    for index in reversed(range(len(old))):
        if not (left and _is_remainder(old[index], left[-1])):
            del nodes[index]
        elif (block := left.pop()) != old[index]:
            nodes[index]["text"] = _style_text(block["text"], nodes[index]["text"])


def _is_remainder(old: dict[str, Any], new: dict[str, Any]) -> bool:
    characters = iter(old.get("text", ""))
    same_keys = old | {"text": ""} == new | {"text": ""}
    return same_keys and all(character in characters for character in new.get("text", ""))


def _style_text(text: str, old: Any) -> str:
    from ruamel.yaml.scalarstring import DoubleQuotedScalarString, LiteralScalarString

    printable = text.replace("\n", "").replace("\t", "").isprintable()
    literal = "\n" in text and printable and not isinstance(old, DoubleQuotedScalarString)
    styled = (LiteralScalarString if literal else DoubleQuotedScalarString)(text)
    if literal and hasattr(old, "comment"):
        styled.comment = old.comment
    return styled
