import io
import os
import sys
from collections.abc import Iterable
from wsgiref.types import StartResponse, WSGIEnvironment

from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.db import connection
from django.urls import get_resolver

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "config.settings")
django_application = get_wsgi_application()

from config.remembering import Remembering  # noqa: E402 (it imports models)


def with_chunked_bodies(environ: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
    """Django takes a body of unstated length for empty, and many exporters stream theirs."""
    if "HTTP_TRANSFER_ENCODING" in environ or environ["SERVER_PROTOCOL"].startswith("HTTP/2"):
        body = environ["wsgi.input"].read(settings.DATA_UPLOAD_MAX_MEMORY_SIZE + 1)
        environ.update({"wsgi.input": io.BytesIO(body), "CONTENT_LENGTH": str(len(body))})
    return django_application(environ, start)


get_resolver().check()  # Loads every view now, so that the first request need not wait for it.
# A fetch that arrives while a batch is being parsed waits this long for its turn.
sys.setswitchinterval(0.001)
application = Remembering(with_chunked_bodies)
application.listen(connection.get_connection_params())
