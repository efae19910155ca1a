"""Tags for the pages that show usage."""

from datetime import UTC, datetime
from urllib.parse import urlsplit

from django import template
from django.utils.html import format_html

from metrics.demo import is_demo
from metrics.rollups.causes import MissCause

register = template.Library()
register.simple_tag(is_demo)

CAUSE_EXPLANATIONS = {
    MissCause.TOO_SHORT: "The reusable part is under the model's minimum.",
    MissCause.NOT_MARKED: "The model needs a cache marker, and the calls had none.",
    MissCause.DRIFT: "What was sent is not what was released.",
    MissCause.VARIABLE: "The text lies behind a value that changes.",
    MissCause.RELEASE: "A new version had to be written to the cache.",
    MissCause.MODEL_SWITCH: "The cache was warm, but on another model.",
    MissCause.EXPIRED: "The entry ran out between calls.",
    MissCause.UNEXPLAINED: "Eviction, routing or a parallel cold start.",
}


@register.filter
def meaning(cause: str) -> str:
    return CAUSE_EXPLANATIONS[MissCause(cause)]


@register.filter
def from_unix(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


@register.filter
def local(url: str) -> str:
    """A report's links are absolute for email. A page keeps to the host that served it."""
    return urlsplit(url)._replace(scheme="", netloc="").geturl()


@register.filter
def stacked(cell: str) -> str:
    """A report's figure, with what it has in brackets on a line of its own."""
    figure, _, detail = cell.removesuffix(")").partition(" (")
    return format_html("{}<small>{}</small>", figure, detail)
