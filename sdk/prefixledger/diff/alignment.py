"""Aligns two sequences, in close to linear time whatever they contain."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from difflib import SequenceMatcher

HashableItems = Sequence[Hashable]

_MAX_DIFFLIB_PAIRS = 400  # difflib is quadratic, so it is given only small gaps.


def find_differences(old: HashableItems, new: HashableItems) -> Iterator[tuple[range, range]]:
    """Yield each range of `old` with the range of `new` that replaced it. The rest is equal."""
    a, b = _trim_ends(old, new, range(len(old)), range(len(new)))
    anchors = _find_anchors(old[a.start : a.stop], new[b.start : b.stop])
    i, j = a.start, b.start
    for anchor_i, anchor_j in (*((a[x], b[y]) for x, y in anchors), (a.stop, b.stop)):
        if (i, j) != (anchor_i, anchor_j):
            yield from _compare_gap(old, new, range(i, anchor_i), range(j, anchor_j))
        i, j = anchor_i + 1, anchor_j + 1


def _find_anchors(old: HashableItems, new: HashableItems) -> list[tuple[int, int]]:
    """Find the longest ordered chain of items that occur once on each side (a patience diff)."""
    if set(old).isdisjoint(new):
        return []
    in_old, in_new = Counter(old), Counter(new)
    places = {item: j for j, item in enumerate(new) if in_new[item] == 1 == in_old.get(item)}
    pairs = [(i, places[item]) for i, item in enumerate(old) if item in places]
    ends: list[int] = []
    lengths = []
    for _, j in pairs:
        length = bisect_left(ends, j)
        ends[length : length + 1] = [j]
        lengths.append(length)
    chain: list[tuple[int, int]] = []
    for pair, length in zip(reversed(pairs), reversed(lengths), strict=True):
        if length == len(ends) - len(chain) - 1:
            chain.append(pair)
    return chain[::-1]


def _compare_gap(
    old: HashableItems, new: HashableItems, a: range, b: range
) -> Iterator[tuple[range, range]]:
    a, b = _trim_ends(old, new, a, b)
    removed, added = old[a.start : a.stop], new[b.start : b.stop]
    if 1 < len(a) * len(b) <= _MAX_DIFFLIB_PAIRS and not set(removed).isdisjoint(added):
        for tag, i1, i2, j1, j2 in SequenceMatcher(None, removed, added).get_opcodes():
            if tag != "equal":
                yield a[i1:i2], b[j1:j2]
    elif a or b:
        yield a, b


def _trim_ends(old: HashableItems, new: HashableItems, a: range, b: range) -> tuple[range, range]:
    head = _count_matching(old, new, a, b)
    a, b = a[head:], b[head:]
    tail = _count_matching(old, new, a[::-1], b[::-1])
    return a[: len(a) - tail], b[: len(b) - tail]


def _count_matching(old: HashableItems, new: HashableItems, a: range, b: range) -> int:
    pairs = enumerate(zip(a, b, strict=False))
    return next((n for n, (i, j) in pairs if old[i] != new[j]), min(len(a), len(b)))
