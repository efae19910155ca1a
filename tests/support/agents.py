"""Prefixes on the shared stack, and what an agent needs to use them."""

import subprocess
from uuid import uuid4

import pytest
from click.testing import CliRunner

from prefixledger import Client
from prefixledger.cli import main
from prefixledger.loading import load_file
from tests.docs.pages import ROOT
from tests.support import rest
from tests.support.programs import eventually, required

SUPPORT = load_file(ROOT / "examples/support.yaml").data
VARIABLES = {"shop": "Tea Corner", "now": "2027-01-04T09:30:00Z"}


def saying(text):
    return {"model": "claude-sonnet-4-6", "system": [{"name": "persona", "text": text}]}


def reply(**usage):
    """A simulated answer from Anthropic."""
    usage = {"input_tokens": 10, "cache_read_input_tokens": 90, "output_tokens": 1} | usage
    content = [{"type": "text", "text": "a private answer"}]
    return {"id": uuid4().hex, "model": "claude-sonnet-4-6", "content": content, "usage": usage}


class Shop:
    """A prefix of one test's own, driven over REST by the admin, and an agent's token for it."""

    def __init__(self, stack, api):
        self.stack, self.api, self.name = stack, api, f"shop-{uuid4().hex[:8]}"
        self.post("/prefixes", name=self.name)
        issued = rest.issue(api, self.name, [self.name])
        self.token, self.token_id = issued["secret"], issued["id"]

    def post(self, path, **body):
        return rest.ok(self.api.post(path, json=body))

    def get(self, path, **query):
        return rest.ok(self.api.get(path, params=query or None))

    def release(self, document, environment="production", **more):
        document = saying(document) if isinstance(document, str) else document
        version = rest.save(self.api, self.name, document)
        proposal = {"version": version, "environment": environment, "reason": "Test"}
        change = self.post("/changes", **proposal, **more)
        override = {} if change["gate"]["open"] else {"override": "Nobody else is here"}
        return self.post(f"/changes/{change['id']}/release", **override)

    def roll_back(self):
        return rest.roll_back(self.api, self.name)

    def member(self, role):
        """The token of a new member with that role in this prefix."""
        name = f"{self.name}-{role}"
        self.post("/users", username=name, role="member")
        self.post(f"/prefixes/{self.name}/grants", user=name, role=role)
        return self.post("/tokens", user=name)["secret"]

    def revoke(self):
        assert self.api.delete(f"/tokens/{self.token_id}").is_success

    def rows(self, by, requests):
        """The figures, once they hold that many calls."""

        def counted():
            rows = self.get("/hit-rate", by=by, prefix=self.name)["results"]
            return sum(row["requests"] for row in rows) >= requests and rows

        return eventually(counted)

    def misses(self):
        rows = self.get("/misses", prefix=self.name)["results"]
        return {row["cause"]: row["tokens"] for row in rows if row["tokens"]}


@pytest.fixture(scope="session")
def admin_api(stack):
    with stack.api() as api:
        yield api


@pytest.fixture
def shop(stack, admin_api):
    return Shop(stack, admin_api)


@pytest.fixture
def connect(shop, gateway, tmp_path):
    """`connect()` makes a client of the shop's agent, which goes through the gateway."""
    clients = []

    def make(kind=Client, **options):
        settings = {"cache": tmp_path / "cache", "refresh": 0.05, "timeout": 30} | options
        clients.append(kind(gateway.url, shop.token, **settings))
        return clients[-1]

    yield make
    gateway.fault = None
    for client in clients:
        client._close()


@pytest.fixture
def command_line(stack, tmp_path, monkeypatch):
    """`command_line("push", file)` runs in a folder of its own, by default as the admin."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, token=None, status=0):
        env = {"PREFIXLEDGER_URL": stack.url, "PREFIXLEDGER_TOKEN": token or stack.admin_token}
        result = CliRunner().invoke(
            main, list(map(str, arguments)), env=env, catch_exceptions=False
        )
        assert result.exit_code == status, result.output
        return result

    return run


@pytest.fixture
def provider_env(llama):
    return {
        "ANTHROPIC_BASE_URL": llama.url,
        "ANTHROPIC_API_KEY": "unused",
        "OPENAI_BASE_URL": f"{llama.url}/v1",
        "OPENAI_API_KEY": "unused",
    }


@pytest.fixture(scope="session")
def node():
    advice = "install Node 22.18 or later."
    program = required("node", advice)
    if subprocess.run([program, "-e", "process.exit(!process.features.typescript * 1)"]).returncode:
        pytest.skip(f"This node cannot run TypeScript: {advice}")
    return program
