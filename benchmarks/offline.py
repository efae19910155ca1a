"""The commands that need no server: the diff and the audit."""

import itertools
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

from benchmarks import workload
from benchmarks.bench import Bench, row
from prefixledger.diff.comparison import compare_prompts
from prefixledger.documents.document import Document
from prefixledger.loading.writing import write_document
from tests.support import request_logs

MEGABYTE_OF_LINES = 12_700


def offline(bench: Bench) -> None:
    texts = [request_logs.prose(seed, MEGABYTE_OF_LINES) for seed in range(6)]
    documents = [Document.parse({"system": [{"text": text}]}) for text in texts]
    spent = statistics.median(map(_diff_seconds, documents[::2], documents[1::2]))
    row("Diff of two 1 MB documents that share nothing", f"{spent * 1e3:.0f} ms of CPU")

    files = [bench.scratch / f"{revision}.yaml" for revision in (1, 2)]
    for revision, file in enumerate(files):
        write_document(Document.parse(workload.document("agent", revision)), file)
    spent = statistics.median(_command("diff", *files)[0] for _ in range(5))
    row("`prefixledger diff` on 32 KB", f"{spent:.2f} s of CPU")

    log = bench.scratch / "requests.jsonl"
    for kilobytes in (20, 4):
        write_log(log, bench.scaled(10**9), kilobytes)
        spent, megabytes, output = _command("audit", log, "--json")
        assert {b["kind"] for b in json.loads(output)["breakers"]} == request_logs.FAULTS.keys()
        measure = (
            f"`prefixledger audit` on {log.stat().st_size / 1e9:.2g} GB, {kilobytes} KB a line"
        )
        row(measure, f"{spent:.0f} s of CPU, {megabytes} MB")


def _diff_seconds(before: Document, after: Document) -> float:
    start = time.process_time()
    compare_prompts(before, after, workload.MODELS[:1], calls_per_day=10_000).as_json()
    return time.process_time() - start


def _command(*arguments: object) -> tuple[float, int, bytes]:
    """CPU seconds, peak megabytes, and what was printed."""
    command = [sys.executable, "-m", "prefixledger.cli", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        output = process.stdout.read() if process.stdout else b""
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss >> 10, output


def write_log(path: Path, size: int, kilobytes: int = 20) -> None:
    """An agent for each kind of fault and one with none, at about so many KB a call."""
    faults = [*request_logs.FAULTS.values(), lambda draft, rng: None]
    with path.open("wb") as log:
        for seed in itertools.count():
            agent = seed % len(faults)
            system = request_logs.prose(agent, 10 * kilobytes - 20)
            tools = request_logs.some_tools(agent, kilobytes // 2)
            calls = request_logs.drafts(system, tools, seed=seed)
            log.write(request_logs.as_log(request_logs.planted(calls, faults[agent], seed)))
            if log.tell() >= size and seed >= len(faults):
                return
