import os
import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import click

from prefixledger import loading
from prefixledger.cli.output import echo, echo_json
from prefixledger.documents.document import Document
from prefixledger.errors import BadInput
from prefixledger.lint import Finding, lint_prompt
from prefixledger.lint.findings import SEVERITIES
from prefixledger.lint.fix import fix_document, list_moves
from prefixledger.lint.source_file import SourceFile
from prefixledger.rendering.apis import APIS

_COLOURS = {"error": "red", "warning": "yellow", "note": "cyan"}
_LOCATED_MOVES = 100  # Finding a line and column in the file means reading all that is before it.


class LocatedFinding(NamedTuple):
    file: str
    line: int
    column: int
    finding: Finding


@click.command("lint")
@click.argument("files", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--model", help="Check for this model, whatever the files name.")
@click.option("--api", type=click.Choice(APIS), help="By default, each API that sells the model.")
@click.option("--fix", "fixing", is_flag=True, help="Move per-request sentences to the tail.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.option(
    "--github/--no-github",
    default=lambda: os.environ.get("GITHUB_ACTIONS") == "true",
    help="Print annotations. In GitHub Actions this is the default.",
)
def command(
    files: list[Path], model: str | None, api: str | None, fixing: bool, as_json: bool, github: bool
) -> None:
    """Find what breaks the cache, in documents and in request bodies."""
    found: list[LocatedFinding] = []
    unread = 0
    for path in files:
        try:
            found += _lint_file(path, model, api or "", fixing)
        except BadInput as error:
            echo(f"Error: {error}", err=True)
            unread += 1
    if as_json:
        echo_json({"findings": [_to_json(item) for item in found]})
    elif unread < len(files):
        for item in found:
            (_show_annotation if github else _show_finding)(item)
        echo(_summarise_findings(found))
        if not fixing and any(item.finding.rule == "volatile-variable" for item in found):
            echo("--fix moves each sentence with a per-request variable to the tail.", err=True)
    failed = any(item.finding.severity == "error" for item in found)
    raise SystemExit(2 if unread else int(failed))


def _lint_file(path: Path, model: str | None, api: str, fixing: bool) -> list[LocatedFinding]:
    subject = loading.load_document_or_request(path, model)
    findings = lint_prompt(subject, model, api)
    if not findings:
        return []
    source = SourceFile(path)
    volatile = any(finding.rule == "volatile-variable" for finding in findings)
    if fixing and volatile:
        if isinstance(subject, Document) and (fixed := fix_document(subject)) != subject:
            source.rewrite(subject, fixed)
            _show_moves(source, subject)
            return _lint_file(path, model, api, fixing=False)
        echo(f"Nothing in {path} can be moved safely. Move its variables by hand.", err=True)
    return [LocatedFinding(str(path), *source.locate(finding), finding) for finding in findings]


def _show_moves(source: SourceFile, original: Document) -> None:
    echo(f"Fixed {source.path}. Check that the text around each gap still makes sense.", err=True)
    for number, move in enumerate(list_moves(original)):
        place = str(source.path)
        if number < _LOCATED_MOVES:
            line, column = source.locate_move(original, move)
            place += f":{line}:{column}"
        echo(f"{place}: moved to the tail ({move.place})", err=True)
        for text in move.text.splitlines():
            echo(f"  {text}", err=True, fg="green")


def _to_json(item: LocatedFinding) -> dict[str, object]:
    place = {"file": item.file, "file_line": item.line, "file_column": item.column}
    return item.finding.as_json() | place


def _show_finding(item: LocatedFinding) -> None:
    finding = item.finding
    echo(f"{item.file}:{item.line}:{item.column}: ", nl=False, bold=True)
    echo(f"{finding.severity} {finding.rule}", nl=False, fg=_COLOURS[finding.severity])
    echo(f" ({finding.location})" if finding.block else "", dim=True)
    echo(f"  {finding.reason}\n  {finding.remedy}")


def _show_annotation(item: LocatedFinding) -> None:
    def escape(text: str, reserved: str = "") -> str:
        return re.sub(f"[%\r\n{reserved}]", lambda match: f"%{ord(match[0]):02X}", text)

    finding = item.finding
    level = finding.severity.replace("note", "notice")
    place = f"file={escape(item.file, ':,')},line={item.line},col={item.column}"
    echo(f"::{level} {place},title={finding.rule}::{escape(finding.message)}")


def _summarise_findings(found: list[LocatedFinding]) -> str:
    counts = Counter(item.finding.severity for item in found)
    parts = [
        f"{counts[kind]} {kind}{'s' * (counts[kind] > 1)}" for kind in SEVERITIES if counts[kind]
    ]
    return f"{', '.join(parts) or 'No findings'}."
