import re
import shutil
import subprocess

import pytest

from tests.docs.pages import PAGES, ROOT, script
from tests.support.programs import required


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_example_on_the_page_runs(page, stack, tmp_path, request):
    steps = script(page)
    env = stack.env | {
        "PREFIXLEDGER_TOKEN": stack.admin_token,
        "PREFIXLEDGER_CACHE": str(tmp_path / "cache"),
    }
    answers_tools = "tool_result" in steps  # llama-server's tiny model never calls a tool.
    if (is_relayed := "prefixledger run " in steps) or answers_tools:
        strict = request.getfixturevalue("strict")
        strict.reset()
        env |= strict.env
    elif any(word in steps for word in ("import anthropic", "import openai", "agent.ts")):
        env |= request.getfixturevalue("provider_env")
    if "agent.ts" in steps:
        request.getfixturevalue("node")
    for program in ("curl", "jq", "git"):
        if f"{program} " in steps:
            required(program, "install it with the system's package manager.")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")

    done = subprocess.run(
        ["bash", "-c", steps],
        cwd=tmp_path,
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=300,
    )

    assert done.returncode == 0, done.stdout[-3000:]
    if is_relayed:
        assert re.search(r"3 calls in 3 conversations.*\n.*\n\n1. A time changes", done.stdout)
    if answers_tools:
        assert any("tool_result" in str(call.body) for call in strict.calls)
