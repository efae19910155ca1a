"""The `up` command, which runs the web server, worker and beat, and restarts any that ends."""

import os
import resource
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.client import HTTPConnection, HTTPException

import click

from config.launcher.cluster import Cluster
from config.launcher.home import Home

# -P keeps the current folder, which may hold a `config` of its own, off the import path.
SERVER_COMMAND = (sys.executable, "-P", "-m", "config")
# The pipe on standard input closes when the launcher ends, even by `kill -9`. A watcher then kills
# the child's whole process group, so that no orphan keeps the port or takes jobs.
DIE_WITH_PARENT = 'exec 3<&0; (trap "" TERM; read _ <&3; kill -9 0) & exec "$@" </dev/null'
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
GRACE_SECONDS = 3
OPEN_FILES = 65_536
# Otherwise each thread keeps the memory of the largest batch that it ever handled.
MALLOC_TUNING = "glibc.malloc.arena_max=2:glibc.malloc.mmap_threshold=1048576"


class ChildProcess:
    def __init__(self, *arguments: str) -> None:
        self.arguments = arguments
        self.start()

    def start(self) -> None:
        self.process = subprocess.Popen(
            ["/bin/sh", "-c", DIE_WITH_PARENT, "sh", *SERVER_COMMAND, *self.arguments],
            stdin=subprocess.PIPE,
            start_new_session=True,
            cwd="/",  # Celery puts the current folder on the import path.
        )

    def kill(self) -> None:
        self.process.communicate()  # This closes the pipe that DIE_WITH_PARENT watches.

    def restart_if_ended(self) -> None:
        if (status := self.process.poll()) is not None:
            log_trouble(f"`{' '.join(self.arguments)}` ended ({status}); restarting it.")
            self.kill()
            self.start()


@contextmanager
def exit_on_stop_signal() -> Iterator[None]:
    """Turn the first stop signal into a quiet exit, and let none interrupt the clean-up."""

    def stop(*_: object) -> None:
        for number in STOP_SIGNALS:
            signal.signal(number, signal.SIG_IGN)
        raise KeyboardInterrupt

    for number in STOP_SIGNALS:
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
            signal.signal(number, stop)
    with suppress(KeyboardInterrupt):
        yield


def check_port(host: str, port: int) -> int:
    """Check that the port is free: Granian would share it with another Granian, and say nothing."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    for _ in range(10):  # The children of a killed launcher take a moment to end.
        try:
            with socket.create_server((host, port), family=family) as probe:
                return probe.getsockname()[1]
        except OSError as error:
            reason = os.strerror(error.errno or 0)
            time.sleep(0.1)
    raise click.ClickException(f"Cannot listen on {host}:{port}: {reason}. Try another --port.")


def raise_open_file_limit() -> None:
    """Each agent keeps a connection open, and many systems start a process with room for 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, OPEN_FILES)), hard))


def run_server(cluster: Cluster | None, *, host: str, port: int, demo: bool) -> None:
    os.environ.setdefault("PREFIXLEDGER_PUBLIC_URL", f"http://127.0.0.1:{port}")
    os.environ.setdefault("GLIBC_TUNABLES", MALLOC_TUNING)
    os.environ["PREFIXLEDGER_HOME"] = str(Home.from_env().path)
    with start_children(["prepare", "--demo"] if demo else ["prepare"]) as [prepare]:
        if status := prepare.process.wait():
            sys.exit(status)
    web = ["web", f"--host={host}", f"--port={port}"]
    with start_children(web, ["celery", "worker"], ["celery", "beat"]) as children:
        while not is_healthy(host, port):
            if children[0].process.poll() is not None:
                raise click.ClickException("The web server did not start; its log is above.")
            time.sleep(0.05)
        click.echo(f"Prefixledger is running at {os.environ['PREFIXLEDGER_PUBLIC_URL']}")
        supervise_children(children, cluster)


@contextmanager
def start_children(*commands: list[str]) -> Iterator[list[ChildProcess]]:
    children = [ChildProcess(*command) for command in commands]
    try:
        yield children
    finally:
        deadline = time.monotonic() + GRACE_SECONDS
        for child in children:
            child.process.terminate()
        for child in children:
            with suppress(subprocess.TimeoutExpired):
                child.process.wait(deadline - time.monotonic())
            child.kill()


def is_healthy(host: str, port: int) -> bool:
    connection = HTTPConnection(host, port, timeout=5)
    try:
        connection.request("GET", "/healthz")
        return connection.getresponse().status == 200
    except (OSError, HTTPException):
        return False
    finally:
        connection.close()


def supervise_children(children: list[ChildProcess], cluster: Cluster | None) -> None:
    while True:
        time.sleep(1)
        for child in children:
            child.restart_if_ended()
        try:
            if cluster:
                cluster.start()
        except (click.ClickException, OSError) as error:
            log_trouble(f"Error: {error}")


def log_trouble(message: str) -> None:
    """The log may be on the disk that has filled up, which must not end the server."""
    with suppress(OSError):
        click.echo(message, err=True)
