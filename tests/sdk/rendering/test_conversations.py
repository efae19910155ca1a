"""Each request of a conversation begins with the one before, as the strict provider judges it."""

import copy
import json
from itertools import pairwise

import openai
import pytest

from prefixledger.documents.document import Document
from prefixledger.errors import BadInput
from prefixledger.rendering import Renderer
from prefixledger.rendering.messages import is_tool_result
from tests.strict_provider import turns
from tests.support.chats import DOCUMENT, MODELS, SIGNING, Chat, prefix_of

CLAUDE = "anthropic"


@pytest.fixture(autouse=True)
def empty_provider(strict):
    strict.reset()


def chat_on(strict, api=CLAUDE, document=DOCUMENT, model=None):
    prefix = prefix_of(document)
    return Chat(strict, api, lambda: prefix, model)


def sent(strict):
    return json.dumps(strict.calls[-1].body)


@pytest.mark.parametrize("stored", [False, True], ids=["in memory", "as JSON"])
@pytest.mark.parametrize("api", MODELS)
def test_ten_turns_are_accepted_and_read_back_with_all_their_reasoning(strict, api, stored):
    chat = chat_on(strict, api)

    for turn in range(10):
        chat.values["day"] = f"2027-01-0{4 + turn // 5}"
        chat.ask(f"Where is order {turn}?" if turn % 3 else "Hello?")
        chat.history = json.loads(turns.to_json(chat.history)) if stored else chat.history

    chat.assert_read_back()
    assert sent(strict).count("The time is") == 10
    assert sent(strict).count("Today is 2027-01-05.") == 1
    assert "prefixledger" not in sent(strict)


@pytest.mark.parametrize("api", SIGNING)
@pytest.mark.parametrize(
    "lose",
    [
        lambda history: tuple(json.loads(turns.to_json(history))),
        lambda history: [without_note(message) for message in history],
        lambda history: [history[0], *map(without_note, history[1:])],
        lambda history: history[next(i for i in range(1, 99) if has_note(history[i])) :],
        lambda history: [history[0] | {"content": edited(history[0]["content"])}, *history[1:]],
        lambda history: [history[0] | {"prefixledger": {"start": 7}}, *history[1:]],
    ],
    ids=["tuple", "stored by 0.1", "earlier copy", "window", "edited", "damaged note"],
)
def test_a_history_that_lacks_what_was_sent_goes_on_without_its_reasoning(strict, api, lose):
    chat = chat_on(strict, api)
    for turn in range(3):
        chat.ask(f"Where is order {turn}?")
    history = lose([*chat.history, turns.user_message(api, "And order 9?")])
    if isinstance(history, tuple):
        history = tuple(map(without_note, history))

    chat.history = history
    chat.call()

    assert strict.calls[-1].reasoning_kept == strict.calls[-1].reasoning_dropped == 0
    assert chat.values["now"] in sent(strict)


def has_note(message):
    return isinstance(message, dict) and "prefixledger" in message


def without_note(message):
    return (
        {k: v for k, v in message.items() if k != "prefixledger"} if has_note(message) else message
    )


def edited(content):
    return "Edited" if isinstance(content, str) else [{"text": "Edited"}]


@pytest.mark.parametrize("api", MODELS)
def test_an_agent_that_never_saves_the_history_is_never_refused(strict, api):
    chat = chat_on(strict, api)
    chat.saves = False

    for turn in range(3):
        chat.ask(f"Where is order {turn}?")
        assert chat.values["now"] in sent(strict)

    assert {(call.status, call.reasoning_dropped) for call in strict.calls} == {(200, 0)}


@pytest.mark.parametrize("api", SIGNING)
def test_reasoning_is_dropped_once_and_what_follows_is_kept(strict, api):
    chat = chat_on(strict, api)
    chat.ask("Where is order 1?")
    chat.history = list(map(without_note, chat.history))
    strict.reset()

    for turn in range(3):
        chat.ask(f"Where is order {turn}?")

    chat.assert_read_back()


