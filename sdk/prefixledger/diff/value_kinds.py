"""Recognises times, ids and paths, which are the values that most often break a cache."""

import re

_SEARCH_WIDTH = 200  # How many characters are searched on each side of a change.
_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}\.?"
_WEEKDAY = r"(?:Mon|Tues?|Wed(?:nes)?|Thu(?:rs)?|Fri|Sat(?:ur)?|Sun)(?:day)?\b"
_DAY = r"\d{1,2}(?:st|nd|rd|th)?\b"
_CLOCK = r"\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[AaPp][Mm]\b)?(?:Z|[+-]\d\d:?\d\d)?"
_DATE = (
    rf"\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{{4}}|\d\d?/\d\d?/\d\d\b"
    rf"|(?:{_MONTH} +{_DAY}|{_DAY} {_MONTH})(?:,? \d{{4}})?|{_MONTH} \d{{4}}"
)
_EPOCH = r"(?:1[5-9]|2[01])\d{8}(?:\d{3}){0,3}(?:\.\d+)?\b|20\d{6}T\d{6}Z?"
_SEGMENT = r"[\w.@+~-]*[\w@+~-]"

_TIME = rf"(?:{_WEEKDAY},? )?(?:{_DATE})(?:(?:T|,? |,? at ){_CLOCK})?|{_CLOCK}|{_EPOCH}|{_WEEKDAY}"
_PATH = rf"(?:~|\.\.?|{_SEGMENT}/{_SEGMENT})?(?:/{_SEGMENT})+|[A-Za-z]:(?:\\+{_SEGMENT})+"

CHANGING_VALUE = re.compile(
    rf"(?:(?<![\w/.<-])|(?<=\\n))(?:(?P<timestamp>{_TIME})|(?P<path>{_PATH}))(?![\w-])"
    r"|(?<![\w-])(?P<id>(?=[\w-]*\d)[\w-]{6,}|[0-9a-fA-F]{8,}\b)"
)
_WORD_START = re.compile(r"[\w.-]*\Z")
_WORD_END = re.compile(r"(?:[.-]*\w)*")


def find_value(text: str, offset: int) -> tuple[str | None, int, int]:
    """Return the kind, start and end of the value at `offset`. A plain word has the kind None."""
    start = max(offset - _SEARCH_WIDTH, 0)
    start = max(start, text.rfind("\n", start, offset) + 1)
    for match in CHANGING_VALUE.finditer(text, start, offset + _SEARCH_WIDTH):
        if match.start() > offset:
            break
        if offset <= match.end():
            return match.lastgroup, *match.span()
    ahead, behind = _WORD_START.search(text, start, offset), _WORD_END.match(text, offset)
    return None, ahead.start() if ahead else offset, behind.end() if behind else offset


def classify_value(old: str, new: str, offset: int) -> str | None:
    """Return `timestamp`, `id` or `path` if both texts have such a value where they differ."""
    kind, start, end = find_value(new, offset)
    if kind is None:
        return None
    old_kind, old_start, old_end = find_value(old, offset)
    return kind if kind == old_kind and old[old_start:old_end] != new[start:end] else None
