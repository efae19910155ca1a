"""Tags for the pages that show usage."""

from datetime import UTC, datetime
from urllib.parse import urlsplit

from django import template
from django.utils.html import format_html

from metrics.models import MissCause
from metrics.receiving.sources import is_demo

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
def explain_cause(cause: str) -> str:
    return CAUSE_EXPLANATIONS[MissCause(cause)]


@register.filter
def from_unix(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


@register.filter
def strip_host(url: str) -> str:
    """A report's links are absolute, for email. On a page they must stay on the current host."""
    return urlsplit(url)._replace(scheme="", netloc="").geturl()


@register.filter
def stack_detail(cell: str) -> str:
    """Show a cell such as "90% (9 of 10)" with the part in brackets on a second line."""
    figure, _, detail = cell.removesuffix(")").partition(" (")
    return format_html("{}<small>{}</small>", figure, detail)
