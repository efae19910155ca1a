import json
import os
import subprocess
import sys
from contextlib import suppress

import pytest

from tests.strict_provider import turns
from tests.strict_provider.examples import (
    CHAT,
    CLAUDE,
    CONVERSE,
    GEMINI,
    RESPONSES,
    make_request,
    talk,
)
from tests.strict_provider.replies import TEXT

BINDING = [(CLAUDE, "claude-opus-5-5"), (CONVERSE, "us.anthropic.claude-opus-5-5")]
REASONING = [
    *BINDING,
    (RESPONSES, "gpt-6.2-sol"),
    (RESPONSES, "o3"),
    (GEMINI, "gemini-3.8-flash"),
    (CHAT, "deepseek-reasoner"),
    (CONVERSE, "openai.gpt-oss-120b-1:0"),
]
PLAIN = [
    (CLAUDE, "claude-haiku-4-5"),
    (CHAT, "gpt-5.4"),
    (CHAT, "anthropic/claude-sonnet-4.6"),
    (CHAT, "a-model-of-our-own"),
    (RESPONSES, "gpt-4.1"),
    (CONVERSE, "us.amazon.nova-pro-v1:0"),
    (CONVERSE, "us.meta.llama4-maverick-17b-instruct-v1:0"),
    (CONVERSE, "us.openai.gpt-6-sol"),
]


def load(history):
    return json.loads(turns.to_json(history))


def resend(strict, api, model, history, **changes):
    """Send the history with one more user turn, and return the record of that call."""
    request = make_request(api, model, [*history, turns.user_message(api, "Thanks.")], **changes)
    count = len(strict.calls)
    with suppress(Exception):
        strict.send(api, request)
    return strict.calls[count]


@pytest.mark.parametrize(("api", "model"), REASONING + PLAIN)
def test_a_growing_conversation_keeps_its_reasoning_and_survives_json(strict, api, model):
    history = talk(strict, api, model, "Hello.", "Where is my order?")
    talk(strict, api, model, "And my other order?", history=load(history))

    kept = [0, 1, 2, 3, 4] if (api, model) in REASONING else [0] * 5
    assert [call.reasoning_kept for call in strict.calls] == kept
    assert {(call.status, call.reasoning_dropped) for call in strict.calls} == {(200, 0)}


@pytest.mark.parametrize(("api", "model"), BINDING)
def test_claude_refuses_thinking_after_any_edit_of_its_prefix(strict, api, model):
    history = talk(strict, api, model, "Hello.")
    edited = [turns.user_message(api, "Hi."), history[1]]

    for call in (
        resend(strict, api, model, history, system="Be kind."),
        resend(strict, api, model, history, tool="search"),
        resend(strict, api, model, edited),
    ):
        assert call.status == 400
        assert "bound to a different conversation" in call.refusal
    assert resend(strict, api, model, history, marked=False).reasoning_kept == 1


@pytest.mark.parametrize(("api", "model"), BINDING)
@pytest.mark.parametrize(
    ("left_out", "status"), [([1], 200), ([5], 200), ([1, 5], 200), ([1, 3, 5], 200), ([3], 400)]
)
def test_thinking_may_be_left_out_except_from_the_middle(strict, api, model, left_out, status):
    history = load(talk(strict, api, model, "One.", "Two.", "Three."))
    for index in left_out:
        del history[index]["content"][0]

    assert resend(strict, api, model, history).status == status


def test_the_same_turn_in_another_form_is_no_edit(strict):
    model = "claude-opus-5-5"
    history = talk(strict, CLAUDE, model, "Two.", history=[turns.user_message(CLAUDE, "One.")])
    joined = [{"text": text, "type": "text"} for text in ("One.", "Two.")]

    call = resend(strict, CLAUDE, model, [{"content": joined, "role": "user"}, history[2]])

    assert call.reasoning_kept == 1


def test_older_claude_checks_only_that_thinking_is_unaltered(strict):
    history = load(talk(strict, CLAUDE, "claude-opus-5", "Hello."))
    assert resend(strict, CLAUDE, "claude-opus-5", history, system="Be kind.").reasoning_kept == 1

    history[1]["content"][0]["thinking"] += "!"
    assert "Invalid `signature`" in resend(strict, CLAUDE, "claude-opus-5", history).refusal


