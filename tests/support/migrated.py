"""A home whose database is migrated once for the whole run, and then copied."""

import os
import subprocess

import pytest

from config.launcher.home import Home
from tests.support.stack import Stack


@pytest.fixture(scope="session")
def migrated_home(tmp_path_factory):
    """`migrated_home(name)` gives a new home with every table, and no account."""
    own = tmp_path_factory.getbasetemp()
    shared = Home(own.parent if "PYTEST_XDIST_WORKER" in os.environ else own)
    original = shared.path / "migrated"
    with shared.lock("migrated.lock"):
        if not original.exists():
            draft = Stack(tmp_path_factory.mktemp("draft"))
            draft.run("migrate")
            (draft.home / "database-port").unlink()
            draft.home.rename(original)

    def copy(name):
        home = tmp_path_factory.mktemp(name) / "home"
        # Unlike shutil, it keeps the owner, who is not us when the tests run as root.
        subprocess.run(["cp", "-a", original, home], check=True)
        return home

    return copy
