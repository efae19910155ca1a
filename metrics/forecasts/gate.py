"""The gate's checks on cost, as listed in settings.GATE_CHECKS."""

from collections import Counter
from collections.abc import Hashable
from decimal import Decimal

from django.db.models import Sum
from msgspec.structs import replace

from metrics.calibration.sizes import count_odd
from metrics.forecasts.forecast import PERIOD, Forecast, forecast_change
from metrics.forecasts.recorded import MAX_MODELS
from metrics.models import Rollup
from prefixledger.documents.document import Document
from prefixledger.lint import Finding, lint_prompt
from prefixledger.money import format_usd
from registry import clock
from registry.models import Change, Prefix, Version
from registry.releasing.checks import Assessment, CheckResult

MAX_STRAY_CALLS = 10
"""A model with so few calls was only tried, so an error on it alone is just a warning."""


def check_lint(change: Change, live: Version | None) -> Assessment:
    """Lint the proposed version. An error closes the gate only if the change introduces it."""
    prefix, document = change.environment.prefix, change.version.document
    live_findings = lint_for_prefix(prefix, live.document) if live else []
    inherited = Counter((finding.rule, finding.subject) for finding in live_findings)
    checks = []
    for finding in lint_for_prefix(prefix, document):
        inherited[finding.rule, finding.subject] -= 1
        is_error, is_new = finding.severity == "error", inherited[finding.rule, finding.subject] < 0
        blocks, message = is_error and is_new and live is not None, finding.message
        if is_error and not blocks:
            why = "This is already live" if live else "This is a first release"
            message += f" {why}, so it does not close the gate."
        name, location = f"lint: {finding.rule}", finding.location.as_json()
        checks.append(CheckResult(name, message, blocks, finding.severity, location))
    return Assessment(checks or [CheckResult("lint", "No findings.")])


def lint_for_prefix(prefix: Prefix, document: Document) -> list[Finding]:
    """Lint a document on its own model, and on each model that its prefix has lately used."""
    used = _count_recent_calls(prefix)
    few = min(count_odd(sum(used.values())), MAX_STRAY_CALLS)
    strays = {model for model in list(used)[1:] if used[model] <= few} - {document.model}
    found: dict[Hashable, Finding] = {}
    for model in dict.fromkeys(filter(None, [document.model, *used])) or [None]:
        for finding in lint_prompt(document, model):
            # A finding that names its model, such as a minimum size, is kept for each model.
            which = model if model and model in finding.reason else None
            is_minor = model in strays and finding.severity == "error"
            shown = replace(finding, severity="warning") if is_minor else finding
            found.setdefault((finding.rule, finding.subject, finding.location, which), shown)
    return sorted(found.values(), key=lambda finding: finding.severity != "error")


def _count_recent_calls(prefix: Prefix) -> dict[str, int]:
    """Count the calls on each model, the busiest first."""
    now = clock.now()
    recent = Rollup.objects.between(now - PERIOD, now).filter(prefix=prefix)
    counts = recent.values_list("model").annotate(calls=Sum("requests"))
    return dict(counts.order_by("-calls", "model")[:MAX_MODELS])


def check_budget(change: Change, live: Version | None) -> Assessment:
    prefix = change.environment.prefix
    found = forecast_change(prefix, change.version.document, live.document if live else None)
    limit = prefix.daily_budget
    checks = [] if limit is None else [_compare_with_budget(limit, found, live)]
    return Assessment(checks, found.as_json())


def _compare_with_budget(limit: Decimal, found: Forecast, live: Version | None) -> CheckResult:
    budget = f"the budget of {format_usd(limit)}"
    if found.daily_usd is None:
        lacking = "price" if found.calls_per_day else "traffic"
        message = f"With no {lacking} there is no daily cost to hold against {budget}."
        return CheckResult("budget", message, severity="warning")
    daily = f"The forecast is {format_usd(found.daily_usd, '+')} a day"
    if found.daily_usd <= limit:
        if unpriced := [each.model for each in found.models if each.daily_usd is None]:
            message = f"{daily} without {', '.join(unpriced)}, whose price is not known."
            return CheckResult("budget", f"{message} It may exceed {budget}.", severity="warning")
        return CheckResult("budget", f"{daily}, within {budget}.")
    return CheckResult("budget", f"{daily}, above {budget}.", live is not None, "error")
