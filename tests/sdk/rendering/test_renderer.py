import copy
import json
import subprocess
import sys

import anthropic.types
import botocore.session
import pydantic
import pytest
from botocore.validate import validate_parameters
from google.genai import types as genai
from openai.types.chat.completion_create_params import CompletionCreateParamsNonStreaming
from openai.types.responses.response_create_params import ResponseCreateParamsNonStreaming

from prefixledger.cache.model import PromptCache
from prefixledger.cache.prompt import Prompt
from prefixledger.cache.spans import make_spans
from prefixledger.documents.document import Document
from prefixledger.errors import BadInput
from prefixledger.rendering import Renderer, preview_request
from prefixledger.rendering.apis import APIS
from prefixledger.rendering.sdk_arguments import to_genai_arguments
from tests.support.request_logs import Draft, body_of, prose

SCHEMA = {"type": "object", "properties": {"weight": {"type": "number"}, "id": {"type": "string"}}}
FUNCTION = {"name": "weigh", "description": "Weigh it."}
SHAPES = {
    "mcp": FUNCTION | {"inputSchema": SCHEMA, "icons": [{"src": "a"}], "annotations": {}},
    "anthropic": FUNCTION | {"input_schema": SCHEMA, "cache_control": {"type": "ephemeral"}},
    "chat": {"type": "function", "function": FUNCTION | {"parameters": SCHEMA}},
    "responses": {"type": "function", **FUNCTION, "parameters": SCHEMA},
    "gemini": {"functionDeclarations": [FUNCTION | {"parametersJsonSchema": SCHEMA}]},
    "bedrock": {"toolSpec": FUNCTION | {"inputSchema": {"json": SCHEMA}}},
}
MODELS = dict(
    zip(
        APIS,
        [
            "claude-sonnet-4-6",
            "gpt-5.6-sol",
            "gpt-5.6-sol",
            "gemini-3.5-flash",
            "us.anthropic.claude-sonnet-4-6",
        ],
        strict=True,
    )
)
FULL = {
    "cache": "long",
    "params": {"tool_choice": "auto", "max_tokens": 64},
    "tools": [SHAPES["mcp"], {"name": "ping", "description": ""}, {"slot": "more"}],
    "system": [{"text": prose(1)}, {"text": ""}, {"text": "You work for {{shop}}."}],
    "messages": [{"role": "user", "text": "Hi"}, {"role": "assistant", "text": "Hello"}],
    "tail": "It is {{now}}.",
    "variables": {"more": "deployment", "shop": "tenant", "now": "request"},
}
VALUES = {"more": [{"name": "brew", "inputSchema": SCHEMA}], "shop": "the tea shop", "now": "9:30"}
TURNS = [("user", "Weigh it"), ("call", "parcel"), ("result", "3 kg")]


def conversation(api, turns=TURNS):
    """These turns in the API's own shape, with no marker."""
    body = body_of(Draft("", [], [*turns, ("user", "dropped")], None, 0), api)
    messages = body.get("messages") or body.get("input") or body["contents"]
    return messages[api == "openai-chat" : -1]


def build(api, data=FULL, turns=TURNS, model=None, **values):
    renderer = Renderer(Document.parse(data), api, model or MODELS[api])
    return renderer.build(VALUES | values, conversation(api, turns))


def marked(body):
    prompt = Prompt.from_request(body)
    return [
        prompt.blocks[at].name if prompt.blocks[at].is_json else prompt.blocks[at].text
        for at in prompt.markers
    ]


def sections(*texts, **variables):
    return {"system": [{"text": text} for text in texts], "variables": variables}


@pytest.mark.parametrize("api", APIS)
def test_every_shape_of_a_tool_renders_to_the_same_bytes(api):
    bodies = {
        json.dumps(preview_request(Document.parse({"tools": [tool]}), api))
        for tool in SHAPES.values()
    }

    [body] = bodies
    assert json.dumps(SCHEMA) in body
    assert "icons" not in body


def test_a_providers_own_tool_is_sent_untouched():
    search = {"type": "web_search_20250305", "name": "web_search", "max_uses": 2}

    assert build("anthropic", {"tools": [search], "cache": "none"})["tools"] == [search]
    assert build("gemini", {"tools": [{"googleSearch": {}}]})["tools"] == [{"googleSearch": {}}]


