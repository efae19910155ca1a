"""A private PostgreSQL cluster, run from the machine's own PostgreSQL programs."""

import fcntl
import os
import pwd
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import click

from config.launcher.home import Home

# Debian and Homebrew keep the server's programs off the PATH, in a folder for each version.
PROGRAM_FOLDERS = (
    "usr/lib/postgresql/{}/bin",
    "opt/homebrew/opt/postgresql@{}/bin",
    "usr/local/opt/postgresql@{}/bin",
)
INITDB_OPTIONS = (
    "--username=prefixledger",
    "--auth=scram-sha-256",
    "--pwfile=/dev/stdin",
    "--encoding=UTF8",
    "--locale=C",
    "--lc-ctype=en_US.UTF-8" if sys.platform == "darwin" else "--lc-ctype=C.UTF-8",
)
# Three indexes of events are on random ids, so ingest slows down once they outgrow the buffers.
BUFFERS_MB = min(1024, os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 8 >> 20)
TUNING = (
    f"-c shared_buffers={BUFFERS_MB}MB -c jit=off -c max_wal_size=4GB -c random_page_cost=1.1"
    " -c work_mem=32MB"
)
# Every PostgreSQL process inherits this lock, so it is held while any of them lives.
ALIVE_LOCK = "database-alive.lock"
EXCLUSIVE_NOWAIT = fcntl.LOCK_EX | fcntl.LOCK_NB


def find_program(name: str, version: str = "*") -> str:
    folders = [
        folder for each in PROGRAM_FOLDERS for folder in Path("/").glob(each.format(version))
    ]
    search = [*map(str, sorted(folders, reverse=True)), *os.get_exec_path()]
    initdb = shutil.which("initdb", path=os.pathsep.join(search))
    if not initdb:
        raise click.ClickException(
            "PostgreSQL's programs are not installed. Install them (`apt-get install postgresql` "
            "or `brew install postgresql@17`), or set DATABASE_URL to use another server."
        )
    return str(Path(initdb).resolve().with_name(name))


def find_free_port(preferred: int = 0) -> int:
    try:
        probe = socket.create_server(("127.0.0.1", preferred))
    except OSError:
        probe = socket.create_server(("127.0.0.1", 0))
    with probe:
        return probe.getsockname()[1]


class Cluster:
    """Listens on loopback only, behind a generated password.

    It has no Unix socket, because a socket's path must fit in about 100 bytes.
    """

    def __init__(self, home: Home, options: str = "") -> None:
        self.home = home
        self.data = home.path / "postgres"
        self.options = options
        self.port = 0

    @property
    def url(self) -> str:
        password = self.home.secret("database-password")
        return f"postgresql://prefixledger:{password}@127.0.0.1:{self.port}/postgres"

    @contextmanager
    def running(self) -> Iterator[str]:
        """Share the cluster with other commands: the first in starts it, the last out stops it."""
        try:
            with self.home.lock("database-users.lock", fcntl.LOCK_SH):
                self.start()
                yield self.url
        finally:
            with suppress(BlockingIOError), self.home.lock("database-users.lock", EXCLUSIVE_NOWAIT):
                self.stop()

    def start(self) -> None:
        """Start it unless it runs, and wait until it takes connections."""
        with self.home.lock("database-start.lock"):
            if not self.data.exists():
                self._create()
            saved = self.home.file("database-port")
            while True:
                with (
                    suppress(BlockingIOError),
                    self.home.lock(ALIVE_LOCK, EXCLUSIVE_NOWAIT) as alive,
                ):
                    # Processes that already know the port need the same one after a crash.
                    saved.write_text(str(self.port or find_free_port(int(saved.read_text() or 0))))
                    self._launch(saved.read_text(), alive)
                self.port = int(saved.read_text())
                probe = [self._find_program("pg_isready"), "-q", "-h127.0.0.1", f"-p{self.port}"]
                if subprocess.run(probe, env={}).returncode == 0:
                    return
                time.sleep(0.1)

    def stop(self) -> None:
        with suppress(BlockingIOError), self.home.lock(ALIVE_LOCK, EXCLUSIVE_NOWAIT):
            return
        self._run(self.data, "pg_ctl", "stop", "--mode=fast", "--timeout=600")

    def _launch(self, port: str, alive: int) -> None:
        # A process id proves nothing after a crash: it may be a zombie's, or another program's.
        (self.data / "postmaster.pid").unlink(missing_ok=True)
        options = f"-h 127.0.0.1 -p {port} -k '' {TUNING} {self.options}"
        self._run(self.data, "pg_ctl", "start", "--timeout=600", "-o", options, inherit=[alive])

    def _create(self) -> None:
        # Built aside and renamed, so that an interrupted first start leaves no half cluster.
        unfinished = self.home.path / f"postgres.{os.getpid()}"
        for abandoned in self.home.path.glob("postgres.[0-9]*"):
            shutil.rmtree(abandoned, ignore_errors=True)
        unfinished.mkdir(mode=0o700)
        if os.geteuid() == 0:
            account = _find_unprivileged_account()
            os.chown(unfinished, account.pw_uid, account.pw_gid)
        self._run(
            unfinished, "initdb", *INITDB_OPTIONS, stdin=self.home.secret("database-password")
        )
        unfinished.rename(self.data)

    def _find_program(self, name: str) -> str:
        """Use the PostgreSQL version that made the data, since no other can read it."""
        made_by = self.data / "PG_VERSION"
        return find_program(name, made_by.read_text().strip() if made_by.exists() else "*")

    def _run(
        self, data: Path, name: str, *arguments: str, stdin: str = "", inherit: Sequence[int] = ()
    ) -> None:
        log = self.home.file("postgres.log")
        with log.open("a") as out, _prepare_run_as_owner(data, stdin, inherit) as options:
            command = [self._find_program(name), *arguments]
            done = subprocess.run(command, stdout=out, stderr=out, **options)
        if done.returncode:
            last_lines = "\n".join(log.read_text(errors="replace").splitlines()[-6:])
            raise click.ClickException(f"PostgreSQL's {name} failed. From {log}:\n{last_lines}")


def _find_unprivileged_account() -> pwd.struct_passwd:
    try:
        return pwd.getpwnam("postgres")
    except KeyError:
        return pwd.getpwnam("nobody")


@contextmanager
def _prepare_run_as_owner(
    data: Path, stdin: str, inherit: Sequence[int]
) -> Iterator[dict[str, Any]]:
    """Yield arguments for `subprocess.run` that run a PostgreSQL program on this data folder.

    PostgreSQL refuses to run as root, and another account cannot pass through root's folders,
    so root hands it the data folder as an open descriptor.
    """
    reader, writer = os.pipe()
    os.write(writer, stdin.encode())
    os.close(writer)
    options: dict[str, Any] = {"stdin": reader, "cwd": "/", "start_new_session": True}
    with ExitStack() as descriptors:
        descriptors.callback(os.close, reader)
        if os.geteuid() == 0:
            folder = os.open(data, os.O_RDONLY)
            descriptors.callback(os.close, folder)
            owner = data.stat()
            os.fchown(reader, owner.st_uid, owner.st_gid)
            options.update(user=owner.st_uid, group=owner.st_gid, extra_groups=[])
            data, inherit = Path(f"/proc/self/fd/{folder}"), [*inherit, folder]
        yield options | {"pass_fds": inherit, "env": {"PGDATA": str(data), "LC_ALL": "C"}}
