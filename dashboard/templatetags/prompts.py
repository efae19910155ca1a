"""Tags that show prompt text, escaped and with its invisible characters spelled out."""

from html import escape

from django import template
from django.utils.html import format_html_join
from django.utils.safestring import mark_safe

from dashboard.components.diff_display import DiffDisplay, DiffPanel, PanelRow
from prefixledger.diff.lines import DiffLine, show_invisible
from registry.prompts import blame

register = template.Library()

MAX_CHARACTERS = 1500  # For each piece of a line, unless the reader chooses All lines.
CARET = '<span class="caret" title="First divergence"></span>'


def reveal_invisible(text: str) -> str:
    """Spell out control and zero-width characters, and every space but the plain one."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else show_invisible(c) for c in text)


def format_line(text: str) -> str:
    return reveal_invisible(text[:-2] if text.endswith("\r\n") else text.removesuffix("\n"))


@register.simple_tag
def numbered_lines(lines: list[blame.BlameLine]) -> str:
    cells = ((line.number, format_line(line.text.removesuffix("\r"))) for line in lines)
    return format_html_join("", "<span>{}</span><span>{}</span>", cells)


@register.simple_tag
def diff_rows(panel: DiffPanel, comparison: DiffDisplay) -> str:
    """Draw a panel's rows with plain strings, since templates take several times as long.

    The prompt's text enters only through `_highlight_line`, which escapes it.
    """
    rows = (
        f'<tr class="{"rewritten" * panel_row.rewritten}">{cells}</tr>'
        for panel_row in panel.rows
        for cells in _render_row(panel_row, comparison, panel.is_invisible)
    )
    return mark_safe("".join(rows))


def _render_row(panel_row: PanelRow, comparison: DiffDisplay, invisible: bool) -> list[str]:
    row = panel_row.row
    if not row:
        lines = f"{panel_row.folded:,} unchanged lines"
        span = 2 if comparison.inline else 4
        return [f'<td class="fold" colspan="{span}">{lines}</td>']

    def render_cells(line: DiffLine | None, change: str, caret: int | None) -> str:
        text = _highlight_line(line, caret, invisible, comparison.all_lines) if line else ""
        kind = "absent" if not line else change * row.changed
        number = line.number if line else ""
        return f'<td class="number {kind}">{number}</td><td class="{kind}">{text}</td>'

    old = render_cells(row.before, "removed", None if row.after else panel_row.caret)
    new = render_cells(row.after, "added", panel_row.caret)
    if not comparison.inline:
        return [old + new]
    return [old] * bool(row.before and row.changed) + [new] * bool(row.after)


def _highlight_line(line: DiffLine, caret: int | None, invisible: bool, all_lines: bool) -> str:
    """Escape a line, and mark its changed part and the first divergence if it lies there."""
    start = line.start if caret is None else caret
    end = max(start, line.end)
    head, changed, rest = line.text[:start], line.text[start:end], line.text[end:]
    if not all_lines:
        head = _truncate_text(head[::-1])[::-1]  # Keep its end, which is next to the change.
        changed, rest = _truncate_text(changed), _truncate_text(rest)
    reveal = show_invisible if invisible or changed.isspace() else reveal_invisible
    changed = reveal(changed)
    mark = CARET * (caret is not None) + (changed and f"<mark>{escape(changed)}</mark>")
    return escape(reveal_invisible(head)) + mark + escape(format_line(rest))


def _truncate_text(text: str) -> str:
    return text if len(text) <= MAX_CHARACTERS else f"{text[:MAX_CHARACTERS]}…"
