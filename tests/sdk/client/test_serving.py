import asyncio
import threading

import pytest

from prefixledger import AsyncClient, BadInput, Client, Refused, Unavailable
from tests.support.agents import saying
from tests.support.programs import eventually


def test_a_release_and_its_rollback_reach_a_running_agent(shop, connect):
    first = shop.release("One.")
    ledger = connect()
    assert (ledger.get(shop.name).id, ledger.get(shop.name).release) == (
        first["version"],
        first["id"],
    )

    shop.release("Two.")
    eventually(lambda: ledger.get(shop.name).number == 2)
    rollback = shop.roll_back()

    eventually(lambda: ledger.get(shop.name).release == rollback["id"])
    assert ledger.get(shop.name).id == first["version"]


def test_a_warm_get_asks_nobody(shop, connect, gateway):
    shop.release("One.")
    ledger = connect(refresh=600)

    assert {ledger.get(shop.name).number for _ in range(100)} == {1}
    assert len(gateway.seen) == 1


def test_a_client_that_is_thrown_away_leaves_no_thread_behind(shop, gateway, tmp_path):
    shop.release("One.")
    before = set(threading.enumerate())

    assert Client(gateway.url, shop.token, cache=tmp_path, timeout=30).get(shop.name).number == 1

    eventually(lambda: set(threading.enumerate()) <= before)


def test_a_pinned_version_follows_a_rollback_unless_it_is_held(shop, connect):
    shop.release("One.")
    pins = [shop.release("Two.")["version"], 2]
    ledger = connect()
    assert {ledger.get(shop.name, version=pin).number for pin in pins} == {2}

    shop.roll_back()

    eventually(lambda: {ledger.get(shop.name, version=pin).number for pin in pins} == {1})
    for pin in pins:
        held = ledger.get(shop.name, version=pin, hold=True)
        assert (held.number, held.withdrawn) == (2, True)


def test_a_pin_is_never_answered_with_what_the_environment_serves(shop, connect):
    pin = shop.release("One.")["version"]
    shop.release("Two.")
    ledger = connect()

    assert ledger.get(shop.name).number == 2
    assert ledger.get(shop.name, version=pin).number == 1


def test_a_conversation_stays_through_a_release_but_not_through_a_rollback(shop, connect):
    shop.release("One.")
    ledger = connect()
    early = ledger.get(shop.name, conversation="early")
    shop.release("Two.")
    eventually(lambda: ledger.get(shop.name).number == 2)

    stayed = ledger.get(shop.name, conversation="early")
    assert (stayed.number, stayed.release) == (1, early.release)
    assert ledger.get(shop.name, conversation="late").number == 2

    rollback = shop.roll_back()
    eventually(lambda: ledger.get(shop.name).number == 1)
    assert ledger.get(shop.name, conversation="late").release == rollback["id"]


def test_the_client_and_the_registry_agree_on_a_canary_until_it_is_aborted(shop, connect):
    shop.release("One.")
    shop.release("Two.", canary=50)
    ledger, keys = connect(), [f"user-{number}" for number in range(20)]
    path = f"/prefixes/{shop.name}/environments/production"

    sides = [ledger.get(shop.name, conversation=key).number for key in keys]

    assert sides == [shop.get(path, key=key)["number"] for key in keys]
    assert set(sides) == {1, 2}
    assert ledger.get(shop.name).number == 1
    shop.roll_back()
    eventually(lambda: {ledger.get(shop.name, conversation=key).number for key in keys} == {1})


def test_a_revoked_token_ends_serving_from_memory_and_from_disk(shop, connect, gateway):
    shop.release("One.")
    ledger = connect()
    ledger.get(shop.name)

    shop.revoke()

    with pytest.raises(Refused, match=shop.name):
        eventually(lambda: not ledger.get(shop.name))
    gateway.fault = lambda exchange: exchange.drop()
    with pytest.raises(Unavailable, match="no saved copy"):
        connect().get(shop.name)


def test_what_was_never_released_is_refused_until_it_is(shop, connect):
    ledger = connect()
    staged = shop.release("One.", "staging")["version"]
    with pytest.raises(Refused, match="Nothing has been released to production"):
        ledger.get(shop.name)
    with pytest.raises(Refused, match="has not been released"):
        ledger.get(shop.name, version=staged)

    shop.release("One.")

    assert ledger.get(shop.name).id == staged


def test_a_name_that_cannot_exist_is_refused(connect):
    for name in ("shop/returns", "a?b", "", "..", "caf\u00e9", "\ud800", "a\0"):
        with pytest.raises(Refused):
            connect().get(name)


def test_keys_keep_their_order_through_the_registry_and_the_disk(shop, connect, gateway):
    keys = ["weight", "id", "10", "2"]
    schema = {"type": "object", "properties": {key: {"default": 1.0} for key in keys}}
    shop.release(saying("One.\r\n") | {"tools": [{"name": "weigh", "input_schema": schema}]})
    fetched = connect().get(shop.name)
    gateway.fault = lambda exchange: exchange.drop()

    for prefix in (fetched, connect().get(shop.name)):
        request = prefix.build("anthropic", "Hello")
        assert list(request["tools"][0]["input_schema"]["properties"]) == keys
        assert request["system"][0]["text"] == "One.\r\n"


def test_the_async_client_waits_without_holding_up_the_loop(shop, connect, gateway):
    shop.release("One.")
    may_answer = threading.Event()
    gateway.fault = lambda exchange: may_answer.wait(30) and exchange.relay()

    async def agent():
        async with connect(AsyncClient) as ledger:
            asyncio.get_running_loop().call_later(0.05, may_answer.set)
            return await asyncio.gather(*(ledger.get(shop.name) for _ in range(3)))

    assert [prefix.number for prefix in asyncio.run(agent())] == [1, 1, 1]


@pytest.mark.parametrize(
    ("url", "token", "setting"),
    [("", "t", "URL"), ("localhost:8000", "t", "URL"), ("http://127.0.0.1", "a\nb", "TOKEN")],
)
def test_a_missing_setting_is_named(monkeypatch, url, token, setting):
    monkeypatch.delenv("PREFIXLEDGER_URL", raising=False)
    with pytest.raises(BadInput, match=f"PREFIXLEDGER_{setting}"):
        Client(url, token)
