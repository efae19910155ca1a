"""Prompt text in a page: escaped, and with nothing in it that cannot be seen."""

from html import escape

from django import template
from django.utils.html import format_html_join
from django.utils.safestring import mark_safe

from prefixledger.lines import Line, visible
from registry import blame
from registry.admin.comparison import Comparison, Panel, Shown

register = template.Library()

LONGEST = 1500  # Characters of one piece of a line, until the reader asks for everything.
CARET = '<span class="caret" title="First divergence"></span>'


def revealed(text: str) -> str:
    """Spell out control and zero-width characters, and every space but the plain one."""
    if not text.isprintable():
        text = "".join(c if c.isprintable() else visible(c) for c in text)
    return text


def shown_line(text: str) -> str:
    return revealed(text[:-2] if text.endswith("\r\n") else text.removesuffix("\n"))


@register.simple_tag
def numbered(lines: list[blame.Line]) -> str:
    cells = ((line.number, shown_line(line.text.removesuffix("\r"))) for line in lines)
    return format_html_join("", "<span>{}</span><span>{}</span>", cells)


@register.simple_tag
def diff_rows(panel: Panel, comparison: Comparison) -> str:
    """Templates and `format_html` take several times as long over thousands of lines.

    The prompt's text enters only through `_marked`, which escapes it.
    """
    rows = (
        f'<tr class="{"rewritten" * shown.rewritten}">{cells}</tr>'
        for shown in panel.rows
        for cells in _rows(shown, comparison, panel.is_unseen)
    )
    return mark_safe("".join(rows))


def _rows(shown: Shown, comparison: Comparison, unseen: bool) -> list[str]:
    row = shown.row
    if not row:
        lines = f"{shown.folded:,} unchanged lines"
        span = 2 if comparison.inline else 4
        return [f'<td class="fold" colspan="{span}">{lines}</td>']

    def cells(line: Line | None, change: str, caret: int | None) -> str:
        text = _marked(line, caret, unseen, comparison.whole) if line else ""
        kind = "absent" if not line else change * row.changed
        number = line.number if line else ""
        return f'<td class="number {kind}">{number}</td><td class="{kind}">{text}</td>'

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
    mark = CARET * (caret is not None) + (changed and f"<mark>{escape(changed)}</mark>")
    return escape(revealed(head)) + mark + escape(shown_line(rest))


def _cut(text: str) -> str:
    return text if len(text) <= LONGEST else f"{text[:LONGEST]}…"
