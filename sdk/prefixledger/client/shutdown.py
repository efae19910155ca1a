"""Sending the events that wait when SIGTERM stops the process.

SIGTERM's default action ends Python at once, with no exit handlers. A program that has a handler of
its own usually exits normally, which the recorder waits for. uvicorn and the children of a Celery
worker do not, so they are each asked to flush as their last step.
"""

import os
import signal
import sys
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any


class SigtermGuard:
    def __init__(self, flush: Callable[[], None]) -> None:
        self._flush = flush
        self._is_stopping = self._celery_is_hooked = False
        self._forking = threading.local()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(
                before=self._block, after_in_parent=self._unblock, after_in_child=self._start_child
            )

    def install(self) -> None:
        """Call this before each event, since servers change the handler as they start and fork."""
        handler = signal.getsignal(signal.SIGTERM)
        if handler is signal.SIG_DFL and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, self._handle)
        self._hook_uvicorn(getattr(handler, "__self__", None))
        self._hook_celery()

    def _handle(self, number: int, frame: FrameType | None) -> None:
        if self._is_stopping:  # Some supervisors signal both the process and its group.
            return
        self._is_stopping = True
        try:
            self._flush()
        finally:
            # If a later handler has called this one, that handler decides when to stop.
            if signal.getsignal(number) == self._handle:
                signal.signal(number, signal.SIG_DFL)
                os.kill(os.getpid(), number)
                # Only process 1 of a container gets here: the kernel ignores its default action.
                signal.signal(number, self._handle)
            self._is_stopping = False

    def _hook_uvicorn(self, server: Any) -> None:
        """After `shutdown`, uvicorn restores the handler that it found and raises the signal."""
        kind = getattr(sys.modules.get("uvicorn.server"), "Server", ())
        if isinstance(server, kind) and "shutdown" not in vars(server):

            async def shutdown(*arguments: Any, **options: Any) -> None:
                from asyncio import to_thread

                try:
                    await type(server).shutdown(server, *arguments, **options)
                finally:
                    await to_thread(self._flush)

            server.shutdown = shutdown

    def _hook_celery(self) -> None:
        """A prefork child leaves through `os._exit`, just after this signal of Celery's."""
        signals: Any = sys.modules.get("celery.signals")
        if not self._celery_is_hooked and hasattr(signals, "worker_process_shutdown"):
            self._celery_is_hooked = True
            signals.worker_process_shutdown.connect(self._flush_celery_child, weak=False)

    def _flush_celery_child(self, **_: object) -> None:
        handler = signal.signal(signal.SIGTERM, signal.SIG_IGN)  # The child is leaving already.
        self._flush()
        # Next it takes a lock of its parent's, with SIGTERM blocked in the main thread only. A
        # fatal signal would arrive through one of our threads, and the parent would wait for ever.
        if handler not in (signal.SIG_DFL, self._handle):
            signal.signal(signal.SIGTERM, handler)

    def _block(self) -> None:
        """Python forgets a signal that reaches a child just after `fork`, so make it wait."""
        self._forking.mask = None
        if signal.getsignal(signal.SIGTERM) == self._handle:
            self._forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})

    def _unblock(self) -> None:
        if self._forking.mask is not None:
            signal.pthread_sigmask(signal.SIG_SETMASK, self._forking.mask)

    def _start_child(self) -> None:
        self._is_stopping = False
        self._unblock()
