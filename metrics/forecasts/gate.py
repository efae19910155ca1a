"""The gate's checks on cost, as listed in settings.GATE_CHECKS."""

from collections import Counter
from collections.abc import Hashable
from decimal import Decimal

from metrics.forecasts.forecast import PERIOD, Forecast, forecast
from metrics.forecasts.week import MOST_MODELS
from metrics.models import Rollup
from prefixledger.document import Document
from prefixledger.lint import Finding, lint
from prefixledger.money import usd
from registry import clock
from registry.checks import Assessment, Check
from registry.models import Change, Prefix, Version


def lint_check(change: Change, live: Version | None) -> Assessment:
    """An error closes the gate only if the change brings it in."""
    prefix, document = change.environment.prefix, change.version.document
    inherited = Counter(map(_identity, findings(prefix, live.document) if live else ()))
    checks = []
    for finding in findings(prefix, document):
        inherited[_identity(finding)] -= 1
        is_error, is_new = finding.severity == "error", inherited[_identity(finding)] < 0
        blocks, message = is_error and is_new and live is not None, finding.message
        if is_error and not blocks:
            why = "This is already live" if live else "This is a first release"
            message += f" {why}, so it does not close the gate."
        location = finding.location.as_json()
        checks.append(Check(f"lint: {finding.rule}", message, blocks, finding.severity, location))
    return Assessment(checks or [Check("lint", "No findings.")])


def findings(prefix: Prefix, document: Document) -> list[Finding]:
    """The lint of a document on its own model, and on each that its prefix has lately used."""
    now = clock.now()
    recent = Rollup.objects.between(now - PERIOD, now).filter(prefix=prefix).order_by("model")
    used = recent.values_list("model", flat=True).distinct()[:MOST_MODELS]
    found: dict[Hashable, Finding] = {}
    for model in dict.fromkeys(filter(None, [document.model, *used])) or [None]:
        for finding in lint(document, model):
            # One that names its model, such as a minimum, is a different finding on each.
            which = model if model and model in finding.reason else None
            found.setdefault((*_identity(finding), finding.location, which), finding)
    return sorted(found.values(), key=lambda finding: finding.severity != "error")


def _identity(finding: Finding) -> tuple[str, str]:
    return finding.rule, finding.subject


def budget_check(change: Change, live: Version | None) -> Assessment:
    prefix = change.environment.prefix
    found = forecast(prefix, change.version.document, live.document if live else None)
    limit = prefix.daily_budget
    checks = [] if limit is None else [_against_budget(limit, found, live)]
    return Assessment(checks, found.as_json())


def _against_budget(limit: Decimal, found: Forecast, live: Version | None) -> Check:
    budget = f"the budget of {usd(limit)}"
    if found.daily_usd is None:
        lacking = "price" if found.calls_per_day else "traffic"
        message = f"With no {lacking} there is no daily cost to hold against {budget}."
        return Check("budget", message, severity="warning")
    daily = f"The forecast is {usd(found.daily_usd, '+')} a day"
    if found.daily_usd <= limit:
        return Check("budget", f"{daily}, within {budget}.")
    return Check("budget", f"{daily}, above {budget}.", live is not None, "error")