def test_claude_drops_stale_thinking_when_asked_to(strict):
    history = talk(strict, CLAUDE, "claude-opus-5-5", "Hello.")
    history.append(turns.user_message(CLAUDE, "Thanks."))

    strict.client(CLAUDE).beta.messages.create(
        **make_request(CLAUDE, "claude-opus-5-5", history, system="Be kind."),
        betas=["thinking-binding-controls-2026-08-01"],
        thinking={"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}},
    )

    assert strict.calls[-1].reasoning_dropped == 1


@pytest.mark.parametrize(("model", "counts"), [("gpt-5.6-sol", (1, 1)), ("gpt-5.5", (2, 0))])
def test_newer_gpt_silently_drops_the_reasoning_after_an_edit(strict, model, counts):
    history = talk(strict, RESPONSES, model, "One.", "Two.")
    history[3] = turns.user_message(RESPONSES, "Edited.")

    call = resend(strict, RESPONSES, model, history)

    assert (call.reasoning_kept, call.reasoning_dropped) == counts


def test_an_item_with_an_id_needs_its_reasoning_item(strict):
    user, reasoning, message = load(talk(strict, RESPONSES, "gpt-6-sol", "Hello."))

    assert "required 'reasoning'" in resend(strict, RESPONSES, "gpt-6-sol", [user, message]).refusal
    assert "following item" in resend(strict, RESPONSES, "gpt-6-sol", [user, reasoning]).refusal
    del message["id"]
    assert resend(strict, RESPONSES, "gpt-6-sol", [user, message]).status == 200


def test_a_stored_response_can_be_continued(strict):
    first = strict.send(RESPONSES, {"model": "gpt-6-sol", "input": "One."})
    strict.send(RESPONSES, {"model": "gpt-6-sol", "input": "Two."}, previous_response_id=first.id)

    assert strict.calls[-1].reasoning_kept == 1


def test_gemini_needs_signatures_only_on_the_calls_of_the_current_turn(strict):
    history = load(talk(strict, GEMINI, "gemini-3.8-flash", "Where is my order?"))
    del history[1]["parts"][0]["thought_signature"]

    with pytest.raises(Exception, match="missing a thought_signature"):
        strict.send(GEMINI, make_request(GEMINI, "gemini-3.8-flash", history[:3]))
    assert resend(strict, GEMINI, "gemini-3.8-flash", history).status == 200


@pytest.mark.parametrize("text", ["Hello.", "Where is my order?"])
def test_the_sdks_rebuild_a_streamed_reply_that_can_be_sent_back(strict, text):
    history = [turns.user_message(CLAUDE, text)]
    for api, model, pick, finish in [
        (CLAUDE, "claude-opus-5-5", lambda client: client.messages, "get_final_message"),
        (RESPONSES, "gpt-6-sol", lambda client: client.responses, "get_final_response"),
    ]:
        with pick(strict.client(api)).stream(**make_request(api, model, history)) as stream:
            response = getattr(stream, finish)()
        results = turns.tool_results(api, response)
        reply = turns.reply_messages(api, response)

        assert bool(results) == ("order" in text)
        assert response.usage.output_tokens > 1
        call = resend(strict, api, model, [*history, *reply, *results])
        assert call.reasoning_kept == 1, call.refusal


def test_a_streamed_chat_tool_call_can_be_sent_back(strict):
    history = [turns.user_message(CHAT, "Where is my order?")]
    request = make_request(CHAT, "gpt-5.4", history)
    request["tools"][0]["function"] = {"name": "find", "strict": True}
    with strict.client(CHAT).chat.completions.stream(**request) as stream:
        response = stream.get_final_completion()
    history += turns.reply_messages(CHAT, response) + turns.tool_results(CHAT, response)

    assert len(history) == 3
    assert resend(strict, CHAT, "gpt-5.4", history).refusal is None


def test_chat_gemini_and_converse_stream_text_and_usage(strict):
    options = {"stream_options": {"include_usage": True}}
    chunks = list(strict.send(CHAT, make_request(CHAT, "gpt-5.4"), stream=True, **options))
    (chunk,) = strict.send(GEMINI, make_request(GEMINI, "gemini-3.8-flash"), stream=True)
    events = list(strict.send(CONVERSE, make_request(*BINDING[1]), stream=True)["stream"])

    assert chunks[0].choices[0].delta.content == chunk.text == TEXT
    assert events[-4]["contentBlockDelta"]["delta"]["text"] == TEXT
    assert chunks[-1].usage.prompt_tokens == strict.calls[0].input_tokens
    assert chunk.usage_metadata.prompt_token_count == strict.calls[1].input_tokens
    assert (
        events[-1]["metadata"]["usage"]["cacheWriteInputTokens"] == strict.calls[2].written_tokens
    )


PROGRAM = """
import sys, anthropic, botocore.session, openai
from google import genai
from tests.strict_provider import examples, turns
for api, model, client in [
    ("anthropic", "claude-opus-5-5", anthropic.Anthropic()),
    ("openai-chat", "gpt-5.4", openai.OpenAI()),
    ("gemini", "gemini-3.8-flash", genai.Client()),
    ("bedrock-converse", "qwen.qwen3", botocore.session.Session().create_client("bedrock-runtime")),
]:
    turns.send(api, client, examples.make_request(api, model))
assert not {"pytest", "prefixledger"} & set(sys.modules)
"""


def test_the_environment_points_every_sdk_at_the_server(strict, pytestconfig):
    environment = os.environ | strict.env
    subprocess.run(
        [sys.executable, "-c", PROGRAM], env=environment, cwd=pytestconfig.rootpath, check=True
    )

    assert [call.status for call in strict.calls] == [200] * 4


def test_the_server_runs_as_a_program(pytestconfig):
    command = [sys.executable, "-m", "tests.strict_provider", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=pytestconfig.rootpath) as process:
        try:
            client = turns.make_client(CHAT, process.stdout.readline().decode().strip())
            response = turns.send(CHAT, client, make_request(CHAT, "gpt-5.4"))
        finally:
            process.terminate()

    assert response.choices[0].message.content == TEXT
