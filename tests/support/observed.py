"""Runs an agent in a process of its own, because `instrument` cannot be undone."""

import os
import subprocess
import sys
import textwrap
import threading

import pytest

from prefixledger.providers.usage import parse_records
from prefixledger.providers.usage.times import LATEST
from tests.docs.pages import ROOT
from tests.sdk.client.wrapping import cloud
from tests.support.gateway import Gateway

# It is planted in every prompt and key.
MARKER = "marmalade"
OPENING = f"""
import asyncio, logging, os, signal, sys, threading, time
import prefixledger
from tests.strict_provider import examples, turns
logging.basicConfig()
logging.getLogger("prefixledger").setLevel("DEBUG")
turns.KEY = "{MARKER}-key"
URL = os.environ["ANTHROPIC_BASE_URL"]
HEADERS = {{"anthropic-version": "2023-06-01", "x-api-key": turns.KEY}}
MODELS = dict(zip(turns.APIS, [
    "claude-sonnet-4-6", "gpt-5.4", "gpt-5.5", "gemini-3.8-flash", "amazon.nova-pro-v1:0"
]))
def make_request(api):
    return examples.make_request(api, MODELS[api], system="The {MARKER} is private. " * 1500)
def post(http, path="/v1/messages", **more):
    return http.post(URL + path, json=make_request("anthropic") | more, headers=HEADERS)
"""


class ObservedAgent:
    def __init__(self, strict, registry):
        self.strict, self.registry = strict, registry

    def run(self, code, status=0, python=sys.executable, **variables):
        """Run the code, check that nothing private got out, and return what it logged."""
        env = {
            "PYTHONPATH": f"{ROOT}:{ROOT / 'sdk'}:{ROOT / 'tests/integrations'}",
            "PREFIXLEDGER_URL": self.registry.url,
            "PREFIXLEDGER_TOKEN": "unused",
        }
        done = subprocess.run(
            [python, "-c", OPENING + textwrap.dedent(code)],
            env={"PATH": os.environ["PATH"]} | self.strict.env | env | variables,
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert done.returncode == status, done.stderr[-3000:]
        sent = "".join(f"{each.path}{each.headers}{each.body}" for each in self.registry.seen)
        assert MARKER not in sent + done.stderr
        assert "Happy to" not in sent + done.stderr
        return done.stderr

    def read_events(self):
        parsed = parse_records(enumerate(self.registry.events()), received=LATEST)
        assert parsed.rejected == []
        return [event for _, event in parsed.events]

    def list_reported(self):
        """The model, input and cache reads of each call, with one event for each id."""
        calls = {event.id: event for event in self.read_events()}.values()
        return sorted((e.model, e.uncached + e.read + e.written, e.read) for e in calls)

    def list_answered(self):
        answered = (call for call in self.strict.calls if not call.refusal)
        return sorted((call.model, call.input_tokens, call.read_tokens) for call in answered)


@pytest.fixture
def fake_provider():
    """Set its `fault` to answer a call in any way."""
    with Gateway("") as server:
        server.fault = cloud.answer_call
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.closing.set()
        server.shutdown()


@pytest.fixture
def observed(strict, fake_registry):
    strict.reset()
    return ObservedAgent(strict, fake_registry)
