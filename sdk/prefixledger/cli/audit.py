from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import BinaryIO

import click

from prefixledger.audit import audit_log
from prefixledger.audit.breakers import Breaker
from prefixledger.audit.inference import infer_document
from prefixledger.audit.page import render_page
from prefixledger.audit.report import AuditReport, format_count
from prefixledger.cli.output import echo, echo_json
from prefixledger.diff.lines import show_invisible
from prefixledger.errors import BadInput
from prefixledger.loading import name_file_in_errors
from prefixledger.loading.writing import write_document
from prefixledger.money import format_usd

_BREAKERS_SHOWN = 10
OUTPUT_FILE = click.Path(dir_okay=False, writable=True, path_type=Path)


@click.command("audit")
@click.argument("log", type=click.File("rb"))
@click.option("--model", help="For calls that name none, as Gemini's and Bedrock's bodies do not.")
@click.option("--html", type=OUTPUT_FILE, help="Also write the findings as one HTML page.")
@click.option("--document", type=OUTPUT_FILE, help="Write the document that the log implies.")
@click.option("--prompt", type=int, help="The prompt for --document. The default is the busiest.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def command(
    log: BinaryIO,
    model: str | None,
    html: Path | None,
    document: Path | None,
    prompt: int | None,
    as_json: bool,
) -> None:
    """Find and price what breaks the cache in a log of requests.

    LOG is a HAR file, a VCR cassette, a proxy's, LiteLLM's or Bedrock's log, an OTLP trace export
    in JSON, or - for standard input. It can also be JSON Lines in which each line is a request
    body, or {"time", "request", "response" or "usage"}.
    """
    name = getattr(log, "name", "-")
    for output in filter(None, (html, document)):
        if output.exists() and Path(name).exists() and output.samefile(name):
            raise BadInput("is the log, which would be overwritten", str(output))
    with name_file_in_errors(name):
        result = audit_log(log, model)
    if as_json:
        echo_json(result.as_json())
    else:
        show_audit(result)
    if html:
        html.write_text(render_page(result, Path(name).name), encoding="utf-8", errors="replace")
        echo(f"Wrote {html}.", err=True)
    if document:
        write_implied_document(result, prompt, document)


def write_implied_document(result: AuditReport, number: int | None, path: Path) -> None:
    if not result.agents:
        raise BadInput("needs a log that holds at least one whole request", "--document")
    agent = next((agent for agent in result.agents if number in (None, agent.summary.number)), None)
    if agent is None:
        numbers = ", ".join(str(agent.summary.number) for agent in result.agents)
        raise BadInput(f"must be one of {numbers}", "--prompt")
    write_document(infer_document(agent), path)
    echo(f"Wrote prompt {agent.summary.number} to {path}. Check its variables' rates.", err=True)


def show_audit(result: AuditReport, *, is_live: bool = False) -> None:
    """A live audit goes to standard error, because standard output is the agent's."""
    show = partial(echo, err=is_live)
    unit = result.gaps.unit if is_live else f"log {result.gaps.unit}"
    show(result.summary, bold=True)
    show(result.usage_summary)
    for rank, breaker in enumerate(result.breakers[:_BREAKERS_SHOWN], 1):
        _show_breaker(rank, breaker, unit, show)
    show()
    if len(result.breakers) > _BREAKERS_SHOWN:
        more = f"{len(result.breakers) - _BREAKERS_SHOWN:,} more"
        show(f"{more} cost less." if is_live else f"--json and --html list {more}.", dim=True)
    for note in result.notes:
        show(note, dim=True)


def _show_breaker(rank: int, breaker: Breaker, unit: str, show: Callable[..., None]) -> None:
    cost = "unpriced" if breaker.cost_usd is None else format_usd(breaker.cost_usd)
    tokens = format_count(breaker.missed_tokens, "token")
    calls = format_count(breaker.calls, "call")
    show()
    show(f"{rank}. {breaker.title}: {cost}, {tokens} in {calls}", bold=True)
    if breaker.per_thousand_calls_usd:
        show(f"   That is {format_usd(breaker.per_thousand_calls_usd)} for every 1,000 such calls.")
    show(f"   Prompt {breaker.prompt.number}, {breaker.location}")
    for excerpt in breaker.example:
        show(f"   {unit} {excerpt.line:<6} {show_invisible(excerpt.ahead)}", nl=False)
        show(show_invisible(excerpt.value), nl=False, fg="red", bold=True)
        show(show_invisible(excerpt.behind))
    show(f"   {breaker.remedy}")
