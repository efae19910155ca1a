"""A report's sections as tables of text, which every format for people lays out in its own way."""

from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from metrics.reports.report import Mover, Rate, Report, Row, Share
from metrics.reports.weeks import zone
from metrics.reports.wording import points
from prefixledger.money import usd

MOST_ROWS = 15
"""A mail client cuts a long message short. The JSON and the CSV have every row."""
UNKNOWN = "–"  # noqa: RUF001


class Cell(NamedTuple):
    text: str
    url: str | None = None


class Column(NamedTuple):
    title: str
    numeric: bool = False


class Table(NamedTuple):
    title: str
    note: str
    columns: list[Column]
    rows: list[list[Cell]]
    omitted: int


def tables(report: Report, most_rows: int | None = MOST_ROWS) -> list[Table]:
    """The sections that have anything in them."""
    sections = (
        _figures,
        _movers,
        _advice,
        _releases,
        _misses,
        _tasks,
        _overrides,
        _callers,
        _trust,
    )
    found = (section(report, most_rows) for section in sections)
    return [table for table in found if table.rows]


def _table(
    title: str, note: str, columns: str, rows: Iterable[Sequence[Any]], most: int | None = None
) -> Table:
    """In `columns`, a bar parts the titles, and one that starts with `>` is of numbers."""
    heads = [Column(head.lstrip(">"), head.startswith(">")) for head in columns.split("|")]
    rows = list(rows)
    cells = [[_cell(value) for value in row] for row in rows[:most]]
    return Table(title, note, heads, cells, len(rows) - len(cells))


def _cell(value: Any) -> Cell:
    if isinstance(value, Cell):
        return value
    return Cell(UNKNOWN if value is None else f"{value:,}" if isinstance(value, int) else value)


def _figures(report: Report, _: int | None) -> Table:
    spend, requests = report.cost_usd, report.requests
    rows = [
        ("Hit rate (read of input tokens)", *_weeks(report.hit_rate)),
        ("Reuse rate (read of reusable tokens)", *_weeks(report.reuse_rate)),
        ("Spend", _usd(spend.value), _usd(spend.previous), _usd(spend.change, "+")),
        ("Calls", requests.value, requests.previous, f"{requests.value - requests.previous:+,}"),
    ]
    note = ""
    if spend.model_choice is not None and spend.layout is not None:
        note = (
            f"Of the change in spend, {usd(spend.model_choice, '+')} came from model choice "
            f"and {usd(spend.layout, '+')} from layout."
        )
    return _table("The week in figures", note, "Figure|>This week|>The week before|>Change", rows)


def _movers(report: Report, most: int | None) -> Table:
    shown = leading(report.movers, most)
    rows: list[Sequence[Any]] = [
        (
            Cell(mover.label[0].upper() + mover.label[1:], mover.diff_url),
            mover.explanation + "".join(_drift(mover)),
            _known(points, mover.hit_rate_change),
            _usd(mover.cost_change_usd, "+"),
        )
        for mover in shown
    ]
    rate, cost = report.hit_rate.change, report.cost_usd.change
    if others := len(report.movers) - len(shown):
        left = None if rate is None else rate - sum(each.hit_rate_change or 0 for each in shown)
        unpaid = None if cost is None else cost - sum(each.dollars for each in shown)
        rows.append((f"{others:,} smaller movers", "", _known(points, left), _usd(unpaid, "+")))
    if rows:
        rows.append(("The whole change", "", _known(points, rate), _usd(cost, "+")))
    return _table("What moved the numbers", "", "Mover|How|>Hit rate|>Spend", rows)


