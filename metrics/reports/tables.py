"""A report's sections as tables of text, which every format for people lays out in its own way."""

from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from metrics.reports.schema import Mover, Report, ReportRow, ReportShare, WeeklyRate
from metrics.reports.weeks import get_report_zone
from metrics.reports.wording import format_points
from prefixledger.money import format_usd

MAX_ROWS = 15
"""A mail client cuts a long message short. The JSON and the CSV have every row."""
UNKNOWN = "–"  # noqa: RUF001


class ReportCell(NamedTuple):
    text: str
    url: str | None = None


class ReportColumn(NamedTuple):
    title: str
    numeric: bool = False


class ReportTable(NamedTuple):
    title: str
    note: str
    columns: list[ReportColumn]
    rows: list[list[ReportCell]]
    omitted: int


def build_tables(report: Report, most_rows: int | None = MAX_ROWS) -> list[ReportTable]:
    """The sections that have anything in them."""
    sections = (
        _tabulate_figures,
        _tabulate_movers,
        _tabulate_advice,
        _tabulate_releases,
        _tabulate_misses,
        _tabulate_tasks,
        _tabulate_overrides,
        _tabulate_callers,
        _tabulate_coverage,
    )
    found = (section(report, most_rows) for section in sections)
    return [table for table in found if table.rows]


def _make_table(
    title: str, note: str, columns: str, rows: Iterable[Sequence[Any]], most: int | None = None
) -> ReportTable:
    """In `columns`, a bar parts the titles, and one that starts with `>` is of numbers."""
    heads = [ReportColumn(head.lstrip(">"), head.startswith(">")) for head in columns.split("|")]
    rows = list(rows)
    cells = [[_make_cell(value) for value in row] for row in rows[:most]]
    return ReportTable(title, note, heads, cells, len(rows) - len(cells))


def _make_cell(value: Any) -> ReportCell:
    if isinstance(value, ReportCell):
        return value
    return ReportCell(
        UNKNOWN if value is None else f"{value:,}" if isinstance(value, int) else value
    )


def _tabulate_figures(report: Report, _: int | None) -> ReportTable:
    spend, requests = report.cost_usd, report.requests
    rows = [
        ("Hit rate (read of input tokens)", *_format_rate(report.hit_rate)),
        ("Reuse rate (read of reusable tokens)", *_format_rate(report.reuse_rate)),
        (
            "Spend",
            _format_cost(spend.value),
            _format_cost(spend.previous),
            _format_cost(spend.change, "+"),
        ),
        ("Calls", requests.value, requests.previous, f"{requests.value - requests.previous:+,}"),
    ]
    note = ""
    if spend.model_choice is not None and spend.layout is not None:
        note = (
            f"Of the change in spend, {format_usd(spend.model_choice, '+')} came from model choice "
            f"and {format_usd(spend.layout, '+')} from layout."
        )
    return _make_table(
        "The week in figures", note, "Figure|>This week|>The week before|>Change", rows
    )


def _tabulate_movers(report: Report, most: int | None) -> ReportTable:
    shown = pick_top_movers(report.movers, most)
    rows: list[Sequence[Any]] = [
        (
            ReportCell(mover.label[0].upper() + mover.label[1:], mover.diff_url),
            mover.explanation + "".join(_describe_drift(mover)),
            _format_optional(format_points, mover.hit_rate_change),
            _format_cost(mover.cost_change_usd, "+"),
        )
        for mover in shown
    ]
    rate, cost = report.hit_rate.change, report.cost_usd.change
    if others := len(report.movers) - len(shown):
        left = None if rate is None else rate - sum(each.hit_rate_change or 0 for each in shown)
        unpaid = None if cost is None else cost - sum(each.dollars for each in shown)
        rows.append(
            (
                f"{others:,} smaller movers",
                "",
                _format_optional(format_points, left),
                _format_cost(unpaid, "+"),
            )
        )
    if rows:
        rows.append(
            ("The whole change", "", _format_optional(format_points, rate), _format_cost(cost, "+"))
        )
    return _make_table("What moved the numbers", "", "Mover|How|>Hit rate|>Spend", rows)


