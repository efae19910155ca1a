"""Prompt text in a page: escaped, and with nothing in it that cannot be seen."""

from html import escape

from django import template
from django.utils.html import format_html_join
from django.utils.safestring import mark_safe

from dashboard.components.diff_display import DiffDisplay, DiffPanel, PanelRow
from prefixledger.diff.lines import DiffLine, show_invisible
from registry.prompts import blame

register = template.Library()

MAX_CHARACTERS = 1500  # Characters of one piece of a line, until the reader asks for everything.
CARET = '<span class="caret" title="First divergence"></span>'


def reveal_invisible(text: str) -> str:
    """Spell out control and zero-width characters, and every space but the plain one."""
    if not text.isprintable():
        text = "".join(c if c.isprintable() else show_invisible(c) for c in text)
    return text


def format_line(text: str) -> str:
    return reveal_invisible(text[:-2] if text.endswith("\r\n") else text.removesuffix("\n"))


@register.simple_tag
def numbered(lines: list[blame.BlameLine]) -> str:
    cells = ((line.number, format_line(line.text.removesuffix("\r"))) for line in lines)
    return format_html_join("", "<span>{}</span><span>{}</span>", cells)


@register.simple_tag
def diff_rows(panel: DiffPanel, comparison: DiffDisplay) -> str:
    """Templates and `format_html` take several times as long over thousands of lines.

    The prompt's text enters only through `_marked`, which escapes it.
    """
    rows = (
        f'<tr class="{"rewritten" * shown.rewritten}">{cells}</tr>'
        for shown in panel.rows
        for cells in _render_row(shown, comparison, panel.is_unseen)
    )
    return mark_safe("".join(rows))


def _render_row(shown: PanelRow, comparison: DiffDisplay, unseen: bool) -> list[str]:
    row = shown.row
    if not row:
        lines = f"{shown.folded:,} unchanged lines"
        span = 2 if comparison.inline else 4
        return [f'<td class="fold" colspan="{span}">{lines}</td>']

    def cells(line: DiffLine | None, change: str, caret: int | None) -> str:
        text = _highlight_line(line, caret, unseen, comparison.whole) if line else ""
        kind = "absent" if not line else change * row.changed
        number = line.number if line else ""
        return f'<td class="number {kind}">{number}</td><td class="{kind}">{text}</td>'

    old = cells(row.before, "removed", None if row.after else shown.caret)
    new = cells(row.after, "added", shown.caret)
    if not comparison.inline:
        return [old + new]
    return [old] * bool(row.before and row.changed) + [new] * bool(row.after)


def _highlight_line(line: DiffLine, caret: int | None, unseen: bool, whole: bool) -> str:
    """A line with its changed part picked out, and the first divergence if it lies there."""
    start = line.start if caret is None else caret
    end = max(start, line.end)
    head, changed, rest = line.text[:start], line.text[start:end], line.text[end:]
    if not whole:
        head, changed, rest = (
            _truncate_text(head[::-1])[::-1],
            _truncate_text(changed),
            _truncate_text(rest),
        )
    changed = show_invisible(changed) if unseen or changed.isspace() else reveal_invisible(changed)
    mark = CARET * (caret is not None) + (changed and f"<mark>{escape(changed)}</mark>")
    return escape(reveal_invisible(head)) + mark + escape(format_line(rest))


def _truncate_text(text: str) -> str:
    return text if len(text) <= MAX_CHARACTERS else f"{text[:MAX_CHARACTERS]}…"
