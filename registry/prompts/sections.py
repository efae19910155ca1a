"""Pure functions that find what an edit touches, and merge two edits of one document."""

from collections.abc import Iterator
from itertools import accumulate
from typing import Any

from prefixledger.documents.document import Document, ToolSlot
from prefixledger.documents.json_values import dump_compact
from prefixledger.providers.scopes import get_scoped_groups
from registry.errors import Conflict

EMPTY = Document.parse({})

# Request settings through which some API takes tools as well.
TOOL_PARAMS = ("functions", "mcp_servers")

NamedParts = dict[str, Any]


class MergeConflict(Conflict):
    def __init__(self, names: list[str]) -> None:
        super().__init__(
            f"This change and a later release both edit {', '.join(names)}. "
            "Make the edit again on the live version, and propose that.",
            conflicts=names,
        )


def list_touched(before: Document, after: Document) -> list[str]:
    """List the system sections and other keys that are added, removed, edited or moved.

    A section also counts if the template syntax, or a variable that it uses, has changed.
    """
    old, new = _get_sections(before), _get_sections(after)
    keys = _find_differing(before.data, after.data) - {"system"}
    names = _find_differing(old, new) | _find_moved(old, new) | keys
    if _find_differing(_get_tool_params(before), _get_tool_params(after)):
        names.add("tools")
    if keys & {"syntax", "jinja"}:
        return sorted(names | set(new))
    variables = _find_differing(_get_variables(before), _get_variables(after))
    names.update(_find_parts_using(before, variables), _find_parts_using(after, variables))
    return sorted(names)


def find_reverted_pins(before: Document, after: Document) -> dict[str, str]:
    """Find the pins that `after` drops or replaces with an older one, by fragment name."""
    old, new = _get_oldest_pins(before), _get_oldest_pins(after)
    return {name: f"{name}@{number}" for name, number in old.items() if new.get(name, 0) < number}


def find_updated_pins(before: Document, after: Document) -> set[str]:
    """Find the new pins in `after` of fragments that `before` already includes."""
    old, new = ({section.include for section in each.system} for each in (before, after))
    included = _get_oldest_pins(before)
    return {pin for pin in new - old if pin and pin.partition("@")[0] in included}


def merge_documents(base: Document, ours: Document, live: Document) -> Document:
    """Apply to `live` the edits that `ours` made to `base`. Raise if both edited one part."""
    if live == base:
        return ours
    documents = (base, ours, live)
    system = _merge_parts(*map(_get_sections, documents))
    variables = _merge_parts(*map(_get_variables, documents))
    nested = {"system": list(system.values()), "variables": variables}
    flat = [
        {key: None if key in nested else part for key, part in d.data.items()} for d in documents
    ]
    data = _merge_parts(*flat)
    data |= {key: part for key, part in nested.items() if part or key in data}
    return Document.parse(data)


def _merge_parts(base: NamedParts, ours: NamedParts, live: NamedParts) -> NamedParts:
    edited = _find_differing(base, ours)
    if clashes := edited & _find_differing(base, live) & _find_differing(ours, live):
        raise MergeConflict(sorted(clashes))
    parts = {**live, **{name: ours[name] for name in edited & ours.keys()}}
    kept = parts.keys() - (edited - ours.keys())
    return {name: parts[name] for name in _merge_order(base, ours, live) if name in kept}


def _merge_order(base: NamedParts, ours: NamedParts, live: NamedParts) -> list[str]:
    """Take the order of the side that moved something, and insert the other side's additions."""
    if _find_moved(base, ours) and _find_moved(base, live) and _find_moved(ours, live):
        raise MergeConflict([f"the order of {name}" for name in sorted(_find_moved(ours, live))])
    leader, follower = (ours, live) if _find_moved(base, ours) else (live, ours)
    after: dict[str | None, list[str]] = {}
    anchor = None
    for name in follower:
        if name in leader:
            anchor = name
        else:
            after.setdefault(anchor, []).append(name)
    return after.get(None, []) + [each for name in leader for each in (name, *after.get(name, []))]


def _find_differing(old: NamedParts, new: NamedParts) -> set[str]:
    # Compared as text, because equal dicts can differ in key order.
    both = old.keys() & new.keys()
    edited = {key for key in both if dump_compact(old[key]) != dump_compact(new[key])}
    return (old.keys() ^ new.keys()) | edited


def _find_moved(old: NamedParts, new: NamedParts) -> set[str]:
    """Find each name whose order relative to some other name has changed."""
    places = {name: place for place, name in enumerate(name for name in old if name in new)}
    names = [name for name in new if name in places]
    furthest = accumulate((places[name] for name in names), max)
    return {
        name
        for place, (name, reach) in enumerate(zip(names, furthest, strict=True))
        if not place == places[name] == reach
    }


def _find_parts_using(document: Document, variables: set[str]) -> Iterator[str]:
    if not variables:
        return
    for section in document.system:
        if any(slot.name in variables for slot in document.engine.slots(section.text)):
            yield section.name
    if any(isinstance(tool, ToolSlot) and tool.slot in variables for tool in document.tools):
        yield "tools"


def _get_sections(document: Document) -> NamedParts:
    names = (section.name for section in document.system)
    return dict(zip(names, document.data.get("system") or [], strict=True))


def _get_variables(document: Document) -> NamedParts:
    return document.data.get("variables") or {}


def _get_tool_params(document: Document) -> NamedParts:
    groups = {"": document.params, **get_scoped_groups(document.params)}
    return {
        f"{scope}.{key}": params[key]
        for scope, params in groups.items()
        for key in TOOL_PARAMS
        if key in params
    }


def _get_oldest_pins(document: Document) -> dict[str, int]:
    pins = (section.include.split("@") for section in document.system if section.include)
    return dict(sorted(((name, int(number)) for name, number in pins), reverse=True))
