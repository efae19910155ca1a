"""The HTTP server, which routes each request to its API and records the outcome."""

import json
import re
import threading
import traceback
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

from . import chat, converse, gemini, messages, responses
from .caching import Cache
from .exchanges import Call, Exchange
from .models import find_model
from .refusals import Refusal, refuse_if
from .replies import make_id

ROUTES = [
    ("anthropic", messages, r"/messages$"),
    ("openai-chat", chat, r"/chat/completions$"),
    ("openai-responses", responses, r"/responses$"),
    ("gemini", gemini, r"/models/(?P<model>.+):(generate|(?P<stream>streamGenerate))Content$"),
    ("bedrock-converse", converse, r"/model/(?P<model>.+)/converse(?P<stream>-stream)?$"),
]


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, port=0):
        super().__init__(("127.0.0.1", port), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.calls = []
        self.aliases = {}  # A gateway's names for models.
        self._cache, self._stored = Cache(), {}
        self._lock = threading.Lock()

    def reset(self):
        """Forget the calls, the aliases, the cache and stored responses. Signatures stay valid."""
        with self._lock:
            self.calls.clear()
            self.aliases.clear()
            self._cache, self._stored = Cache(), {}

    def advance(self, seconds):
        """Move the cache's clock forward, so that entries expire without a wait."""
        self._cache.skipped_seconds += seconds

    def answer(self, path, headers, body):
        """Return the status, the content type and the content of the response."""
        for api, module, pattern in ROUTES:
            if match := re.search(pattern, path):
                given = body | match.groupdict()
                call = Call(api, str(given.get("model")), body)
                with self._lock:
                    response = self._answer_call(module, call, headers)
                    self.calls.append(call)
                if given.get("stream") and not call.refusal:
                    return 200, module.STREAM_TYPE, module.stream(response, body)
                return call.status, "application/json", json.dumps(response).encode()
        return 404, "text/plain", b"The strict provider serves no API at this path."

    def _answer_call(self, module, call, headers):
        name = self.aliases.get(call.model, call.model)
        model = find_model(name)
        try:
            refuse_if(call.api not in model.apis, f"This API has no model {name!r}.", 404)
            return module.answer(Exchange(call, name, model, headers, self._cache, self._stored))
        except Refusal as refusal:
            call.status, call.refusal = refusal.status, str(refusal)
        except Exception:
            # A fault in this server must fail the test that met it, and show where it is.
            call.status, call.refusal = 500, traceback.format_exc()
        return module.format_error(call.refusal, call.status)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1

    def do_POST(self):
        try:
            body = {**json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))))}
        except (TypeError, ValueError):
            status, kind, content = 400, "text/plain", b"The body must be a JSON object."
        else:
            path = unquote(urlsplit(self.path).path)
            status, kind, content = self.server.answer(path, self.headers, body)
        self.send_response_only(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(content)))
        request_id = make_id("req_")
        for name in ("request-id", "x-request-id", "x-amzn-RequestId"):
            self.send_header(name, request_id)
        self.end_headers()
        self.wfile.write(content)
