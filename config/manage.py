"""`prefixledger-server`: the launcher's commands, and every Django command besides."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from config.launcher import backups, supervisor
from config.launcher.cluster import Cluster
from config.launcher.home import Home

PASS_ARGUMENTS = {"ignore_unknown_options": True, "allow_extra_args": True, "help_option_names": []}


@contextmanager
def ensure_database() -> Iterator[Cluster | None]:
    """Unless DATABASE_URL names a server, point it at the private cluster and keep that running."""
    if os.environ.get("DATABASE_URL"):
        yield None
        return
    cluster = Cluster(Home.from_env())
    with cluster.running() as os.environ["DATABASE_URL"]:
        yield cluster


class ServerCommandGroup(click.Group):
    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        return super().get_command(ctx, cmd_name) or django


@click.command(context_settings=PASS_ARGUMENTS)
def django() -> None:
    # Imported late, so that the launcher and Granian's parent process stay small.
    from django.core.management import execute_from_command_line
    from django.db import OperationalError, ProgrammingError
    from psycopg.errors import UndefinedColumn, UndefinedTable

    try:
        with ensure_database():
            execute_from_command_line()
    except OperationalError as error:
        raise click.ClickException(f"The database failed. Check DATABASE_URL: {error}") from error
    except ProgrammingError as error:
        if not isinstance(error.__cause__, UndefinedColumn | UndefinedTable):
            raise
        raise click.ClickException(
            "The database is empty or out of date. Check PREFIXLEDGER_HOME and DATABASE_URL, or "
            "run `prefixledger-server prepare` first."
        ) from error


@click.group(cls=ServerCommandGroup)
@click.version_option(package_name="prefixledger-server")
def main() -> None:
    """Run and manage a Prefixledger server.

    `token`, `createsuperuser`, `changepassword` and Django's other commands work too; `help` lists
    them.
    """
    os.environ["DJANGO_SETTINGS_MODULE"] = "config.settings"


host_option = click.option("--host", default="127.0.0.1", show_default=True)
port_option = click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True)


@main.command()
@host_option
@port_option
@click.option("--demo", is_flag=True, help="Fill an empty home with simulated history.")
def up(host: str, port: int, demo: bool) -> None:
    """Run the database, web server, worker and beat."""
    with supervisor.exit_on_stop_signal():
        port = supervisor.check_port(host, port)
        with ensure_database() as cluster:
            supervisor.run_server(cluster, host=host, port=port, demo=demo)


@main.command()
@host_option
@port_option
def web(host: str, port: int) -> None:
    """Run the web server alone. GRANIAN_* variables tune it."""
    from granian.cli import cli

    defaults = {
        "backlog": 8192,  # After a restart, every agent connects at once.
        # The pools limit the work. Granian's own limit would let uploads crowd out fetches.
        "backpressure": supervisor.OPEN_FILES,
        # These answer cached fetches. With fewer, a busy pool would get more of the GIL.
        "blocking_threads": 16,
        "blocking_threads_idle_timeout": 600,
        "http": "1",  # In HTTP/2, nothing tells a streamed body from none.
        "log_level": "error",
        "respawn_failed_workers": True,
        "websockets": False,
        "workers_kill_timeout": 5,
    }
    interface = ["--interface=rsgi", "--py-runtime=threading"]
    arguments = [*interface, f"--host={host}", f"--port={port}", "config.web.main:application"]
    supervisor.raise_open_file_limit()
    with ensure_database():
        cli(arguments, default_map=defaults, auto_envvar_prefix="GRANIAN")


@main.command(context_settings=PASS_ARGUMENTS)
@click.pass_context
def celery(context: click.Context) -> None:
    """Run `celery worker` or `celery beat` alone."""
    from celery.bin.celery import celery as cli

    os.environ["CELERY_SKIP_CHECKS"] = "1"  # They would load every view into every worker.
    app = "beat" if context.args[:1] == ["beat"] else "app"

    def run_celery(arguments: list[str]) -> None:
        cli([f"--app=config.celery:{app}", "--quiet", *arguments], auto_envvar_prefix="CELERY")

    with ensure_database():
        if context.args[:1] == ["worker"] and "--help" not in context.args:
            from config.workers import run_workers

            context.exit(run_workers(run_celery, context.args[1:]))
        run_celery(context.args)


@main.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
def backup(file: Path) -> None:
    """Save the database to FILE. The server may be running."""
    with ensure_database():
        backups.save_backup(os.environ["DATABASE_URL"], file)


@main.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
def restore(file: Path) -> None:
    """Load a backup into a new home or an empty database."""
    with ensure_database():
        backups.restore_backup(os.environ["DATABASE_URL"], file)
