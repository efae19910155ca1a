"""Calling Django, through WSGI, for a request that came through Granian's own interface, RSGI."""

import sys
from contextlib import closing
from typing import Any
from wsgiref.types import WSGIEnvironment

from django.core.handlers.wsgi import WSGIHandler
from granian.rsgi import Scope

from config.web.bodies import Body
from config.web.protocol import Exchange
from registry.fetch.cache import WholeResponse

_handler: Any = WSGIHandler()


def build_environ(scope: Scope, body: Body) -> WSGIEnvironment:
    host, _, port = scope.server.rpartition(":")
    environ: WSGIEnvironment = {
        "REQUEST_METHOD": scope.method,
        "PATH_INFO": scope.path.encode().decode("latin-1"),
        "QUERY_STRING": scope.query_string.encode().decode("latin-1"),
        "SERVER_NAME": host,
        "SERVER_PORT": port,
        "SERVER_PROTOCOL": f"HTTP/{scope.http_version}",
        "REMOTE_ADDR": scope.client.rpartition(":")[0].strip("[]"),
        "wsgi.url_scheme": scope.scheme,
        "wsgi.input": body.stream,
        "wsgi.errors": sys.stderr,
    }
    for name, value in scope.headers.items():
        if "_" not in name:  # Or X_Forwarded_For could pass for the proxy's X-Forwarded-For.
            key = "HTTP_" + name.upper().replace("-", "_")
            environ[key] = f"{environ[key]},{value}" if key in environ else value
    environ["CONTENT_TYPE"] = environ.pop("HTTP_CONTENT_TYPE", "")
    # Django and DRF read a body with no stated length as empty, but many clients stream one.
    environ["CONTENT_LENGTH"] = str(body.size)
    environ.pop("HTTP_CONTENT_LENGTH", None)
    return environ


def call_django(environ: WSGIEnvironment, exchange: Exchange) -> WholeResponse | None:
    """Return the response, or None if it was an export, which is sent as it is produced."""
    headers: list[tuple[str, str]] = []

    def start(status: str, given: list[tuple[str, str]]) -> None:
        headers.extend((name, value.strip()) for name, value in given)

    with closing(_handler(environ, start)) as response:
        if not response.streaming or response.has_header("Content-Length"):
            return WholeResponse(response.status_code, headers, b"".join(response))
        # An export reads from this thread's database connection, so it must stay in this thread.
        exchange.stream(response.status_code, headers, response)
    return None