def test_an_older_model_keeps_the_reasoning_of_its_running_tool_loop(strict):
    thinking = {"max_tokens": 2048, "thinking": {"type": "enabled", "budget_tokens": 1024}}
    chat = chat_on(strict, document=DOCUMENT | {"params": thinking}, model="claude-sonnet-4-5")
    chat.saves = False

    chat.ask("Where is order 1?")

    assert [call.reasoning_kept for call in strict.calls] == [0, 1]


@pytest.mark.parametrize("api", MODELS)
def test_a_retry_adds_nothing_even_with_a_later_clock(strict, api):
    chat = chat_on(strict, api)
    chat.ask("Hello?")
    chat.history.append(turns.user_message(api, "And order 2?"))
    first, saved = chat.build(), turns.to_json(chat.history)

    assert (chat.build(), turns.to_json(chat.history)) == (first, saved)


def test_a_question_that_is_edited_before_its_answer_gets_a_new_tail(strict):
    chat = chat_on(strict)
    chat.ask("Hello?")
    chat.history.append({"role": "user", "content": "One"})
    chat.build()
    chat.history[-1] = chat.history[-1] | {"content": "Two"}

    chat.call()

    assert (chat.values["now"] in sent(strict), sent(strict).count("The time is")) == (True, 2)
    assert strict.calls[-1].reasoning_kept == 1


def test_a_list_of_one_question_can_be_used_again_with_other_values():
    prefix, question = prefix_of(DOCUMENT), [{"role": "user", "content": "Hello"}]
    values = {"day": "Monday", "now": "noon", "shop": "Tea Corner"}
    prefix.build(CLAUDE, question, values)

    again = prefix.build(CLAUDE, question, values | {"shop": "Leaf", "now": "one"})

    assert again == prefix.build(CLAUDE, "Hello", values | {"shop": "Leaf", "now": "one"})


def test_a_message_that_users_share_is_never_changed(strict):
    greeting = {"role": "user", "content": [{"type": "text", "text": "Hello"}]}
    kept = copy.deepcopy(greeting)
    for shop in ("Tea Corner", "Leaf"):
        chat = chat_on(strict)
        chat.values["shop"], chat.history = shop, [greeting]
        chat.call()

    assert greeting == kept
    assert "Tea Corner" not in sent(strict)


def test_a_tail_whose_text_is_the_same_is_not_sent_again(strict):
    chat = chat_on(strict, document=DOCUMENT | {"tail": "Your shift is {{day}}."})

    for day in ("Monday", "Monday", "Tuesday", "Monday"):
        chat.values["day"] = day
        chat.ask("Hello?")

    assert [sent(strict).count(f"shift is {day}") for day in ("Monday", "Tuesday")] == [2, 1]
    chat.assert_read_back()


def test_a_value_that_changes_in_a_tool_loop_is_told_at_the_next_user_turn(strict):
    chat = chat_on(strict)
    chat.history.append(turns.user_message(CLAUDE, "Where is order 1?"))
    chat.call()
    chat.values["shop"] = "Leaf"
    chat.call()
    assert "Leaf" not in sent(strict)

    chat.ask("Thanks")

    assert strict.calls[-1].body["messages"][-1]["content"][0]["text"] == (
        "Your instructions have changed (shop).\n"
        "This no longer applies:\nYou are answering for Tea Corner.\n"
        "This applies from now on:\nYou are answering for Leaf."
    )
    chat.assert_read_back()


def test_jinja_text_stays_as_it_was_sent_and_what_it_loses_is_told(strict):
    text = "Be kind.\n{% if user.plan == 'pro' %}Offer free returns.{% endif %}"
    document = DOCUMENT | {"syntax": "jinja", "system": [*DOCUMENT["system"], {"text": text}]}
    chat = chat_on(
        strict, document=document | {"variables": DOCUMENT["variables"] | {"user": "user"}}
    )

    for plan in ("pro", "free", "free"):
        chat.values["user"] = type("User", (), {"plan": plan})
        chat.ask("Hello?")
        chat.history = json.loads(turns.to_json(chat.history))

    assert sent(strict).count("This no longer applies:\\nOffer free returns.") == 1
    chat.assert_read_back()


