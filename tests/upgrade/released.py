"""The released code, taken from git history and run in today's virtualenv.

That code never changes, so this file may name its modules and tables. The rest of this folder
knows only the public interfaces.
"""

import os
import shlex
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import psycopg
import pytest

from config.launcher.cluster import Cluster
from config.launcher.home import Home
from tests.support.programs import serving
from tests.support.stack import Stack

COMMIT = "32fdcd8"
REPOSITORY = Path(__file__).parents[2]
PROGRAMS = {"prefixledger-server": "-m config", "prefixledger": "-m prefixledger.cli", "python": ""}

# The virtualenv also holds today's packages, under the same names.
CHECK_IMPORTS = """
import config, metrics, prefixledger, registry
for package in (config, metrics, prefixledger, registry):
    assert package.__file__.startswith({source!r}), package.__file__
"""
RUN_EVERY_JOB = """
from metrics import tasks
from registry.tasks import deliver
for job in (tasks.ingest, tasks.poll, tasks.watch, tasks.send_reports, tasks.tidy, deliver):
    job()
"""
STORE_WITHOUT_REBUILDING = "from metrics.ingest import pipeline; assert pipeline.store_next()"

# Django adds the two that are left out to every user model, and Prefixledger never writes to them.
TABLES = """
    SELECT schemaname || '.' || tablename FROM pg_tables
    WHERE tablename ~ '^(registry_|metrics_|django_session|q_celery)'
        AND tablename NOT IN ('registry_user_groups', 'registry_user_user_permissions')
"""


class ReleasedStack(Stack):
    """The released server with no worker, so that work stays queued until a test asks for it."""

    def __init__(self, folder, **settings):
        self.source, self.programs = folder / "source", folder / "bin"
        extract_source(self.source)
        write_programs(self.programs, self.source)
        super().__init__(folder / "home", programs=self.programs, **settings)
        self.run_program("python", "-c", CHECK_IMPORTS.format(source=str(self.source)))

    @contextmanager
    def serving(self):
        self.log_file.write_text(self.run("prepare").stdout)
        web = [self.server, "web", f"--port={self.port}"]
        # Holding the cluster stops it afterwards, which the killed web process cannot do.
        with (
            Cluster(Home(self.home)).running(),
            serving(web, f"{self.url}/healthz", self.home.parent, self.env),
        ):
            yield

    def run_program(self, name, *arguments, **settings):
        command = [self.programs / name, *arguments]
        done = subprocess.run(command, env=self.env | settings, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def run_every_job(self):
        self.run("shell", "-c", RUN_EVERY_JOB)

    def store_without_rebuilding(self):
        self.run("shell", "-c", STORE_WITHOUT_REBUILDING)

    def count_rows(self):
        with psycopg.connect(self.database_url) as database:
            return {
                table: database.execute(f"SELECT count(*) FROM {table}").fetchone()[0]
                for (table,) in database.execute(TABLES).fetchall()
            }


def extract_source(folder):
    command = ["git", "archive", COMMIT, "config", "metrics", "registry", "sdk"]
    archive = subprocess.run(command, cwd=REPOSITORY, capture_output=True)
    if archive.returncode:
        pytest.skip(f"The released commit {COMMIT} is not here. Use a clone with its full history.")
    folder.mkdir()
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder, check=True)


def write_programs(folder, source):
    folder.mkdir()
    path = shlex.quote(f"{source}{os.pathsep}{source / 'sdk'}")
    for name, module in PROGRAMS.items():
        python = f"{shlex.quote(sys.executable)} -P {module}"
        (folder / name).write_text(f'#!/bin/sh\nPYTHONPATH={path} exec {python} "$@"\n')
        (folder / name).chmod(0o755)
