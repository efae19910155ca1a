import re
from itertools import islice
from pathlib import Path

import click

from prefixledger import loading
from prefixledger.cli.output import echo, echo_json, echo_table
from prefixledger.diff.block_changes import BlockChange
from prefixledger.diff.comparison import Diff, DiffSide, compare_prompts
from prefixledger.diff.lines import DiffLine, show_invisible
from prefixledger.documents.document import Document
from prefixledger.money import format_usd

_VERSION = re.compile(r"[a-z0-9._-]+@[0-9]+|[0-9a-f]{64}")
_CONTEXT = 60  # Characters on either side of what changed in a line.
_MAX_ROWS = 40  # For each block.


@click.command("diff")
@click.argument("before", metavar="A")
@click.argument("after", metavar="B")
@click.option("--model", "models", multiple=True, help="Replaces the document's. May be repeated.")
@click.option("--calls-per-day", type=float, help="Gives the daily cost.")
@click.option("--full", is_flag=True, help="Show every changed line in full.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def command(
    before: str,
    after: str,
    models: tuple[str, ...],
    calls_per_day: float | None,
    full: bool,
    as_json: bool,
) -> None:
    """Show where B stops matching A's cache, and what that costs.

    Each side is a file, or a version in the registry as name@number or by its id.
    """
    if calls_per_day is not None and not 0 <= calls_per_day <= 1e12:
        raise click.BadParameter("must be from 0 to 10^12.", param_hint="--calls-per-day")
    result = compare_prompts(_load_side(before), _load_side(after), models, calls_per_day)
    if as_json:
        echo_json(result.as_json())
    else:
        _show_diff(result, full)


def _load_side(side: str) -> DiffSide:
    if not _VERSION.fullmatch(side) or Path(side).exists():
        return loading.load_document_or_request(side)
    # These are imported late, so that comparing two files starts quickly.
    from prefixledger.cli.versions import find_version
    from prefixledger.client.remote import RegistryConnection

    return Document.parse(find_version(RegistryConnection.from_env(), side)["document"])


def _show_diff(result: Diff, full: bool) -> None:
    echo(result.summary, bold=True)
    if result.identical:
        return
    was, now = result.before.first_variable(), result.after.first_variable()
    echo(f"First variable before: {f'{was} (token {was.token:,})' if was else 'none'}")
    echo(f"First variable after:  {f'{now} (token {now.token:,})' if now else 'none'}")
    echo()
    _show_costs(result)
    for change in result.blocks:
        _show_change(change, full)


def _show_costs(result: Diff) -> None:
    daily = any(impact.daily_usd is not None for impact in result.models)
    rows = []
    for impact in result.models:
        amounts = impact.one_off_usd, impact.daily_usd if daily else impact.per_thousand_calls_usd
        tokens = f"{impact.kept_tokens:,}", f"{impact.rewritten_tokens:,}"
        money = ("unpriced" if amount is None else format_usd(amount, "+") for amount in amounts)
        rows.append([impact.model or "(no model)", *tokens, *money])
    echo_table(["Model", "Kept", "Rewritten", "Once", "A day" if daily else "1,000 calls"], rows)
    assumptions = (note for impact in result.models for note in impact.assumptions)
    for note in dict.fromkeys(["Token counts are estimates.", *result.notes, *assumptions]):
        echo(note, dim=True)


def _show_change(change: BlockChange, full: bool) -> None:
    block = change.block
    echo()
    echo(f"{block.part}[{block.index}] {block.name}".rstrip() + f": {change.summary}", bold=True)
    rows = (row for row in change.rows() if row.changed)
    for row in islice(rows, None if full else _MAX_ROWS):
        for sign, line, colour in (("-", row.before, "red"), ("+", row.after, "green")):
            if line:
                _show_line(sign, line, colour, full)
    if hidden := sum(1 for _ in rows):
        echo(f"  and {hidden:,} more lines, which --full shows", dim=True)


def _show_line(sign: str, line: DiffLine, colour: str, full: bool) -> None:
    head, changed, tail = line.pieces
    tail = tail.rstrip("\r\n")
    if not full:
        head = head if len(head) <= _CONTEXT else f"…{head[-_CONTEXT:]}"
        tail = tail if len(tail) <= _CONTEXT else f"{tail[:_CONTEXT]}…"
        changed = changed if len(changed) <= 4 * _CONTEXT else f"{changed[: 4 * _CONTEXT]}…"
    echo(f"{sign}{line.number:>5}  {head}", nl=False, fg=colour)
    echo(show_invisible(changed), nl=False, fg=colour, bold=True)
    echo(tail, fg=colour)
