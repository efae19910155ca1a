"""The document: what a prefix holds, checked once and then kept byte for byte."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from msgspec import Meta, Struct, structs

from prefixledger.documents.json_values import MAX_BYTES, check_json, convert_value, dump_compact
from prefixledger.documents.slots import NAME, Rate, Slot, SlotSyntax, TemplateEngine, Variable
from prefixledger.documents.tools import JsonObject, Tool, read_tools
from prefixledger.errors import BadInput

MAX_BLOCKS = 10_000
MAX_LINES = 500_000
MAX_NAME = 200
SCOPES = "for"  # The key in `params` of the settings for one API or for some models.

CacheSetting = Literal["short", "long", "none"]
_ShortName = Annotated[str, Meta(min_length=1, max_length=MAX_NAME, pattern=r"\A[^\x00-\x1f]*\Z")]
_FragmentPin = Annotated[str, Meta(pattern=r"\A[a-z0-9._-]{1,200}@[1-9][0-9]{0,8}\Z")]
_Delimiter = Annotated[str, Meta(pattern=r"\A(?!\{[%#])\S{1,8}\Z")]
_BlockList = Annotated[list[Any], Meta(max_length=MAX_BLOCKS)]

# The keys under which the APIs take content. `params` may not use them, or content could bypass
# the gate and the diff.
SYSTEM_KEYS = ("system", "instructions", "systemInstruction", "system_instruction")
MESSAGE_KEYS = ("messages", "input", "contents")
CONTENT_KEYS = {"model", "modelId", "tools", *SYSTEM_KEYS, *MESSAGE_KEYS}


class Section(Struct, frozen=True):
    name: str
    text: str
    include: str | None = None  # The pin of the fragment that it comes from, as `name@3`.
    resolved: bool = True  # False until the registry has filled in the fragment's text.


class Message(Struct, frozen=True, forbid_unknown_fields=True):
    role: Literal["user", "assistant"]
    text: str


class ToolSlot(Struct, frozen=True, forbid_unknown_fields=True):
    """The place of the tools that the agent supplies at run time."""

    slot: str


class _SectionSchema(Struct, forbid_unknown_fields=True):
    name: _ShortName | None = None
    text: str | None = None
    include: _FragmentPin | None = None


class _VariableSchema(Struct, forbid_unknown_fields=True):
    rate: str
    tokens: Annotated[int, Meta(ge=0, le=10_000_000)] | None = None


class _JinjaSchema(Struct, forbid_unknown_fields=True):
    variable_start_string: _Delimiter = "{{"
    variable_end_string: _Delimiter = "}}"
    trim_blocks: bool = False
    lstrip_blocks: bool = False
    keep_trailing_newline: bool = True
    newline_sequence: Literal["\n", "\r\n"] = "\n"
    templates: dict[str, str] = {}


class _DocumentSchema(Struct, forbid_unknown_fields=True):
    model: _ShortName | None = None
    cache: CacheSetting = "short"
    syntax: SlotSyntax = "mustache"
    jinja: _JinjaSchema | None = None
    params: JsonObject | None = None
    tools: _BlockList | None = None
    system: _BlockList | None = None
    messages: Annotated[list[Message], Meta(max_length=MAX_BLOCKS)] | None = None
    tail: str | None = None
    variables: JsonObject | None = None


KEYS = _DocumentSchema.__struct_fields__


@dataclass(frozen=True, eq=False)
class Document:
    """Two documents are equal when their stored text is, key order included."""

    stored: str
    data: JsonObject  # As it was given. Read it, or copy it; never change it.
    model: str | None
    cache: CacheSetting
    syntax: SlotSyntax
    params: JsonObject
    tools: tuple[Tool | ToolSlot, ...]
    system: tuple[Section, ...]
    messages: tuple[Message, ...]
    tail: str
    variables: Mapping[str, Variable]
    engine: TemplateEngine

    @classmethod
    def parse(cls, data: Any) -> Self:
        """Validate outside input. `BadInput` names the first field that is wrong."""
        check_json(data)
        stored = dump_compact(data)
        if len(stored.encode()) > MAX_BYTES:
            raise BadInput(f"is over the limit of {MAX_BYTES >> 20} MB")
        document = cls.loads(stored)
        _check_templates(document)
        groups = convert_value(document.params.get(SCOPES, {}), dict, "params.for")
        for name, group in groups.items():
            if len(name) > MAX_NAME:
                raise BadInput(f"a key has more than {MAX_NAME} characters", "params.for")
            _check_params(convert_value(group, dict, f"params.for.{name}"), f"params.for.{name}")
        return document

    @classmethod
    def loads(cls, stored: str) -> Self:
        """Load a document from the text that `dumps` returned."""
        data = json.loads(stored)
        given = convert_value(data, _DocumentSchema)
        declared = given.variables or {}
        variables = {name: _parse_variable(name, spec) for name, spec in declared.items()}
        _check_params(given.params or {}, "params")
        return cls(
            stored=stored,
            data=data,
            model=given.model,
            cache=given.cache,
            syntax=given.syntax,
            params=given.params or {},
            tools=_parse_tools(given.tools or [], variables),
            system=_parse_sections(given.system or []),
            messages=tuple(given.messages or ()),
            tail=given.tail or "",
            variables=variables,
            engine=_make_engine(given, variables),
        )

    def dumps(self) -> str:
        return self.stored

    def slots_in(self, value: Any) -> list[Slot]:
        """List the slots in all the strings of a JSON value, such as a setting."""
        return [slot for text in _list_strings(value) for slot in self.engine.slots(text)]

    def texts(self) -> Iterator[tuple[str, str]]:
        """Yield the field name and the text of every template."""
        for index, section in enumerate(self.system):
            yield f"system[{index}].text", section.text
        for index, message in enumerate(self.messages):
            yield f"messages[{index}].text", message.text
        yield "tail", self.tail
        for name, text in (self.data.get("jinja") or {}).get("templates", {}).items():
            yield f"jinja.templates.{name}", text

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Document) and self.stored == other.stored

    def __hash__(self) -> int:
        return hash(self.stored)


def make_version_id(prefix_name: str, stored: str) -> str:
    """Return the SHA-256 of the prefix's name, a line feed and the stored text, in UTF-8."""
    return hashlib.sha256(f"{prefix_name}\n{stored}".encode()).hexdigest()


