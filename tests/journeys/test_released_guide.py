"""The main job, with the loop of the agents guide of 0.1.0 as the agent, on `claude-opus-5-5`."""

import os
import subprocess
import sys

import pytest

from tests.support.agents import SUPPORT

# Exactly as it was released, but for the prefix's name.
LOOP = """
import anthropic, datetime, prefixledger

ledger = prefixledger.Client()
claude = ledger.wrap(anthropic.Anthropic())
history = []
for question in ("Where is order 12?", "Can I return it?"):
    history.append({"role": "user", "content": question})
    values = {"shop": "Tea Corner", "now": datetime.datetime.now()}
    prefix = ledger.get("helpdesk", conversation="ticket-7")
    request = prefix.build("anthropic", history, values, task="refund-7")
    reply = claude.messages.create(**request, max_tokens=500)
    history.append({"role": "assistant", "content": reply.content})
"""
# That loop answers no tool call, so the model is told to make none.
STABLE = SUPPORT | {"model": "claude-opus-5-5", "params": {"tool_choice": "none"}}
CLOCK = {"name": "persona", "text": "It is {{now}}. " + STABLE["system"][0]["text"]}
WITH_CLOCK = STABLE | {"system": [CLOCK, *STABLE["system"][1:]]}
RUNS = 3


@pytest.mark.parametrize("provider_name", ["strict", "llama"])
def test_release_fetch_call_compare_and_roll_back(shop, tmp_path, request, provider_name):
    provider = request.getfixturevalue(provider_name)
    env = os.environ | {
        "ANTHROPIC_BASE_URL": provider.url,
        "ANTHROPIC_API_KEY": "unused",
        "PREFIXLEDGER_URL": shop.stack.url,
        "PREFIXLEDGER_TOKEN": shop.token,
        "PREFIXLEDGER_CACHE": str(tmp_path),
    }

    def run_agent():
        program = f"for _ in range({RUNS}): exec({LOOP.replace('helpdesk', shop.name)!r})"
        subprocess.run([sys.executable, "-c", program], env=env, check=True)

    stable = shop.release(STABLE)
    run_agent()
    faulty = shop.release(WITH_CLOCK)
    run_agent()
    diff = shop.get("/diff", **{"from": stable["version"], "to": faulty["version"]})
    rollback = shop.roll_back()
    run_agent()

    rows = {row["release"]: row for row in shop.rows("release", requests=3 * 2 * RUNS)}
    before, during, after = (rows[release["id"]] for release in (stable, faulty, rollback))
    assert [row["requests"] for row in (before, during, after)] == [2 * RUNS] * 3
    assert min(before["hit_rate"], after["hit_rate"]) > 0.75
    # Each conversation writes the prefix again, and only its second call reads it.
    assert during["hit_rate"] < min(before["hit_rate"], after["hit_rate"]) - 0.1
    assert [diff["first_divergence"][key] for key in ("name", "line", "column")] == [
        "persona",
        1,
        1,
    ]
    if provider_name == "strict":
        calls = provider.calls[-3 * 2 * RUNS :]
        assert [(call.status, call.reasoning_kept) for call in calls] == [(200, 0), (200, 1)] * 9
