from typing import Any

import click

from prefixledger.cli.gate import json_option, show_release
from prefixledger.cli.output import echo
from prefixledger.cli.targets import environment_option, label, name_option, version_of
from prefixledger.remote import Refused, Remote, path_of


@click.command("release")
@click.argument("targets", nargs=-1, required=True, metavar="CHANGE...")
@environment_option
@click.option("--override", metavar="REASON", help="An admin's reason for passing a closed gate.")
@name_option
@json_option
def command(
    targets: list[str], environment: str, override: str | None, name: str | None, as_json: bool
) -> None:
    """Release each change whose gate is open, and print the release's id.

    CHANGE is a change's id. A file or a version stands for the open change that proposes it for
    the environment, and needs nothing more if it is already served there.
    """
    remote = Remote.from_env()
    refused = False
    for target in targets:
        try:
            change = target
            if not target.isdecimal():
                change = _change_for(remote, version_of(remote, target, name), environment)
            if change:
                path = path_of("changes", change, "release")
                show_release(remote.post(path, {"override": override}), as_json)
        except Refused as refusal:
            echo(f"Error: {target} was not released. {refusal}", err=True)
            refused = True
    raise SystemExit(int(refused))


def _change_for(remote: Remote, version: dict[str, Any], environment: str) -> str:
    """The id of the change to release, or nothing if the version is already served."""
    prefix = version["prefix"]
    places = remote.get(path_of("prefixes", prefix))["environments"]
    served = [p[side] for p in places if p["name"] == environment for side in ("live", "canary")]
    if any(release and release["version"] == version["id"] for release in served):
        echo(f"{label(version)} is already served in {environment}.", err=True)
        return ""
    changes = remote.get("/changes", prefix=prefix, environment=environment, status="open")
    proposals = [change for change in changes["results"] if change["version"] == version["id"]]
    if not proposals:
        raise Refused(f"No open change proposes {label(version)} for {environment}. Propose it.")
    return str(max(proposals, key=lambda change: change["gate"]["open"])["id"])
