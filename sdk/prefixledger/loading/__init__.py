"""Loads a document from a file or text that holds a document, tools, a request or plain text."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path
from typing import Any

from prefixledger.cache.prompt import Prompt
from prefixledger.documents.document import KEYS, MESSAGE_KEYS, SYSTEM_KEYS, Document
from prefixledger.documents.json_values import MAX_BYTES, check_json
from prefixledger.documents.tools import MARKER_KEYS, strip_markers
from prefixledger.errors import BadInput, TooManyValues
from prefixledger.loading.parsing import parse_json, parse_yaml
from prefixledger.providers import request_bodies

_PARSERS = {".json": parse_json, ".yaml": parse_yaml, ".yml": parse_yaml}
_DOCUMENT_ONLY = {"cache", "syntax", "jinja", "params", "tail", "variables"}
_REQUEST_ONLY = {*SYSTEM_KEYS, *MESSAGE_KEYS, "toolConfig", "config"} - {*KEYS}
_NOT_PARAMS = {"cache_control", "prompt_cache_options", "stream", "stream_options"}
_MAX_FILE_BYTES = 4 * MAX_BYTES  # A file has indentation and comments that the stored text lacks.


def load_file(path: str | Path) -> Document:
    value = read_file(path)
    with name_file_in_errors(path):
        return to_document(value)


def load_text(text: str | bytes, filename: str = "") -> Document:
    """Load a document. The suffix of `filename` gives the format; otherwise it is detected."""
    return to_document(parse_text(text, filename))


def load_document_or_request(path: str | Path, model: str | None = None) -> Document | Prompt:
    """Like `load_file`, but a request body keeps its markers and its whole conversation."""
    value = read_file(path)
    with name_file_in_errors(path):
        if not is_request(value):
            return to_document(value)
        check_json(value)
        return Prompt.from_request(value, model)


def read_file(path: str | Path) -> Any:
    """Return the value that a JSON or YAML file holds, or the text of any other file."""
    with name_file_in_errors(path):
        try:
            with Path(path).open("rb") as file:
                return parse_text(file.read(_MAX_FILE_BYTES + 1), Path(path).name)
        except OSError as error:
            raise BadInput(error.strerror or str(error)) from None


@contextmanager
def name_file_in_errors(path: str | Path) -> Iterator[None]:
    """Add the file's name to any `BadInput` that the block raises."""
    try:
        yield
    except BadInput as error:
        raise BadInput(error.message, f"{path}: {error.field}".removesuffix(": ")) from None


def parse_text(text: str | bytes, filename: str = "") -> Any:
    if len(text) > _MAX_FILE_BYTES:
        raise BadInput(f"is over the limit of {_MAX_FILE_BYTES >> 20} MB")
    try:
        text = text.decode("utf-8-sig") if isinstance(text, bytes) else text
    except UnicodeDecodeError as error:
        raise BadInput(f"byte {error.start} is not UTF-8; save the file as UTF-8") from None
    suffix = Path(filename).suffix.lower()
    if suffix in _PARSERS:
        return _PARSERS[suffix](text)
    if not suffix and text.partition(":")[0].strip(' \t\r\n{"') in {*KEYS, *_REQUEST_ONLY}:
        return (parse_json if text.lstrip().startswith("{") else parse_yaml)(text)
    parsers = [parse_json] if text.lstrip().startswith(("{", "[")) else []
    for parser in parsers if suffix else [*parsers, parse_yaml]:
        try:
            if _is_structured(value := parser(text)):
                return value
        except TooManyValues:
            raise
        except BadInput:
            continue
    return text


def is_request(value: Any) -> bool:
    """Whether a parsed value is a provider's request body, and so not a document."""
    if not isinstance(value, dict) or value.keys() & _DOCUMENT_ONLY:
        return False
    system, messages = value.get("system"), value.get("messages")
    listed = [item for items in (system, messages) if isinstance(items, list) for item in items]
    inner = {key for item in listed if isinstance(item, dict) for key in item}
    if "include" in inner or (isinstance(system, list) and "name" in inner):
        return False
    marks = value.keys() & _REQUEST_ONLY or inner & {"content", "type", *MARKER_KEYS}
    return bool(marks) or isinstance(system, str)


def to_document(value: Any) -> Document:
    if isinstance(value, str):
        return Document.parse({"system": [{"name": "prompt", "text": value}]})
    if isinstance(value, list):
        return Document.parse({"tools": value})
    if value is None:
        raise BadInput("is empty")
    if is_request(value):
        check_json(value)
        tools = request_bodies.read_tool_entries(request_bodies.unwrap_body(value))
        return Document.parse(make_document_data(Prompt.from_request(value), tools))
    if isinstance(value, dict) and value.keys() & {"result", "nextCursor", "ttlMs"}:
        listing = value.get("result", value)  # The answer to MCP's tools/list.
        if isinstance(listing, dict) and "tools" in listing:
            return Document.parse({"tools": listing["tools"]})
    return Document.parse(value)


def _is_structured(value: Any) -> bool:
    if isinstance(value, list):
        return bool(value) and all(isinstance(item, dict) for item in value)
    return isinstance(value, dict) and bool(value.keys() & {*KEYS, *_REQUEST_ONLY, "result"})


def make_document_data(prompt: Prompt, tool_entries: list[Any]) -> dict[str, Any]:
    """Convert a request to a document's data. Messages are kept up to the first non-text one."""
    blocks = [block for block in prompt.blocks if block.text]
    system = [block for block in blocks if block.part == "system"]
    messages = takewhile(
        lambda block: block.kind == "text" and block.role in ("user", "assistant"),
        (block for block in blocks if block.part == "messages"),
    )
    tools = map(strip_markers, tool_entries)
    data = {
        "model": prompt.model,
        "cache": "long" if prompt.cache == "long" else None,
        "params": {k: v for k, v in prompt.settings.items() if k not in _NOT_PARAMS},
        "tools": [entry for entry in tools if entry],
        "system": [{"name": f"section-{b.index + 1}", "text": b.text} for b in system],
        "messages": [{"role": block.role, "text": block.text} for block in messages],
    }
    return {key: value for key, value in data.items() if value}