def test_bedrock_requests_pass_botocores_validation():
    converse = (
        botocore.session.get_session()
        .get_service_model("bedrock-runtime")
        .operation_model("Converse")
    )
    body = build(
        "bedrock-converse", FULL | {"params": FULL["params"] | {"stop": "END", "top_p": 0.5}}
    )

    validate_parameters(body, converse.input_shape)

    assert [message["role"] for message in body["messages"]] == ["user", "assistant"] * 2 + ["user"]
    assert body["inferenceConfig"] == {"maxTokens": 64, "stopSequences": ["END"], "topP": 0.5}


def test_gemini_requests_pass_the_validation_of_googles_sdk():
    arguments = to_genai_arguments(build("gemini"), MODELS["gemini"])

    config = genai.GenerateContentConfig.model_validate(arguments["config"])
    contents = [genai.Content.model_validate(content) for content in arguments["contents"]]

    assert [tool.name for tool in config.tools[0].function_declarations] == [
        "weigh",
        "ping",
        "brew",
    ]
    assert (config.max_output_tokens, config.tool_config.function_calling_config.mode) == (
        64,
        "AUTO",
    )
    assert contents[-3].parts[0].text == "It is 9:30."


def consumed(value):
    """Pydantic checks an iterable only as it is read."""
    if isinstance(value, dict):
        return {key: consumed(item) for key, item in value.items()}
    return (
        list(map(consumed, value))
        if hasattr(value, "__iter__") and not isinstance(value, str)
        else value
    )


@pytest.mark.parametrize(
    ("api", "params"),
    [
        ("anthropic", anthropic.types.message_create_params.MessageCreateParamsNonStreaming),
        ("openai-chat", CompletionCreateParamsNonStreaming),
        ("openai-responses", ResponseCreateParamsNonStreaming),
    ],
)
def test_requests_hold_only_what_their_sdks_types_allow(api, params):
    body, adapter = build(api, turns=TURNS[:1]), pydantic.TypeAdapter(params)

    assert consumed(adapter.validate_python(body)) == body


@pytest.mark.parametrize(
    ("api", "expected"),
    [
        ("anthropic", ["ping", prose(1), "Hello", "3 kg"]),
        ("bedrock-converse", ["ping", prose(1), "Hello", "3 kg"]),
        ("openai-chat", [prose(1), "Hello", "Weigh it", "3 kg"]),
        ("openai-responses", [prose(1), "Hi", "Weigh it", "3 kg"]),
        ("gemini", []),
    ],
    ids=APIS,
)
def test_markers_end_each_slower_rate_the_prefix_and_the_history_but_never_the_tail(api, expected):
    body = build(api)

    assert marked(body) == expected
    assert [block.text for block in Prompt.from_request(body).blocks[-4:-2]] == [
        "Weigh it",
        "It is 9:30.",
    ]
    assert set(Prompt.from_request(body).markers.values()) <= {"long"}


def test_past_the_limit_the_markers_ahead_of_the_fastest_rates_stay():
    data = sections(
        "fixed", "{{a}}", "{{b}}", "{{c}}", "{{d}}", a="day", b="tenant", c="user", d="request"
    )

    assert marked(build("anthropic", data, a="A", b="B", c="C", d="D")) == ["B", "C", "D", "3 kg"]


def test_the_marker_of_a_block_that_turns_out_empty_moves_to_the_one_before():
    data = sections("{{a}}", "{{b}}", a="day", b="day")

    assert marked(build("anthropic", data, [], a="A", b="")) == ["A"]


def test_a_deferred_tool_takes_no_marker():
    tools = [{"name": "brew"}, {"name": "rare", "defer_loading": True}]

    body = build("anthropic", {"tools": tools}, [])

    assert ["cache_control" in tool for tool in body["tools"]] == [True, False]


@pytest.mark.parametrize("api", APIS)
def test_cache_none_places_no_marker(api):
    assert marked(build(api, FULL | {"cache": "none"})) == []


def test_a_model_that_caches_by_itself_gets_no_marker_fields():
    body = build("openai-chat", FULL | {"cache": "short"}, model="gpt-5.4")

    assert "prompt_cache" not in json.dumps(body)


def test_automatic_marking_is_turned_off():
    automatic = {"params": {"cache_control": {"type": "ephemeral"}}}

    assert "cache_control" not in build("anthropic", automatic)
    assert build("openai-responses")["prompt_cache_options"] == {"mode": "explicit"}


def test_claude_behind_an_openai_gateway_gets_its_own_markers():
    body = build("openai-chat", sections("fixed"), [], model="anthropic/claude-sonnet-4.6")

    assert body["messages"][0]["content"][0]["cache_control"] == {"type": "ephemeral"}


