"""`prefixledger run` as a real process. Every provider's variable leads to a local server."""

import json
import os
import pty
import signal
import subprocess
import sys

import pytest

from config.launcher.cluster import find_program
from prefixledger.loading import load_file
from tests.docs.pages import ROOT
from tests.sdk.client.wrapping import cloud
from tests.strict_provider.turns import make_env
from tests.support import rest
from tests.support.programs import eventually, required

RUN = [sys.executable, "-m", "prefixledger.cli", "run"]
SDK_AGENT = """
from tests.strict_provider import examples, turns
import anthropic, openai
from google import genai

clients = {"anthropic": anthropic.Anthropic(), "gemini": genai.Client()}
for api, model in zip(turns.APIS, ("claude-sonnet-4-6", "gpt-5", "gpt-5", "gemini-2.5-flash")):
    client = clients.get(api) or openai.OpenAI()
    request = examples.make_request(api, model, system="PLANTED prompt. " + examples.SYSTEM)
    turns.send(api, client, request)
    asks = {"stream_options": {"include_usage": True}} if api == "openai-chat" else {}
    assert list(turns.send(api, client, request | {"stream": True} | asks))
try:
    clients["anthropic"].messages.create(model="unknown", max_tokens=1, messages=[])
except anthropic.NotFoundError:
    print("refused")
"""
REPORTING_AGENT = """
import openai, prefixledger, uuid
ledger, client = prefixledger.Client(), openai.OpenAI()
request = {"model": "gpt-5.6", "messages": [{"role": "user", "content": "Hello."}]}
def ask_as_litellm_does():
    return client.chat.completions.create(**request).to_dict() | {"id": str(uuid.uuid4())}
"""
NODE_AGENT = """
for (const stream_options of [{ include_usage: true }, undefined]) {
  const messages = [{ role: "user", content: "Hello." }];
  const answer = await fetch(`${process.env.OPENAI_BASE_URL}/chat/completions`, {
    method: "POST",
    body: JSON.stringify({ model: "gpt-5", messages, stream: true, stream_options }),
  });
  console.log((await answer.text()).trim().endsWith("[DONE]"));
}
process.exit(7);
"""
# Counts the signals that arrive before SIGUSR2, which the relay passes on after lower numbers.
LISTENER = """
import os, signal, sys
heard = {signal.SIGHUP, signal.SIGINT, signal.SIGTERM, signal.SIGUSR2}
assert not signal.pthread_sigmask(signal.SIG_BLOCK, heard)
print("ready", os.isatty(0) and os.tcgetpgrp(0) == os.getpgrp(), flush=True)
while (number := signal.sigwait(heard)) != signal.SIGUSR2:
    print(number.name, flush=True)
sys.exit(9)
"""


@pytest.fixture
def env(strict, tmp_path):
    strict.reset()
    kept = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
    paths = os.pathsep.join([str(ROOT), str(ROOT / "sdk")])
    keys = {name: "PLANTED-key" for name in strict.env if name.endswith("_API_KEY")}
    folders = dict.fromkeys(("HOME", "TMPDIR"), str(tmp_path))
    return kept | strict.env | keys | folders | {"PYTHONPATH": paths}


@pytest.fixture
def run(env, tmp_path):
    def run(*arguments, stdin="", **more):
        options = {"cwd": tmp_path, "env": env | more, "capture_output": True, "text": True}
        return subprocess.run([*RUN, *arguments], input=stdin, timeout=300, **options)

    return run


@pytest.fixture
def node_agent(tmp_path):
    (tmp_path / "shop-bot.mjs").write_text(NODE_AGENT)
    return required("node", "install Node."), "shop-bot.mjs"


def test_with_no_registry_every_sdks_calls_are_audited_and_nothing_is_written(run, tmp_path):
    done = run("--", sys.executable, "-c", SDK_AGENT)

    assert (done.returncode, done.stdout) == (0, "refused\n"), done.stderr
    assert "The usage of 8 calls shows a hit rate of" in done.stderr
    assert "Passed over 1 failed request." in done.stderr
    assert "Bedrock are not observed" in done.stderr
    assert "PLANTED-key" not in done.stderr
    assert list(tmp_path.iterdir()) == []


def test_the_registry_gets_each_calls_usage_and_no_text(run, gateway, stack, tmp_path):
    registry = {"PREFIXLEDGER_URL": gateway.url, "PREFIXLEDGER_TOKEN": stack.admin_token}

    done = run("--", sys.executable, "-c", SDK_AGENT, PREFIXLEDGER_CALLER="relayed", **registry)

    assert done.returncode == 0, done.stderr
    assert [event["caller"] for event in gateway.events()] == ["relayed"] * 8
    sent = "".join(f"{each.headers}{each.body}" for each in gateway.seen)
    for private in ("PLANTED", "parcels", "Hello.", "Happy to help"):
        assert private not in sent + done.stderr + stack.log
    assert list(tmp_path.iterdir()) == []

    def count_calls():
        rows = rest.ok(stack.api().get("/hit-rate", params={"by": "caller"}))["results"]
        return sum(row["requests"] for row in rows if row["caller"] == "relayed")

    eventually(lambda: count_calls() == 8)
    command = [find_program("pg_dump"), "--data-only", stack.database_url]
    stored = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "relayed" in stored
    for private in ("PLANTED", "Happy to help"):
        assert private not in stored
        assert private.encode().hex() not in stored


