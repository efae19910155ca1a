"""Parses JSON and YAML into JSON values, without dropping or reinterpreting anything."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

import yaml

from prefixledger.documents.json_values import MAX_DEPTH, MAX_VALUES, has_more_values
from prefixledger.errors import BadInput, TooManyValues

_TOO_DEEP = f"is nested over {MAX_DEPTH} levels deep"
_TOO_MANY = f"is over the limit of {MAX_VALUES:,} values"
_ENVELOPE_VALUES = 1000  # Room for the rest of an API request that holds a document.

# YAML 1.2 as far as JSON goes. `no`, dates and `007` stay the text that was written.
_WORDS: dict[str, Any] = {"": None, "~": None} | {
    spelling: value
    for word, value in (("null", None), ("true", True), ("false", False))
    for spelling in (word, word.title(), word.upper())
}
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]{0,300})")
_FLOAT = re.compile(r"[-+]?((0|[1-9][0-9]*)(\.[0-9]*|(?=[eE]))|\.[0-9]+)([eE][-+]?[0-9]+)?")
_TEXT_TAGS = ("!", "tag:yaml.org,2002:str")


def parse_json(text: str) -> Any:
    if has_more_values(text, MAX_VALUES + _ENVELOPE_VALUES):
        raise TooManyValues(_TOO_MANY)
    try:
        return json.loads(text, object_pairs_hook=_refuse_repeats)
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise BadInput(f"is not valid JSON: {error.msg}", place) from None
    except RecursionError:
        raise BadInput(_TOO_DEEP) from None
    except BadInput:
        raise
    except ValueError:
        raise BadInput("holds too large a number") from None


def parse_yaml(text: str) -> Any:
    try:
        return _YamlBuilder(text).build_document()
    except yaml.MarkedYAMLError as error:
        raise _yaml_error(str(error.problem), error.problem_mark) from None
    except (yaml.YAMLError, UnicodeEncodeError) as error:
        raise BadInput(f"is not valid YAML: {' '.join(str(error).split())}") from None


def _refuse_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        [(repeated, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise BadInput(f"the key {repeated!r} is repeated in one object")
    return mapping


class _YamlBuilder:
    """Builds JSON values from libyaml's events.

    PyYAML's own loader follows YAML 1.1, lets a repeated key win and can overflow the C stack;
    ruamel's takes thirty times as long.
    """

    def __init__(self, text: str) -> None:
        self._events: Iterator[Any] = yaml.parse(text, yaml.CSafeLoader)
        self._anchors: dict[str, tuple[Any, int]] = {}  # Each value, and how many values it holds.
        self._values = 0

    def build_document(self) -> Any:
        roots = (event for event in self._events if isinstance(event, yaml.NodeEvent))
        value = self._build_value(first, 0) if (first := next(roots, None)) else None
        for event in roots:
            if self._build_value(event, 0) is not None:
                raise _yaml_error(
                    "a file holds one document, and this is a second", event.start_mark
                )
        return value

    def _build_value(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise _yaml_error(f"no finished value is called {event.anchor}", event.start_mark)
            value, size = self._anchors[str(event.anchor)]
            self._count_values(size, event)
            return value
        values_before = self._values
        self._count_values(1, event)
        if depth > MAX_DEPTH:
            raise _yaml_error(f"it {_TOO_DEEP}", event.start_mark)
        if event.tag and event.tag not in _TEXT_TAGS:
            raise _yaml_error(f"the tag {event.tag} is not supported", event.start_mark)
        if isinstance(event, yaml.ScalarEvent):
            value = event.value if event.style or event.tag else _parse_plain_scalar(event.value)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._build_value(item, depth + 1) for item in self._read_children()]
        else:
            value = self._build_mapping(depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = value, self._values - values_before
        return value

    def _count_values(self, number: int, event: Any) -> None:
        """An alias counts as all that it stands for, before a merge key can copy any of it."""
        self._values += number
        if self._values > MAX_VALUES:
            problem = f"{_TOO_MANY}, counting each alias as the values that it repeats"
            raise TooManyValues(problem, _describe_mark(event.start_mark))

    def _build_mapping(self, depth: int) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key in self._read_children():
            if not isinstance(key, yaml.ScalarEvent):
                hint = "a key must be text; quote a value that starts with {{"
                raise _yaml_error(hint, key.start_mark)
            if key.value in own:
                raise _yaml_error(f"the key {key.value!r} is repeated", key.start_mark)
            value = self._build_value(next(self._events), depth)
            sources = value if isinstance(value, list) else [value]
            if key.value == "<<" and not key.style and all(isinstance(s, dict) for s in sources):
                for source in sources:
                    merged |= {name: item for name, item in source.items() if name not in merged}
            else:
                own[key.value] = value
        return merged | own

    def _read_children(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event


def _parse_plain_scalar(text: str) -> Any:
    if _INTEGER.fullmatch(text):
        return int(text)
    return float(text) if _FLOAT.fullmatch(text) else _WORDS.get(text, text)


def _yaml_error(problem: str, mark: Any) -> BadInput:
    return BadInput(f"is not valid YAML: {problem}", _describe_mark(mark))


def _describe_mark(mark: Any) -> str:
    return f"line {mark.line + 1}, column {mark.column + 1}" if mark else ""
