"""`prefixledger ingest`: load usage logs into a registry."""

import os
import sys
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any

import click

from prefixledger.cli.output import echo
from prefixledger.client.remote import RegistryConnection, add_query
from prefixledger.errors import BadInput, Refused
from prefixledger.money import format_usd
from prefixledger.providers.usage.date_order import AmbiguousDates
from prefixledger.providers.usage.files import FilePart, read_parts
from prefixledger.providers.usage.parsing import MissingTime
from prefixledger.providers.usage.times import DATE_ORDERS, parse_time
from prefixledger.providers.usage.unpacking import ByteSource

REFUSALS_SHOWN = 20
SECONDS_TO_WAIT = 30


@dataclass
class IngestResult:
    accepted: int = 0
    totals: int = 0
    refused: int = 0
    skipped: int = 0
    refusals: list[tuple[int, str]] = field(default_factory=list)
    batches: list[str] = field(default_factory=list)
    summaries: list[dict[str, Any]] = field(default_factory=list)


@dataclass
class _ProgressFile:
    """A file that tells the progress bar how much of it was read."""

    file: ByteSource
    advance: Callable[[int], None]

    def read(self, size: int) -> bytes:
        data = self.file.read(size)
        self.advance(len(data))
        return data


@click.command()
@click.argument(
    "paths",
    metavar="FILE...",
    nargs=-1,
    required=True,
    type=click.Path(exists=True, dir_okay=False, allow_dash=True),
)
@click.option("--time", "when", help="When calls without a time were made, such as 2026-12-21.")
@click.option(
    "--date-order",
    type=click.Choice(DATE_ORDERS),
    help="How to read a date such as 8/1/2026, if the file's other dates do not show it.",
)
@click.option("--prefix", help="The prefix of calls that name none.")
@click.option("--version", help="The version (an id or NAME@NUMBER) of calls that name none.")
@click.option("-e", "--environment", help="The environment of calls that name none.")
@click.option(
    "--replace", "earlier", flag_value="replace", help="Void a load that had other options."
)
@click.option("--keep-both", "earlier", flag_value="keep", help="Count it beside such a load.")
def command(
    paths: tuple[str, ...],
    when: str | None,
    date_order: str | None,
    earlier: str | None,
    **labels: str | None,
) -> None:
    """Load usage from logs, exports and traces in JSON Lines, JSON or CSV, gzipped or not.

    Only token counts and labels leave this machine. Loading a file twice changes nothing,
    and loading it with other options asks whether to replace the first load.
    """
    registry = RegistryConnection.from_env()
    given = {name: value for name, value in labels.items() if value}
    options = {"time": parse_time(when) if when else None, "date_order": date_order or ""}
    batches, refused = [], 0
    for path in paths:
        result = _load_or_ask(registry, path, earlier, labels=given, **options)
        for line, reason in result.refusals:
            echo(f"{path}:{line}: {reason}", err=True)
        echo(f"{path}: {result.accepted:,} accepted, {result.refused:,} refused")
        if result.totals:
            echo(f"{path}: {_describe_totals(result, registry)}")
        batches += result.batches
        refused += result.refused
    _wait_for_batches(registry, batches)
    sys.exit(1 if refused else 0)


def _describe_totals(result: IngestResult, registry: RegistryConnection) -> str:
    parts = {name: [each[name] for each in result.summaries] for name in result.summaries[0]}
    first, last = min(parts["first_day"]), max(parts["last_day"])
    rate, cost = "no cache counts", "an unknown cost, because a model has no price"
    if any(each is not None for each in parts["hit_rate"]):
        rate = f"a hit rate of {sum(parts['read_tokens']) / sum(parts['input_tokens']):.0%}"
    if None not in parts["cost_usd"]:
        cost = f"a cost of {format_usd(sum(map(Decimal, parts['cost_usd']), Decimal(0)))}"
    return (
        f"{result.totals:,} read as totals from {first} to {last}, with {rate} and {cost}.\n"
        "Totals are never added to single calls. See them at "
        f"{registry.url}/admin/sources/?start={first}&end={last}#totals"
    )


