import json
import random
import subprocess
from collections.abc import Sequence
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import NamedTuple

Requests = Sequence[tuple[str, str]]  # A path and its Authorization header.


class Result(NamedTuple):
    rate: float
    p99: float
    errors: int

    def __str__(self) -> str:
        return f"{self.rate:,.0f} a second, p99 {self.p99:.1f} ms, {self.errors} errors"


def run(url: str, requests: Requests, seconds: int) -> Result:
    """One thread and 16 connections, taking the requests in a shuffled order."""
    with NamedTemporaryFile("w") as file:
        for request in random.Random(0).sample(requests, len(requests)):
            print(*request, file=file, flush=True)
        options = ["-t1", "-c16", f"-d{seconds}", "--timeout=10", "-s"]
        command = ["wrk", *options, str(Path(__file__).with_suffix(".lua")), url, "--", file.name]
        return Result(**json.loads(subprocess.check_output(command).splitlines()[-1]))


def median(url: str, requests: Requests, seconds: int) -> Result:
    """The middle run of three, with the errors of them all."""
    runs = sorted(run(url, requests, seconds) for _ in range(3))
    return runs[1]._replace(errors=sum(each.errors for each in runs))
