"""Real processes that are stopped while their events are still waiting to be sent."""

import os
import signal
import subprocess
import sys
import textwrap
from contextlib import suppress

import httpx2
import pytest

from config.launcher.cluster import find_free_port
from prefixledger import BadInput, Client
from tests.support.gateway import Exchange
from tests.support.programs import eventually, required

pytestmark = pytest.mark.slow

KILLED = -signal.SIGTERM
OPENING = """
import os, signal, sys, threading, time
import prefixledger
from prefixledger.client import recorder
recorder.LINGER_SECONDS = recorder.EXIT_SECONDS = 600  # Nothing is sent unless it is flushed.
def call(ledger, tokens=1):
    ledger.record({"model": "m"}, {"usage": {"input_tokens": tokens}})
def stop():
    os.kill(os.getpid(), signal.SIGTERM)
"""


def received(fake_registry):
    return sorted(event["usage"]["input_tokens"] for event in fake_registry.events())


@pytest.fixture
def start(fake_registry, tmp_path, monkeypatch):
    """Write the code to `agent.py`, and run it or a server that imports it."""
    processes = []

    def run(code, *command, **variables):
        monkeypatch.delenv("DJANGO_SETTINGS_MODULE", raising=False)  # Celery would load it.
        (tmp_path / "agent.py").write_text(OPENING + textwrap.dedent(code))
        env = {"PREFIXLEDGER_URL": fake_registry.url, "PREFIXLEDGER_TOKEN": "unused", **variables}
        options = {"cwd": tmp_path, "env": os.environ | env, "start_new_session": True}
        processes.append(subprocess.Popen(command or [sys.executable, "agent.py"], **options))
        return processes[-1]

    yield run
    for process in processes:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


