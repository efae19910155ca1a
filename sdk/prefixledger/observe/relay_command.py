"""Runs the agent's command in our own process group, so that it keeps the terminal."""

import os
import resource
import signal
from collections.abc import Mapping, Sequence
from contextlib import suppress

_KEYBOARD = {signal.SIGINT, signal.SIGQUIT}
_PASSED_ON = {*_KEYBOARD, signal.SIGHUP, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2}
_AWAITED = {*_PASSED_ON, signal.SIGCHLD}
_OPEN_FILES = 10_240  # The most that macOS allows. Each stream takes two.


def hold_signals() -> None:
    """Keep signals for `wait_for_command`. Call this before any thread starts."""
    signal.signal(signal.SIGCHLD, lambda *_: None)  # macOS discards it if it has no handler.
    signal.pthread_sigmask(signal.SIG_BLOCK, _AWAITED)


def start_command(arguments: Sequence[str], environment: Mapping[str, str]) -> int:
    """Start the command and return its process id."""
    ignored_by_python = (signal.SIGPIPE, signal.SIGXFSZ)
    pid = os.posix_spawnp(
        arguments[0], list(arguments), environment, setsigmask=(), setsigdef=ignored_by_python
    )
    _raise_file_limit()  # Only now, so that the command keeps the limit that it was given.
    return pid


def wait_for_command(pid: int) -> int:
    """Pass signals on until the command ends, and return its status as a shell would."""
    while not (ended := os.waitpid(pid, os.WNOHANG))[0]:
        number, is_from_terminal = _wait_for_signal()
        # The terminal signals the whole group, and a second Ctrl-C often means "quit at once".
        if number in _PASSED_ON and not (is_from_terminal and number in _KEYBOARD):
            with suppress(PermissionError):
                os.kill(pid, number)
    status = os.waitstatus_to_exitcode(ended[1])
    return status if status >= 0 else 128 - status


def _wait_for_signal() -> tuple[int, bool]:
    if hasattr(signal, "sigwaitinfo"):
        received = signal.sigwaitinfo(_AWAITED)
        return received.si_signo, received.si_code > 0  # A process's `kill` gives 0 or less.
    return signal.sigwait(_AWAITED), os.isatty(0)  # macOS does not say who sent it.


def _raise_file_limit() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else hard
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
