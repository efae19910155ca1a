import asyncio
from types import SimpleNamespace

import pytest

from config.web import bodies
from config.web.bodies import SMALL_BODY_BYTES, BodyBudget, RequestTimeout, ServerBusy
from registry.errors import TooLarge

LARGE = 2 * SMALL_BODY_BYTES


class Sender:
    """Sends chunks of these sizes, with a pause before each, on a clock of its own."""

    def __init__(self, sizes, pause=0):
        self.sizes, self.pause, self.now = list(sizes), pause, 0

    async def read(self):
        await asyncio.sleep(0)
        self.now += self.pause
        return b"x" * self.sizes.pop(0), not self.sizes


def receive(body, sender, stated_size=0):
    asyncio.run(body.receive(sender, stated_size))
    return len(body.stream.read())


@pytest.fixture
def send_slowly(monkeypatch):
    def send(sizes):
        sender = Sender(sizes, pause=5)
        monkeypatch.setattr(bodies, "time", SimpleNamespace(monotonic=lambda: sender.now))
        with BodyBudget().open_body(2**30) as body:
            return receive(body, sender)

    return send


def test_a_slow_upload_may_take_an_hour(send_slowly):
    assert send_slowly([6000] * 720) == 6000 * 720


@pytest.mark.parametrize("first", [1, 10_000_000])
def test_a_drip_is_cut_off_however_fast_it_began(send_slowly, first):
    with pytest.raises(RequestTimeout):
        send_slowly([first] + [100] * 10)


@pytest.mark.parametrize("stated_size", [0, 3000])
def test_a_body_over_its_limit_is_read_to_the_end_but_not_kept(stated_size):
    sender = Sender([1000] * 3)
    with BodyBudget().open_body(1024) as body:
        with pytest.raises(TooLarge, match="over 1 KB"):
            receive(body, sender, stated_size)
        assert body.stream.closed
    assert not sender.sizes


def test_a_full_budget_refuses_only_large_bodies_and_only_until_it_is_given_back(monkeypatch):
    monkeypatch.setattr(bodies, "BUDGET_BYTES", LARGE)
    budget = BodyBudget()
    with budget.open_body(LARGE) as first:
        receive(first, Sender([LARGE]))
        with budget.open_body(LARGE) as second, pytest.raises(ServerBusy):
            receive(second, Sender([SMALL_BODY_BYTES] * 2))
        with budget.open_body(LARGE) as small:
            assert receive(small, Sender([100])) == 100
    with budget.open_body(LARGE) as again:
        assert receive(again, Sender([SMALL_BODY_BYTES] * 2)) == LARGE
    assert budget.used == 0
