"""A report's sections as tables of text, shared by the admin, the email and Markdown."""

from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from django.template.defaultfilters import pluralize

from metrics.reports.schema import Mover, Report, ReportRow, ReportShare, WeeklyRate
from metrics.reports.weeks import get_report_zone
from metrics.reports.wording import format_points
from prefixledger.money import format_usd

MAX_ROWS = 15
"""Mail clients truncate long messages. The JSON and the CSV have every row."""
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


def build_tables(report: Report) -> list[ReportTable]:
    """Return a table for each section of the report that has any rows."""
    tables = [
        _tabulate_figures(report),
        _tabulate_movers(report),
        _tabulate_advice(report),
        _tabulate_releases(report),
        _tabulate_misses(report),
        _tabulate_tasks(report),
        _tabulate_overrides(report),
        _tabulate_callers(report),
        _tabulate_coverage(report),
    ]
    return [table for table in tables if table.rows]


def _make_table(
    title: str, columns: str, rows: Iterable[Sequence[Any]], note: str = "", *, whole: bool = False
) -> ReportTable:
    """`columns` holds titles separated by `|`. A title that starts with `>` is right-aligned."""
    heads = [ReportColumn(head.lstrip(">"), head.startswith(">")) for head in columns.split("|")]
    rows = list(rows)
    cells = [list(map(_make_cell, row)) for row in (rows if whole else rows[:MAX_ROWS])]
    return ReportTable(title, note, heads, cells, omitted=len(rows) - len(cells))


def _make_cell(value: ReportCell | Decimal | int | str | None) -> ReportCell:
    if value is None:
        return ReportCell(UNKNOWN)
    if isinstance(value, Decimal):
        return ReportCell(format_usd(value))
    if isinstance(value, int):
        return ReportCell(f"{value:,}")
    return ReportCell(value) if isinstance(value, str) else value


def _tabulate_figures(report: Report) -> ReportTable:
    spend, requests = report.cost_usd, report.requests
    rows = [
        ("Hit rate (read of input tokens)", *_format_rate(report.hit_rate)),
        ("Reuse rate (read of reusable tokens)", *_format_rate(report.reuse_rate)),
        (
            "Spend",
            _format_known_cost(spend.value, spend.unpriced_requests),
            _format_known_cost(spend.previous, spend.previous_unpriced_requests),
            _format_cost_change(spend.change),
        ),
        ("Calls", requests.value, requests.previous, f"{requests.value - requests.previous:+,}"),
    ]
    note = ""
    if spend.model_choice is not None and spend.layout is not None:
        note = (
            f"Of the change in spend, {format_usd(spend.model_choice, '+')} came from model choice "
            f"and {format_usd(spend.layout, '+')} from layout."
        )
    columns = "Figure|>This week|>The week before|>Change"
    return _make_table("The week in figures", columns, rows, note, whole=True)


def _tabulate_movers(report: Report) -> ReportTable:
    shown = _pick_top_movers(report.movers)
    rows = []
    for mover in shown:
        label = ReportCell(mover.label[0].upper() + mover.label[1:], mover.diff_url)
        how = mover.explanation + "".join(_describe_drift(mover))
        rows.append((label, how, mover.hit_rate_change, mover.cost_change_usd))
    rate, cost = report.hit_rate.change, report.cost_usd.change
    if others := len(report.movers) - len(shown):
        rate_left = None if rate is None else rate - sum(m.hit_rate_change or 0 for m in shown)
        cost_left = None if cost is None else cost - sum(m.known_cost_usd for m in shown)
        rows.append((ReportCell(f"{others:,} smaller movers"), "", rate_left, cost_left))
    if rows:
        rows.append((ReportCell("The whole change"), "", rate, cost))
    cells = (
        (label, how, _format_rate_change(points), _format_cost_change(usd))
        for label, how, points, usd in rows
    )
    return _make_table("What moved the numbers", "Mover|How|>Hit rate|>Spend", cells, whole=True)