def _load_or_ask(
    registry: RegistryConnection, path: str, earlier: str | None, **options: Any
) -> IngestResult:
    """Load a file with the `options` of `read_parts`, asking for one that it turns out to need."""
    try:
        return _load_file(registry, path, earlier, **options)
    except MissingTime as error:
        _explain_question(path, error, "Say when with --time, such as --time 2026-12-21.")
        answer = click.prompt("When were such calls made (such as 2026-12-21)", err=True)
        options["time"] = parse_time(answer)
    except AmbiguousDates as error:
        _explain_question(path, error, "Say which with --date-order day-first or month-first.")
        orders = click.Choice(DATE_ORDERS)
        options["date_order"] = click.prompt("How are its dates written", type=orders, err=True)
    except Refused as error:
        if error.code == "stored_elsewhere":
            advice = "Void the batches that brought them, or add --keep-both to count both."
            raise BadInput(f"{error} {advice}", path) from None
        if error.code != "already_loaded":
            raise
        advice = "Add --replace to void the earlier load, or --keep-both to count both."
        _explain_question(path, BadInput(str(error).removesuffix(".")), advice)
        choices = click.Choice(["replace", "keep"])
        earlier = click.prompt("Replace the earlier load, or keep both", type=choices, err=True)
    except BadInput as error:
        raise BadInput(str(error), path) from None
    return _load_or_ask(registry, path, earlier, **options)


def _explain_question(path: str, error: BadInput, advice: str) -> None:
    """Say why a question follows. If nobody is there to answer it, stop with `advice`."""
    if path == "-" or not sys.stdin.isatty():
        raise BadInput(f"{error}. {advice}", path) from None
    echo(f"{path}: {error}.", err=True)


def _load_file(
    registry: RegistryConnection, path: str, earlier: str | None, **options: Any
) -> IngestResult:
    result = IngestResult()
    address = add_query(
        "/usage",
        source="file",
        upload=uuid.uuid4(),
        name="standard input" if path == "-" else Path(path).name,
        time=options["time"] and datetime.fromtimestamp(options["time"], UTC).isoformat(),
        date_order=options["date_order"] or None,
        earlier=earlier or None,
        **options["labels"],
    )
    with click.open_file(path, "rb") as file:
        size = 0 if path == "-" else os.fstat(file.fileno()).st_size
        hidden = not size or not sys.stderr.isatty()
        with click.progressbar(length=size, file=sys.stderr, hidden=hidden) as bar:
            for part in read_parts(_ProgressFile(file, bar.update), **options):
                _send_part(registry, address, part, result)
    if not result.accepted and not result.refused:
        if not result.skipped:
            raise BadInput("It holds no calls.")
        echo(f"{path}: it holds only failed calls, or lines that are not calls.", err=True)
    return result


def _send_part(
    registry: RegistryConnection, address: str, part: FilePart, result: IngestResult
) -> None:
    refusals = list(part.rejected)
    if part.records:
        lines, records = zip(*part.records, strict=True)
        receipt = registry.request("POST", address, body=b"\n".join(records)).json()
        refusals += [(lines[each["line"] - 1], each["reason"]) for each in receipt["rejected"]]
        result.accepted += receipt["accepted"]
        if summary := receipt.get("totals_summary"):
            result.totals += receipt["totals"]
            result.summaries.append(summary)
        result.batches += receipt["batch"], *receipt.get("replaces", ())
    result.refused += len(refusals)
    result.skipped += len(part.skipped)
    result.refusals = (result.refusals + sorted(refusals))[:REFUSALS_SHOWN]


def _wait_for_batches(registry: RegistryConnection, batches: list[str]) -> None:
    """Wait until the batches are processed, so that the next command sees the new figures."""
    deadline = time.monotonic() + SECONDS_TO_WAIT
    for batch in batches:
        while registry.get(f"/usage/batches/{batch}")["status"] != "done":
            if time.monotonic() > deadline:
                echo("All of it is stored, but the figures do not show it yet.", err=True)
                return
            time.sleep(0.1)
