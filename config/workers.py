"""The `celery worker` command, which runs one Celery worker for each of the two queues.

The ingest worker has a pool of processes. The slow worker has a pool of threads, since its jobs
mostly wait. Both are forked after the code is loaded, so that they share its memory.
"""

import gc
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable
from ctypes import c_bool
from importlib import import_module
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from typing import Any

import click
from billiard.compat import mem_rss
from celery import signals
from django.conf import settings
from django.db import connection

from config.celery import app
from prefixledger.documents import tokens

# More than the slow tasks' `max_running` together. A thread is started only when it is needed.
SLOW_THREADS = 24
# Celery would import these only after the fork, so each worker would have its own copy.
WORKER_MODULES = ("celery.apps.worker", "celery.worker.consumer", "config.broker")
RunCelery = Callable[[list[str]], None]


def run_workers(run_celery: RunCelery, options: list[str]) -> int:
    """Run until the ingest worker ends, and return its status. It gets the operator's `options`."""
    app.loader.import_default_modules()
    for module in WORKER_MODULES:
        import_module(module)
    tokens.count_tokens("")  # Loads the vocabulary.
    gc.freeze()  # A collection writes to every object that it visits, which copies the page.

    stopping = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGQUIT, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # nohup
            signal.signal(number, lambda *_: stopping.set())
    ingest = _fork(run_celery, ["worker", f"--queues={settings.INGEST_QUEUE}", *options])
    slow, outgrown = _start_slow_worker(run_celery)
    while ingest.is_alive() and not stopping.is_set():
        if slow.exitcode:
            click.echo(f"The slow worker ended ({slow.exitcode}); restarting it.", err=True)
        if outgrown.value or not slow.is_alive():
            slow.terminate()  # It finishes its running jobs, while the new one takes the next.
            slow, outgrown = _start_slow_worker(run_celery)
        time.sleep(0.2)
        multiprocessing.active_children()  # This reaps the workers that were replaced.
    for child in multiprocessing.active_children():
        child.terminate()
    for child in multiprocessing.active_children():
        child.join()
    return 0 if stopping.is_set() else ingest.exitcode or 0


def _start_slow_worker(run_celery: RunCelery) -> tuple[BaseProcess, c_bool]:
    """Return its process, and a flag that it sets when a job has left it with too much memory."""
    outgrown = multiprocessing.RawValue(c_bool)

    def release_resources(**_: Any) -> None:
        connection.close()  # This returns it to the pool.
        outgrown.value = mem_rss() > settings.CELERY_WORKER_MAX_MEMORY_PER_CHILD

    def run(arguments: list[str]) -> None:
        app.conf.broker_pool_limit = 1
        app.conf.broker_transport_options["poll_interval_ms"] = 250
        pool = {"min_size": 1, "max_size": SLOW_THREADS, "max_idle": 30, "timeout": 3}
        connection.settings_dict["OPTIONS"]["pool"] = pool
        connection.settings_dict["CONN_MAX_AGE"] = 0
        signals.task_postrun.connect(release_resources)
        run_celery(arguments)

    queue = [f"--queues={settings.CELERY_TASK_DEFAULT_QUEUE}", "--hostname=slow@%h"]
    pool = ["--pool=threads", f"--concurrency={SLOW_THREADS}"]
    return _fork(run, ["worker", *queue, *pool]), outgrown


def _fork(run_celery: RunCelery, arguments: list[str]) -> BaseProcess:
    def run() -> None:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)  # Until Celery installs its own handler.
        threading.Thread(target=_stop_with_parent, daemon=True).start()
        run_celery(arguments)

    process = multiprocessing.get_context("fork").Process(target=run)
    process.start()
    return process


def _stop_with_parent() -> None:
    """Leave no worker behind if the command is killed with `kill -9`."""
    parent = multiprocessing.parent_process()
    assert parent
    wait([parent.sentinel])
    os.kill(os.getpid(), signal.SIGTERM)
