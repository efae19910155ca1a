import gc
import os
from pathlib import Path

import dj_database_url
import hypothesis
import pytest
from django.db import connection

from config.launcher.cluster import Cluster
from config.launcher.home import Home

# Otherwise the collector keeps looking through every model of three providers' SDKs.
gc.set_threshold(50_000)
# Each new HTTP client would parse the whole bundle, and no test calls another host.
os.environ.pop("SSL_CERT_FILE", None)

pytest.register_assert_rewrite("tests.support")
pytest_plugins = [
    f"tests.support.{path.stem}" for path in Path(__file__).parent.glob("support/[!_]*.py")
]

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, suppress_health_check=["too_slow"]
)
hypothesis.settings.load_profile("seeded")

# A test is marked slow if it uses one of these fixtures, is in one of these folders, or commits to
# the database, which then has to be emptied. A file that is slow for another reason marks itself.
SLOW_FIXTURES = {
    *("stack", "new_stack", "fleet", "live_server"),  # A real server.
    *("llama", "strict", "browser"),  # Another program, or the providers' SDKs.
    *("simulation", "shared_data"),  # Thousands of calls.
}
SLOW_FOLDERS = ("tests/promises/", "tests/upgrade/")


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="Fail the run if any test skips.")


def pytest_itemcollected(item):
    commits = any(mark.kwargs.get("transaction") for mark in item.iter_markers("django_db"))
    if commits or SLOW_FIXTURES & {*item.fixturenames} or item.nodeid.startswith(SLOW_FOLDERS):
        item.add_marker("slow")
    if "shared_data" in item.fixturenames:
        item.add_marker("recorded")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """One more than the cores, since many tests wait for a server."""
    return os.cpu_count() + 1


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Files of many short tests go last, so that the workers finish together."""
    items.sort(key=lambda item: item.nodeid.startswith(("tests/registry/", "tests/sdk/")))


def pytest_collection_finish():
    gc.freeze()


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if session.config.option.no_skips and reporter and reporter.stats.get("skipped"):
        reporter.write_line("\n--no-skips was given, and a test skipped.", red=True)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(scope="session")
def django_db_keepdb():
    return True


@pytest.fixture(scope="session")
def django_db_modify_db_settings(migrated_home):
    """A throwaway cluster, started by the first test that needs a database."""
    with Cluster(Home(migrated_home("database")), options="-c fsync=off").running() as url:
        address = dj_database_url.parse(url)
        for key in ("NAME", "USER", "PASSWORD", "HOST", "PORT"):
            connection.settings_dict[key] = address[key]
        connection.settings_dict["TEST"]["NAME"] = address["NAME"]
        yield


@pytest.fixture(scope="session")
def shared_data():
    """Recorded provider traffic, which is not part of this repository."""
    folder = os.environ.get("PREFIXLEDGER_TEST_DATA")
    if not (folder and Path(folder).is_dir()):
        pytest.skip("Set PREFIXLEDGER_TEST_DATA to a folder of recorded provider traffic.")
    return Path(folder)


def pytest_make_parametrize_id(val, argname):
    """Compressed bytes hold the time, and every worker must give a test the same name."""
    return argname if isinstance(val, bytes) else None