def _pick_top_movers(movers: list[Mover]) -> list[Mover]:
    """Pick the largest by hit rate and by cost, since volume and price do not move the hit rate."""
    if len(movers) <= MAX_ROWS:
        return movers
    by_cost = sorted(range(len(movers)), key=lambda index: -abs(movers[index].known_cost_usd))
    return [movers[index] for index in sorted({*range(MAX_ROWS // 2), *by_cost[: MAX_ROWS // 2]})]


def _describe_drift(mover: Mover) -> Iterable[str]:
    for part in mover.parts:
        if part.reason == "drift" and part.hit_rate_change is not None:
            yield f" (drift: {format_points(part.hit_rate_change)})"


def _tabulate_advice(report: Report) -> ReportTable:
    rows = (
        (row["prefix"], row["message"].replace("`", ""), _read_usd(row["weekly_usd"]))
        for row in report.advice
    )
    return _make_table("Advice", "Prefix|What to do|>Saves a week", rows)


def _tabulate_releases(report: Report) -> ReportTable:
    rows = (
        (
            row["prefix"] or "unattributed",
            ReportCell(_name_release(row), row["diff_url"]),
            row["model"],
            _format_hit_rate(row),
            _format_known_cost(row["cost_usd"], row["unpriced_requests"]),
            row["author"],
            ", ".join(row["approvers"]) or None,
            row["verdict"] and row["verdict"].replace("_", " "),
        )
        for row in report.releases
    )
    columns = "Prefix|Release|Model|>Hit rate|>Spend|Author|Approvers|Verdict"
    return _make_table("Hit rate by release and model", columns, rows)


def _name_release(row: ReportRow) -> str:
    if row["release"]:
        return f"{row['release_number']} (v{row['version_number']})"
    if row["version"]:
        return f"none (v{row['version_number']})"
    return "no version" if row["prefix"] else UNKNOWN


def _format_hit_rate(row: ReportRow) -> str:
    if row["hit_rate"] is None and row["unreported_requests"]:
        return "not reported"
    return _format_share(ReportShare(row["hit_rate"], row["read_tokens"], row["input_tokens"]))


def _tabulate_misses(report: Report) -> ReportTable:
    rows = (
        (
            row["cause"].replace("_", " "),
            row["tokens"],
            row["estimated_tokens"],
            _format_known_cost(row["cost_usd"], row.get("unpriced_tokens"), "token"),
        )
        for row in report.misses
    )
    note = "The cost is what was paid for these tokens, less what reading them would have cost."
    if unmeasured := sum(row.get("unmeasured_requests", 0) for row in report.releases):
        calls = f"{unmeasured:,} call{pluralize(unmeasured)}"
        note += f" The misses of {calls} with no version or no cache counts are not known."
    columns = "Cause|>Tokens|>Of which estimated|>Cost"
    return _make_table("Why tokens were missed", columns, rows, note, whole=True)


def _tabulate_tasks(report: Report) -> ReportTable:
    rows = (
        (
            row.prefix or "unattributed",
            row.version_number,
            row.model,
            _format_known_cost(row.cost_usd, row.unpriced_requests),
            row.completed,
            row.cost_per_task_usd,
            row.cost_per_million_tokens_usd,
        )
        for row in report.tasks
    )
    columns = "Prefix|>Version|Model|>Spend on tasks|>Completed|>Per task|>Per million tokens"
    return _make_table("Cost per completed task", columns, rows)


def _tabulate_overrides(report: Report) -> ReportTable:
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
    return _make_table("Overrides", "Prefix|>Release|When|By|Reason", rows, note)


def _tabulate_callers(report: Report) -> ReportTable:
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
    return _make_table("Callers still on old versions", columns, rows)


def _tabulate_coverage(report: Report) -> ReportTable:
    coverage = report.coverage
    billed = _format_share(coverage.billed) if coverage.billed else coverage.status
    rows = [
        ("Calls with no known price", _format_share(coverage.unpriced)),
        ("Calls with no figures on the cache", _format_share(coverage.unreported)),
        ("Billed input tokens that could be attributed", billed),
    ]
    if coverage.unattributed:
        rows.insert(0, ("Input tokens that name no prefix", _format_share(coverage.unattributed)))
    return _make_table("How far to trust this", "Check|>Share", rows, whole=True)


def _format_rate(rate: WeeklyRate) -> tuple[str, str, str | None]:
    previous = ReportShare(rate.previous, rate.previous_numerator, rate.previous_denominator)
    return (_format_share(rate), _format_share(previous), _format_rate_change(rate.change))


def _format_share(share: ReportShare) -> str:
    if share.value is None:
        return "no data"
    return f"{share.value:.1%} ({share.numerator:,} of {share.denominator:,})"


def _format_rate_change(change: float | None) -> str | None:
    return None if change is None else format_points(change)


def _format_cost_change(change: Decimal | None) -> str | None:
    return None if change is None else format_usd(change, "+")


def _format_known_cost(
    amount: Decimal | str | None, unpriced: int | None, unit: str = "call"
) -> str:
    known = UNKNOWN if amount is None else format_usd(Decimal(amount))
    return f"{known} ({unpriced:,} {unit}{pluralize(unpriced)} unpriced)" if unpriced else known


def _read_usd(amount: Decimal | str | None) -> Decimal | None:
    """The rows of a stored report come from JSON, where money is a string."""
    return None if amount is None else Decimal(amount)
