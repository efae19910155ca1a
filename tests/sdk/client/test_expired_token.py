from datetime import UTC, datetime, timedelta

import pytest

from prefixledger import Refused, Unavailable
from tests.support.agents import reply
from tests.support.programs import eventually


@pytest.fixture
def expire(shop, gateway):
    """After `expire()`, the gateway gives the agent's calls a token that has really expired."""
    soon = (datetime.now(UTC) + timedelta(seconds=1.5)).isoformat()
    issued = shop.post("/tokens", user=shop.name, prefixes=[shop.name], expires_at=soon)

    def relay(exchange):
        exchange.headers.replace_header("Authorization", f"Bearer {issued['secret']}")
        exchange.relay()

    def begin():
        with shop.stack.api(issued["secret"]) as api:
            eventually(lambda: api.post("/usage", json=[]).status_code == 401)
        gateway.fault, shop.token_id = relay, issued["id"]

    return begin


def test_copies_are_served_stale_until_the_expired_token_is_revoked(
    shop, connect, gateway, expire, caplog, command_line, tmp_path
):
    shop.release("One.")
    command_line("pull", shop.name, "--output", "snapshot.json")
    ledger = connect()
    assert not ledger.get(shop.name).stale

    expire()

    eventually(lambda: ledger.get(shop.name).stale)
    polls = len(gateway.seen)
    eventually(lambda: len(gateway.seen) > polls + 2)
    [logged] = caplog.records
    assert logged.levelname == "ERROR"
    assert "no longer hears of releases or rollbacks" in logged.message
    from_snapshot = connect(cache=tmp_path / "new", snapshot=tmp_path / "snapshot.json")
    clients = [ledger, connect(), from_snapshot]
    assert {(each.get(shop.name).number, each.get(shop.name).stale) for each in clients} == {
        (1, True)
    }
    with pytest.raises(Refused, match="expired on"):
        connect(cache=tmp_path / "empty").get(shop.name)

    ledger.record(ledger.get(shop.name).build("anthropic", "Hi"), reply())
    assert ledger.flush(30)
    assert ledger.dropped == 1
    assert "Dropped 1 usage events (1 so far): The token" in caplog.text

    shop.revoke()

    for each in clients:
        with pytest.raises(Refused, match="revoked"):
            eventually(lambda each=each: not each.get(shop.name))
    gateway.fault = lambda exchange: exchange.drop()
    with pytest.raises(Unavailable, match="no saved copy"):
        connect().get(shop.name)


def test_a_pin_is_served_when_the_expiry_hides_its_replacement(shop, connect, expire):
    shop.release("One.")
    withdrawn = shop.release("Two.")["version"]
    shop.roll_back()
    assert connect().get(shop.name, version=withdrawn, hold=True).withdrawn

    expire()

    prefix = connect().get(shop.name, version=withdrawn)
    assert (prefix.id, prefix.stale, prefix.withdrawn) == (withdrawn, True, True)
