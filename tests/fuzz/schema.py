"""Schemathesis against the OpenAPI file. It takes minutes, so only `make fuzz` runs it."""

import subprocess

from tests.support import rest
from tests.support.stack import PROGRAMS


def test_no_generated_request_gets_a_server_error(new_stack, tmp_path):
    stack = new_stack()
    api = stack.api()
    rest.run_the_loop(api)
    rest.ok(api.post("/fragments", json={"name": "loop"}))
    (tmp_path / "schemathesis.toml").write_text(
        '[parameters]\n"path.name" = "loop"\n"path.environment" = "production"\n'
        '"path.number" = 1\n"path.week" = "2026-W52"\n'
    )
    options = [
        f"--header=Authorization: Bearer {stack.admin_token}",
        "--checks=not_a_server_error",
        "--phases=fuzzing",
        "--mode=all",
        "--max-examples=25",
        "--seed=1",
        # These would revoke the run's own token, or send messages to made-up addresses.
        "--exclude-path-regex=/(tokens|users)/|/destinations",
    ]
    command = [PROGRAMS / "schemathesis", "run", f"{stack.url}/api/v1/openapi.json", *options]
    assert subprocess.run(command, cwd=tmp_path).returncode == 0
