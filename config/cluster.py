"""A private PostgreSQL cluster, run from the machine's own PostgreSQL programs."""

import fcntl
import os
import pwd
import shutil
import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from glob import glob
from pathlib import Path

from config.home import Home

# Debian and Homebrew keep the server's programs off the PATH.
INSTALLED = ("/usr/lib/postgresql/*/bin", "/opt/homebrew/opt/postgresql*/bin")
INSTALLED += ("/usr/local/opt/postgresql*/bin",)


class ClusterError(Exception):
    pass


def program(name: str) -> Path:
    folders = [folder for pattern in INSTALLED for folder in sorted(glob(pattern), reverse=True)]  # noqa: PTH207
    initdb = shutil.which("initdb", path=os.pathsep.join(os.get_exec_path() + folders))
    if not initdb:
        raise ClusterError(
            "PostgreSQL's programs are not installed. Install them (`apt-get install postgresql` "
            "or `brew install postgresql@17`), or set DATABASE_URL to use another server."
        )
    return Path(initdb).resolve().with_name(name)


def free_port(preferred: int = 0) -> int:
    with suppress(OSError), socket.create_server(("127.0.0.1", preferred)) as probe:
        return probe.getsockname()[1]
    return free_port()


class Cluster:
    """Listens on loopback only, behind a generated password.

    It has no Unix socket, because a socket's path must fit in about 100 bytes.
    """

    def __init__(self, home: Home, options: str = "") -> None:
        self.home = home
        self.data = home.path / "postgres"
        self.options = options

    @property
    def url(self) -> str:
        password = self.home.secret("database-password")
        port = self.home.file("database-port").read_text()
        return f"postgresql://prefixledger:{password}@127.0.0.1:{port}/postgres"

    @contextmanager
    def running(self) -> Iterator[str]:
        """Share the cluster with other commands: the first in starts it, the last out stops it."""
        try:
            with self.home.lock("database-users.lock", fcntl.LOCK_SH):
                self.start()
                yield self.url
        finally:
            with (
                suppress(BlockingIOError),
                self.home.lock("database-users.lock", fcntl.LOCK_EX | fcntl.LOCK_NB),
            ):
                self._run(self.data, "pg_ctl", "stop", "--mode=fast", check=False)

    def start(self) -> None:
        with self.home.lock("database-start.lock"):
            if not self.data.exists():
                self._create()
            if self._run(self.data, "pg_ctl", "status", check=False):
                return
            saved = self.home.file("database-port")
            port = free_port(int(saved.read_text() or 0))
            saved.write_text(str(port))
            options = f"-h 127.0.0.1 -p {port} -k '' {self.options}"
            self._run(self.data, "pg_ctl", "start", "--timeout=600", "-o", options)

    def _create(self) -> None:
        # Built aside and renamed, so that an interrupted first start leaves no half cluster.
        draft = self.home.path / "postgres.new"
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(mode=0o700)
        if os.geteuid() == 0:
            account = _unprivileged_account()
            os.chown(draft, account.pw_uid, account.pw_gid)
        arguments = "--username=prefixledger --auth=scram-sha-256 --encoding=UTF8 --locale=C"
        password = self.home.secret("database-password")
        self._run(draft, "initdb", *arguments.split(), "--pwfile=/dev/stdin", stdin=password)
        draft.rename(self.data)

    def _run(self, data: Path, name: str, *args: str, stdin: str = "", check: bool = True) -> bool:
        log = self.home.file("postgres.log")
        with log.open("a") as output, _as_owner(data, stdin) as how:
            done = subprocess.run([program(name), *args], stdout=output, stderr=output, **how)
        if check and done.returncode:
            last_lines = "\n".join(log.read_text(errors="replace").splitlines()[-6:])
            raise ClusterError(f"PostgreSQL's {name} failed. From {log}:\n{last_lines}")
        return done.returncode == 0


def _unprivileged_account() -> pwd.struct_passwd:
    try:
        return pwd.getpwnam("postgres")
    except KeyError:
        return pwd.getpwnam("nobody")


@contextmanager
def _as_owner(data: Path, stdin: str) -> Iterator[dict]:
    """Arguments for `subprocess.run` that run a PostgreSQL program on this data folder.

    PostgreSQL refuses to run as root, and another account cannot pass through root's folders,
    so root hands it the data folder as an open descriptor.
    """
    how = {"cwd": "/", "start_new_session": True, "env": {"PGDATA": str(data), "LC_ALL": "C"}}
    folder = os.open(data, os.O_RDONLY)
    reader, writer = os.pipe()
    os.write(writer, stdin.encode())
    os.close(writer)
    if os.geteuid() == 0:
        owner = data.stat()
        os.fchown(reader, owner.st_uid, owner.st_gid)
        how |= {"user": owner.st_uid, "group": owner.st_gid, "extra_groups": []}
        how |= {"pass_fds": [folder], "env": {"PGDATA": f"/proc/self/fd/{folder}/."}}
    try:
        yield how | {"stdin": reader}
    finally:
        os.close(folder)
        os.close(reader)
