import json
import signal
import stat
import subprocess
from contextlib import suppress
from http.client import HTTPConnection

import psutil
import pytest

from config.launcher.cluster import Cluster
from config.launcher.home import Home
from tests.support import rest
from tests.support.programs import eventually, required
from tests.support.stack import Stack

pytestmark = pytest.mark.slow

QUEUE_A_MESSAGE = """
from registry.notifications import outbox
to = Destination.objects.create(name="chat", channel="slack", address="{url}")
outbox.queue_message(to, event="release.made", subject="Released", text="")
"""


def have_ended(processes):
    def runs(process):
        with suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    return eventually(lambda: not any(map(runs, processes)))


def test_up_starts_again_after_kill_9_and_ends_everything_on_ctrl_c(new_stack, tmp_path):
    (tmp_path / "shut").mkdir(mode=0o700)
    stack = new_stack(tmp_path / "shut" / ("long" * 60) / "it's a home")
    assert len(stack.password) >= 20
    [version] = rest.publish(stack.api(), "support", "Be brief.")

    parts = stack.process.children(recursive=True)
    stack.stop(signal.SIGKILL)
    assert have_ended(parts)
    stack.kill("postgres")
    stack.start()
    assert "password" not in stack.log
    assert rest.ok(rest.live(stack.api(), "support"))["id"] == version

    everything = stack.processes()
    assert stack.stop(signal.SIGINT) == 0
    assert have_ended(everything)
    assert "Traceback" not in stack.log

    refused = stack.run("up", "--demo", "--port=0", check=False)
    assert (refused.returncode, "real" in refused.stderr) == (1, True)
    assert not (stack.home / "postgres/postmaster.pid").exists()


def test_a_port_in_use_is_refused_with_advice(stack):
    refused = stack.run("up", f"--port={stack.port}", check=False)
    assert (refused.returncode, "--port" in refused.stderr) == (1, True)


def test_a_database_that_cannot_be_reached_is_explained(tmp_path):
    stack = Stack(tmp_path / "home")
    nowhere = f"postgresql://user:hunter2@127.0.0.1:{stack.port}/none"
    refused = stack.run("up", "--port=0", check=False, DATABASE_URL=nowhere)
    assert (refused.returncode, "Check DATABASE_URL" in refused.stderr) == (1, True)
    assert "hunter2" not in refused.stderr
    assert "Traceback" not in refused.stderr


def test_a_command_before_the_first_start_says_what_to_run(tmp_path):
    refused = Stack(tmp_path / "home").run("token", "admin", "--role=admin", check=False)
    assert (refused.returncode, "prefixledger-server prepare" in refused.stderr) == (1, True)
    assert "Traceback" not in refused.stderr


def test_the_printed_password_signs_the_admin_in(stack):
    browser = rest.sign_in(stack.url, stack.password)
    assert browser.get("/static/prefixledger/logo.svg").status_code == 200


def test_a_body_of_unstated_length_is_read(stack):
    created = stack.api().post("/prefixes", content=iter([b'{"name": ', b'"streamed"}']))
    assert rest.ok(created)["name"] == "streamed"


def test_a_refused_post_leaves_its_connection_usable(stack):
    connection = HTTPConnection("127.0.0.1", stack.port)
    for size in (10, 5_000_000, 10):
        connection.request("POST", "/api/v1/usage", b" " * size)
        answer = connection.getresponse()
        assert (answer.status, json.load(answer)["status"]) == (401, 401)


def test_a_post_with_no_body_and_no_length_is_not_malformed(stack):
    curl = [required("curl", "`apt-get install curl`."), "-sXPOST", f"{stack.url}/api/v1/prefixes"]
    answer = subprocess.check_output([*curl, "-H", f"Authorization: Bearer {stack.admin_token}"])
    assert json.loads(answer)["field"] == "name"


@pytest.fixture(scope="module")
def backup(stack, tmp_path_factory):
    file = tmp_path_factory.mktemp("backups") / "a backup.dump"
    api = stack.api()
    [version] = rest.publish(api, "backed-up", "Keep  these\r\nbytes.")
    rest.wait_for(api, rest.ok(api.post("/usage", json=rest.events(version, "saved", 5)))["batch"])
    stack.run("backup", file)
    return file


def test_a_backup_restores_into_a_new_home(stack, backup, new_stack, tmp_path):
    assert stat.S_IMODE(backup.stat().st_mode) == 0o600
    Stack(tmp_path / "home").run("restore", backup)
    api = new_stack().api(stack.admin_token)
    assert rest.live(api, "backed-up").content == rest.live(stack.api(), "backed-up").content
    assert rest.totals(api, "backed-up") == (5, 10_000, 12_000)
    rest.run_the_loop(api)


def test_a_restore_never_overwrites_data(stack, backup):
    refused = stack.run("restore", backup, check=False)
    assert (refused.returncode, "never overwrites" in refused.stderr) == (1, True)


def test_a_worker_on_its_own_serves_both_queues_and_replaces_a_killed_slow_worker(
    migrated_home, receiver
):
    stack = Stack(migrated_home("worker"))
    with Cluster(Home(stack.home)).running() as stack.env["DATABASE_URL"]:
        worker = psutil.Popen([stack.server, "celery", "worker"], env=stack.env)
        try:
            eventually(lambda: len(worker.children(recursive=True)) == 4)
            [slow] = [child for child in worker.children() if not child.children()]
            slow.kill()
            stack.run("shell", "--command", QUEUE_A_MESSAGE.format(url=receiver.url))
            eventually(lambda: receiver.received)
            parts = worker.children(recursive=True)
        finally:
            worker.kill()
        assert have_ended(parts)
