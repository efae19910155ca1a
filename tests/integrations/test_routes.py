"""Real instrumentations, LiteLLM and LangChain report calls to llama-server to a real stack."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.support.programs import eventually

HERE = Path(__file__).parent
PROMPT = "The marmalade ledger is confidential. " * 10


class Route:
    """A prefix of its own, with one version, that a program reports usage for."""

    def __init__(self, name, python, stack, llama):
        self.name, self.python, self.stack, self.llama = name, python, stack, llama
        self.api = stack.api()
        self.api.post("/prefixes", json={"name": name}).raise_for_status()
        saved = {"document": {"system": [{"name": "a", "text": "Be brief."}]}, "message": "First"}
        self.version = self.api.post(f"/prefixes/{name}/versions", json=saved).json()["id"]

    def run(self, **settings):
        environment = {
            "PYTHONPATH": str(HERE),
            "DO_NOT_TRACK": "1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "LITELLM_LOCAL_MODEL_COST_MAP": "True",
            "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
            "LITELLM_MODE": "PRODUCTION",
            "OPENAI_BASE_URL": f"{self.llama.url}/v1",
            "OPENAI_API_KEY": "unused",
            "ANTHROPIC_BASE_URL": self.llama.url,
            "ANTHROPIC_API_KEY": "unused",
            "PREFIXLEDGER_URL": self.stack.url,
            "PREFIXLEDGER_TOKEN": self.stack.admin_token,
            "PROMPT": PROMPT,
            "VERSION": self.version,
        }
        done = subprocess.run(
            [self.python, HERE / f"by_{self.name}.py"],
            env=environment | settings,
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert done.returncode == 0, done.stderr
        return [json.loads(line) for line in done.stdout.splitlines()]

    def rows(self, by="version"):
        return self.api.get("/hit-rate", params={"prefix": self.name, "by": by}).json()["results"]

    def check(self, responses):
        """The figures equal what the provider said, also once the same calls come again by REST."""
        expected = [len(responses), *map(sum, zip(*map(counts, responses), strict=True))]
        assert expected[2] > 0, "The provider's cache was never read."
        eventually(lambda: sum(row["requests"] for row in self.rows()) >= len(responses))
        assert self.figures() == expected

        again = [response | {"version": self.version} for response in responses]
        receipt = self.api.post("/usage", json=again).json()
        assert receipt["accepted"] == len(responses)
        path = f"/usage/batches/{receipt['batch']}"
        eventually(lambda: self.api.get(path).json()["status"] == "done")
        assert self.figures() == expected
        assert "marmalade" not in self.stack.log

    def figures(self):
        [row] = self.rows()
        assert row["version"] == self.version
        return [row[name] for name in ("requests", "input_tokens", "read_tokens", "output_tokens")]


def counts(response):
    """Input, read and output, worked out without the code under test."""
    usage = response["usage"]
    if "prompt_tokens" in usage:
        read = usage["prompt_tokens_details"]["cached_tokens"]
        return usage["prompt_tokens"], read, usage["completion_tokens"]
    read = usage["cache_read_input_tokens"]
    return usage["input_tokens"] + read, read, usage["output_tokens"]


@pytest.fixture
def route(python, stack, llama):
    return lambda name: Route(name, python, stack, llama)


def test_spans_of_both_conventions_arrive_through_a_real_exporter(route, stack):
    traced = route("opentelemetry")
    responses = traced.run(
        OTEL_EXPORTER_OTLP_ENDPOINT=f"{stack.url}/api/v1/usage/otlp",
        OTEL_EXPORTER_OTLP_HEADERS=f"Authorization=Bearer%20{stack.admin_token}",
        OTEL_EXPORTER_OTLP_COMPRESSION="gzip",
        OTEL_RESOURCE_ATTRIBUTES="gen_ai.prompt.name=opentelemetry,gen_ai.prompt.version=1",
        OTEL_SERVICE_NAME="checkout-bot",
    )
    traced.check(responses)
    assert [row["caller"] for row in traced.rows("caller")] == ["checkout-bot"]


def test_litellm_calls_arrive_under_their_real_models(route, stack):
    routed = route("litellm")
    responses = routed.run(
        GENERIC_LOGGER_ENDPOINT=f"{stack.url}/api/v1/usage/litellm",
        GENERIC_LOGGER_HEADERS=f"Authorization=Bearer {stack.admin_token}",
    )
    eventually(routed.rows)
    priced = {row["model"] for row in routed.rows("model") if row["cost_usd"]}
    assert priced == {"gpt-4o-mini", "claude-sonnet-4-6"}
    routed.check(responses)


def test_the_langchain_recipe_reports_each_call(route):
    chained = route("langchain")
    chained.check(
        [
            {"id": m["id"], "model": m["model_name"], "usage": m.get("usage") or m["token_usage"]}
            for m in chained.run()
        ]
    )
