from base64 import b64encode

import pytest
from anthropic.types import Message
from google.genai.types import GenerateContentResponse
from openai.types.chat import ChatCompletionChunk

from prefixledger.errors import BadInput
from prefixledger.providers.usage import count_response, extract_usage
from tests.support.reading import counts, events, one, refusal

USAGE = {"input_tokens": 20, "cache_read_input_tokens": 3000, "output_tokens": 80}
CHAT = {"prompt_tokens": 3020, "completion_tokens": 80, "cached_tokens": 3000}
CONVERSE = {"inputTokens": 20, "cacheReadInputTokens": 3000, "outputTokens": 80}
GEMINI = {"promptTokenCount": 3020, "cachedContentTokenCount": 3000, "candidatesTokenCount": 80}
COUNTS = (20, 3000, 0, 0, 80)
START = {"type": "message_start", "message": {"id": "r", "usage": USAGE | {"output_tokens": 1}}}
STREAMS = {
    "anthropic, totals repeated": [START, {"type": "message_delta", "usage": USAGE}],
    "anthropic, output alone": [
        START,
        {"type": "content_block_delta", "delta": {"type": "text_delta", "text": "Hi"}},
        {"type": "message_delta", "usage": {"input_tokens": None, "output_tokens": 80}},
    ],
    "chat": [{"id": "r", "usage": None}, {"id": "r", "usage": CHAT}],
    "groq": [{"id": "r", "x_groq": {"id": "req_1", "usage": CHAT}}],
    "responses": [
        {"type": "response.created", "response": {"id": "r", "usage": None}},
        {"type": "response.completed", "response": {"id": "r", "usage": CHAT}},
    ],
    "gemini": [
        {"responseId": "r", "usageMetadata": GEMINI | {"candidatesTokenCount": 5}},
        {"responseId": "r", "usageMetadata": GEMINI},
    ],
}


@pytest.mark.parametrize("provider", STREAMS)
def test_a_streams_running_totals_are_never_added(provider):
    event = one({"events": STREAMS[provider], "caller": "bot"})
    assert (counts(event), event.id, event.caller) == (COUNTS, "r", "bot")


def test_a_bedrock_stream_takes_its_model_from_the_wrapper():
    event = one({"events": [{"messageStop": {}}, {"metadata": {"usage": CONVERSE}}]})
    assert (counts(event), event.model) == (COUNTS, "m")


def test_a_broken_stream_and_a_list_of_calls_are_refused():
    assert refusal({"events": [{"id": "r", "usage": None}]}).startswith("usage: missing")
    assert "several calls" in refusal({"events": [{"model": "m", "usage": USAGE}] * 2})


@pytest.mark.parametrize(
    "wrapper",
    [
        {"result": {"type": "succeeded", "message": {"id": "r", "usage": USAGE}}},
        {
            "id": "batch_req_1",
            "response": {"body": {"id": "r", "service_tier": "default", "usage": CHAT}},
        },
    ],
)
def test_a_batch_result_is_known_by_its_wrapper(wrapper):
    event = one({"custom_id": "row-1"} | wrapper)
    assert (counts(event), event.id, event.tariff) == (COUNTS, "r", "batch")


LOG = {
    "model": None,
    "schemaType": "ModelInvocationLog",
    "timestamp": "2026-12-21T09:30:00Z",
    "requestId": "request-1",
    "modelId": "us.anthropic.claude-sonnet-4-6",
    "identity": {"arn": "arn:aws:sts::1:assumed-role/billing/session-9"},
    "requestMetadata": {"prefixledger_version": "support@3"},
}


def test_a_bedrock_log_gives_counts_role_and_version():
    sent = {"inputTokenCount": 20, "cacheReadInputTokenCount": 3000, "inputBodyJson": {}}
    event = one(LOG | {"input": sent, "output": {"outputTokenCount": 80}})
    assert (counts(event), event.id, event.model) == (COUNTS, "request-1", LOG["modelId"])
    assert (event.caller, event.prefix, event.version) == (
        "arn:aws:sts::1:assumed-role/billing",
        "support",
        "3",
    )


