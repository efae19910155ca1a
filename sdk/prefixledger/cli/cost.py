from typing import Any

import click

from prefixledger.cache.calculator import CostEstimate, Scenario, estimate_cost
from prefixledger.cli.output import echo, echo_json, echo_table
from prefixledger.documents.json_values import convert_value
from prefixledger.errors import BadInput
from prefixledger.money import format_usd


def share(given: str) -> float:
    number = float(given.removesuffix("%")) / (100 if given.endswith("%") else 1)
    if not 0 <= number <= 1:
        raise click.BadParameter(f"{given} is not a share such as 0.9 or 90%.")
    return number


@click.command("cost")
@click.option("--prefix-tokens", type=int, required=True, help="The size of the prefix.")
@click.option("--turn-tokens", type=int, default=0, help="New input behind it on each call.")
@click.option("--stable-share", type=share, default="1", help="The part that never changes.")
@click.option("--calls-per-day", type=float, default=1000.0, show_default=True)
@click.option("--arrivals", type=click.Choice(["even", "random"]), default="even")
@click.option("--hit-rate", type=share, help="The prefix's hit rate, if you know it.")
@click.option(
    "--cache", "--lifetime", type=click.Choice(["short", "long", "none"]), default="short"
)
@click.option("--model", default="", help="Gives the prices and the cache rules.")
@click.option("--input-price", type=float, help="USD per million tokens.")
@click.option("--read-price", type=float, help="USD per million tokens read from the cache.")
@click.option("--write-price", type=float, help="USD per million tokens written to it.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def command(as_json: bool, **options: Any) -> None:
    """Work out what caching a prefix costs and saves a day."""
    try:
        estimate = estimate_cost(convert_value(options, Scenario))
    except BadInput as error:
        if error.field in options:
            error.field = f"--{error.field.replace('_', '-')}"
        raise
    if as_json:
        echo_json(estimate.as_json())
    else:
        _show_estimate(estimate)


def _show_estimate(estimate: CostEstimate) -> None:
    costs = {
        "Without caching": estimate.list_usd,
        "With caching": estimate.cost_usd,
        "  before the write premium": estimate.before_premium_usd,
        "Saving": estimate.saved_usd,
    }
    rows = [(label, format_usd(cost), format_usd(cost * 30)) for label, cost in costs.items()]
    echo_table(("Input cost", "a day", "30 days"), rows)
    echo()
    if (saved := estimate.saved_share) is not None:
        verdict = f"saves {saved:.1%}" if saved >= 0 else f"costs {-saved:.1%} more than list"
        echo(f"At a hit rate of {estimate.hit_rate:.1%}, caching {verdict}.", bold=True)
    if estimate.break_even_share:
        echo(f"It breaks even when {estimate.break_even_share:.1%} of the prefix is read.")
    for assumption in estimate.assumptions:
        echo(assumption, dim=True)
