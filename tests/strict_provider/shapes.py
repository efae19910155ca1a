"""Check a JSON body against the request types of the Anthropic and OpenAI SDKs.

Those types are generated from the providers' API specifications, and both providers refuse a key
that the specification lacks.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Literal, NotRequired, Required, Union, get_args, get_origin

from typing_extensions import get_type_hints, is_typeddict

from .refusals import Refusal

_SCALARS = {str: (str,), bool: (bool,), int: (int,), float: (int, float), NoneType: (NoneType,)}


class Mismatch(Refusal):
    def __init__(self, path, problem, *, near=False):
        super().__init__(f"{'.'.join(map(str, path))}: {problem}")
        self.depth = len(path), near


@dataclass(frozen=True)
class Shapes:
    """A checker, with the places where a server is more lenient than its SDK's types."""

    optional: Mapping = field(default_factory=dict)  # Required keys that may be absent, by type.
    extra: frozenset = frozenset()  # Keys that are allowed on any object.
    allows_null: bool = False
    allows_unknown: bool = False

    def check(self, value, hint, path=()):
        origin, arguments = _unwrap(hint)
        if origin is object:
            return
        if origin in _SCALARS:
            if type(value) not in _SCALARS[origin]:
                raise Mismatch(path, f"Input should be of type {origin.__name__}.")
        elif origin is Literal:
            if value not in arguments:
                raise Mismatch(path, f"Input should be one of {arguments}, not {value!r}.")
        elif origin in (Union, UnionType):
            self._check_union(value, arguments, path)
        elif is_typeddict(origin):
            self._check_object(value, origin, path)
        elif not arguments:
            raise Mismatch(path, "Input is of no known type.")
        elif origin in (dict, Mapping):
            if not isinstance(value, dict):
                raise Mismatch(path, "Input should be an object.")
            for key, item in value.items():
                self.check(item, arguments[1], (*path, key))
        elif isinstance(value, list):
            for index, item in enumerate(value):
                self.check(item, arguments[0], (*path, index))
        else:
            raise Mismatch(path, "Input should be a list.")

    def _check_union(self, value, members, path):
        if isinstance(value, dict):
            members = [member for member in members if _has_tags(value, member)] or members
        mismatches = []
        for member in members:
            try:
                return self.check(value, member, path)
            except Mismatch as mismatch:
                mismatches.append(mismatch)
        raise max(mismatches, key=lambda mismatch: mismatch.depth)

    def _check_object(self, value, hint, path):
        if not isinstance(value, dict):
            raise Mismatch(path, "Input should be an object.")
        fields, required = _read_fields(hint)
        for key in required:
            if key not in value and key not in self.optional.get(hint.__name__, ()):
                raise Mismatch((*path, key), "Field required.")
        for key, item in value.items():
            if key not in fields:
                if not (self.allows_unknown or key in self.extra):
                    raise Mismatch((*path, key), "Extra inputs are not permitted.", near=True)
            elif not (item is None and self.allows_null and key not in required):
                self.check(item, fields[key], (*path, key))


@cache
def _unwrap(hint):
    while get_origin(hint) in (Annotated, Required, NotRequired):
        hint = get_args(hint)[0]
    return get_origin(hint) or hint, get_args(hint)


@cache
def _read_fields(hint):
    fields = get_type_hints(hint, include_extras=True)
    return fields, [key for key, kind in fields.items() if get_origin(kind) is Required]


@cache
def _read_tags(hint):
    origin, _ = _unwrap(hint)
    fields = _read_fields(origin)[0] if is_typeddict(origin) else {}
    tags = {key: _unwrap(fields[key]) for key in ("type", "role") if key in fields}
    return {key: values for key, (kind, values) in tags.items() if kind is Literal}


def _has_tags(value, hint):
    """Whether the `type` and `role` of an object allow it to be this member of a union."""
    tags = _read_tags(hint)
    if "role" in value and "role" not in tags:
        return False
    return all(value[key] in values for key, values in tags.items() if key in value)
