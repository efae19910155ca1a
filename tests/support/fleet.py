"""Two whole servers on one database, as two machines would run them."""

import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx2
import pytest

from config.launcher.cluster import Cluster, find_free_port
from config.launcher.home import Home
from tests.support.programs import eventually, required
from tests.support.stack import Stack, kill, postgres_processes


class Redis:
    """It keeps nothing on disk, so a kill loses every message."""

    def __init__(self):
        self.program = required("redis-server", "`apt-get install redis-server`.")
        self.port = find_free_port()
        self.url = f"redis://127.0.0.1:{self.port}"

    def start(self):
        options = ["--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        self.process = subprocess.Popen([self.program, *options], stdout=subprocess.DEVNULL)

    def kill(self):
        self.process.kill()
        self.process.wait()


class Fleet:
    def __init__(self, database, running, redis):
        self.redis = redis
        self.cluster = Cluster(Home(database))
        settings = {"DATABASE_URL": running.enter_context(self.cluster.running())}
        if redis:
            redis.start()
            running.callback(redis.kill)
            settings["CELERY_BROKER_URL"] = redis.url
        self.stacks = [Stack(database.with_name(name), **settings) for name in ("first", "second")]
        for stack in self.stacks:
            running.callback(stack.stop, signal.SIGKILL)
        with ThreadPoolExecutor() as together:
            list(together.map(Stack.start, self.stacks))
        self.token = self.stacks[0].admin_token

    def apis(self, token=None):
        return [stack.api(token or self.token) for stack in self.stacks]

    def kill_database(self):
        kill(postgres_processes(self.cluster.home.path))

    def start_database(self):
        self.cluster.start()
        eventually(lambda: all(httpx2.get(f"{each.url}/readyz").is_success for each in self.stacks))


@pytest.fixture(scope="module", params=["default broker", "redis"])
def fleet(request, tmp_path_factory, migrated_home):
    redis = Redis() if request.param == "redis" else None
    # Once is enough to show that servers which start together on an empty database take turns.
    database = migrated_home("fleet") if redis else tmp_path_factory.mktemp("fleet") / "home"
    with ExitStack() as running:
        yield Fleet(database, running, redis)