def leading(movers: Sequence[Mover], most: int | None) -> list[Mover]:
    """The first movers, and the dearest too, since volume and price leave the hit rate alone."""
    if most is None or len(movers) <= most:
        return list(movers)
    by_cost = sorted(range(len(movers)), key=lambda at: -abs(movers[at].dollars))
    return [movers[at] for at in sorted({*range(most // 2), *by_cost[: most // 2]})]


def _drift(mover: Mover) -> Iterable[str]:
    for part in mover.parts:
        if part.reason == "drift" and part.hit_rate_change is not None:
            yield f" (drift: {points(part.hit_rate_change)})"


def _advice(report: Report, most: int | None) -> Table:
    rows = (
        (row["prefix"], row["message"].replace("`", ""), _usd(row["weekly_usd"]))
        for row in report.advice
    )
    return _table("Advice", "", "Prefix|What to do|>Saves a week", rows, most)


def _releases(report: Report, most: int | None) -> Table:
    rows = (
        (
            row["prefix"] or "unattributed",
            Cell(_release_name(row), row["diff_url"]),
            row["model"],
            _hit_rate(row),
            _usd(row["cost_usd"]),
            row["author"],
            ", ".join(row["approvers"]) or None,
            row["verdict"] and row["verdict"].replace("_", " "),
        )
        for row in report.releases
    )
    columns = "Prefix|Release|Model|>Hit rate|>Spend|Author|Approvers|Verdict"
    return _table("Hit rate by release and model", "", columns, rows, most)


def _release_name(row: Row) -> str:
    if row["release"]:
        return f"{row['release_number']} (v{row['version_number']})"
    if row["version"]:
        return f"none (v{row['version_number']})"
    return "before adoption" if row["prefix"] else UNKNOWN


def _hit_rate(row: Row) -> str:
    if row["hit_rate"] is None and row["unreported_requests"]:
        return "not reported"
    return _share(Share(row["hit_rate"], row["read_tokens"], row["input_tokens"]))


def _misses(report: Report, _: int | None) -> Table:
    rows = (
        (
            row["cause"].replace("_", " "),
            row["tokens"],
            row["estimated_tokens"],
            _usd(row["cost_usd"]),
        )
        for row in report.misses
    )
    note = "The cost is what was paid for these tokens, less what reading them would have cost."
    return _table("Why tokens were missed", note, "Cause|>Tokens|>Of which estimated|>Cost", rows)


def _tasks(report: Report, most: int | None) -> Table:
    rows = (
        (
            row.prefix or "unattributed",
            row.version_number,
            row.model,
            _usd(row.cost_usd),
            row.completed,
            _usd(row.cost_per_task_usd),
            _usd(row.cost_per_million_tokens_usd),
        )
        for row in report.tasks
    )
    columns = "Prefix|>Version|Model|>Spend on tasks|>Completed|>Per task|>Per million tokens"
    return _table("Cost per completed task", "", columns, rows, most)


def _overrides(report: Report, most: int | None) -> Table:
    rows = (
        (
            row.prefix,
            row.release_number,
            f"{row.at.astimezone(zone()):%a %H:%M}",
            row.by,
            row.reason,
        )
        for row in report.overrides
    )
    note = "An admin released these past a closed gate."
    return _table("Overrides", note, "Prefix|>Release|When|By|Reason", rows, most)


def _callers(report: Report, most: int | None) -> Table:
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
    return _table("Callers still on old versions", "", columns, rows, most)


def _trust(report: Report, _: int | None) -> Table:
    coverage = report.coverage
    billed = _share(coverage.billed) if coverage.billed else coverage.status
    rows = [
        ("Calls with no known price", _share(coverage.unpriced)),
        ("Calls with no figures on the cache", _share(coverage.unreported)),
        ("Billed input tokens that could be attributed", billed),
    ]
    if coverage.unattributed:
        rows.insert(0, ("Input tokens that name no prefix", _share(coverage.unattributed)))
    return _table("How far to trust this", "", "Check|>Share", rows)


def _weeks(rate: Rate) -> tuple[str, str, str | None]:
    previous = Share(rate.previous, rate.previous_numerator, rate.previous_denominator)
    return _share(rate), _share(previous), _known(points, rate.change)


def _share(share: Share) -> str:
    if share.value is None:
        return "no data"
    return f"{share.value:.1%} ({share.numerator:,} of {share.denominator:,})"


def _usd(amount: Decimal | str | None, plus: str = "") -> str | None:
    # A kept report's rows hold money as JSON does.
    return _known(lambda known: usd(Decimal(known), plus), amount)


def _known(show: Callable[[Any], str], value: Any) -> str | None:
    return None if value is None else show(value)