@pytest.mark.parametrize("api", MODELS)
def test_a_slots_tools_stay_as_they_were_first_sent_until_a_restart(strict, api):
    document = DOCUMENT | {"tools": [*DOCUMENT["tools"], {"slot": "more"}]}
    variables = DOCUMENT["variables"] | {"more": "deployment"}
    chat = chat_on(strict, api, document | {"variables": variables})
    brew, weigh, pour = ({"name": name} for name in ("brew", "weigh", "pour"))

    for tools in ([brew, weigh], [weigh, brew]):
        chat.values["more"] = tools
        chat.ask("Hello?")
    assert "have changed" not in sent(strict)
    chat.values["more"] = [brew, pour]
    chat.ask("Hello?")

    chat.assert_read_back()
    assert "The tool `pour` can be called only in a new conversation." in sent(strict)
    chat.ask("Hello?", restart=True)
    assert ("pour" in sent(strict), "weigh" in sent(strict)) == (True, False)


@pytest.mark.parametrize("api", MODELS)
def test_a_document_that_sets_the_task_needs_no_user_message(strict, api):
    chat = chat_on(strict, api, DOCUMENT | {"tail": "At {{now}}, look up order 12."})

    chat.call()
    chat.call()
    chat.ask("Thanks")

    assert strict.calls[1].body != strict.calls[0].body
    chat.assert_read_back()


def test_nothing_is_added_after_a_paused_turn_or_behind_a_system_message():
    renderer, values = Renderer(Document.parse(DOCUMENT), CLAUDE), {"day": 1, "shop": 2, "now": 3}
    history = [{"role": "user", "content": "Hello"}, {"role": "system", "content": "Be brief."}]
    first = renderer.build(values, history)["messages"]
    search = {"type": "server_tool_use", "id": "s1", "name": "web_search", "input": {}}
    history.append({"role": "assistant", "content": [search]})

    second = renderer.build(values | {"now": 4}, history)["messages"]

    assert [message["role"] for message in first] == ["user", "user", "system"]
    assert [message["role"] for message in second] == ["user", "user", "system", "assistant"]


def test_a_hand_over_to_another_prefix_in_a_tool_loop_is_accepted(strict):
    chat = chat_on(strict)
    chat.history.append(turns.user_message(CLAUDE, "Where is order 1?"))
    chat.call()
    other = prefix_of(DOCUMENT | {"system": [{"text": "You handle refunds."}]}, "refunds")
    chat.get = lambda: other

    chat.call()
    chat.ask("Thanks")

    assert "You handle refunds." in sent(strict)
    assert [call.reasoning_kept for call in strict.calls] == [0, 0, 1]


def test_a_build_that_fails_leaves_the_history_as_it_was():
    history = [{"role": "user", "content": "Hello"}]

    with pytest.raises(BadInput, match=r"variables\.day"):
        prefix_of(DOCUMENT).build(CLAUDE, history, {"shop": "Leaf", "now": "noon"})

    assert history == [{"role": "user", "content": "Hello"}]


def test_a_gemini_turn_keeps_its_picture(strict):
    from google.genai import types

    picture = types.Part.from_bytes(data=b"\xff\xfe\x00", mime_type="image/png")
    chat = chat_on(strict, "gemini")
    chat.history = [types.UserContent([picture, "What is this?"])]

    chat.call()
    chat.history.append("And now?")
    chat.call()

    pictures = [call.body["contents"][0]["parts"][0]["inlineData"]["data"] for call in strict.calls]
    assert all(a == b == "__4A" for a, b in pairwise(pictures))


def rewrite_last_tool_result(api, history):
    history = json.loads(turns.to_json(history))
    result = next(m for m in reversed(history) if is_tool_result(m))
    if api == "openai-responses":
        result["output"] = "Trimmed"
    elif api == CLAUDE:
        result["content"][0]["content"] = "Trimmed"
    else:
        result["content"][0]["toolResult"]["content"] = [{"json": {"trimmed": True}}]
    return history


