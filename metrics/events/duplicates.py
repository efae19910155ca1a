"""Merging duplicates into one event for each prefix and response id, in any arrival order."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from metrics.events.calls import MERGED, SUPERSEDED, UNATTRIBUTED, Call

# The largest value wins, and anything beats "unknown".
_LARGEST = (
    *("read", "written", "written_long", "output", "tail", "reported", "extra", "drift"),
    *("model", "provider", "tariff", "environment", "key", "miss_reason", "media"),
    *("conversation", "task", "variant", "cache_scope", "success"),
)


def merge_duplicates(calls: Iterable[Call]) -> list[Call]:
    """Return the rows to store for some calls, which may be copies of each other."""
    by_digest = defaultdict(list)
    for call in calls:
        by_digest[call.digest].append(call)
    return [row for same in by_digest.values() for row in merge_copies(same)]


def merge_copies(copies: Sequence[Call]) -> list[Call]:
    """Return the rows to store for all the copies of one response id.

    An unattributed copy is merged into each attributed copy with the same input count. If there is
    exactly one, it stops counting. Its row stays, because a second match may still arrive.
    """
    if len(copies) == 1:
        return list(copies)
    # A superseded copy stops every copy with its input count from counting, whenever they arrive.
    gone = {copy.input for copy in copies if copy.prefix_id == SUPERSEDED}
    rows = _merge_rows([copy for copy in copies if copy.input in gone]) if gone else []
    superseded = [replace(row, prefix_id=SUPERSEDED, conflict=False) for row in rows]
    return superseded + _merge_rows([copy for copy in copies if copy.input not in gone])


def _merge_rows(copies: Sequence[Call]) -> list[Call]:
    rows: dict[tuple[int, int], Call] = {}
    for copy in copies:
        key = (copy.input, copy.named_prefix_id)
        rows[key] = _combine_copies(rows[key], copy) if key in rows else copy

    matches = Counter(size for size, named in rows if named)
    sizes = Counter(named for _, named in rows)
    all_sizes = len({size for size, _ in rows})
    merged = []
    for (size, named), row in rows.items():
        unattributed = rows.get((size, UNATTRIBUTED))
        if named:
            conflict = sizes[named] > 1 or sizes[UNATTRIBUTED] > (unattributed is not None)
            merged.append(replace(_combine_copies(row, unattributed or row), conflict=conflict))
        else:
            prefix_id = MERGED if matches[size] == 1 else UNATTRIBUTED
            merged.append(replace(row, prefix_id=prefix_id, conflict=all_sizes > 1))
    return merged


def _combine_copies(row: Call, other: Call) -> Call:
    if row == other:
        return row
    largest = {name: _pick_larger(getattr(row, name), getattr(other, name)) for name in _LARGEST}
    both = replace(row, time=min(row.time, other.time), **largest)
    both.version_id, both.release_id = max((c.version_id, c.release_id) for c in (row, other))
    both.caller_given, both.caller = max((c.caller_given, c.caller) for c in (row, other))
    both.written = min(both.written, both.input - both.read)
    both.written_long = min(both.written_long, both.written)
    return both


def _pick_larger(a: object, b: object) -> object:
    return max((value for value in (a, b) if value is not None), default=None)  # type: ignore[type-var]
