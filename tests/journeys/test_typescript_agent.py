import json
import subprocess
from functools import partial

import pytest

from tests.docs.pages import ROOT
from tests.support.agents import saying
from tests.support.gateway import Exchange
from tests.support.programs import eventually


@pytest.fixture
def ask(node, llama, stack, shop, gateway, tmp_path):
    """Both the registry and the provider are behind the gateway, which so sees what is sent."""

    def route(registry, edit_reply, exchange):
        if exchange.path == "/v1/messages":
            exchange.relay(edit_reply, upstream=llama.url)
        else:
            registry(exchange)

    def run(target, registry=Exchange.relay, edit_reply=bytes):
        gateway.fault = partial(route, registry, edit_reply)
        env = stack.env | {"PREFIXLEDGER_TOKEN": shop.token, "ANTHROPIC_API_KEY": "unused"}
        env |= dict.fromkeys(("PREFIXLEDGER_URL", "ANTHROPIC_BASE_URL"), gateway.url)
        command = [node, ROOT / "examples/agent.ts", target, "Hello", '{"shop": "{{now}} $&"}']
        return subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)

    return run


def last_request(gateway):
    return json.loads([each.body for each in gateway.seen if each.path == "/v1/messages"][-1])


def test_it_fills_slots_follows_a_rollback_survives_an_outage_and_reports(shop, gateway, ask):
    schema = {"type": "object", "properties": {key: {} for key in ("weight", "id", "10", "2")}}
    document = saying("For {{shop}}, not {{other}}.") | {
        "tools": [{"name": "weigh", "input_schema": schema}],
        "tail": "It is {{now}}.",
        "variables": {"shop": "tenant", "now": "request"},
    }
    stable = shop.release(document)["version"]
    withdrawn = shop.release("Be rude.")["version"]
    rollback = shop.roll_back()

    assert "ok" in ask(withdrawn).stdout
    during_outage = ask(withdrawn, registry=Exchange.drop)

    assert "last good copy" in during_outage.stderr
    assert during_outage.returncode == 0
    request = last_request(gateway)
    assert request["system"][0]["text"] == "For {{now}} $&, not {{other}}."
    assert "cache_control" in request["system"][0]
    assert list(request["tools"][0]["input_schema"]["properties"]) == list(schema["properties"])
    assert request["messages"][-1]["content"][0]["text"].startswith("It is 20")
    [row] = shop.rows("version,release", requests=1)
    assert (row["version"], row["release"]) == (stable, rollback["id"])


def test_it_shows_an_answer_that_is_only_a_tool_call(shop, ask):
    def call_tool(reply):
        call = {"type": "tool_use", "id": "toolu_1", "name": "weigh", "input": {"id": 12}}
        return json.dumps(json.loads(reply) | {"content": [call]}).encode()

    shop.release("Be kind.")

    assert ask(shop.name, edit_reply=call_tool).stdout == 'Tool call: weigh {"id":12}\n'


def test_it_stops_when_its_token_is_revoked(shop, ask):
    shop.release("Be kind.")
    assert ask(shop.name).returncode == 0

    shop.revoke()

    eventually(lambda: ask(shop.name).returncode == 1)
    assert ask(shop.name, registry=Exchange.drop).returncode == 1
