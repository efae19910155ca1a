"""Two canaries on a provider with a real cache, judged by a running server with nobody's help."""

import json
import subprocess

import openai
import pytest

from tests.support.llama import serving
from tests.support.programs import eventually

RULES = " ".join(f"Rule {number}: answer in one short sentence." for number in range(25))


@pytest.fixture
def provider(tmp_path):
    with serving(tmp_path, slots=2) as llama:
        yield openai.OpenAI(base_url=f"{llama.url}/v1", api_key="unused")


def call(api, method, path, **body):
    answer = api.request(method, path, json=body or None)
    assert answer.is_success, answer.text
    return answer.json()


def release(api, name, first_line, **options):
    text = f"{first_line}\n{RULES}"
    document = {"system": [{"name": "rules", "text": text}], "variables": {"now": "request"}}
    version = call(api, "POST", f"/prefixes/{name}/versions", document=document, message="Edit")
    proposal = {"version": version["id"], "environment": "production", "reason": "A test"}
    change = call(api, "POST", "/changes", **proposal, **options)
    call(api, "POST", f"/changes/{change['id']}/release", override="Working alone")
    return version["id"], text


def try_canary(api, provider, name, first_line):
    call(api, "POST", "/prefixes", name=name)
    call(api, "PATCH", f"/prefixes/{name}", auto_rollback=True)
    sides = [release(api, name, "You sell tea."), release(api, name, first_line, canary=50)]
    events = []
    for number in range(90):
        version, text = sides[number % 2]
        messages = [
            {"role": "system", "content": text.replace("{{now}}", f"10:00:{number:02}")},
            {"role": "user", "content": f"{number} cups, please."},
        ]
        answer = provider.chat.completions.create(
            model="tiny", messages=messages, max_tokens=1, extra_body={"id_slot": number % 2}
        )
        events.append(answer.model_dump() | {"version": version})
    assert api.post("/usage", json=events).json()["accepted"] == 90


def test_a_canary_with_a_clock_is_rolled_back_and_a_harmless_one_is_not(stack, provider):
    api = stack.api()
    try_canary(api, provider, "watched-clock", "It is {{now}}. You sell tea.")
    try_canary(api, provider, "watched-wording", "You sell fine tea.")

    def verdict(name):
        rows = call(api, "GET", f"/prefixes/{name}/verdicts")["results"]
        return [row["outcome"] for row in rows if row["outcome"] != "too_little_data"]

    def kinds(name):
        return [row["kind"] for row in call(api, "GET", f"/prefixes/{name}/releases")["results"]]

    assert eventually(lambda: verdict("watched-clock")) == ["worse"]
    assert eventually(lambda: verdict("watched-wording")) == ["same"]
    assert kinds("watched-clock") == ["rollback", "canary", "release"]
    assert kinds("watched-wording") == ["canary", "release"]

    command = ["prefixledger", "report", "current", "--prefix=watched-clock", "--json"]
    env = stack.env | {"PREFIXLEDGER_TOKEN": stack.admin_token}
    report = json.loads(subprocess.run(command, env=env, capture_output=True, check=True).stdout)
    assert report["misses"][0]["cause"] == "variable"
