import logging

from django.conf import settings
from django.db import InterfaceError, OperationalError, connection
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.utils.deprecation import MiddlewareMixin

logger = logging.getLogger(__name__)
OUTAGE_ERRORS = (InterfaceError, OperationalError)


def report_outage(error: Exception) -> HttpResponse:
    logger.warning("The database did not answer", extra={"error": str(error).partition("\n")[0]})
    problem = {
        "title": "Service Unavailable",
        "status": 503,
        "detail": "The database is not answering. Try again in a few seconds.",
    }
    return JsonResponse(
        problem, status=503, content_type="application/problem+json", headers={"Retry-After": "2"}
    )


class HealthCheckMiddleware(MiddlewareMixin):
    """Answers probes before the host check and HTTPS redirect, since they call by IP address."""

    def process_request(self, request: HttpRequest) -> HttpResponse | None:
        if request.path not in ("/healthz", "/readyz"):
            return None
        if request.path == "/readyz":
            try:
                with connection.cursor() as cursor:
                    cursor.execute("SELECT 1")
            except OUTAGE_ERRORS as error:
                return report_outage(error)
        return JsonResponse({"status": "ok"})

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        return report_outage(error) if isinstance(error, OUTAGE_ERRORS) else None


class ContentSecurityPolicyMiddleware(MiddlewareMixin):
    def process_response(self, request: HttpRequest, response: HttpResponse) -> HttpResponse:
        response.setdefault("Content-Security-Policy", settings.CONTENT_SECURITY_POLICY)
        return response
