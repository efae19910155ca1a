"""Calling Django, through WSGI, for a request that came through Granian's own interface, RSGI."""

import asyncio
import sys
from collections.abc import Callable
from contextlib import closing
from typing import Any
from wsgiref.types import WSGIEnvironment

from django.conf import settings
from django.core.handlers.wsgi import WSGIHandler
from granian.rsgi import RSGIProtocolClosed, Scope

from config.web.bodies import MIN_BYTES_PER_SECOND, Body
from registry.fetch.cache import WholeResponse

_handler = WSGIHandler()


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


def call_django(
    environ: WSGIEnvironment, open_writer: Callable[..., Any], loop: asyncio.AbstractEventLoop
) -> WholeResponse | None:
    """Return the response, or None if it was an export, which is sent as it is produced."""
    headers: list[tuple[str, str]] = []
    start: Any = lambda status, given: headers.extend(given)  # noqa: E731
    with closing(_handler(environ, start)) as response:
        headers = [(name, value.strip()) for name, value in headers]
        if not response.streaming or response.has_header("Content-Length"):
            return WholeResponse(response.status_code, headers, b"".join(response))
        # An export reads from this thread's database connection, so it must stay in this thread.
        writer = open_writer(response.status_code, headers)
        try:
            for chunk in response:
                asyncio.run_coroutine_threadsafe(_send_chunk(writer, chunk), loop).result()
        except BaseException as error:
            writer.abort()  # Otherwise the client would take the part for the whole.
            if not isinstance(error, TimeoutError | RSGIProtocolClosed):
                raise
    return None


async def _send_chunk(writer: Any, chunk: bytes) -> None:
    async with asyncio.timeout(settings.BODY_TIMEOUT + len(chunk) / MIN_BYTES_PER_SECOND):
        await writer.write_bytes(chunk)
