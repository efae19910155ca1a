"""The RSGI application. It answers cached fetches itself, and gives the rest to their pools."""

import asyncio
import logging
import time
from contextlib import suppress
from typing import Any
from wsgiref.types import WSGIEnvironment

from granian.rsgi import RSGIReadError, Scope

from config.web import pools
from config.web.bodies import BodyBudget
from config.web.wsgi import build_environ, call_django
from registry.api.problems import handle_exception
from registry.errors import Refusal
from registry.fetch.cache import Fetch, FetchCache, WholeResponse
from registry.fetch.listener import WriteListener

logger = logging.getLogger(__name__)


class Dispatcher:
    def __init__(self) -> None:
        self.cache = FetchCache()
        self.listener = WriteListener(self.cache)
        self.bodies = BodyBudget()

    async def __rsgi__(self, scope: Scope, protocol: Any) -> None:
        fetch = None
        if scope.method == "GET":
            header = scope.headers.get
            token, etags = header("authorization", ""), header("if-none-match", "")
            fetch = self.cache.begin_fetch(token, scope.path, scope.query_string, etags)
            if response := self.cache.get(fetch):
                protocol.write_bytes(*response)
                return
        with suppress(RSGIReadError):  # The client has gone.
            try:
                response = await self._respond(scope, protocol, fetch)
            except Refusal as refusal:
                logger.warning("%s: %s", scope.path, refusal)
                response = _build_refusal(refusal)
            if response:
                protocol.write_bytes(*response)

    async def _respond(
        self, scope: Scope, protocol: Any, fetch: Fetch | None
    ) -> WholeResponse | None:
        pool, loop = pools.choose_pool(scope.method, scope.path), asyncio.get_running_loop()
        with self.bodies.open_body(pool.max_body_bytes) as body:
            stated_size = int(scope.headers.get("content-length", 0))
            if stated_size or "transfer-encoding" in scope.headers:
                await body.receive(protocol.reader(), stated_size)
            received = time.monotonic()

            async def run_view(pool: pools.Pool) -> tuple[Any, WSGIEnvironment]:
                environ = build_environ(scope, body)
                work = lambda: self._call_django(environ, protocol, loop)  # noqa: E731
                return await pool.run(work, received), environ

            if fetch and pool is pools.FETCHES:
                # A fleet whose tokens have expired must not delay those whose tokens are valid.
                is_valid = self.cache.tokens.get(fetch.digest)
                pool = pool if is_valid else pools.REFUSED_FETCHES
                return await self.cache.fill(fetch, lambda: run_view(pool))
            return (await run_view(pool))[0]

    def _call_django(
        self, environ: WSGIEnvironment, protocol: Any, loop: asyncio.AbstractEventLoop
    ) -> WholeResponse | None:
        response = call_django(environ, protocol.writer, loop)
        if environ["REQUEST_METHOD"] not in ("GET", "HEAD"):
            self.listener.catch_up()  # So that the writer's next fetch already sees its write.
        return response


def _build_refusal(refusal: Refusal) -> WholeResponse:
    problem = handle_exception(refusal)
    problem["Connection"] = "close"  # Part of the body may still be on its way.
    if refusal.status == 503:
        problem["Retry-After"] = "2"
    return WholeResponse(refusal.status, list(problem.items()), problem.content)
