"""Backup and restore, by PostgreSQL's own programs."""

import os
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from config.launcher.cluster import find_program


def save_backup(url: str, file: Path) -> None:
    if not os.access(file.parent, os.W_OK):
        raise click.ClickException(f"Cannot write in {file.parent}.")
    # Renamed once whole, so that a failed backup never replaces a good one.
    with TemporaryDirectory(dir=file.parent) as folder:
        draft = Path(folder, "backup")
        draft.touch(mode=0o600)
        _run_client("pg_dump", url, "--format=custom", f"--file={draft}")
        draft.replace(file)
    click.echo(f"Saved the database to {file}")


def restore_backup(url: str, file: Path) -> None:
    if _run_client("psql", url, "-XAtc", "SELECT to_regclass('django_migrations')").strip():
        raise click.ClickException(
            "This database is in use, and a restore never overwrites data. "
            "Set PREFIXLEDGER_HOME to a new folder, or DATABASE_URL to an empty database."
        )
    _run_client(
        "pg_restore", url, "--single-transaction", "--no-owner", "--no-acl", "--", str(file)
    )
    _run_client("psql", url, "-Xc", "ANALYZE")
    click.echo(f"Restored the database from {file}")


def _run_client(name: str, url: str, *arguments: str) -> str:
    from psycopg.conninfo import conninfo_to_dict, make_conninfo

    address = conninfo_to_dict(url)
    environment = os.environ.copy()
    if password := address.pop("password", None):
        environment["PGPASSWORD"] = str(password)  # Other users can read a command line.
    command = [find_program(name), f"--dbname={make_conninfo('', **address)}", *arguments]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise click.ClickException(done.stderr.strip())
    return done.stdout
