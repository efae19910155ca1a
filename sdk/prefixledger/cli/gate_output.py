"""Showing changes and releases. Only the id goes to standard output, for scripts to read."""

from decimal import Decimal
from typing import Any

import click

from prefixledger.cli.output import echo, echo_json
from prefixledger.money import format_usd

COSTS = {"one_off_usd": "once", "daily_usd": "a day", "per_thousand_calls_usd": "per 1,000 calls"}

json_option = click.option("--json", "as_json", is_flag=True, help="Print the registry's answer.")


def show_change(change: dict[str, Any], as_json: bool) -> None:
    if as_json:
        return echo_json(change)
    lines = [f"Change {change['id']} is {change['status']}: {_describe_target(change)}."]
    lines += [f"  {check['severity']}: {check['message']}" for check in change["checks"]]
    if forecast := change["forecast"]:
        lines += [f"  Forecast: {_describe_costs(forecast)}. {forecast['basis']}"]
    if change["status"] == "open":
        state = "open." if change["gate"]["open"] else "closed:"
        lines += [f"The gate is {state}", *(f"  {need}" for need in change["gate"]["missing"])]
    echo("\n".join(lines), err=True)
    return echo(str(change["id"]))


def show_release(release: dict[str, Any], as_json: bool) -> None:
    if as_json:
        return echo_json(release)
    echo(f"Now serving {_describe_target(release)}.", err=True)
    return echo(str(release["id"]))


def _describe_target(record: dict[str, Any]) -> str:
    share = f", to {record['canary']}% of keys" if record["canary"] else ""
    return f"{record['prefix']}@{record['version_number']} in {record['environment']}{share}"


def _describe_costs(forecast: dict[str, Any]) -> str:
    known = [
        f"{format_usd(Decimal(forecast[key]), plus='+')} {period}"
        for key, period in COSTS.items()
        if forecast.get(key) is not None
    ]
    before, after = forecast["hit_rate_before"], forecast["hit_rate_after"]
    if before is not None and after is not None:
        known.append(f"hit rate {before:.1%} to {after:.1%}")
    return ", ".join(known) or "the cost is unknown"
