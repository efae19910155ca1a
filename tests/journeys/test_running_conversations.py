"""What releases, rollbacks and outages do to a conversation, on the strict provider."""

import json
import os
import subprocess
import sys

import pytest

from tests.docs.pages import ROOT
from tests.strict_provider import turns
from tests.support.chats import DOCUMENT, MODELS, SIGNING, Chat, assert_read_back
from tests.support.gateway import Exchange
from tests.support.programs import eventually

CLAUDE = "anthropic"
NEWER = DOCUMENT | {"system": [{"name": "new", "text": "Offer a discount."}, *DOCUMENT["system"]]}


@pytest.fixture(autouse=True)
def empty_provider(strict):
    strict.reset()


def offers_discount(strict):
    return ["Offer a discount." in json.dumps(call.body) for call in strict.calls]


def chat_with(ledger, shop, strict, api=CLAUDE, history=(), **choice):
    chat = Chat(strict, api, lambda: ledger.get(shop.name, **choice))
    chat.history = json.loads(turns.to_json(history))
    return chat


def wait_for(ledger, shop, release, **choice):
    eventually(lambda: ledger.get(shop.name, **choice).id == release["version"])


@pytest.mark.parametrize("api", MODELS)
def test_ten_turns_in_new_processes_cross_midnight_and_a_release(shop, strict, tmp_path, api):
    first, file = shop.release(DOCUMENT), tmp_path / "history.json"
    file.write_text("[]")
    for turn in range(10):
        if turn == 3:
            shop.release(NEWER)
        env = (
            os.environ
            | strict.env
            | {
                "PREFIXLEDGER_URL": shop.stack.url,
                "PREFIXLEDGER_TOKEN": shop.token,
                "PREFIXLEDGER_CACHE": str(tmp_path / f"empty-disk-{turn}"),
            }
        )
        day = "2027-01-04" if turn < 6 else "2027-01-05"
        agent = [sys.executable, "-m", "tests.journeys.one_turn", strict.url, api, MODELS[api]]
        subprocess.run(
            [*agent, shop.name, file, day, f"Order {turn}?".lower()], env=env, cwd=ROOT, check=True
        )

    assert_read_back(strict.calls)
    assert offers_discount(strict) == [False] * 20
    told = ["Today is 2027-01-05." in json.dumps(call.body) for call in strict.calls]
    assert told == [False] * 12 + [True] * 8
    [row] = shop.rows("release", requests=20)
    assert row["release"] == first["id"]
    assert row["read_tokens"] == sum(call.read_tokens for call in strict.calls)
    # The strict provider rounds Gemini's reads down to a step, which Google does not document.
    assert api == "gemini" or shop.misses().keys() == {"release"}


@pytest.mark.parametrize("process", ["same", "new", "pinned"])
@pytest.mark.parametrize("api", MODELS)
def test_a_rollback_in_a_tool_loop_arrives_at_the_next_user_turn(
    shop, connect, strict, api, process
):
    shop.release(DOCUMENT)
    faulty = shop.release(NEWER)
    choice = {"version": faulty["version"]} if process == "pinned" else {"conversation": "c1"}
    ledger = connect()
    chat = chat_with(ledger, shop, strict, api, **choice)
    chat.ask("Hello?")
    chat.history.append(turns.user_message(api, "Where is order 1?"))
    assert chat.call()
    rollback = shop.roll_back()
    if process == "new":
        ledger = connect()
        chat = chat_with(ledger, shop, strict, api, chat.history, **choice)
    wait_for(ledger, shop, rollback, **choice)

    chat.call()
    chat.ask("Where is order 2?")
    chat.ask("Thanks")

    assert offers_discount(strict) == [True] * 3 + [False] * 3
    assert_read_back(strict.calls[:3])
    assert_read_back(strict.calls[3:])
    assert ledger.dropped_reasoning == (3 if api in SIGNING else 0)


def test_a_rollback_to_a_version_without_tools_is_accepted_on_bedrock(shop, connect, strict):
    shop.release(DOCUMENT | {"tools": []})
    shop.release(DOCUMENT)
    chat = chat_with(ledger := connect(), shop, strict, "bedrock-converse")
    chat.ask("Where is order 1?")
    wait_for(ledger, shop, shop.roll_back())

    chat.ask("Thanks")

    assert "start_return" not in json.dumps(strict.calls[-1].body)


@pytest.mark.parametrize("choice", [{"conversation": "c1"}, {}, {"version": 2}], ids=str)
def test_a_rollback_can_let_running_conversations_finish(
    shop, connect, strict, command_line, tmp_path, choice
):
    good = shop.release(DOCUMENT)
    shop.release(NEWER)
    chat = chat_with(ledger := connect(), shop, strict, **choice)
    chat.ask("Hello?")
    command_line("rollback", shop.name, "--reason", "A mild fault", "--let-finish")
    wait_for(ledger, shop, good)

    chat.ask("Where is order 1?")
    elsewhere = connect(cache=tmp_path / "empty")
    chat_with(elsewhere, shop, strict, history=chat.history, **choice).ask("Thanks")

    assert_read_back(strict.calls)
    chat_with(elsewhere, shop, strict).ask("Hello?")
    assert offers_discount(strict) == [True] * 4 + [False]


def test_a_version_that_was_rolled_back_long_ago_is_left(shop, connect, strict, gateway):
    shop.release(DOCUMENT)
    shop.release(NEWER)
    chat = chat_with(connect(), shop, strict)
    chat.ask("Hello?")
    shop.roll_back()

    def forget_withdrawals(exchange):
        answer = exchange.forward()
        headers = {k: v for k, v in answer.headers.items() if "withdrawn" not in k.lower()}
        exchange.reply(answer.status, answer.data, headers)

    gateway.fault = forget_withdrawals
    ledger = connect()
    eventually(lambda: ledger.get(shop.name).number == 1)

    def has_moved():
        chat_with(ledger, shop, strict, history=chat.history).ask("Thanks")
        return not offers_discount(strict)[-1]

    assert eventually(has_moved)


@pytest.mark.parametrize("has_seen_it", [True, False])
def test_in_an_outage_a_conversation_stays_if_this_machine_has_its_version(
    shop, connect, strict, gateway, tmp_path, has_seen_it
):
    shop.release(DOCUMENT)
    chat = chat_with(ledger := connect(), shop, strict)
    chat.ask("Hello?")
    release = shop.release(NEWER)
    cache = tmp_path / ("cache" if has_seen_it else "other")
    wait_for(ledger, shop, release)
    wait_for(connect(cache=cache), shop, release)
    gateway.fault = Exchange.drop

    restarted = connect(cache=cache)
    chat_with(restarted, shop, strict, history=chat.history).ask("Thanks")

    assert offers_discount(strict) == [False, not has_seen_it]
    assert restarted.dropped_reasoning == (0 if has_seen_it else 1)


def test_a_conversation_moves_when_the_agent_no_longer_has_its_variables(shop, connect, strict):
    shop.release(
        DOCUMENT | {"tail": "{{old}}", "variables": DOCUMENT["variables"] | {"old": "request"}}
    )
    chat = chat_with(ledger := connect(), shop, strict)
    chat.values["old"] = "A note"
    chat.ask("Hello?")
    wait_for(ledger, shop, shop.release(NEWER))
    del chat.values["old"]

    chat.ask("Thanks")

    assert (offers_discount(strict), ledger.dropped_reasoning) == ([False, True], 1)
