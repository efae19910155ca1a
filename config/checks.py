"""Mistakes in the environment, each with its remedy."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from django.conf import settings
from django.core.checks import Error, register
from django.core.exceptions import ImproperlyConfigured

from metrics.polling import fetching
from prefixledger.cache.rules import get_rule
from prefixledger.errors import BadInput


@register("settings")
def check_settings(**_: Any) -> list[Error]:
    return [
        Error(f"PREFIXLEDGER_{name} is not valid.", hint=hint, id="config.E001")
        for name, hint in _find_mistakes()
    ]


def _find_mistakes() -> Iterator[tuple[str, str]]:
    address = urlsplit(settings.PUBLIC_URL)
    if address.scheme not in ("http", "https") or not address.hostname or address.path:
        yield "PUBLIC_URL", "Give a scheme and a host, such as https://prefixes.example.com."
    if len(settings.SECRET_KEY) < 32:
        yield "SECRET_KEY", "Use at least 32 random characters, such as `openssl rand -hex 32`."
    try:
        ZoneInfo(settings.REPORT_TIME_ZONE)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        yield "REPORT_TIME_ZONE", "Use a name from the tz database, such as Europe/Berlin."
    try:
        fetching.read_poll_targets()
    except ImproperlyConfigured as error:
        yield "POLL", str(error)
    try:
        get_rule(None)
    except BadInput as error:
        yield "CACHE_RULES", f"Give the absolute path of a file of rules. {error}"
