"""Decodes posted forms in little more memory than their own size."""

import re
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote_to_bytes

from django.conf import settings
from django.core.exceptions import TooManyFieldsSent
from django.http import HttpRequest, QueryDict
from django.utils.datastructures import MultiValueDict
from django.utils.deprecation import MiddlewareMixin

_PIECE = re.compile(rb".{1,16384}[^%]*", re.DOTALL)  # It never ends inside an escape.


class FormDecodingMiddleware(MiddlewareMixin):
    """Django decodes a whole field at once, which takes over 200 bytes for each `%41` in it.

    Anyone can post to the sign-in page, so this runs before the CSRF check reads the form.
    """

    def process_view(self, request: HttpRequest, view: Callable[..., Any], *_: Any) -> None:
        is_form = request.content_type == "application/x-www-form-urlencoded"
        is_api = getattr(view, "csrf_exempt", False)  # `curl -d` calls JSON a form.
        if request.method == "POST" and is_form and not is_api:
            request.POST = decode_form(request.body)  # type: ignore[assignment]
            # Without this, asking for `FILES` would decode the body again.
            request._files = MultiValueDict()  # type: ignore[attr-defined]


def decode_form(body: bytes) -> QueryDict:
    if body.count(b"&") >= settings.DATA_UPLOAD_MAX_NUMBER_FIELDS:
        raise TooManyFieldsSent("The form has more fields than DATA_UPLOAD_MAX_NUMBER_FIELDS.")
    form = QueryDict(mutable=True)
    for field in filter(None, body.split(b"&")):
        name, _, value = field.partition(b"=")
        form.appendlist(_unquote(name), _unquote(value))
    return form


def _unquote(quoted: bytes) -> str:
    pieces = _PIECE.findall(quoted.replace(b"+", b" "))
    return b"".join(map(unquote_to_bytes, pieces)).decode(errors="replace")