PROGRAMS = {
    "plain": "call(prefixledger.Client()); stop()",
    "holding the lock": """
        ledger = prefixledger.Client()
        call(ledger)
        with ledger._recorder._lock:
            stop()
    """,
    "starting the sender": """
        threading.Thread.start = lambda _: stop()
        call(prefixledger.Client())
    """,
    "made off the main thread": """
        from concurrent.futures import ThreadPoolExecutor
        ledger = ThreadPoolExecutor().submit(prefixledger.Client).result()
        assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL
        call(ledger)
        stop()
    """,
    "signalled twice": """
        ledger = prefixledger.Client()
        deliver = recorder.Recorder._send_batch
        recorder.Recorder._send_batch = lambda *given: (stop(), time.sleep(0.1), deliver(*given))
        call(ledger)
        stop()
    """,
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_sigterm_flushes_and_then_kills(start, fake_registry, name):
    assert start(PROGRAMS[name]).wait(60) == KILLED
    assert received(fake_registry) == [1]


@pytest.mark.parametrize(
    ("options", "variable"), [("handle_sigterm=False", "1"), ("", "0"), ("", "False")]
)
def test_opting_out_leaves_the_signal_alone(start, fake_registry, options, variable):
    code = f"""
        call(prefixledger.Client({options}))
        assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL
        stop()
    """
    assert start(code, PREFIXLEDGER_HANDLE_SIGTERM=variable).wait(60) == KILLED
    assert received(fake_registry) == []


def test_a_mistyped_switch_is_refused(fake_registry, monkeypatch):
    monkeypatch.setenv("PREFIXLEDGER_HANDLE_SIGTERM", "nope")
    with pytest.raises(BadInput, match="PREFIXLEDGER_HANDLE_SIGTERM"):
        Client(fake_registry.url, "unused")


def test_a_programs_own_handler_decides_when_it_stops(start, fake_registry):
    code = """
        for own in (signal.SIG_IGN, lambda *_: None):
            signal.signal(signal.SIGTERM, own)
            call(prefixledger.Client())
            assert signal.getsignal(signal.SIGTERM) is own
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        call(prefixledger.Client())
        earlier = signal.signal(signal.SIGTERM, lambda *given: earlier(*given))
        stop()
        os._exit(7)
    """
    assert start(code).wait(60) == 7
    assert received(fake_registry) == [1, 1, 1]


def test_clients_share_one_deadline_when_the_registry_hangs(start, fake_registry, tmp_path):
    fake_registry.fault = Exchange.hang
    code = """
        recorder.EXIT_SECONDS = 1
        flush = recorder.Recorder.flush
        def noting_flush(self, timeout):
            print(timeout, file=open("waits", "a"), flush=True)
            return flush(self, timeout)
        recorder.Recorder.flush = noting_flush
        for _ in range(3):
            call(prefixledger.Client(timeout=600))
        stop()
    """
    agent = start(code)

    assert agent.wait(60) == KILLED
    assert sum(float(wait) > 0 for wait in (tmp_path / "waits").read_text().split()) <= 1
    eventually(lambda: received(fake_registry) == [1, 1, 1])


def test_a_forked_child_flushes_only_its_own_and_never_misses_the_signal(start, fake_registry):
    code = """
        ledger = prefixledger.Client()
        call(ledger, 1)
        for tokens in [2] + [None] * 30:
            if not (child := os.fork()):
                if tokens:
                    call(ledger, tokens)
                    stop()
                time.sleep(600)
            if not tokens:
                os.kill(child, signal.SIGTERM)
            assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGTERM
        stop()
    """
    assert start(code).wait(60) == KILLED
    assert received(fake_registry) == [1, 2]


def test_process_1_flushes_and_goes_on_as_it_would_have(start, fake_registry):
    unshare = [required("unshare", "it is in Linux's util-linux."), "--map-root-user", "-pf"]
    if subprocess.run([*unshare, "true"]).returncode:
        pytest.skip("This user may not make a process namespace.")
    code = """
        assert os.getpid() == 1
        ledger = prefixledger.Client()
        for tokens in (1, 2):
            call(ledger, tokens)
            stop()
        os._exit(7)
    """
    assert start(code, *unshare, sys.executable, "agent.py").wait(60) == 7
    assert received(fake_registry) == [1, 2]


WEB_APP = """
    import asyncio, functools
    get_ledger = functools.cache(prefixledger.Client)
    def work():
        call(get_ledger(), 1)
        stop_server()
        time.sleep(0.3)
        call(get_ledger(), 2)
    def stop_server():
        os.kill(os.getsid(0), signal.SIGTERM)
    def wsgi(environ, start_response):
        work()
        start_response("200 OK", [])
        return [b"done"]
    async def asgi(scope, receive, send):
        if scope["type"] == "http":
            await asyncio.to_thread(work)
            await send({"type": "http.response.start", "status": 200})
            await send({"type": "http.response.body", "body": b"done"})
    if os.environ["EARLY"]:
        get_ledger()
"""
UVICORN = "uvicorn agent:asgi --port={port}"
GUNICORN = "gunicorn --bind=127.0.0.1:{port} --no-control-socket"


@pytest.mark.parametrize(
    ("command", "early", "status"),
    [
        (UVICORN, "yes", KILLED),
        (UVICORN, "", KILLED),
        (f"{UVICORN} --workers=2", "", 0),
        (f"{GUNICORN} agent:wsgi", "yes", 0),
        (f"{GUNICORN} agent:wsgi --preload --threads=2", "yes", 0),
        (f"{GUNICORN} agent:asgi --preload -k uvicorn.workers.UvicornWorker", "yes", 0),
    ],
)
def test_a_web_server_finishes_its_request_and_loses_nothing(
    start, fake_registry, command, early, status
):
    port = find_free_port()
    server = start(WEB_APP, sys.executable, "-m", *command.format(port=port).split(), EARLY=early)

    def get():
        with suppress(httpx2.ConnectError):
            return httpx2.get(f"http://127.0.0.1:{port}", timeout=60)

    assert eventually(get).text == "done"
    assert server.wait(60) == status
    assert received(fake_registry) == [1, 2]


WORKER = """
    import celery
    folders = dict.fromkeys(["data_folder_in", "data_folder_out", "control_folder"], "queue")
    os.makedirs("queue", exist_ok=True)
    app = celery.Celery(broker="filesystem://", broker_transport_options=folders)
    ledger = prefixledger.Client()
    @app.task
    def work():
        call(ledger, 1)
        os.kill(int(os.environ["SIGN"]) * os.getsid(0), signal.SIGTERM)
        time.sleep(0.3)
        call(ledger, 2)
    celery.signals.worker_ready.connect(lambda **_: work.delay(), weak=False)
"""


@pytest.mark.parametrize(
    ("pool", "whom", "expected"),
    [
        ("prefork", "worker", [1, 2]),
        ("prefork", "group", [1]),  # Celery ends the task of a child that is signalled itself.
        ("threads", "worker", [1, 2]),
    ],
)
def test_a_celery_worker_stops_and_loses_nothing(start, fake_registry, pool, whom, expected):
    command = f"celery -A agent worker --pool={pool} --concurrency=1".split()
    worker = start(WORKER, sys.executable, "-m", *command, SIGN="-1" if whom == "group" else "1")

    assert worker.wait(90) == 0
    assert received(fake_registry) == expected
