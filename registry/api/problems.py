"""Every error under /api/v1 as `application/problem+json` (RFC 9457)."""

import logging
import re
from http import HTTPStatus
from typing import Any

from django.conf import settings
from django.core.exceptions import RequestDataTooBig, SuspiciousOperation
from django.db import InterfaceError, OperationalError
from django.http import Http404, HttpRequest, JsonResponse
from django.views.decorators.csrf import csrf_exempt
from rest_framework import exceptions

from prefixledger.documents.json_values import join_path
from prefixledger.errors import BadInput
from registry.errors import Refusal

logger = logging.getLogger(__name__)


def build_problem(status: int, detail: str, **extra: Any) -> JsonResponse:
    body = {"title": HTTPStatus(status).phrase, "status": status, "detail": detail, **extra}
    headers = {"WWW-Authenticate": "Bearer"} if status == HTTPStatus.UNAUTHORIZED else {}
    return JsonResponse(
        body, status=status, content_type="application/problem+json", headers=headers
    )


def handle_exception(error: Exception, context: Any = None) -> JsonResponse:
    match error:
        case exceptions.ValidationError():
            return handle_exception(_find_first_error(error.detail))
        case BadInput():
            return build_problem(400, str(error), code="bad_input", field=error.field or None)
        case Refusal():
            code = re.sub(r"\B([A-Z])", r"_\1", type(error).__name__).lower()
            return build_problem(error.status, str(error), code=code, **error.extra)
        case exceptions.APIException():
            return build_problem(error.status_code, str(error.detail), code=error.default_code)
        case Http404():
            return build_problem(404, "There is nothing at this address.", code="not_found")
        case RequestDataTooBig():
            limit = settings.DATA_UPLOAD_MAX_MEMORY_SIZE >> 20
            return build_problem(413, f"The request's body is over {limit} MB.", code="too_large")
        case SuspiciousOperation():
            return build_problem(400, str(error), code="bad_input")
        case OperationalError() | InterfaceError():
            raise error  # The middleware answers these for every address alike.
    logger.error("A request failed", exc_info=error)
    return build_problem(500, "The server failed. Its log says why.", code="server_error")


@csrf_exempt
def answer_not_found(request: HttpRequest) -> JsonResponse:
    hint = " Addresses have no trailing slash." if request.path.endswith("/") else ""
    return build_problem(404, f"There is nothing at this address.{hint}", code="not_found")


def _find_first_error(detail: Any, *path: str | int) -> BadInput:
    if isinstance(detail, list):
        return _find_first_error(next(filter(None, detail)), *path)
    if isinstance(detail, dict):
        key, inner = next(iter(detail.items()))
        return _find_first_error(inner, *path, key)
    return BadInput(str(detail), join_path(step for step in path if step != "non_field_errors"))
