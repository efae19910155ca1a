"""Finds where Jinja's tags are in a text. Jinja's own lexer does not give offsets."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

TagKind = Literal["comment", "statement", "expression", "raw"]

_RAW_START = re.compile(r"\{%[-+]?\s*raw\s*-?%\}")
_RAW_END = re.compile(r"\{%[-+]?\s*endraw\s*[-+]?%\}")


class JinjaTag(NamedTuple):
    """One tag, or a whole raw block. `code` is what stands between a tag's delimiters."""

    kind: TagKind
    start: int
    end: int
    code: str


def find_tags(
    text: str, variable_start: str = "{{", variable_end: str = "}}"
) -> Iterator[JinjaTag]:
    """Yield the tags in order. A delimiter that is never closed is plain text.

    One regular expression would search to the end of the text again for each such delimiter.
    """
    kinds: dict[str, tuple[TagKind, str]] = {
        "{#": ("comment", "#}"),
        "{%": ("statement", "%}"),
        variable_start: ("expression", variable_end),
    }
    openers = re.compile("|".join(map(re.escape, kinds)))
    last_closers = {kind: text.rfind(closer) for kind, closer in kinds.values()}
    last_raw_end = max((match.start() for match in _RAW_END.finditer(text)), default=-1)
    position = 0
    while opener := openers.search(text, position):
        (kind, closer), start = kinds[opener[0]], opener.start()
        raw = start < last_raw_end and _RAW_START.match(text, start)
        if raw and (raw_end := _RAW_END.search(text, raw.end())):
            position = raw_end.end()
            yield JinjaTag("raw", start, position, "")
        elif opener.end() <= last_closers[kind]:
            code_end = text.index(closer, opener.end())
            position = code_end + len(closer)
            yield JinjaTag(kind, start, position, text[opener.end() : code_end])
        else:
            position = start + 1