def count_line_ends(text: str) -> int:
    return max(text.count("\n"), text.count("\r"))


def _check_templates(document: Document) -> None:
    texts, lines = dict(document.texts()), 0
    for field, text in texts.items():
        if (lines := lines + count_line_ends(text)) > MAX_LINES:
            raise BadInput(f"takes the document over {MAX_LINES:,} lines", field)
    document.engine.check(texts)
    others = [("params", text) for text in _list_strings(document.params)]
    if document.variables and document.syntax != "jinja":
        others.append(("tools", dump_compact(document.data.get("tools"))))
    document.engine.check_slot_count([*texts.items(), *others])


def _list_strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _list_strings(item)


def _check_params(params: JsonObject, field: str) -> None:
    if clash := CONTENT_KEYS.intersection(params):
        raise BadInput("is content, and belongs outside params", f"{field}.{min(clash)}")


def _parse_variable(name: str, spec: Any) -> Variable:
    field = f"variables.{name}"
    if not re.fullmatch(NAME, name):
        raise BadInput("a name has letters, digits, _, . and -, and starts with a letter", field)
    given = convert_value({"rate": spec} if isinstance(spec, str) else spec, _VariableSchema, field)
    rates = {rate.label: rate for rate in Rate}
    if given.rate not in rates:
        raise BadInput(f"the rate must be one of {', '.join(rates)}", field)
    return Variable(rates[given.rate], given.tokens)


def _parse_tools(
    entries: list[Any], variables: Mapping[str, Variable]
) -> tuple[Tool | ToolSlot, ...]:
    tools: dict[str, Tool | ToolSlot] = {}
    for index, entry in enumerate(entries):
        field = f"tools[{index}]"
        if isinstance(entry, dict) and "slot" in entry:
            slot = convert_value(entry, ToolSlot, field)
            if slot.slot not in variables:
                raise BadInput(f"declare {slot.slot!r} under variables", f"{field}.slot")
            _add_unique(tools, slot.slot, slot, field)
            continue
        if entry == {}:
            raise BadInput("is required", f"{field}.name")
        for tool in read_tools(entry, field):
            name = dump_compact(tool.fields) if tool.builtin else tool.name
            _add_unique(tools, name, tool, field)
    return tuple(tools.values())


def _parse_sections(entries: list[Any]) -> tuple[Section, ...]:
    sections: dict[str, Section] = {}
    for index, entry in enumerate(entries):
        field = f"system[{index}]"
        given = convert_value(entry, _SectionSchema, field)
        if given.text is None and given.include is None:
            raise BadInput("is required, unless the section has an include", f"{field}.text")
        name = given.name or (given.include or f"section-{index + 1}").partition("@")[0]
        section = Section(name, given.text or "", given.include, resolved=given.text is not None)
        _add_unique(sections, name, section, field)
    return tuple(sections.values())


def _add_unique(named: dict[str, Any], name: str, item: Any, field: str) -> None:
    if named.setdefault(name, item) is not item:
        raise BadInput(f"the name {name!r} is used twice", f"{field}.name")


def _make_engine(given: _DocumentSchema, variables: Mapping[str, Variable]) -> TemplateEngine:
    if given.syntax != "jinja":
        if given.jinja:
            raise BadInput("needs syntax: jinja", "jinja")
        return TemplateEngine(given.syntax, variables)
    from prefixledger.documents.jinja import JinjaEngine  # Jinja is slow to import.

    options = structs.asdict(given.jinja or _JinjaSchema())
    templates = options.pop("templates")
    return JinjaEngine(given.syntax, variables, options, templates)
