"""What an edit touches, and how two edits of one base combine. Pure functions of documents."""

from collections.abc import Iterator
from itertools import accumulate
from typing import Any

from prefixledger.document import Document, ToolSlot
from prefixledger.scopes import scoped_groups
from prefixledger.values import compact
from registry.errors import Conflict

EMPTY = Document.parse({})

# Request settings through which some API takes tools as well.
TOOL_PARAMS = ("functions", "mcp_servers")

Parts = dict[str, Any]


class MergeConflict(Conflict):
    def __init__(self, names: list[str]) -> None:
        super().__init__(
            f"This change and a later release both edit {', '.join(names)}. "
            "Make the edit again on the live version, and propose that.",
            conflicts=names,
        )


def touched(before: Document, after: Document) -> list[str]:
    """The system sections and other keys that are added, removed, edited, moved or reread."""
    old, new = _sections(before), _sections(after)
    keys = _differing(before.data, after.data) - {"system"}
    names = _differing(old, new) | _moved(old, new) | keys
    if _differing(_tool_params(before), _tool_params(after)):
        names.add("tools")
    if keys & {"syntax", "jinja"}:
        return sorted(names | set(new))
    variables = _differing(_variables(before), _variables(after))
    return sorted(names.union(_users(before, variables), _users(after, variables)))


def taken_back(before: Document, after: Document) -> dict[str, str]:
    """The pins, by fragment name, that `after` drops or replaces with an older one."""
    old, new = _pins(before), _pins(after)
    return {name: f"{name}@{number}" for name, number in old.items() if new.get(name, 0) < number}


def updates(before: Document, after: Document) -> set[str]:
    """The pins that `after` brings, of fragments that `before` already includes."""
    old, new = ({section.include for section in each.system} for each in (before, after))
    included = _pins(before)
    return {pin for pin in new - old if pin and pin.partition("@")[0] in included}


def merge(base: Document, ours: Document, live: Document) -> Document:
    """`live` with the edits that `ours` made to `base`, unless both edited the same part."""
    if live == base:
        return ours
    documents = (base, ours, live)
    system = _merge(*map(_sections, documents))
    variables = _merge(*map(_variables, documents))
    nested = {"system": list(system.values()), "variables": variables}
    flat = [
        {key: None if key in nested else part for key, part in d.data.items()} for d in documents
    ]
    data = _merge(*flat)
    data |= {key: part for key, part in nested.items() if part or key in data}
    return Document.parse(data)


def _merge(base: Parts, ours: Parts, live: Parts) -> Parts:
    edited = _differing(base, ours)
    if clashes := edited & _differing(base, live) & _differing(ours, live):
        raise MergeConflict(sorted(clashes))
    parts = {**live, **{name: ours[name] for name in edited & ours.keys()}}
    kept = parts.keys() - (edited - ours.keys())
    return {name: parts[name] for name in _order(base, ours, live) if name in kept}


def _order(base: Parts, ours: Parts, live: Parts) -> list[str]:
    """The order of whichever side moved something, with the other's additions where it put them."""
    if _moved(base, ours) and _moved(base, live) and _moved(ours, live):
        raise MergeConflict([f"the order of {name}" for name in sorted(_moved(ours, live))])
    leader, follower = (ours, live) if _moved(base, ours) else (live, ours)
    after: dict[str | None, list[str]] = {}
    anchor = None
    for name in follower:
        if name in leader:
            anchor = name
        else:
            after.setdefault(anchor, []).append(name)
    return after.get(None, []) + [each for name in leader for each in (name, *after.get(name, []))]


def _differing(old: Parts, new: Parts) -> set[str]:
    # Compared as text, because equal dicts can differ in key order.
    both = old.keys() & new.keys()
    return (old.keys() ^ new.keys()) | {
        key for key in both if compact(old[key]) != compact(new[key])
    }


def _moved(old: Parts, new: Parts) -> set[str]:
    """Every name that has changed sides with another."""
    places = {name: place for place, name in enumerate(name for name in old if name in new)}
    names = [name for name in new if name in places]
    furthest = accumulate((places[name] for name in names), max)
    return {
        name
        for place, (name, reach) in enumerate(zip(names, furthest, strict=True))
        if not place == places[name] == reach
    }


def _users(document: Document, variables: set[str]) -> Iterator[str]:
    if not variables:
        return
    for section in document.system:
        if any(slot.name in variables for slot in document.engine.slots(section.text)):
            yield section.name
    if any(isinstance(tool, ToolSlot) and tool.slot in variables for tool in document.tools):
        yield "tools"


def _sections(document: Document) -> Parts:
    names = (section.name for section in document.system)
    return dict(zip(names, document.data.get("system") or [], strict=True))


def _variables(document: Document) -> Parts:
    return document.data.get("variables") or {}


def _tool_params(document: Document) -> Parts:
    groups = {"": document.params, **scoped_groups(document.params)}
    return {
        f"{scope}.{key}": params[key]
        for scope, params in groups.items()
        for key in TOOL_PARAMS
        if key in params
    }


def _pins(document: Document) -> dict[str, int]:
    """The oldest pin of each fragment."""
    pins = (section.include.split("@") for section in document.system if section.include)
    return dict(sorted(((name, int(number)) for name, number in pins), reverse=True))
