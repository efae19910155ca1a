"""Reads tool definitions in any provider's format, or MCP's, into one flat format."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from prefixledger.documents.json_values import convert_value
from prefixledger.errors import BadInput

JsonObject = dict[str, Any]

MARKER_KEYS = frozenset({"cache_control", "prompt_cache_breakpoint", "cachePoint"})
SCHEMA = "input_schema"
_SCHEMA_KEYS = {
    SCHEMA,
    "inputSchema",
    "parameters",
    "parametersJsonSchema",
    "parameters_json_schema",
}

# The keys of a function tool that each API accepts, besides its name, description and schema.
OPTIONS = {
    "anthropic": {
        "strict",
        "defer_loading",
        "allowed_callers",
        "input_examples",
        "eager_input_streaming",
    },
    "openai-chat": {"strict"},
    "openai-responses": {"strict", "defer_loading", "allowed_callers", "output_schema"},
    "gemini": {"behavior", "response", "responseJsonSchema"},
    "bedrock-converse": {"strict"},
}
COMMON = {"name", "description", SCHEMA}
_SENT = COMMON.union(*OPTIONS.values())


class Tool(Struct, frozen=True):
    """What a provider receives of one tool, with its keys in the order given."""

    name: str
    fields: JsonObject
    given: JsonObject  # As written, with the keys that no provider receives.
    builtin: bool = False  # One of a provider's own, such as web search. It is sent untouched.
    schema_key: str = SCHEMA  # The key under which the author wrote the schema.
    openapi: bool = False  # The schema is in Gemini's dialect.

    @property
    def deferred(self) -> bool:
        return self.fields.get("defer_loading") is True


class _FunctionSchema(Struct):
    name: str
    description: str | None = None
    input_schema: JsonObject | None = None


def read_tools(entry: Any, field: str, gemini: bool = False) -> list[Tool]:
    """Read one entry of a tool list. A Gemini entry holds several tools, and a marker none."""
    entry = strip_markers(_require_object(entry, field))
    for key in ("functionDeclarations", "function_declarations"):
        if key in entry:
            return [
                tool
                for index, item in enumerate(convert_value(entry[key], list, f"{field}.{key}"))
                for tool in read_tools(item, f"{field}.{key}[{index}]", gemini=True)
            ]
    for key in ("function", "toolSpec"):
        if key in entry:
            return [_read_function(entry[key], f"{field}.{key}")]
    if _is_builtin(entry):
        name = entry.get("name") or entry.get("type") or next(iter(entry))
        return [Tool(str(name), entry, entry, builtin=True)]
    return [_read_function(entry, field, gemini)] if entry else []


def strip_markers(entry: JsonObject) -> JsonObject:
    return {key: value for key, value in entry.items() if key not in MARKER_KEYS}


def _require_object(value: Any, field: str) -> JsonObject:
    return value if isinstance(value, dict) else convert_value(value, dict, field)


def _is_builtin(entry: Mapping[str, Any]) -> bool:
    if not _SCHEMA_KEYS.isdisjoint(entry):
        return False
    if "type" in entry:
        return entry["type"] != "function"
    # Gemini's are spelled {"googleSearch": {}}. An open slot passes through in the same way.
    return len(entry) == 1 and entry.keys().isdisjoint(COMMON)


def _read_function(given: Any, field: str, gemini: bool = False) -> Tool:
    fields, schema_key = {}, SCHEMA
    for key, value in _require_object(given, field).items():
        if key in _SCHEMA_KEYS:
            schema_key = key
            schema = _require_object(value, f"{field}.{key}") if value is not None else None
            fields[SCHEMA] = schema["json"] if schema and schema.keys() == {"json"} else schema
        elif key in _SENT:
            fields[key] = value
    name = convert_value(fields, _FunctionSchema, field).name
    if not name:
        raise BadInput("must not be empty", f"{field}.name")
    is_openapi = gemini and schema_key == "parameters"
    return Tool(name, fields, given, schema_key=schema_key, openapi=is_openapi)
