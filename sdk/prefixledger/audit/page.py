"""An audit as one HTML page, which runs no script and loads nothing."""

from importlib.resources import files

import jinja2

from prefixledger.audit import Audit, counted
from prefixledger.lines import visible
from prefixledger.money import usd


def page(audit: Audit, log_name: str) -> str:
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters |= {"usd": usd, "visible": visible, "counted": counted}
    template = environment.from_string(files(__package__).joinpath("page.html").read_text("utf-8"))
    most = max((breaker.missed_tokens for breaker in audit.breakers), default=0)
    return template.render(audit=audit, log_name=log_name, most=most or 1)
