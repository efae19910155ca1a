import copy
import json
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from prefixledger import BadInput
from prefixledger.canary import is_in_canary
from prefixledger.client.events import encode_event, read_labels
from prefixledger.client.origin import find_origin
from prefixledger.documents.tokens import count_tokens
from prefixledger.rendering.apis import APIS
from tests.support.agents import SUPPORT, VARIABLES, reply
from tests.support.chats import prefix_of


@pytest.mark.parametrize("api", APIS)
def test_changing_a_request_leaves_the_next_one_as_released(api):
    def ruin(value):
        for item in list(value.values() if isinstance(value, dict) else value):
            if isinstance(item, dict | list):
                ruin(item)
        value.clear()

    prefix = prefix_of(SUPPORT)
    request = prefix.build(api, "Hello", VARIABLES)
    before = json.dumps(request)

    ruin(request)

    assert json.dumps(prefix.build(api, "Hello", VARIABLES)) == before


def test_a_missing_value_or_model_is_named():
    with pytest.raises(BadInput, match=r"variables\.shop"):
        prefix_of(SUPPORT).build("anthropic", "Hello", {"now": "noon"})
    with pytest.raises(BadInput, match="model"):
        prefix_of({}).build("anthropic", "Hello")


def test_bedrock_accepts_a_conversation_with_a_tool_call():
    from botocore.loaders import Loader
    from botocore.model import ServiceModel
    from botocore.validate import validate_parameters

    use = {"toolUseId": "t1", "name": "lookup_order", "input": {"number": "12"}}
    result = {"toolUseId": "t1", "content": [{"text": "It has left."}]}
    history = [
        {"role": "user", "content": [{"text": "Where is order 12?"}]},
        {"role": "assistant", "content": [{"toolUse": use}]},
        {"role": "user", "content": [{"toolResult": result}]},
    ]
    messages, kept = list(history), copy.deepcopy(history)

    request = prefix_of(SUPPORT).build("bedrock-converse", history, VARIABLES)

    service = ServiceModel(Loader().load_service_model("bedrock-runtime", "service-2"))
    validate_parameters(request, service.operation_model("Converse").input_shape)
    question, _, answer = ([next(iter(p)) for p in m["content"]] for m in request["messages"])
    assert (question, answer) == (["text", "cachePoint", "text"], ["toolResult", "cachePoint"])
    assert messages == kept


def test_gemini_sends_a_conversation_with_a_tool_call():
    import httpx2
    from google import genai
    from google.genai import types

    sent = []

    def answer(request):
        sent.append(json.loads(request.content))
        return httpx2.Response(200, json={"usageMetadata": {"promptTokenCount": 9}})

    http = httpx2.Client(transport=httpx2.MockTransport(answer))
    gemini = genai.Client(api_key="unused", vertexai=False, http_options={"httpx_client": http})
    call = types.Part.from_function_call(name="lookup_order", args={"number": "12"})
    result = types.Part.from_function_response(name="lookup_order", response={"left": True})
    history = [types.UserContent("Where?"), types.ModelContent([call]), types.UserContent([result])]
    request = prefix_of(SUPPORT).build("gemini", history, VARIABLES, model="gemini-2.5-flash")

    response = gemini.models.generate_content(**request)

    [body] = sent
    assert body["contents"][1]["parts"] == [{"text": f"The time is {VARIABLES['now']}."}]
    assert len(body["tools"][0]["functionDeclarations"]) == len(SUPPORT["tools"])
    assert body["systemInstruction"]["parts"][0]["text"] == SUPPORT["system"][0]["text"]
    event = json.loads(encode_event(response, read_labels(request)))
    assert (event["model"], event["usage_metadata"]["prompt_token_count"]) == (request["model"], 9)


@pytest.mark.parametrize(
    "now",
    ["2027-01-04T09:30:00.123Z", "Monday, the fourth of January", "\u4e00\u6708\u56db\u65e5" * 9],
)
def test_the_tail_is_never_counted_short(now):
    origin = find_origin(prefix_of(SUPPORT).build("anthropic", "Hello", VARIABLES | {"now": now}))

    assert (
        count_tokens(f"The time is {now}.")
        <= origin.labels["tail_tokens"]
        <= 3 * count_tokens(f"The time is {now}.")
    )


@pytest.mark.parametrize(
    ("asked", "answered", "billed"),
    [
        ("gpt-5", "gpt-5-2025-08-07", "gpt-5-2025-08-07"),
        ("eu.anthropic.claude-sonnet-4-6", "claude-sonnet-4-6", "eu.anthropic.claude-sonnet-4-6"),
        ("eu.acme.m1", None, "eu.acme.m1"),
    ],
)
def test_the_event_names_the_model_that_is_billed(asked, answered, billed):
    line = encode_event(reply() | {"model": answered}, read_labels({"model": asked}))

    assert json.loads(line)["model"] == billed


def test_a_response_may_repeat_the_requests_own_model():
    request = prefix_of(SUPPORT).build("anthropic", "Hello", VARIABLES)

    line = encode_event(reply() | {"model": request["model"]}, read_labels(request))

    assert json.loads(line)["model"] == SUPPORT["model"]


@given(st.text(), st.integers(0, 100), st.integers(0, 100))
def test_raising_a_canary_keeps_its_members(key, percent, more):
    assert is_in_canary("v", key, percent) <= is_in_canary("v", key, percent + more)
    assert is_in_canary("v", key, 100) > is_in_canary("v", key, 0)


def test_an_agent_loads_nothing_heavy():
    code = "import sys; from prefixledger import Client; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()

    assert not {"django", "jinja2", "ruamel", "splintr", "genai_prices", "click"} & set(loaded)
