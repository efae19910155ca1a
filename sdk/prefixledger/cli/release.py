from typing import Any

import click

from prefixledger.cli import versions
from prefixledger.cli.gate_output import json_option, show_release
from prefixledger.cli.output import echo
from prefixledger.client.remote import RegistryConnection, build_path
from prefixledger.documents.tools import JsonObject
from prefixledger.errors import Refused


@click.command("release")
@click.argument("targets", nargs=-1, required=True, metavar="CHANGE...")
@versions.environment_option
@click.option(
    "--canary",
    type=click.IntRange(1, 100),
    help="Serve it to this percentage. Raises a version's running canary, and 100 promotes it.",
)
@click.option("--override", metavar="REASON", help="An admin's reason for passing a closed gate.")
@versions.name_option
@json_option
def command(
    targets: list[str], environment: str, name: str | None, as_json: bool, **options: Any
) -> None:
    """Release each change whose gate is open, and print the release's id.

    CHANGE is a change's id. A file or a version stands for the open change that proposes it for
    the environment, and needs nothing more if it is already served there.
    """
    registry = RegistryConnection.from_env()
    refused = False
    release: JsonObject | None
    for target in targets:
        try:
            if target.isdecimal():
                release = registry.post(build_path("changes", target, "release"), options)
            else:
                version = versions.find_or_push_version(registry, target, name)
                release = _release_version(registry, version, environment, options)
            if release:
                show_release(release, as_json)
        except Refused as refusal:
            echo(f"Error: {target} was not released. {refusal}", err=True)
            refused = True
    raise SystemExit(int(refused))


def _release_version(
    registry: RegistryConnection, version: JsonObject, environment: str, options: JsonObject
) -> JsonObject | None:
    """Return the new release, or None if the version is already served as widely as was asked."""
    path = build_path("prefixes", version["prefix"])
    states = [each for each in registry.get(path)["environments"] if each["name"] == environment]
    served = [state[side] for state in states for side in ("live", "canary") if state[side]]
    release = next((each for each in served if each["version"] == version["id"]), None)
    if not release:
        change = _find_open_change(registry, version, environment)
        return registry.post(build_path("changes", change, "release"), options)
    share = release["canary"]
    if share and options["canary"] not in (None, share):
        # `expected` keeps this from raising another version's canary, if one has just begun.
        move = {"environment": environment, "percent": options["canary"], "expected": release["id"]}
        return registry.post(f"{path}/canary/raise", move)
    note = f", to {share}% of keys; --canary 100 promotes it" if share else ""
    echo(f"{versions.format_version(version)} is already served in {environment}{note}.", err=True)
    return None


def _find_open_change(registry: RegistryConnection, version: JsonObject, environment: str) -> int:
    prefix = version["prefix"]
    changes = registry.get("/changes", prefix=prefix, environment=environment, status="open")
    proposals = [change for change in changes["results"] if change["version"] == version["id"]]
    if not proposals:
        name = versions.format_version(version)
        raise Refused(f"No open change proposes {name} for {environment}. Propose it.")
    return max(proposals, key=lambda change: change["gate"]["open"])["id"]
