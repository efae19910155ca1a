"""Finds a count of cached tokens under a name that we do not read.

A call in which we found no cached tokens is refused if it has one, because it would otherwise be
priced as uncached.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from prefixledger.errors import BadInput

MAX_NAME = 120
MAX_DEPTH = 5
# Any count within the usage, or one elsewhere that is more than a fact such as a cache's age.
CACHED_TOKENS = re.compile(
    r"(?=.*cach)(?=.*(usage|token|read|writ|creat|hit|input|prompt|cached?(_n)?$))[\w.-]+", re.ASCII
)
# Counts of what was not cached, money, shares, settings, times, and Pydantic AI's expectations.
SOMETHING_ELSE = re.compile(
    r"miss|(un|no|non|not)[._-]?cach|diagnostics|^pydantic_ai\."
    r"|cost|price|usd|discount|saving|rate\b|ratio\b|percent"
    r"|(key|scope|id|version|ttl|retention|time|seconds|ms|_at)$|\bmin|\bmax|_min_"
)
# Beside a cache count of zero, only such a name can be the true count. Others are new fields.
TRUE_COUNT = re.compile(
    r"(?!.*(cach\w?able|eligible)).*(token|read|writ|creat|cached)|cache_?(hit|n$)", re.I
)
# What a prompt or an answer says is never searched.
CONTENT_KEYS = frozenset(
    {"content", "choices", "output", "candidates", "tools", "input", "messages", "request"}
)
# In JSON text: the end of a name with "cach" in it, then a count or an object that holds one.
CACHE_AND_COUNT = re.compile(r"""ach[^"]{0,120}"\s*:\s*(?:\{[^}]{0,300}?:\s*)?"?[1-9]\d*\b""")


def may_count_cached_tokens(text: str) -> bool:
    """A quick test of a record's JSON, which spares most records from being decoded again."""
    return CACHE_AND_COUNT.search(text) is not None or "CACH" in text


@lru_cache(maxsize=1024)
def names_cached_tokens(name: str) -> bool:
    """Whether a field's dotted name, such as `usage.cache_hits`, sounds like cached tokens."""
    name = name.lower()
    return bool(CACHED_TOKENS.fullmatch(name) and not SOMETHING_ELSE.search(name))


def refuse_unread_cache(fields: dict[str, Any], *, states_zero: bool = False) -> None:
    """`states_zero` means that a field which we do read says that nothing was cached."""
    for name in _find_cached_tokens(fields, "", MAX_DEPTH):
        if states_zero and not TRUE_COUNT.match(_find_cache_part(name)):
            continue
        raise BadInput(
            "this seems to count cached tokens, but its name is not known, so the call would be "
            "priced as uncached; name it as its provider does, such as cache_read_input_tokens",
            name,
        )


def _find_cache_part(name: str) -> str:
    """Return a dotted name from its first part that speaks of caching."""
    return name[name.rfind(".", 0, name.lower().index("cach")) + 1 :]


def _find_cached_tokens(fields: dict[str, Any], parent: str, depth: int) -> Iterator[str]:
    for key, value in fields.items():
        if not value or len(name := f"{parent}{key}") > MAX_NAME:
            continue
        if isinstance(value, dict):
            if depth and (parent or key not in CONTENT_KEYS):
                yield from _find_cached_tokens(value, f"{name}.", depth - 1)
        elif _is_count(value) and names_cached_tokens(name):
            yield name


def _is_count(value: Any) -> bool:
    if isinstance(value, str):
        return value.isdecimal() and bool(value.strip("0"))
    return type(value) in (int, float) and value >= 1
