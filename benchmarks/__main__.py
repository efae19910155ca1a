import tempfile
from pathlib import Path

import click

from benchmarks import (
    agents,
    client,
    features,
    fetch,
    idle,
    ingest,
    offline,
    peers,
    relay,
    scale,
    traffic,
    upgrade,
)
from benchmarks.bench import Bench

PARTS = {
    "fetch": fetch.fetch,
    "agents": agents.agents,
    "ingest": ingest.ingest,
    "hot": traffic.hot,
    "steady": traffic.steady,
    "shapes": traffic.shapes,
    "workers": traffic.workers,
    "scale": scale.scale,
    "upgrade": upgrade.upgrade,
    "idle": idle.idle,
    "outage": idle.outage,
    "client": client.client,
    "relay": relay.relay,
    "offline": offline.offline,
    "features": features.features,
}


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
@click.option("--size", default=1.0, help="The share of each full workload to run, such as 0.02.")
@click.option("--peers/--no-peers", "with_peers", default=True, help="Measure MLflow and Phoenix.")
@click.option("--only", default="", help="The one peer to measure, by name.")
@click.option("--peer-python", default="python3.12", help="Builds the peers' environments.")
@click.option("--keep", type=Path, help="Keep the data here; `scale` then loads it only once.")
def main(
    parts: list[str], size: float, with_peers: bool, only: str, peer_python: str, keep: Path
) -> None:
    """Print a Markdown table of the chosen PARTS, by default all. Needs `wrk`."""
    rivals = [peer(peer_python) for peer in peers.ALL] if with_peers else []
    rivals = [peer for peer in rivals if only.lower() in peer.name.lower()]
    if list(parts) != ["features"]:  # It has a table of its own.
        click.echo("| Measure | Figure |\n|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(Path(scratch), (keep or Path(scratch)).absolute(), size, rivals)
        for part in parts or PARTS:
            PARTS[part](bench)


main()
