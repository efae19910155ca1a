"""Receivers of webhooks: one that answers, and one that hangs."""

import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.received.append((self.path, body, dict(self.headers)))
        with suppress(ConnectionError):
            self.send_response(self.server.status)
            # A header now and then, so that no single read ever times out.
            while not self.server.answering.wait(1):
                self.send_header("Still", "thinking")
                self.flush_headers()
            self.send_header("Location", "/elsewhere")
            self.end_headers()

    def log_message(self, *args):
        pass


@contextmanager
def receiving():
    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.received, server.status, server.answering = [], 200, threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}/secret-path"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.answering.set()
            server.shutdown()


@pytest.fixture
def receiver():
    with receiving() as server:
        server.answering.set()
        yield server


@pytest.fixture
def hanging_receiver():
    """It finishes no answer until `answering` is set."""
    with receiving() as server:
        yield server
