import asyncio
import threading
import time

import pytest
from django.urls import resolve, reverse

from config.web import pools
from config.web.bodies import ServerBusy


@pytest.mark.parametrize(
    ("method", "path", "pool"),
    [
        ("GET", "/api/v1/versions/abc", pools.FETCHES),
        ("GET", "/api/v1/prefixes/a/versions/1", pools.FETCHES),
        ("GET", "/api/v1/prefixes/a/environments/production", pools.FETCHES),
        ("PUT", "/api/v1/prefixes/a/environments/production", pools.GENERAL),
        ("GET", "/api/v1/prefixes/a/environments/production/blame", pools.GENERAL),
        ("POST", "/api/v1/prefixes/a/rollback", pools.ROLLBACKS),
        ("POST", "/api/v1/prefixes/a/canary/abort", pools.ROLLBACKS),
        ("DELETE", "/api/v1/tokens/1", pools.ROLLBACKS),
        ("GET", reverse("admin:rollback", args=["a", "production"]), pools.ROLLBACKS),
        ("POST", reverse("admin:canary", args=["a", "production"]), pools.GENERAL),
        ("POST", reverse("admin:token_revoke", args=[1]), pools.ROLLBACKS),
        ("POST", reverse("account_login"), pools.SIGN_INS),
        ("POST", reverse("admin:upload"), pools.USAGE),
        ("POST", "/api/v1/usage", pools.USAGE),
        ("POST", "/api/v1/usage/litellm", pools.USAGE),
    ],
)
def test_each_route_that_has_a_pool_exists_and_gets_it(method, path, pool):
    assert resolve(path).func.__name__ != "answer_not_found"
    assert pools.choose_pool(method, path) is pool


def test_work_that_waited_too_long_is_never_begun_but_work_that_began_is_finished(monkeypatch):
    pool, started, finish, begun = pools.Pool("test", 1), threading.Event(), threading.Event(), []

    async def overload():
        since = time.monotonic()
        first = asyncio.create_task(pool.run(lambda: started.set() or finish.wait(), since))
        await asyncio.to_thread(started.wait)
        with pytest.raises(ServerBusy):
            await pool.run(lambda: begun.append("second"), since)
        finish.set()
        return await first

    monkeypatch.setattr(pools, "WAIT_SECONDS", 0.5)
    assert asyncio.run(overload())
    assert not begun
