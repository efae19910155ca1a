"""A proxy in front of the shared stack, which can fail in the ways that a registry does."""

import json
import socket
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import urllib3

HOP_HEADERS = {"host", "content-length", "transfer-encoding", "connection", "accept-encoding"}


class Gateway(ThreadingHTTPServer):
    """Set `fault` to a function of the `Exchange`, or to None. `seen` lists the requests."""

    def __init__(self, upstream):
        super().__init__(("127.0.0.1", 0), Exchange)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.upstream = upstream
        self.fault = None
        self.seen = []
        self.closing = threading.Event()

    def events(self):
        return [json.loads(line) for exchange in self.seen for line in exchange.body.splitlines()]


class Exchange(BaseHTTPRequestHandler):
    def do_GET(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.seen.append(self)
        with suppress(OSError):
            (self.server.fault or Exchange.relay)(self)

    do_POST = do_GET

    def forward(self, upstream=None):
        headers = {k: v for k, v in self.headers.items() if k.lower() not in HOP_HEADERS}
        url = (upstream or self.server.upstream) + self.path
        with urllib3.PoolManager() as pool:
            return pool.request(self.command, url, body=self.body, headers=headers, timeout=60)

    def relay(self, edit=bytes, upstream=None):
        answer = self.forward(upstream)
        self.reply(answer.status, edit(answer.data), answer.headers)

    def reply(self, status, body=b"", headers=()):
        self.send_response_only(status)
        for name, value in dict(headers).items():
            if name.lower() not in HOP_HEADERS:
                self.send_header(name, value)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def drop(self):
        self.connection.shutdown(socket.SHUT_RDWR)

    def hang(self):
        self.server.closing.wait()

    def drip(self):
        self.send_response_only(200)
        self.end_headers()
        while not self.server.closing.wait(0.05):
            self.wfile.write(b" ")


@pytest.fixture
def gateway(stack):
    with Gateway(stack.url) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.closing.set()
        server.shutdown()


@pytest.fixture
def fake_registry():
    """Accepts all usage, for tests that need only what was sent."""
    with Gateway("") as server:
        server.fault = lambda exchange: exchange.reply(200, b'{"accepted": 1, "rejected": []}')
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.closing.set()
        server.shutdown()
