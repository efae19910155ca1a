"""Keeps the programs in this folder, which it starts with, from reaching past this machine."""

import sys


def loopback_only(event, arguments):
    if event == "socket.getaddrinfo":
        host = arguments[0]
    elif event == "socket.connect" and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    if host not in ("127.0.0.1", b"127.0.0.1"):
        raise OSError(f"These tests must not reach {host!r}.")


sys.addaudithook(loopback_only)
