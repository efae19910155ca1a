"""Asserting how much memory a block of code takes."""

import tracemalloc
from contextlib import contextmanager


@contextmanager
def allocating_under(megabytes):
    tracemalloc.start()
    try:
        yield
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < megabytes * 2**20, f"The peak was {peak / 2**20:.1f} MB."


def repeat_items(item, times):
    return ",".join([item] * times)
