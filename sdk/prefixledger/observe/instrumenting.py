"""`instrument`, and what keeps its observer working until the process ends."""

import atexit
import logging
import os
import threading
import time
from functools import cache

from prefixledger.client import recorder
from prefixledger.client.clients import read_switch
from prefixledger.client.pairing import pairing
from prefixledger.client.remote import RegistryConnection
from prefixledger.observe.capture import open_captures
from prefixledger.observe.hooks import install_hooks
from prefixledger.observe.observer import Observer, read_label_variables

log = logging.getLogger("prefixledger")

SEND_SECONDS = 5.0

_starting = threading.Lock()


def instrument() -> Observer:
    """Report the token counts of every model call that this process makes from now on.

    It reads the same environment variables as `Client`. Calling it again changes nothing.
    """
    if not os.environ.get("PREFIXLEDGER_URL", "").strip():
        log.warning("No calls are observed, because PREFIXLEDGER_URL is not set.")
        return Observer(recorder.Recorder(None))
    with _starting:
        return _start_observer()


@cache
def _start_observer() -> Observer:
    registry = RegistryConnection.from_env(timeout=SEND_SECONDS)
    handle_sigterm = read_switch("PREFIXLEDGER_HANDLE_SIGTERM")
    observer = Observer(recorder.Recorder(registry, handle_sigterm), read_label_variables())
    _flush_at_exit(observer)
    if hasattr(os, "register_at_fork"):  # A child starts empty: its parent reports what it had.
        os.register_at_fork(after_in_child=observer.reset)
        os.register_at_fork(after_in_child=open_captures.clear)
    pairing.is_enabled = True
    install_hooks(observer)
    return observer


def _flush_at_exit(observer: Observer) -> None:
    """`atexit` is not enough: `multiprocessing` skips it, and no thread can start during it."""

    def flush() -> None:
        deadline = time.monotonic() + recorder.EXIT_SECONDS
        for capture in open_captures.copy():  # A stream that was left open has still been billed.
            capture.finish()
        observer.recorder.drain_and_flush(deadline)

    def flush_after_other_threads() -> None:
        while recorder.is_program_running():
            time.sleep(recorder.TICK_SECONDS)
        flush()

    def start_exit_thread() -> None:
        try:
            name = recorder.EXIT_THREAD
            threading.Thread(target=flush_after_other_threads, name=name, daemon=False).start()
        except RuntimeError:
            flush()

    atexit.register(flush)
    try:
        # As `concurrent.futures` does. It runs when the main thread ends, before the others are
        # waited for.
        threading._register_atexit(start_exit_thread)  # type: ignore[attr-defined]
    except RuntimeError:  # The main thread has ended already.
        start_exit_thread()
