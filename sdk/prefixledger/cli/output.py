"""Printing. Control characters are escaped, so that prompts and logs cannot drive a terminal."""

import json
import re
from collections.abc import Sequence
from typing import Any

import click

# Control characters but tab and line feed, the marks that reorder text, and lone surrogates.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def echo(text: str = "", *, err: bool = False, nl: bool = True, **style: Any) -> None:
    """Print `text` as text. `style` is as for `click.style`."""
    text = _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)
    click.echo(click.style(text, **style) if style else text, err=err, nl=nl)


def echo_json(value: Any) -> None:
    """Print JSON. Decimals become strings."""
    click.echo(json.dumps(value, indent=2, default=str))


def echo_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Print aligned columns: the first to the left, the rest to the right."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    for row in (header, *rows):
        cells = [row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]
        echo("  ".join(cells), bold=row is header)