def test_a_node_stream_that_asks_for_no_usage_is_unmeasured_and_unchanged(run, strict, node_agent):
    done = run("--", *node_agent)

    assert (done.returncode, done.stdout) == (7, "true\ntrue\n"), done.stderr
    assert "The usage of 1 call shows" in done.stderr
    assert "Left 1 call out of the hit rate: a chat stream is unmeasured" in done.stderr
    assert "include_usage" in done.stderr
    assert "stream_options" not in strict.calls[1].body


def test_the_agent_does_not_notice_a_registry_that_is_down(run, gateway, node_agent):
    gateway.fault = lambda exchange: exchange.drop()
    registry = {"PREFIXLEDGER_URL": gateway.url, "PREFIXLEDGER_TOKEN": "pl_x"}

    done = run("--", *node_agent, PREFIXLEDGER_ENVIRONMENT="staging", **registry)

    assert (done.returncode, done.stdout) == (7, "true\ntrue\n"), done.stderr
    assert "1 usage events that were not delivered" in done.stderr
    assert "a chat stream is unmeasured" in done.stderr
    event = gateway.events()[0]
    assert (event.get("caller"), event["environment"]) == (None, "staging")


@pytest.mark.parametrize(
    ("id", "start", "call"),
    [
        ("given", "", "ledger.wrap(client).chat.completions.create(**request)"),
        (None, "prefixledger.instrument()", "client.chat.completions.create(**request)"),
        (
            None,
            "prefixledger.instrument()",
            "ledger.wrap(client).chat.completions.create(**request)",
        ),
        ("given", "prefixledger.instrument()", "ledger.record(request, ask_as_litellm_does())"),
    ],
    ids=["wrap", "instrument", "instrument and wrap", "instrument and record"],
)
def test_an_agent_that_reports_a_call_itself_counts_it_once(
    run, fake_provider, fake_registry, id, start, call
):
    fake_provider.fault = lambda exchange: cloud.reply(exchange, cloud.completion(id=id))
    agent = "\n".join([REPORTING_AGENT, start, call])
    registry = {"PREFIXLEDGER_URL": fake_registry.url, "PREFIXLEDGER_TOKEN": "unused"}

    done = run(
        "--document=d.yaml", sys.executable, "-c", agent, **make_env(fake_provider.url), **registry
    )

    assert done.returncode == 0, done.stderr
    assert "1 call in 1 conversation" in done.stderr
    ids = [event.get("id") for event in fake_registry.events()]
    assert all(ids)
    assert len(set(ids)) == 1
    assert {event.get("caller") for event in fake_registry.events()} == {None}
    assert "prefixledger" not in str(fake_provider.seen[0].headers).lower()


def test_the_clock_is_found_on_a_real_cache_and_becomes_a_variable(run, llama, tmp_path):
    agent = (ROOT / "examples/agent.py").read_text().replace("range(1, 201)", "range(1, 41)")

    done = run("--document", "new/d.yaml", sys.executable, "-c", agent, **make_env(llama.url))

    assert done.returncode == 0, done.stderr
    assert "The usage of 3 calls" in done.stderr
    assert "1. A time changes" in done.stderr
    assert "The time is {{now}}." in json.dumps(load_file(tmp_path / "new/d.yaml").data)


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["sh", "-c", "exit 3"], 3, "No request reached the relay"),
        (["sh", "-c", "kill -PIPE $$"], 128 + signal.SIGPIPE, "nothing to audit"),
        (["--document", "d.yaml", "true"], 0, "Did not write d.yaml"),
        (["no-such-agent"], 127, "could not run no-such-agent"),
        (["./"], 126, "could not run ./"),
        ([""], 2, "COMMAND: is empty"),
        ([], 2, "Missing argument"),
    ],
)
def test_the_status_is_the_commands(run, arguments, status, message):
    done = run(*arguments)

    assert (done.returncode, done.stdout) == (status, "")
    assert message in done.stderr


def test_the_command_keeps_its_input_and_its_options(run):
    assert run("sh", "-c", 'cat; echo "$0"', "--document", stdin="in ").stdout == "in --document\n"


def test_a_registry_without_a_token_is_refused_before_the_command_starts(run, strict):
    done = run("echo", "started", PREFIXLEDGER_URL=strict.url)

    assert (done.returncode, done.stdout) == (2, "")
    assert "PREFIXLEDGER_TOKEN" in done.stderr


def test_each_signal_reaches_the_command_once_and_it_has_the_terminal(env):
    keyboard, terminal = pty.openpty()
    log_in = "import os, sys; os.login_tty(os.dup(0)); os.dup2(int(sys.argv[1]), 1); "
    log_in += "os.execv(sys.argv[2], sys.argv[2:])"
    reading, writing = os.pipe()
    command = [sys.executable, "-c", log_in, str(writing), *RUN, sys.executable, "-c", LISTENER]
    relay = subprocess.Popen(command, env=env, stdin=terminal, pass_fds=[writing])
    os.close(writing)
    with open(reading) as heard, open(keyboard, "wb", 0) as keys, open(terminal):  # noqa: PTH123
        assert heard.readline() == "ready True\n"
        for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
            relay.send_signal(number)
            assert heard.readline() == f"{number.name}\n"
        keys.write(b"\x03")
        assert heard.readline() == "SIGINT\n"
        relay.send_signal(signal.SIGUSR2)
        assert (heard.read(), relay.wait(60)) == ("", 9)
