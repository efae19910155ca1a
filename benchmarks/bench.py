"""What every part shares: its size, its folders and its way of reporting."""

import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from benchmarks.peers import Peer


@dataclass(frozen=True)
class Bench:
    scratch: Path
    kept: Path
    size: float
    peers: list[Peer]

    def scaled(self, full: int, least: int = 1) -> int:
        return max(least, round(full * self.size))


def row(measure: str, figure: str) -> None:
    click.echo(f"| {measure} | {figure} |")


def seconds(action: Callable[..., object], *arguments: Any) -> float:
    start = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - start


def together(action: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    """Two clients at a time."""
    with ThreadPoolExecutor(2) as clients:
        return list(clients.map(action, items))