@pytest.mark.parametrize("api", [api for api in APIS if api != "gemini"])
def test_each_turn_reads_back_all_of_the_previous_call_but_the_opening_tail(api):
    renderer = Renderer(Document.parse(FULL), api, MODELS[api])
    history, cache, previous = conversation(api, TURNS[:1]), None, 0
    for turn in range(10):
        prompt = Prompt.from_request(renderer.build(VALUES | {"now": turn}, history))
        cache = cache or PromptCache(prompt.rule)
        spans = make_spans(prompt)

        assert cache.send(spans).read == pytest.approx(previous)

        previous = sum(span.tokens for span in spans[: None if turn else -1])
        added = (
            [("call", "parcel"), ("result", "3 kg")]
            if turn % 2
            else [("assistant", "So"), ("user", "And?")]
        )
        history += conversation(api, added)


def test_thinking_is_passed_over_and_sdk_objects_are_marked_as_dicts():
    said = anthropic.types.TextBlock(type="text", text="So")
    thought = {"type": "thinking", "thinking": "hm", "signature": "s"}
    history = [{"role": "assistant", "content": [said, thought]}]

    body = Renderer(Document.parse({}), "anthropic").build({}, history)

    assert marked(body) == ["So"]


@pytest.mark.parametrize("nested", [False, True])
def test_the_callers_own_markers_give_way_so_that_the_limit_holds(nested):
    part = {"type": "text", "text": "old", "cache_control": {"type": "ephemeral"}}
    part = {"type": "tool_result", "tool_use_id": "t1", "content": [part]} if nested else part
    history = [{"role": role, "content": [part]} for role in ["user", "assistant"] * 3]

    body = Renderer(Document.parse(FULL), "anthropic").build(VALUES, history)

    assert json.dumps(body).count("cache_control") == 4


@pytest.mark.parametrize("api", APIS)
def test_a_request_shares_nothing_with_the_next_and_changes_no_message(api):
    def spoil(value):
        if isinstance(value, dict | list):
            for item in value.values() if isinstance(value, dict) else value:
                spoil(item)
            value.clear()

    renderer, history = Renderer(Document.parse(FULL), api, MODELS[api]), conversation(api)
    first = copy.deepcopy(renderer.build(VALUES, list(history)))
    assert history == conversation(api)

    spoil(renderer.build(copy.deepcopy(VALUES) | {"more": [{"name": "bare"}]}, conversation(api)))

    assert renderer.build(VALUES, history) == first
    assert "properties" in json.dumps(renderer.build(VALUES | {"more": [{"name": "bare"}]}))


def test_an_open_request_keeps_its_slots():
    body = preview_request(Document.parse(FULL), "anthropic")

    assert body["tools"][-1] == {"slot": "more"}
    assert body["system"][-1]["text"] == "You work for {{shop}}."
    assert body["messages"][-1]["content"] == [{"type": "text", "text": "It is {{now}}."}]


def test_a_variable_in_a_tool_is_filled_and_located():
    data = {"tools": [{"name": "a", "description": "For {{shop}}"}], "variables": {"shop": "user"}}

    assert build("anthropic", data, shop='"x"')["tools"][0]["description"] == 'For "x"'
    assert Prompt.from_document(Document.parse(data)).first_variable().path == "$.description"


@pytest.mark.parametrize(
    ("data", "api", "values", "field"),
    [
        (FULL, "anthropic", {"more": [], "now": 1}, "variables.shop"),
        (FULL, "anthropic", VALUES | {"more": "brew"}, "variables.more"),
        (FULL, "anthropic", VALUES | {"more": [{"description": "?"}]}, "variables.more[0].name"),
        (FULL, "cohere", VALUES, "api"),
        ({"system": [{"include": "legal@1"}]}, "gemini", {}, "system[0].include"),
    ],
)
def test_what_cannot_be_rendered_is_refused_by_field(data, api, values, field):
    with pytest.raises(BadInput) as refusal:
        Renderer(Document.parse(data), api).build(values)

    assert refusal.value.field == field


def test_rendering_loads_no_tokenizer_prices_yaml_or_jinja():
    program = f"""
import sys
from prefixledger.documents.document import Document
from prefixledger.rendering import Renderer
Renderer(Document.parse({FULL!r}), "anthropic").build({VALUES!r})
print(sorted({{"splintr", "genai_prices", "yaml", "jinja2"}} & sys.modules.keys()))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"
