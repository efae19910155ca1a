"""Helpers for tests that run real programs."""

import shutil
import time

import pytest


def required(name, how_to_get_it):
    return shutil.which(name) or pytest.skip(f"{name} is not on the PATH: {how_to_get_it}")


def eventually(condition, seconds=90):
    """Wait until `condition()` gives something true, and return that."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"Still false after {seconds} s: {condition}"
        time.sleep(0.05)
    return value
