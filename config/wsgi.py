import gc
import os
import sys
from wsgiref.types import WSGIEnvironment

import django
from django.core.handlers.wsgi import LimitedStream, WSGIHandler, WSGIRequest
from django.db import connection
from django.http import HttpRequest, HttpResponseBase
from django.urls import get_resolver

from prefixledger.providers.usage.unpacking import MB

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "config.settings")
django.setup()

from registry.fetch.cache import FetchCache  # noqa: E402 (it imports models)

DRAINED_MB = 256  # The largest body that any address takes.


class ChunkedRequest(WSGIRequest):
    """Django and DRF read a body with no stated length as empty, but many clients stream one."""

    def __init__(self, environ: WSGIEnvironment) -> None:
        super().__init__(environ)
        if "HTTP_TRANSFER_ENCODING" in environ:
            # Whatever reads the body applies its own, smaller limit.
            self._stream = LimitedStream(environ["wsgi.input"], 2**30)  # type: ignore[assignment]
            environ["CONTENT_LENGTH"] = "-1"


class DrainingHandler(WSGIHandler):
    request_class = ChunkedRequest

    def get_response(self, request: HttpRequest) -> HttpResponseBase:
        response = super().get_response(request)
        # Granian hangs up on an unread body, and a proxy then turns the refusal into a 502.
        length = int(request.META.get("CONTENT_LENGTH") or 0)
        if length and length <= DRAINED_MB * MB:
            for _ in range(DRAINED_MB):
                if not request.META["wsgi.input"].read(MB):
                    break
        return response


get_resolver().check()  # Loads every view now, so that the first request need not wait for it.
gc.freeze()  # The garbage collector then skips everything that is loaded so far.
# A fetch that arrives while a batch is being parsed waits this long for its turn.
sys.setswitchinterval(0.001)
application = FetchCache(DrainingHandler())
application.listen(connection.get_connection_params())
