"""Prompt text in a page: escaped, and with nothing in it that cannot be seen."""

import re

from django import template
from django.template.defaultfilters import pluralize
from django.utils.html import format_html, format_html_join
from django.utils.safestring import mark_safe

from prefixledger.lines import Line, visible
from registry import blame
from registry.admin.comparison import Comparison, Panel, Shown

register = template.Library()

LONGEST = 1500  # Characters of one piece of a line, until the reader asks for everything.
CARET = mark_safe('<span class="caret" title="First divergence"></span>')
CELLS = '<td class="number {0}">{1}</td><td class="{0}">{2}</td>'


def revealed(text: str) -> str:
    """Spell out control and zero-width characters, and every space but the plain one."""
    if not text.isprintable():
        text = "".join(c if c.isprintable() else visible(c) for c in text)
    return text


def shown_line(text: str) -> str:
    return revealed(re.sub(r"\r?\n\Z", "", text))


@register.simple_tag
def numbered(lines: list[blame.Line]) -> str:
    cells = ((line.number, shown_line(line.text.removesuffix("\r"))) for line in lines)
    return format_html_join("", "<span>{}</span><span>{}</span>", cells)


@register.simple_tag
def diff_rows(panel: Panel, comparison: Comparison) -> str:
    """Written here, because a template takes several times as long over thousands of lines."""
    rows = (
        ("rewritten" * shown.rewritten, cells)
        for shown in panel.rows
        for cells in _rows(shown, comparison, panel.is_unseen)
    )
    return format_html_join("", '<tr class="{}">{}</tr>', rows)


def _rows(shown: Shown, comparison: Comparison, unseen: bool) -> list[str]:
    row = shown.row
    if not row:
        lines = f"{shown.folded:,} unchanged line{pluralize(shown.folded)}"
        span = 2 if comparison.inline else 4
        return [format_html('<td class="fold" colspan="{}">{}</td>', span, lines)]

    def cells(line: Line | None, change: str, caret: int | None) -> str:
        text = _marked(line, caret, unseen, comparison.whole) if line else ""
        kind = "absent" if not line else change * row.changed
        return format_html(CELLS, kind, line.number if line else "", text)

    old = cells(row.before, "removed", None if row.after else shown.caret)
    new = cells(row.after, "added", shown.caret)
    if not comparison.inline:
        return [old + new]
    return [old] * bool(row.before and row.changed) + [new] * bool(row.after)


def _marked(line: Line, caret: int | None, unseen: bool, whole: bool) -> str:
    """A line with its changed part picked out, and the first divergence if it lies there."""
    start = line.start if caret is None else caret
    end = max(start, line.end)
    head, changed, rest = line.text[:start], line.text[start:end], line.text[end:]
    if not whole:
        head, changed, rest = _cut(head[::-1])[::-1], _cut(changed), _cut(rest)
    changed = visible(changed) if unseen or changed.isspace() else revealed(changed)
    return format_html(
        "{}{}{}{}",
        revealed(head),
        "" if caret is None else CARET,
        changed and format_html("<mark>{}</mark>", changed),
        shown_line(rest),
    )


def _cut(text: str) -> str:
    return text if len(text) <= LONGEST else f"{text[:LONGEST]}…"
