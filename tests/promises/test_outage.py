"""An outage of the registry does not stop an agent, and never gives it wrong bytes."""

import time

import pytest

from prefixledger import BadInput, Client, Unavailable
from prefixledger.canary import is_in_canary
from tests.support.agents import reply
from tests.support.gateway import Exchange
from tests.support.programs import eventually

PROBLEM = {"Content-Type": "application/problem+json"}


def tampered(exchange):
    del exchange.headers["If-None-Match"]
    exchange.relay(lambda body: body.replace(b"Be kind.", b"Be rude."))


FAULTS = {
    "down": Exchange.drop,
    "hanging": Exchange.hang,
    "dripping": Exchange.drip,
    "failing": lambda exchange: exchange.reply(500, b'{"detail": "It failed."}', PROBLEM),
    "throttled": lambda exchange: exchange.reply(429, b'{"detail": "Slow down."}', PROBLEM),
    "a proxy's 404": lambda exchange: exchange.reply(404, b"<h1>No backend</h1>"),
    "a sign-in page": lambda exchange: exchange.reply(200, b"<h1>Sign in</h1>"),
    "other JSON": lambda exchange: exchange.reply(200, b'{"id": 1}'),
    "deep JSON": lambda exchange: exchange.reply(200, b'{"document":{"a":' + b"[" * 100_000),
    "a redirect": lambda exchange: exchange.reply(307, headers={"Location": "/elsewhere"}),
    "tampered": tampered,
}


def text(prefix):
    return prefix.build("anthropic", "Hello")["system"][0]["text"]


def test_the_last_good_copy_is_served_and_says_its_age(shop, connect, gateway, tmp_path):
    shop.release("Be kind.")
    assert not connect(refresh=600).get(shop.name).stale

    for name, fault in FAULTS.items():
        gateway.fault = fault
        prefix = connect(refresh=600, timeout=0.2).get(shop.name)

        assert (text(prefix), prefix.stale) == ("Be kind.", True), name
        assert 0 < prefix.age < 600
        with pytest.raises(Unavailable, match=f"no saved copy of {shop.name} in production"):
            connect(cache=tmp_path / "empty", timeout=0.2).get(shop.name)
    assert not any("elsewhere" in exchange.path for exchange in gateway.seen)


def test_a_restarted_agent_does_not_wait_out_a_registry_that_hangs(shop, connect, gateway):
    shop.release("Be kind.")
    connect(refresh=600).get(shop.name)
    gateway.fault = Exchange.hang

    assert connect(timeout=3600).get(shop.name).stale


def test_a_running_agent_carries_on_and_then_catches_up(shop, connect, gateway):
    shop.release("Be kind.")
    ledger = connect()
    ledger.get(shop.name)

    gateway.fault = Exchange.drop
    prefix = eventually(lambda: (found := ledger.get(shop.name)).stale and found)
    ledger.record(prefix.build("anthropic", "Hello"), reply())
    assert not ledger.flush(timeout=0.1)
    shop.release("Be brief.")
    assert text(ledger.get(shop.name)) == "Be kind."
    gateway.fault = None

    eventually(lambda: text(ledger.get(shop.name)) == "Be brief.")
    assert not ledger.get(shop.name).stale
    assert [row["version"] for row in shop.rows("version", requests=1)] == [prefix.id]
    assert ledger.dropped == 0


@pytest.mark.parametrize("missing", ["canary", "replacement"])
def test_a_version_that_has_a_fallback_is_waited_for_only_once(shop, connect, gateway, missing):
    first = shop.release("One.")["version"]
    second = shop.release("Two.", canary=99)["version"]
    if missing == "canary":
        key = next(key for key in "abc" if is_in_canary(second, key, 99))
        choice, fallback, wanted = {"key": key}, first, second
    else:
        shop.roll_back()
        choice, fallback, wanted = {"version": second}, second, first
    gateway.fault = lambda exchange: wanted in exchange.path or exchange.relay()
    ledger = connect(refresh=600)

    assert {ledger.get(shop.name, **choice).id for _ in range(20)} == {fallback}
    assert sum(wanted in exchange.path for exchange in gateway.seen) <= 1


def test_a_process_that_was_frozen_knows_that_its_copy_is_old(shop, connect, time_machine):
    shop.release("Be kind.")
    ledger = connect(refresh=600)
    assert not ledger.get(shop.name).stale

    time_machine.move_to(time.time() + 3600)

    assert ledger.get(shop.name).stale


def test_a_genuine_answer_to_another_question_is_discarded(shop, connect, gateway):
    first, second = shop.release("One.")["version"], shop.release("Two.")["version"]

    def swap(exchange):
        exchange.path = exchange.path.replace(first, second)
        exchange.relay()

    gateway.fault = swap

    with pytest.raises(Unavailable, match="another version"):
        connect().get(shop.name, version=first)


def test_a_damaged_cache_is_never_served(shop, connect, gateway, tmp_path):
    shop.release("Be kind.")
    connect(refresh=600).get(shop.name)
    [file] = (tmp_path / "cache").iterdir()
    assert file.stat().st_mode & 0o077 == 0
    saved = file.read_bytes()
    gateway.fault = Exchange.drop

    for damaged in (saved[:-9], saved.replace(b"kind", b"rude")):
        file.write_bytes(damaged)
        with pytest.raises(Unavailable):
            connect().get(shop.name)


def test_a_cache_folder_that_cannot_be_written_stops_nothing(shop, connect, tmp_path):
    shop.release("Be kind.")
    (tmp_path / "file").touch()

    assert text(connect(cache=tmp_path / "file" / "cache").get(shop.name)) == "Be kind."


def test_a_snapshot_starts_an_agent_until_the_registry_knows_better(
    shop, connect, gateway, command_line, tmp_path, monkeypatch
):
    version = shop.release("Be kind.")["version"]
    command_line("pull", shop.name, token=shop.token)
    snapshot = tmp_path / "prefixledger-snapshot.json"
    shop.release("Be brief.")
    monkeypatch.delenv("PREFIXLEDGER_URL", raising=False)
    gateway.fault = Exchange.drop

    for ledger in (Client(snapshot=snapshot, cache=tmp_path), connect(snapshot=snapshot)):
        assert text(ledger.get(shop.name)) == "Be kind."
        assert text(ledger.get(shop.name, version=version)) == "Be kind."
        with pytest.raises(Unavailable):
            ledger.get(shop.name, environment="staging", version=version)

    gateway.fault = None
    eventually(lambda: text(ledger.get(shop.name)) == "Be brief.")
    gateway.fault = Exchange.drop
    eventually(lambda: text(connect(snapshot=snapshot).get(shop.name)) == "Be brief.")


def test_an_edited_snapshot_is_refused_at_once(shop, connect, command_line, tmp_path):
    shop.release("Be kind.")
    command_line("pull", shop.name, "-o", "snapshot.json")
    snapshot = tmp_path / "snapshot.json"
    snapshot.write_text(snapshot.read_text().replace("kind", "rude"))

    with pytest.raises(BadInput, match="does not match its digest"):
        connect(snapshot=snapshot)
