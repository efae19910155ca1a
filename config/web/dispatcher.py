"""Answers cached fetches at once, and gives every other request to its pool."""

import asyncio
import logging
import threading
import time
from concurrent.futures import Future
from functools import partial
from typing import Any
from wsgiref.types import WSGIEnvironment

from config.web import pools
from config.web.bodies import BodyBudget
from config.web.protocol import Exchange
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
        self._bodies = BodyBudget()
        self._loop = asyncio.new_event_loop()
        self._open: set[Future[None]] = set()  # The event loop does not keep its tasks alive.
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    def __call__(self, exchange: Exchange) -> None:
        """This runs in one of Granian's threads, and never waits."""
        scope, fetch = exchange.scope, None
        if scope.method == "GET":
            header = scope.headers.get
            token, etags = header("authorization", ""), header("if-none-match", "")
            fetch = self.cache.begin_fetch(token, scope.path, scope.query_string, etags)
            if response := self.cache.get(fetch):
                exchange.send(response)
                exchange.close()
                return
        job = asyncio.run_coroutine_threadsafe(self._handle(exchange, fetch), self._loop)
        self._open.add(job)
        job.add_done_callback(self._open.discard)

    async def _handle(self, exchange: Exchange, fetch: Fetch | None) -> None:
        try:
            if response := await self._build_response(exchange, fetch):
                exchange.send(response)
        except Refusal as refusal:
            logger.warning("%r was refused: %s", exchange.scope.path, refusal)
            exchange.send(_build_refusal(refusal))
        except ConnectionError:
            pass  # The client has gone.
        except Exception:
            logger.exception("A request failed")
        finally:
            exchange.close()

    async def _build_response(
        self, exchange: Exchange, fetch: Fetch | None
    ) -> WholeResponse | None:
        scope = exchange.scope
        pool = pools.choose_pool(scope.method, scope.path)
        with self._bodies.open_body(pool.max_body_bytes) as body:
            stated_size = int(scope.headers.get("content-length", 0))
            if stated_size or "transfer-encoding" in scope.headers:
                await body.receive(exchange.open_reader(), stated_size)
            received = time.monotonic()

            async def run_view(pool: pools.Pool) -> tuple[Any, WSGIEnvironment]:
                environ = build_environ(scope, body)
                work = partial(self._call_django, environ, exchange)
                return await pool.run(work, received), environ

            if fetch and pool is pools.FETCHES:
                # A fleet whose tokens have expired must not delay those whose tokens are valid.
                pool = pool if self.cache.tokens.get(fetch.digest) else pools.REFUSED_FETCHES
                return await self.cache.fill(fetch, partial(run_view, pool))
            return (await run_view(pool))[0]

    def _call_django(self, environ: WSGIEnvironment, exchange: Exchange) -> WholeResponse | None:
        response = call_django(environ, exchange)
        if environ["REQUEST_METHOD"] not in ("GET", "HEAD"):
            self.listener.catch_up()  # So that the writer's next fetch already sees its write.
        return response


def _build_refusal(refusal: Refusal) -> WholeResponse:
    problem = handle_exception(refusal)
    problem["Connection"] = "close"  # Part of the body may still be on its way.
    if refusal.status == 503:
        problem["Retry-After"] = "2"
    return WholeResponse(refusal.status, list(problem.items()), problem.content)