@pytest.mark.parametrize("body", [{"id": "r", "usage": USAGE}, STREAMS["anthropic, output alone"]])
def test_a_bedrock_log_with_null_cache_counts_has_them_in_its_body(body):
    sent = {"inputTokenCount": 20, "cacheReadInputTokenCount": None}
    assert counts(one(LOG | {"input": sent, "output": {"outputBodyJson": body}})) == COUNTS


PAYLOAD = {
    "id": "r",
    "call_type": "acompletion",
    "startTime": 1_797_000_000.5,
    "model": "anthropic/claude-sonnet-4-6",
    "model_group": "careful",
    "custom_llm_provider": "anthropic",
    "response": {"model": "careful", "usage": CHAT},
}


@pytest.mark.parametrize(
    "carrier",
    [
        {"metadata": {"requester_metadata": {"prefixledger_version": "v"}, "usage_object": CHAT}},
        {"metadata": {"spend_logs_metadata": {"prefixledger_version": "v"}}},
        {"request_tags": ["other", "prefixledger_version:v"]},
    ],
)
def test_a_litellm_payload_gives_the_real_model_and_the_version(carrier):
    event = one(PAYLOAD | carrier)
    assert (counts(event), event.model, event.version) == (COUNTS, "claude-sonnet-4-6", "v")
    assert event.time == PAYLOAD["startTime"]


def test_an_azure_deployment_is_an_alias_too():
    azure = {"custom_llm_provider": "azure", "model": "azure/west"}
    assert one(PAYLOAD | azure | {"response": {"model": "gpt-4o", "usage": CHAT}}).model == "gpt-4o"


def test_litellms_wrapped_response_id_gives_way_to_the_providers():
    wrapped = b64encode(b"litellm:custom_llm_provider:openai;model_id:1;response_id:resp_9")
    assert one(PAYLOAD | {"id": f"resp_{wrapped.decode()}"}).id == "resp_9"


@pytest.mark.parametrize(
    "mark",
    [
        {"cache_hit": True},
        {"status": "failure"},
        {"call_type": "aembedding"},
        {"call_type": "call_mcp_tool"},
    ],
)
def test_litellm_rows_without_a_model_call_are_passed_over(mark):
    assert events(PAYLOAD | mark) == []


def test_sdk_objects_are_reduced_to_counts_without_text():
    text = [{"type": "text", "text": "secret"}]
    message = Message(
        id="r", model="m", role="assistant", type="message", content=text, usage=USAGE
    )
    gemini = GenerateContentResponse(
        model_version="m",
        usage_metadata=GEMINI,
        candidates=[{"content": {"parts": [{"text": "secret"}]}}],
    )
    langchain = {
        "id": "lc_run--1",
        "content": "secret",
        "usage_metadata": {
            "input_tokens": 3020,
            "output_tokens": 80,
            "input_token_details": {"cache_read": 3000},
        },
        "response_metadata": {"id": "r", "model_name": "m", "logprobs": "secret"},
    }
    for response in (message, gemini, langchain):
        reduced = extract_usage(response)
        assert "secret" not in str(reduced)
        assert counts(one(reduced)) == COUNTS
    assert one(extract_usage(langchain)).id == "r"
    assert count_response(message).read == 3000


def test_a_stream_is_reduced_to_its_counts():
    chunk = {"id": "r", "model": "m", "created": 0, "object": "chat.completion.chunk"}
    events = [ChatCompletionChunk(**chunk, choices=[{"index": 0, "delta": {"content": "secret"}}])]
    with pytest.raises(BadInput, match="usage: missing"):
        extract_usage(events)
    events.append(ChatCompletionChunk(**chunk, choices=[], usage=CHAT | {"total_tokens": 3100}))
    assert "secret" not in str(extract_usage(events))
    assert counts(one(extract_usage(events))) == COUNTS
