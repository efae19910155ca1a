"""The pools of threads that run Django. Each kind of request can use only its own pool."""

import asyncio
import re
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from django.conf import settings

from config.web.bodies import MAX_BODY_BYTES, SMALL_BODY_BYTES, ServerBusy

ResultT = TypeVar("ResultT")

WAIT_SECONDS = 30


class Pool:
    def __init__(self, name: str, threads: int, max_body_bytes: int = SMALL_BODY_BYTES) -> None:
        self.max_body_bytes = max_body_bytes
        self._executor = ThreadPoolExecutor(threads, name)

    async def run(self, work: Callable[[], ResultT], since: float) -> ResultT:
        """Raise `ServerBusy`, with the work not begun, if it has waited too long for a thread."""
        if (remaining := since + WAIT_SECONDS - time.monotonic()) <= 0:
            raise ServerBusy
        job = self._executor.submit(work)
        # Cancelling has no effect on a job that has begun.
        timer = asyncio.get_running_loop().call_later(remaining, job.cancel)
        try:
            return await asyncio.wrap_future(job)
        except asyncio.CancelledError:
            raise ServerBusy from None
        finally:
            timer.cancel()


# Each thread keeps a database connection, except those of the first two pools, which need none.
HEALTH = Pool("health", 1)
STATIC = Pool("static", 1)
FETCHES = Pool("fetches", 3)
REFUSED_FETCHES = Pool("refused-fetches", 1)
ROLLBACKS = Pool("rollbacks", 2)
SIGN_INS = Pool("sign-ins", 2)
USAGE = Pool("usage", 4, MAX_BODY_BYTES)
GENERAL = Pool("general", 6, settings.DATA_UPLOAD_MAX_MEMORY_SIZE)

# The first pattern that matches a request's method and whole path gives its pool.
ROUTES = {
    r"GET /api/v1/(versions|prefixes/[^/]+/(environments|versions))/[^/]+": FETCHES,
    r"\w+ /healthz": HEALTH,
    r"\w+ /static/.*": STATIC,
    r"\w+ /api/v1/prefixes/[^/]+/(rollback|canary/abort)": ROLLBACKS,
    r"\w+ /admin/prefixes/[^/]+/environments/[^/]+/rollback/": ROLLBACKS,
    r"DELETE /api/v1/tokens/\d+|\w+ /admin/tokens/\d+/revoke/|\w+ /readyz": ROLLBACKS,
    r"\w+ /(accounts/.*|admin/login/)": SIGN_INS,
    r"POST /(api/v1/usage(/.*)?|admin/sources/upload/)": USAGE,
}
_PATTERNS = [(re.compile(pattern), pool) for pattern, pool in ROUTES.items()]


def choose_pool(method: str, path: str) -> Pool:
    line = f"{method} {path}"
    for pattern, pool in _PATTERNS:
        if pattern.fullmatch(line):
            return pool
    return GENERAL