def pick_top_movers(movers: Sequence[Mover], most: int | None) -> list[Mover]:
    """The first movers, and the dearest too, since volume and price leave the hit rate alone."""
    if most is None or len(movers) <= most:
        return list(movers)
    by_cost = sorted(range(len(movers)), key=lambda at: -abs(movers[at].dollars))
    return [movers[at] for at in sorted({*range(most // 2), *by_cost[: most // 2]})]


def _describe_drift(mover: Mover) -> Iterable[str]:
    for part in mover.parts:
        if part.reason == "drift" and part.hit_rate_change is not None:
            yield f" (drift: {format_points(part.hit_rate_change)})"


def _tabulate_advice(report: Report, most: int | None) -> ReportTable:
    rows = (
        (row["prefix"], row["message"].replace("`", ""), _format_cost(row["weekly_usd"]))
        for row in report.advice
    )
    return _make_table("Advice", "", "Prefix|What to do|>Saves a week", rows, most)


def _tabulate_releases(report: Report, most: int | None) -> ReportTable:
    rows = (
        (
            row["prefix"] or "unattributed",
            ReportCell(_name_release(row), row["diff_url"]),
            row["model"],
            _format_hit_rate(row),
            _format_cost(row["cost_usd"]),
            row["author"],
            ", ".join(row["approvers"]) or None,
            row["verdict"] and row["verdict"].replace("_", " "),
        )
        for row in report.releases
    )
    columns = "Prefix|Release|Model|>Hit rate|>Spend|Author|Approvers|Verdict"
    return _make_table("Hit rate by release and model", "", columns, rows, most)


def _name_release(row: ReportRow) -> str:
    if row["release"]:
        return f"{row['release_number']} (v{row['version_number']})"
    if row["version"]:
        return f"none (v{row['version_number']})"
    return "before adoption" if row["prefix"] else UNKNOWN


def _format_hit_rate(row: ReportRow) -> str:
    if row["hit_rate"] is None and row["unreported_requests"]:
        return "not reported"
    return _format_share(ReportShare(row["hit_rate"], row["read_tokens"], row["input_tokens"]))


def _tabulate_misses(report: Report, _: int | None) -> ReportTable:
    rows = (
        (
            row["cause"].replace("_", " "),
            row["tokens"],
            row["estimated_tokens"],
            _format_cost(row["cost_usd"]),
        )
        for row in report.misses
    )
    note = "The cost is what was paid for these tokens, less what reading them would have cost."
    return _make_table(
        "Why tokens were missed", note, "Cause|>Tokens|>Of which estimated|>Cost", rows
    )


def _tabulate_tasks(report: Report, most: int | None) -> ReportTable:
    rows = (
        (
            row.prefix or "unattributed",
            row.version_number,
            row.model,
            _format_cost(row.cost_usd),
            row.completed,
            _format_cost(row.cost_per_task_usd),
            _format_cost(row.cost_per_million_tokens_usd),
        )
        for row in report.tasks
    )
    columns = "Prefix|>Version|Model|>Spend on tasks|>Completed|>Per task|>Per million tokens"
    return _make_table("Cost per completed task", "", columns, rows, most)


def _tabulate_overrides(report: Report, most: int | None) -> ReportTable:
    rows = (
        (
            row.prefix,
            row.release_number,
            f"{row.at.astimezone(get_report_zone()):%a %H:%M}",
            row.by,
            row.reason,
        )
        for row in report.overrides
    )
    note = "An admin released these past a closed gate."
    return _make_table("Overrides", note, "Prefix|>Release|When|By|Reason", rows, most)


def _tabulate_callers(report: Report, most: int | None) -> ReportTable:
    rows = (
        (
            row.caller,
            f"{row.prefix} in {row.environment}",
            f"{row.version_number}{' (withdrawn)' * row.withdrawn}",
            row.requests,
        )
        for row in report.old_callers
    )
    columns = "Caller|Prefix|Version|>Calls in the last day"
    return _make_table("Callers still on old versions", "", columns, rows, most)


def _tabulate_coverage(report: Report, _: int | None) -> ReportTable:
    coverage = report.coverage
    billed = _format_share(coverage.billed) if coverage.billed else coverage.status
    rows = [
        ("Calls with no known price", _format_share(coverage.unpriced)),
        ("Calls with no figures on the cache", _format_share(coverage.unreported)),
        ("Billed input tokens that could be attributed", billed),
    ]
    if coverage.unattributed:
        rows.insert(0, ("Input tokens that name no prefix", _format_share(coverage.unattributed)))
    return _make_table("How far to trust this", "", "Check|>Share", rows)


def _format_rate(rate: WeeklyRate) -> tuple[str, str, str | None]:
    previous = ReportShare(rate.previous, rate.previous_numerator, rate.previous_denominator)
    return (
        _format_share(rate),
        _format_share(previous),
        _format_optional(format_points, rate.change),
    )


def _format_share(share: ReportShare) -> str:
    if share.value is None:
        return "no data"
    return f"{share.value:.1%} ({share.numerator:,} of {share.denominator:,})"


def _format_cost(amount: Decimal | str | None, plus: str = "") -> str | None:
    # A kept report's rows hold money as JSON does.
    return _format_optional(lambda known: format_usd(Decimal(known), plus), amount)


def _format_optional(show: Callable[[Any], str], value: Any) -> str | None:
    return None if value is None else show(value)
