"""Schemathesis against the OpenAPI file. It takes minutes, so only `make fuzz` runs it."""

import os
import shlex
import subprocess
from collections import Counter, defaultdict

from tests.docs.pages import ROOT
from tests.support.stack import PROGRAMS

OPTIONS = (
    "--checks=not_a_server_error --phases=coverage,fuzzing --mode=all --max-examples=30 --seed=1"
)


def errors(stack):
    return "\n".join(line for line in stack.log.splitlines() if "Traceback" in line)


def test_every_operation_is_reached_and_none_gives_a_server_error(new_stack, tmp_path):
    stack, answers = new_stack(), tmp_path / "answers"
    env = stack.env | {
        "PYTHONPATH": str(ROOT),
        "SCHEMATHESIS_HOOKS": "tests.fuzz.hooks",
        "FUZZ_TOKENS": f"{stack.admin_token} {stack.token('editor', 'member')}",
        "FUZZ_ANSWERS": str(answers),
    }
    command = [PROGRAMS / "schemathesis", "run", f"{stack.url}/api/v1/openapi.json"]
    command += ["--header", f"Authorization: Bearer {stack.admin_token}"]
    command += shlex.split(f"{OPTIONS} {os.environ.get('FUZZ_OPTIONS', '')}")
    assert subprocess.run(command, cwd=tmp_path, env=env).returncode == 0, errors(stack)

    statuses = defaultdict(Counter)
    for line in answers.read_text().splitlines():
        operation, _, status = line.rpartition(" ")
        statuses[operation][int(status)] += 1
    for operation, counts in sorted(statuses.items()):
        print(operation, dict(sorted(counts.items())))
    assert not [operation for operation, counts in statuses.items() if min(counts) >= 300]
    assert not errors(stack)
