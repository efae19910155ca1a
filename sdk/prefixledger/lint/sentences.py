"""Splits a prompt into sentences, taking account of lists, headings, tags and code."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

# The caller writes these over a template's own syntax, so that no sentence ends inside it.
VALUE_MASK, BLOCK_MASK = "\ue000", "\ue001"
LINE_END = re.compile(r"\r\n?|\n")
# A shorter line was ended on purpose, and not by wrapping.
WRAPPED_WIDTH = 60

_WIDE_STOPS = "\u3002\uff01\uff1f"
_CLOSERS = "\"')\\]*_`\u2019\u201d\u00bb\u300d\u300f\uff09"
_STOP = re.compile(
    rf"(?<![.!?\u2026])[.!?\u2026\u061f\u0964]+[{_CLOSERS}]*(?=[\s<{BLOCK_MASK}\u3040-\u9fff]|\Z)"
    rf"|[{_WIDE_STOPS}]+[\u201d\u300d\u300f\uff09]*"
)
_QUOTED = re.compile(
    r'"[^"\r\n]{1,300}"|`[^`\r\n]{1,300}`|\([^()]{1,300}\)|\*\*[^*\r\n]{1,300}\*\*'
    r"|(?<!\w)'[^'\r\n]{1,300}'(?!\w)|\u201c[^\u201d]{1,300}\u201d|\u300c[^\u300d]{1,300}\u300d"
    r"|\uff08[^\uff09]{1,300}\uff09"
)
_BULLET = re.compile(r"(?:(?:[-*+\u2022>]|#{1,6}|\d{1,3}[.)]|[a-z][.)]|\[[ x]\])[ \t]+)+")
_LABEL = re.compile(r"""[*_"']*\w[\w -]{0,30}[*_"']*(?::[*_]*(?:\s|$)| ?=|\uff1a)""")
_FENCE = re.compile(r"(`{3,}|~{3,})[^`]*")
_TAG = re.compile(rf"<(/?)([^\W\d][\w:.{VALUE_MASK}-]*)(?:\s[^<>]*)?>")
_LAST_WORD = re.compile(r"[\w.]*\Z")
_NEXT_WORD = re.compile(r"\s*(\w+|.?)")
_ABBREVIATION = re.compile(
    r"(?i:mr|mrs|ms|dr|prof|vs|cf|e\.g|i\.e|z\.b|approx|ca|incl|excl|esp|resp|bzw)"
)
# These end a sentence only if a typical first word follows, as in "at 5 p.m. Be brief."
_MAYBE_ABBREVIATION = re.compile(
    r"(?:[^\W\d]{1,2}\.)+[^\W\d]|[A-Z]|Inc|Ltd|Co|Corp|Jr|Sr|St|Mt|Ave|Dept"
    r"|Jan|Feb|Mar|Apr|Jun|Jul|Aug|Sept?|Oct|Nov|Dec|Mon|Tue|Wed|Thu|Fri|Sat|Sun"
)
# These end a sentence if a capital follows, and not in "order no. 12" or "tea, etc. and more".
_SHORT_WORD = re.compile(r"(?i:etc|no|nr|fig|vol|ver|v|p|pp|ref|sec|min|max|tel|ext|est|al|hrs?)")
_FIRST_WORD = re.compile(
    "A|An|The|This|That|These|There|It|I|You|Your|We|Our|They|Today|Now|Current|If|When|For|In|As"
    "|Do|Don|Never|Always|Please|Be|Use|Answer|Reply|Respond|Keep|Ask|Help|Say|Tell|Write|Follow"
    "|Date|Time|Timestamp|Local|Currently|Right|Here|Note"
)
_UNFINISHED = re.compile(
    r"(?:[,\uff0c\u3001]|\b(?:a|an|the|of|to|is|are|and|or|at|for|with|from|by|as|your))\Z"
)


class TextPiece(NamedTuple):
    """A sentence, a line that is not a sentence, or the bullet of a list item or heading."""

    start: int
    end: int
    is_bullet: bool = False
    partner: int | None = None  # For a tag or code fence, the start of the one that pairs with it.


class _TextLine(NamedTuple):
    start: int
    text: str
    is_code: bool

    @property
    def end(self) -> int:
        return self.start + len(self.text)


def split_sentences(text: str) -> list[TextPiece]:
    """Split `text` into pieces, in order. Only whitespace lies between them."""
    lines, pairs = _read_lines(text)
    cuts, bullets = {0, len(text)}, set()
    for paragraph in _join_wrapped(text, lines):
        start, end = paragraph[0].start, paragraph[-1].end
        cuts |= {start, end}
        if paragraph[0].is_code or text[start] == "|":
            continue
        if bullet := _BULLET.match(text, start, end):
            bullets.add(start)
            cuts.add(start := bullet.end())
        cuts.update(start + offset for offset in _find_sentence_ends(text[start:end]))
    tags = list(_pair_tags(text))
    cuts.update(closing.end() for _, closing in tags if _ends_element(text, closing.end()))
    ordered = sorted(cuts)
    for opening, closing in tags:
        # An element of several sentences keeps its tags when one of the sentences leaves.
        if bisect_right(ordered, opening.start()) < bisect_left(ordered, closing.end()):
            cuts.update(opening.span(), closing.span())
            pairs[opening.start()] = closing.start()
    partners = pairs | {closing: opening for opening, closing in pairs.items()}
    pieces = []
    for start, end in pairwise(sorted(cuts)):
        if words := text[start:end].strip():
            at = text.index(words, start)
            pieces.append(TextPiece(at, at + len(words), at in bullets, partners.get(at)))
    return pieces


def _read_lines(text: str) -> tuple[list[_TextLine], dict[int, int]]:
    """Return the lines that are not blank, and where each code fence opens and closes."""
    lines, fences = [], {}
    fence, opened_at = "", 0
    for match in re.finditer(r"\S[^\r\n]*", text):
        line = match[0].rstrip()
        found = _FENCE.fullmatch(line)
        lines.append(_TextLine(match.start(), line, bool(fence or found)))
        if found and not fence:
            fence, opened_at = found[1], match.start()
        elif found and line == found[1] and line.startswith(fence):
            fence, fences[opened_at] = "", match.start()
    return lines, fences


def _join_wrapped(text: str, lines: list[_TextLine]) -> list[list[_TextLine]]:
    """Group the lines that one sentence spans. It reads upwards to see if a full stop follows."""
    groups: list[list[_TextLine]] = []
    reaches_stop = False
    for line in reversed(lines):
        below = groups[-1][-1] if groups else None
        adjacent = below and len(LINE_END.findall(text, line.end, below.start)) == 1
        if below and adjacent and _runs_on(line, below, reaches_stop):
            groups[-1].append(line)
        else:
            groups.append([line])
            reaches_stop = False
        reaches_stop = reaches_stop or bool(_STOP.search(line.text))
    return [group[::-1] for group in reversed(groups)]


def _runs_on(line: _TextLine, below: _TextLine, reaches_stop: bool) -> bool:
    """Whether a line break is only wrapping. Lines with no full stop in sight are a plain list."""
    above, under = line.text, below.text
    if line.is_code or below.is_code or above[0] in "#|" or above[-1] in f">:\uff1a{BLOCK_MASK}":
        return False
    if not (under[0].isalnum() or under[0] in f"{VALUE_MASK}(`") or _BULLET.match(under):
        return False
    is_wide = len(above) >= WRAPPED_WIDTH
    if _LABEL.match(under) and not (is_wide and under[0].islower() and not _LABEL.match(above)):
        return False
    if _UNFINISHED.search(above[-10:]):
        return True
    if not reaches_stop or (_LABEL.match(above) and not is_wide):
        return False
    if under[0].islower():
        return True
    starts_anew = _FIRST_WORD.fullmatch(_get_next_word(under, 0))
    return is_wide and not starts_anew and above[-1] != VALUE_MASK


def _find_sentence_ends(text: str) -> Iterator[int]:
    is_quoted = bytearray(len(text) + 1)
    for match in _QUOTED.finditer(text):
        is_quoted[match.start() + 1 : match.end()] = [True] * (len(match[0]) - 1)
    for stop in _STOP.finditer(text):
        if not is_quoted[stop.end()] and _ends_sentence(text, stop):
            yield stop.end()


def _ends_sentence(text: str, stop: re.Match[str]) -> bool:
    following = _get_next_word(text, stop.end())
    goes_on = following[:1].islower() or following[:1].isdigit() or following == VALUE_MASK
    if stop[0][0] in _WIDE_STOPS:
        return not (stop[0][-1] == "\u300d" and following.startswith("\u3068"))  # A quotation.
    if stop[0] != ".":
        return stop[0] in ("!", "?") or not goes_on
    [word, *_] = _LAST_WORD.findall(text[max(0, stop.start() - 20) : stop.start()])
    if _ABBREVIATION.fullmatch(word):
        return False
    if _MAYBE_ABBREVIATION.fullmatch(word):
        return bool(_FIRST_WORD.fullmatch(following))
    return not (goes_on and _SHORT_WORD.fullmatch(word))


def _get_next_word(text: str, offset: int) -> str:
    return _NEXT_WORD.findall(text, offset, offset + 100)[0]


def _pair_tags(text: str) -> Iterator[tuple[re.Match[str], re.Match[str]]]:
    """Yield each opening tag with its closing tag. Unclosed and empty tags are skipped."""
    unclosed = defaultdict(list)
    for tag in _TAG.finditer(text):
        if not tag[1] and not tag[0].endswith("/>"):
            unclosed[tag[2]].append(tag)
        elif tag[1] and unclosed[tag[2]]:
            yield unclosed[tag[2]].pop(), tag


def _ends_element(text: str, offset: int) -> bool:
    """Whether another element, or a new sentence, follows the closing tag that ends here."""
    following = _get_next_word(text, offset)
    return following == "<" or following[:1].isupper()
