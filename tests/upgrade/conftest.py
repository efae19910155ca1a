import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from tests.support import rest
from tests.support.stack import Stack
from tests.upgrade import records
from tests.upgrade.released import ReleasedStack

FILL_DISK_CACHE = "import prefixledger; prefixledger.Client().get('support')"


class Outside(BaseHTTPRequestHandler):
    """What the server calls: a provider's usage API, and a receiver of webhooks."""

    def do_GET(self):
        counts = {"uncached_input_tokens": 9000, "cache_read_input_tokens": 800_000}
        result = {"api_key_id": "key_1", "model": records.SONNET, "output_tokens": 70, **counts}
        self.reply({"data": [{"starting_at": records.MONDAY.isoformat(), "results": [result]}]})

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.webhooks.append((body, dict(self.headers)))
        self.reply({})

    def reply(self, body):
        self.send_response_only(200)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


@pytest.fixture(scope="module")
def outside():
    with ThreadingHTTPServer(("127.0.0.1", 0), Outside) as server:
        server.url, server.webhooks = f"http://127.0.0.1:{server.server_port}", []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def before(tmp_path_factory, outside):
    """What the released code left behind when it stopped, and what it answered just before."""
    folder = tmp_path_factory.mktemp("released")
    settings = {
        "PREFIXLEDGER_PUBLIC_URL": "http://prefixes.test",
        "PREFIXLEDGER_EVENT_RETENTION_DAYS": "365",
        "PREFIXLEDGER_POLL": f"anthropic:PROVIDER_KEY@{outside.url}",
        "PROVIDER_KEY": "unused",
    }
    stack = ReleasedStack(folder, **settings)
    left = SimpleNamespace(stack=stack, settings=settings)
    left.backup, left.snapshot, left.cache = (folder / n for n in ("dump", "snapshot", "cache"))
    with stack.serving():
        api = stack.api()
        left.tokens = records.add_accounts(api)
        left.cookies = rest.sign_in(stack.url, stack.password).cookies
        hook = {"name": "hook", "channel": "webhook", "address": outside.url}
        destination = records.post(api, "/destinations", **hook, events=["watch", "report"])
        left.webhook_secret = destination["secret"]
        records.add_releases(api, stack.api(left.tokens["owner"]))
        left.calls = records.add_usage(api)
        left.batches = [records.send_twin(api, "finished")]
        stack.run_every_job()

        left.batches.append(records.send_twin(api, "stored"))
        stack.store_without_rebuilding()
        left.batches.append(records.send_twin(api, "queued"))
        states = [rest.ok(api.get(f"/usage/batches/{each}"))["status"] for each in left.batches]
        assert states == ["done", "processing", "queued"]
        records.post(api, f"/destinations/{destination['id']}/test")
        left.deliveries = rest.ok(api.get("/deliveries"))["results"]
        assert {each["status"] for each in left.deliveries} == {"sent", "pending"}

        agent = {"PREFIXLEDGER_TOKEN": left.tokens["agent"], "PREFIXLEDGER_CACHE": str(left.cache)}
        stack.run_program("prefixledger", "pull", "support", f"--output={left.snapshot}", **agent)
        stack.run_program("python", "-c", FILL_DISK_CACHE, **agent)
        left.records = records.read_records(api)
        left.fetches = records.read_fetches(api)
        left.figures = records.read(api, records.FIGURES)
        left.twin = records.read_twin(api, "finished")
        left.row_counts = stack.count_rows()
        stack.run("backup", left.backup)
    outside.webhooks.clear()
    return left


@pytest.fixture(scope="module")
def upgraded(before):
    """Today's server, on the home that the released one left."""
    with Stack(before.stack.home, **before.settings) as stack:
        stack.admin_token = before.stack.admin_token
        yield stack
