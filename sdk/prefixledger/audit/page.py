"""An audit as one HTML page, which runs no script and loads nothing."""

from importlib.resources import files

import jinja2

from prefixledger.audit.report import AuditReport, format_count
from prefixledger.diff.lines import show_invisible
from prefixledger.money import format_usd


def render_page(audit: AuditReport, log_name: str) -> str:
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters |= {"usd": format_usd, "visible": show_invisible, "counted": format_count}
    template = environment.from_string(files(__package__).joinpath("page.html").read_text("utf-8"))
    most = max((breaker.missed_tokens for breaker in audit.breakers), default=0)
    return template.render(audit=audit, log_name=log_name, most=most or 1)