@pytest.mark.parametrize("api", SIGNING)
def test_trimming_the_last_turns_tool_result_is_noticed(strict, api):
    chat = chat_on(strict, api)
    chat.ask("Where is order 1?")
    chat.history = rewrite_last_tool_result(api, chat.history)

    chat.ask("Thanks")

    assert strict.calls[-1].reasoning_kept == strict.calls[-1].reasoning_dropped == 0


@pytest.mark.parametrize("removed", ["picture", "arguments"])
def test_an_edit_to_something_other_than_text_is_noticed(strict, removed):
    picture = {"type": "image", "source": {"type": "url", "url": "https://example.com/a.png"}}
    chat = chat_on(strict)
    chat.ask("Where is order 1?")
    chat.history.append({"role": "user", "content": [picture, {"type": "text", "text": "This?"}]})
    chat.call()
    chat.ask("Hello?")
    chat.history = json.loads(turns.to_json(chat.history))
    if removed == "picture":
        del chat.history[4]["content"][0]
    else:
        chat.history[1]["content"][-1]["input"] = {"trimmed": True}

    chat.ask("Thanks")

    assert strict.calls[-1].reasoning_kept == 0


def test_taking_back_an_unanswered_tool_call_keeps_the_earlier_reasoning(strict):
    chat = chat_on(strict)
    chat.ask("Hello?")
    chat.ask("Where is order 1?")
    del chat.history[3:]

    chat.history.append(turns.user_message(CLAUDE, "Never mind"))
    chat.call()

    assert strict.calls[-1].reasoning_kept == 1


@pytest.mark.parametrize("change", ["nothing", "edit", "lost notes", "lost last note"])
def test_a_conversation_comes_back_from_an_older_model(strict, change):
    chat = chat_on(strict)
    chat.ask("Hello?")
    chat.saves = change != "lost last note"
    chat.ask("Good morning")
    chat.saves, chat.model = True, "claude-sonnet-4-6"
    if change == "edit":
        chat.history = [chat.history[0] | {"content": "Hi"}, *chat.history[1:]]
    elif change == "lost notes":
        chat.history = list(map(without_note, chat.history))
    chat.ask("Where is order 1?")
    chat.model = MODELS[CLAUDE]

    chat.ask("Thanks")

    assert strict.calls[-1].reasoning_kept == (2 if change == "nothing" else 0)


def test_a_list_that_ends_in_a_prefill_can_be_used_again_with_other_values():
    prefix, values = prefix_of(DOCUMENT), {"day": "Monday", "now": "09:30", "shop": "Tea Corner"}
    messages = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "{"}]
    prefix.build(CLAUDE, messages, values, model="claude-haiku-4-5")

    other = values | {"shop": "Leaf", "now": "one"}
    again = json.dumps(prefix.build(CLAUDE, messages, other, model="claude-haiku-4-5"))

    assert [text in again for text in ("Leaf", "Tea Corner", "09:30")] == [True, False, False]


@pytest.mark.parametrize("api", MODELS)
def test_a_history_whose_keys_a_database_reorders_keeps_its_reasoning(strict, api):
    chat = chat_on(strict, api)

    for turn in range(3):
        chat.ask(f"Where is order {turn}?")
        chat.history = json.loads(
            json.dumps(json.loads(turns.to_json(chat.history)), sort_keys=True)
        )

    chat.assert_read_back()


def test_what_a_streaming_helper_adds_to_an_item_is_not_sent_when_reasoning_is_dropped(strict):
    schema = {"type": "object", "properties": {}, "additionalProperties": False}
    tools = [{"name": "lookup_order", "strict": True, "input_schema": schema}]
    chat = chat_on(strict, api := "openai-responses", DOCUMENT | {"tools": tools})
    chat.history.append(turns.user_message(api, "Where is order 1?"))
    gpt = openai.OpenAI(base_url=strict.env["OPENAI_BASE_URL"], api_key="key")
    with gpt, gpt.responses.stream(**chat.build()) as stream:
        response = stream.get_final_response()
    chat.history += [*response.output, *turns.tool_results(api, response)]

    chat.call(restart=True)

    assert "parsed" not in sent(strict)
