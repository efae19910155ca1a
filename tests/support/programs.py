"""Helpers for tests that run real programs."""

import os
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager, suppress

import httpx2
import pytest


def required(name, how_to_get_it):
    return shutil.which(name) or pytest.skip(f"{name} is not on the PATH: {how_to_get_it}")


def eventually(condition, seconds=90):
    """Wait until `condition()` gives something true, and return that."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"Still false after {seconds} s: {condition}"
        time.sleep(0.05)
    return value


@contextmanager
def serving(command, health_url, folder, env=None):
    """Run a server in `folder`, from when it answers until the block ends."""
    log_file = folder / "server.log"
    with log_file.open("a") as log:
        server = subprocess.Popen(
            command, cwd=folder, env=env, stdout=log, stderr=log, start_new_session=True
        )

    def healthy():
        assert server.poll() is None, log_file.read_text()
        with suppress(httpx2.TransportError):
            return httpx2.get(health_url).is_success

    try:
        eventually(healthy, 600)
        yield
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()
