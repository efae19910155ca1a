"""A report as CSV, Markdown, and HTML that a mail client can show."""

import json
import re
from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from django.http import HttpResponse
from django.template.loader import render_to_string

from metrics.reports.schema import Report, ReportRow
from metrics.reports.tables import ReportCell, ReportTable, build_tables
from registry.spreadsheet import format_csv

_LISTS = ("movers", "misses", "releases", "overrides", "old_callers", "tasks", "advice")
# An underscore inside a word is no emphasis, and names are full of them.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~]|(?<![^\W_])_|_(?![^\W_])")


def render_csv(report: Report) -> str:
    """Render every figure in one table. `section` says which other columns a row fills."""
    data = json.loads(report.dumps())
    sections: list[tuple[str, ReportRow]] = [
        ("headline", {"message": report.headline, "simulated": report.simulated}),
        *((name, data[name]) for name in ("hit_rate", "reuse_rate", "cost_usd", "requests")),
        *((name, share or {}) for name, share in data["coverage"].items() if name != "status"),
        *((name, row) for name in _LISTS for row in data[name]),
    ]
    rows = [{"week": report.week, "section": name, **_flatten_row(row)} for name, row in sections]
    columns = list({name: None for row in rows for name in row})
    return "".join(format_csv([columns, *([row.get(name) for name in columns] for row in rows)]))


def _flatten_row(row: ReportRow) -> ReportRow:
    flat: dict[str, Any] = {k: v for k, v in row.items() if not isinstance(v, dict | list)}
    return flat | ({"approvers": " ".join(row["approvers"])} if "approvers" in row else {})


def render_markdown(report: Report) -> str:
    title, headline = _escape_markdown(report.title), _escape_markdown(report.headline)
    lines = [f"# {title}", "", headline, "", _describe_dates(report)]
    links: dict[str, int] = {}
    for table in build_tables(report):
        lines += ["", f"## {table.title}", "", *_render_markdown_table(table, links)]
        if table.omitted:
            lines += ["", f"And {table.omitted:,} more, in the JSON and the CSV."]
        if table.note:
            lines += ["", table.note]
    lines += ["", f"[Open this report]({report.url})", ""]
    return "\n".join([*lines, *(f"[{number}]: {url}" for url, number in links.items()), ""])


def _render_markdown_table(table: ReportTable, links: dict[str, int]) -> Iterator[str]:
    """Pad the columns and number the links, so that it also reads well as plain text."""

    def render_cell(cell: ReportCell) -> str:
        plain = _escape_markdown(cell.text)
        return f"[{plain}][{links.setdefault(cell.url, len(links) + 1)}]" if cell.url else plain

    columns = []
    for (title, numeric), *cells in zip(table.columns, *table.rows, strict=True):
        texts = [title, *map(render_cell, cells)]
        width = max(map(len, texts))
        texts.insert(1, "-" * (width - 1) + (":" if numeric else "-"))
        columns.append([each.rjust(width) if numeric else each.ljust(width) for each in texts])
    return (f"| {' | '.join(row)} |" for row in zip(*columns, strict=True))


def _escape_markdown(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))


def render_html(report: Report) -> str:
    sections = [
        (table, [zip(row, table.columns, strict=True) for row in table.rows])
        for table in build_tables(report)
    ]
    context = {"report": report, "dates": _describe_dates(report), "sections": sections}
    return render_to_string("metrics/report_email.html", context)


def _describe_dates(report: Report) -> str:
    monday = report.start.astimezone(ZoneInfo(report.time_zone)).date()
    text = f"{monday:%a %d %b} to {monday + timedelta(days=6):%a %d %b %Y}, {report.time_zone}."
    if not report.complete:
        text += " The week is not over, and is compared with a whole one."
    return text + (f" Revision {report.revision}." if report.revision else "")


class ReportFormat(NamedTuple):
    media_type: str
    render: Callable[[Report], str]

    def response(self, report: Report) -> HttpResponse:
        # The HTML is the email, whose styles must be inline. It may load and run nothing.
        policy = "default-src 'none'; style-src 'unsafe-inline'"
        return HttpResponse(
            self.render(report),
            content_type=f"{self.media_type}; charset=utf-8",
            headers={"Content-Security-Policy": policy},
        )


FORMATS = {
    "csv": ReportFormat("text/csv", render_csv),
    "md": ReportFormat("text/markdown", render_markdown),
    "html": ReportFormat("text/html", render_html),
}
