"""A real `prefixledger-server up`: PostgreSQL, Granian, a Celery worker and beat."""

import os
import re
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path

import httpx2
import psutil
import pytest

from config.launcher.cluster import Cluster, find_free_port
from config.launcher.home import Home
from tests.support.programs import eventually

PROGRAMS = Path(sys.executable).parent
SETTINGS = ("PREFIXLEDGER_", "DJANGO_", "DATABASE_URL", "CELERY_", "GRANIAN_", "PYTHONDONTWRITE")


class Stack:
    """`with Stack(folder, NAME="value") as stack` runs it with those environment variables."""

    def __init__(self, home, *, programs=PROGRAMS, **settings):
        self.home = Path(home)
        self.server = programs / "prefixledger-server"
        self.port = find_free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.log_file = self.home.with_name(f"{self.home.name}.{self.port}.log")
        self.env = {
            **{name: value for name, value in os.environ.items() if not name.startswith(SETTINGS)},
            "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}",
            "PREFIXLEDGER_HOME": str(home),
            "PREFIXLEDGER_URL": self.url,
            **settings,
        }

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    def start(self, *options):
        self.log_file.parent.mkdir(parents=True, exist_ok=True)
        with self.log_file.open("w") as log:
            command = [self.server, "up", f"--port={self.port}", *options]
            self.process = psutil.Popen(
                command, env=self.env, cwd=self.log_file.parent, stdout=log, stderr=log
            )
        eventually(lambda: "is running at" in self.log or self.process.poll() is not None, 600)
        assert self.process.poll() is None, self.log
        return self

    def stop(self, how=signal.SIGTERM):
        with suppress(psutil.NoSuchProcess):
            self.process.send_signal(how)
        return self.process.wait(60)

    @property
    def log(self):
        return self.log_file.read_text()

    @property
    def password(self):
        """The password of the account `admin`."""
        return re.search(r"shown only once: (\S+)", self.log)[1]

    @property
    def database_url(self):
        cluster = Cluster(Home(self.home))
        cluster.port = int((self.home / "database-port").read_text())
        return cluster.url

    def run(self, *arguments, check=True, **settings):
        """Run another `prefixledger-server` command in the same home."""
        done = subprocess.run(
            [self.server, *arguments], env=self.env | settings, capture_output=True, text=True
        )
        assert not (check and done.returncode), done.stderr
        return done

    def token(self, name, role, *, prefixes=(), environments=()):
        scope = [f"--prefix={prefix}" for prefix in prefixes]
        scope += [f"--environment={environment}" for environment in environments]
        return self.run("token", name, f"--role={role}", *scope).stdout.strip()

    @cached_property
    def admin_token(self):
        return self.token("admin", "admin")

    def api(self, token=None):
        """An HTTP client for /api/v1, by default the admin's."""
        headers = {"Authorization": f"Bearer {token or self.admin_token}"}
        return httpx2.Client(base_url=f"{self.url}/api/v1", headers=headers, timeout=60)

    def processes(self, part=None):
        """Those of `web`, `worker`, `beat` or `postgres`, parents first; by default all of them."""
        if part == "postgres":
            return postgres_processes(self.home)
        if part:
            parents = [child for child in self.process.children() if _runs(child, part)]
            return [each for parent in parents for each in family(parent)]
        return [*family(self.process), *self.processes("postgres")]

    def kill(self, part):
        """`kill -9` every process of a part. The launcher starts it again by itself."""
        kill(eventually(lambda: self.processes(part)))


def family(process):
    return [process, *process.children(recursive=True)]


def postgres_processes(home):
    return family(psutil.Process(int((home / "postgres/postmaster.pid").read_text().split()[0])))


def kill(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def _runs(process, part):
    with suppress(psutil.Error):
        return part in process.cmdline()


@pytest.fixture(scope="session")
def stack(migrated_home):
    """Shared by every test: use names of your own in it, and kill nothing."""
    with Stack(migrated_home("stack")) as running:
        yield running


@pytest.fixture
def new_stack(tmp_path):
    """`new_stack(NAME="value")` starts a stack for this test alone."""
    with ExitStack() as stacks:
        yield lambda home=tmp_path / "home", **env: stacks.enter_context(Stack(home, **env))
