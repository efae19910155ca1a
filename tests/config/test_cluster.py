import multiprocessing
import os
import pwd
import stat
import tempfile
from pathlib import Path

import click
import psycopg
import pytest

from config.launcher.cluster import Cluster
from config.launcher.home import Home

pytestmark = pytest.mark.slow


def ask(url):
    with psycopg.connect(url) as connection:
        return connection.execute("SELECT upper('é')").fetchone()[0]


def test_the_cluster_is_private_and_runs_until_its_last_user_leaves(tmp_path):
    home = Home(tmp_path / "home")
    with Cluster(home).running() as url:
        with Cluster(home).running() as same:
            assert same == url
        assert ask(url) == "É"
        with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
            psycopg.connect(url, password="guess")
        with psycopg.connect(url) as connection:
            assert connection.execute("SHOW unix_socket_directories").fetchone() == ("",)
            assert connection.execute("SHOW listen_addresses").fetchone() == ("127.0.0.1",)
    with pytest.raises(psycopg.OperationalError):
        ask(url)
    for path in (home.path, *home.path.iterdir()):
        assert not stat.S_IMODE(path.stat().st_mode) & 0o077, path


def run_as_ordinary_user():
    if os.geteuid() == 0:
        account = pwd.getpwnam("nobody")
        os.setgid(account.pw_gid)
        os.setuid(account.pw_uid)
    with tempfile.TemporaryDirectory() as folder:
        home = Home(Path(folder, """it's a "$home" é""", "long" * 60))
        with Cluster(home).running() as url:
            assert ask(url) == "É"


def test_an_ordinary_user_runs_it_in_any_folder():
    child = multiprocessing.get_context("fork").Process(target=run_as_ordinary_user)
    child.start()
    child.join()
    assert child.exitcode == 0


def test_each_home_makes_its_own_secrets_once(tmp_path):
    one, two = Home(tmp_path / "one"), Home(tmp_path / "two")
    assert one.secret("key") == one.secret("key") != two.secret("key")


def test_a_home_that_cannot_be_made_is_explained(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(click.ClickException, match="PREFIXLEDGER_HOME"):
        Home(tmp_path / "file").secret("key")
