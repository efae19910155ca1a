import json
import subprocess
import sys
import textwrap
import threading

import pytest

from prefixledger.client import recorder
from tests.support.agents import SUPPORT, VARIABLES, reply
from tests.support.gateway import Exchange
from tests.support.programs import eventually


@pytest.fixture
def ledger(shop, connect):
    shop.release(SUPPORT)
    return connect(caller="checkout")


def test_only_counts_labels_and_digests_leave_the_process(shop, ledger, gateway):
    prefix = ledger.get(shop.name, conversation="c1")
    request = prefix.build("anthropic", "a private question", VARIABLES, task="t1")

    ledger.record(request, reply(), success=True)

    assert ledger.flush()
    [event] = gateway.events()
    assert not any(word in json.dumps(event) for word in ("private", *VARIABLES.values()))
    labels = {"conversation": "c1", "task": "t1", "success": True, "caller": "checkout"}
    assert event.items() >= (labels | {"version": prefix.id, "release": prefix.release}).items()
    [row] = shop.rows("release,environment,caller", requests=1)
    assert (row["release"], row["environment"], row["hit_rate"]) == (
        prefix.release,
        "production",
        0.9,
    )


def test_the_variant_follows_the_prefix_and_not_the_tail(shop, ledger, gateway):
    for values in ({}, {"now": "later"}, {"shop": "Leaf and Pot"}):
        ledger.record(ledger.get(shop.name).build("anthropic", "Hi", VARIABLES | values), reply())

    assert ledger.flush()
    first, later, other_shop = (event["variant"] for event in gateway.events())
    assert first == later != other_shop


def test_a_batch_whose_receipt_was_lost_is_counted_once(shop, ledger, gateway):
    request = ledger.get(shop.name).build("bedrock-converse", "Hi", VARIABLES)

    def lose_one_receipt(exchange):
        if exchange.command == "POST":
            gateway.fault = None
            exchange.forward()
        exchange.drop()

    gateway.fault = lose_one_receipt
    ledger.record(request, {"usage": {"inputTokens": 7, "outputTokens": 1}})
    assert ledger.flush(60)
    ledger.record(request, {"usage": {"inputTokens": 100, "outputTokens": 1}})
    assert ledger.flush(60)

    assert len(gateway.events()) == 3
    [row] = shop.rows("model", requests=2)
    assert (row["model"], row["input_tokens"]) == ("claude-sonnet-4-6", 107)


def test_what_cannot_be_reported_is_counted_and_never_raised(shop, ledger):
    request = ledger.get(shop.name).build("anthropic", "Hi", VARIABLES)

    for response in (None, "text", {"usage": {"input_tokens": -1}}, object()):
        ledger.record(request, response)
    ledger.record(None, reply())
    ledger.record(request, reply(), task="\ud800")
    ledger.record(request, reply(), task="x" * 1000)
    ledger.record(request, reply())

    assert ledger.flush()
    assert ledger.dropped == 7
    assert shop.rows("prefix", requests=1)[0]["requests"] == 1


def test_an_outage_fills_a_bounded_queue_that_goes_out_in_batches(
    shop, ledger, gateway, monkeypatch
):
    monkeypatch.setattr(recorder, "MAX_WAITING", 25)
    monkeypatch.setattr(recorder, "BATCH_SIZE", 10)
    request = ledger.get(shop.name).build("anthropic", "Hi", VARIABLES)
    gateway.fault = Exchange.drop

    for _ in range(30):
        ledger.record(request, reply())
    gateway.fault = None

    assert ledger.flush(60)
    assert ledger.dropped == 5
    assert max(len(exchange.body.splitlines()) for exchange in gateway.seen) == 10
    assert shop.rows("prefix", requests=25)[0]["requests"] == 25


def test_a_refused_batch_is_dropped_and_not_retried(shop, ledger):
    request = ledger.get(shop.name).build("anthropic", "Hi", VARIABLES)
    shop.revoke()
    eventually(lambda: shop.stack.api(shop.token).post("/usage", json=[]).status_code == 401)

    ledger.record(request, reply())

    assert ledger.flush()
    assert ledger.dropped == 1


def run_agent(code, shop, gateway, tmp_path):
    opening = f"""
        import prefixledger
        options = dict(cache={str(tmp_path)!r}, refresh=0.05, timeout=30)
        ledger = prefixledger.Client({gateway.url!r}, {shop.token!r}, **options)
        def get():
            return ledger.get({shop.name!r})
        def call(tokens):
            ledger.record(get().build("anthropic", "Hi"), {{"usage": {{"input_tokens": tokens}}}})
    """
    program = textwrap.dedent(opening) + textwrap.dedent(code)
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen([sys.executable, "-c", program], text=True, **pipes)


def test_a_forked_child_refreshes_and_each_process_flushes_its_own_at_exit(shop, gateway, tmp_path):
    shop.release("One.")
    code = """
        import multiprocessing, time
        def child():
            print(get().number, flush=True)
            while get().number == 1:
                time.sleep(0.02)
            call(20)
        call(1)
        worker = multiprocessing.get_context("fork").Process(target=child)
        worker.start()
        worker.join(60)
        call(300)
    """

    with run_agent(code, shop, gateway, tmp_path) as agent:
        assert agent.stdout.readline() == "1\n"
        shop.release("Two.")
        assert agent.wait(60) == 0

    assert sorted(event["usage"]["input_tokens"] for event in gateway.events()) == [1, 20, 300]


def test_a_thread_that_outlives_the_main_one_loses_nothing_at_exit(shop, gateway, tmp_path):
    shop.release("One.")
    second_is_recorded = threading.Event()
    gateway.fault = lambda each: (not each.body or second_is_recorded.wait(60)) and each.relay()
    code = """
        import threading
        prefixledger.client.recorder.EXIT_SECONDS = 30
        def work():
            threading.main_thread().join()
            input()
            call(20)
            print("recorded", flush=True)
        call(1)
        threading.Thread(target=work).start()
    """

    with run_agent(code, shop, gateway, tmp_path) as agent:
        eventually(gateway.events)
        print(file=agent.stdin, flush=True)
        agent.stdout.readline()
        second_is_recorded.set()
        assert agent.wait(60) == 0

    assert [event["usage"]["input_tokens"] for event in gateway.events()] == [1, 20]


def test_a_hanging_registry_cannot_keep_an_agent_from_exiting(shop, gateway, tmp_path):
    shop.release("One.")
    gateway.fault = lambda exchange: exchange.hang() if exchange.body else exchange.relay()
    code = "prefixledger.client.recorder.EXIT_SECONDS = 0.1; call(1)"

    with run_agent(code, shop, gateway, tmp_path) as agent:
        assert "Exiting with 1 usage events" in agent.communicate(timeout=60)[1]
