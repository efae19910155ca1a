import click

from prefixledger.cli.gate_output import json_option, show_release
from prefixledger.cli.output import echo, echo_json
from prefixledger.cli.versions import environment_option, find_version
from prefixledger.client.remote import RegistryConnection, build_path


@click.command("rollback")
@click.argument("name")
@environment_option
@click.option("--reason", "-r", required=True, help="Why, for the record.")
@click.option("--to", metavar="VERSION", help="Go further back than the default. Needs an owner.")
@click.option(
    "--let-finish", is_flag=True, help="Leave running conversations on the withdrawn version."
)
@click.option("--dry-run", is_flag=True, help="Only say what it would do.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask before taking back a fragment.")
@json_option
def command(
    name: str,
    environment: str,
    reason: str,
    to: str | None,
    let_finish: bool,
    dry_run: bool,
    yes: bool,
    as_json: bool,
) -> None:
    """Abort the canary or, if there is none, return to the version that was served before."""
    registry = RegistryConnection.from_env()
    path = build_path("prefixes", name, "rollback")
    move = {"environment": environment, "to": to and find_version(registry, to, name)["id"]}
    plan = registry.get(path, **move)
    if pins := plan["takes_back"]:
        echo(f"This takes back {', '.join(pins)}, whose owners will be told.", err=True)
    if dry_run:
        outcome = f"{environment} would return to {name}@{plan['to_number']}."
        return echo_json(plan) if as_json else echo(outcome)
    if pins and not yes:
        click.confirm("Roll back?", abort=True, err=True)
    # If somebody else gets there first, this must not go back a second step.
    body = {"reason": reason, "expected": plan["expected"], "let_finish": let_finish or None}
    release = registry.post(path, move | body)
    return show_release(release, as_json)
