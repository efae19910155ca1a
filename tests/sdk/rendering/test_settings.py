"""What each model is sent of a document's settings, and what lint says of the rest."""

import json

import pytest

from prefixledger.documents.document import Document
from prefixledger.errors import BadInput
from prefixledger.lint import lint_prompt
from prefixledger.rendering import preview_request
from tests.support.chats import prefix_of

TOOLS = [{"name": "brew"}]
SYSTEM = [{"text": "Be brief."}]
CONTENT = {"model", "modelId", "messages", "input", "system", "tools"}


def request_for(api, model, params=None, values=None, **more):
    data = {"params": params or {}, "system": SYSTEM, **more}
    return prefix_of(data).build(api, "Hello", values, model=model)


def settings_for(*arguments, **more):
    request = request_for(*arguments, **more)
    return {key: value for key, value in request.items() if key not in CONTENT}


def findings_for(target, params=None, api="", **more):
    document = Document.parse({"model": target, "params": params or {}, "system": SYSTEM, **more})
    found = lint_prompt(document, api=api)
    return [(f.severity, f.rule, f.subject) for f in found if "minimum" not in f.rule]


@pytest.mark.parametrize(
    ("api", "model", "params", "expected"),
    [
        ("openai-chat", "o3", {"max_tokens": 9}, {"max_completion_tokens": 9}),
        ("openai-chat", "llama-3.3", {"max_tokens": 9}, {"max_tokens": 9}),
        ("anthropic", "claude-opus-5-5", {"max_completion_tokens": 9}, {"max_tokens": 9}),
        ("anthropic", "claude-sonnet-4-6", {"temperature": 0, "prompt_cache_key": "k"}, {}),
        ("anthropic", "claude-haiku-4-5", {"max_tokens": 100_000}, {"max_tokens": 64_000}),
        ("openai-chat", "gpt-5.4", {"temperature": 0}, {"temperature": 0}),
        (
            "openai-responses",
            "gpt-5.4",
            {"reasoning_effort": "low", "reasoning": {"summary": "auto"}, "temperature": 0},
            {"reasoning": {"summary": "auto", "effort": "low"}},
        ),
        (
            "openai-chat",
            "qwen3",
            {"top_k": 5, "cache_salt": "a", "speed": "fast"},
            {"extra_body": {"cache_salt": "a", "top_k": 5}},
        ),
    ],
)
def test_a_model_gets_the_settings_that_it_accepts_in_its_own_spelling(
    api, model, params, expected
):
    assert settings_for(api, model, params) == expected


def test_chat_gets_tools_without_reasoning_where_it_insists():
    assert settings_for("openai-chat", "gpt-5.6", tools=TOOLS)["reasoning_effort"] == "none"
    assert "reasoning_effort" not in settings_for("openai-chat", "gpt-5.6")
    assert "reasoning" not in settings_for("openai-responses", "gpt-5.6", tools=TOOLS)


def test_a_named_tool_choice_is_translated_and_needs_tools():
    params = {"tool_choice": {"type": "tool", "name": "brew"}}

    chat = settings_for("openai-chat", "gpt-4o", params, tools=TOOLS)

    assert chat == {"tool_choice": {"type": "function", "function": {"name": "brew"}}}
    assert settings_for("openai-chat", "gpt-4o", {"tool_choice": "auto"}) == {}


def test_settings_under_for_reach_only_their_api_or_model():
    scopes = {
        "anthropic": {"max_tokens": 2},
        "claude-haiku-*": {"max_tokens": 3, "stop": None},
        "gpt-5.4": {"service_tier": "flex"},
    }
    params = {"max_tokens": 1, "stop": "END", "for": scopes}

    assert settings_for("anthropic", "claude-opus-5", params) == {
        "max_tokens": 2,
        "stop_sequences": ["END"],
    }
    assert settings_for("anthropic", "claude-haiku-4-5-20251001", params) == {"max_tokens": 3}
    assert settings_for("openai-chat", "gpt-5.4", params)["service_tier"] == "flex"
    assert settings_for("openai-chat", "gpt-4o", params) == {"max_tokens": 1, "stop": ["END"]}


@pytest.mark.parametrize(
    ("scopes", "field"),
    [
        ([], "params.for"),
        ({"gemini": 1}, "params.for.gemini"),
        ({"a": {"tools": []}}, "params.for.a.tools"),
    ],
)
def test_a_malformed_scope_is_refused_by_field(scopes, field):
    with pytest.raises(BadInput) as refusal:
        Document.parse({"params": {"for": scopes}})

    assert refusal.value.field == field


@pytest.mark.parametrize("syntax", ["mustache", "jinja"])
def test_variables_in_settings_are_filled_as_text_or_as_numbers(syntax):
    params = {"prompt_cache_key": "{{shop}}", "max_tokens": "{{limit}}", "top_p": "{{p}}"}
    more = {"syntax": syntax, "variables": dict.fromkeys(["shop", "limit", "p"], "tenant")}
    values = {"shop": 7, "limit": 50, "p": 0.5}

    filled = settings_for("openai-chat", "gpt-4o", params, values, **more)

    assert json.dumps(filled) == '{"prompt_cache_key": "7", "max_tokens": 50, "top_p": 0.5}'
    opened = preview_request(Document.parse({"params": params, **more}), "openai-chat", "gpt-4o")
    assert opened["max_tokens"] == "{{limit}}"
    with pytest.raises(BadInput, match=r"variables\.limit"):
        settings_for("openai-chat", "gpt-4o", params, values | {"limit": "many"}, **more)


@pytest.mark.parametrize(
    ("api", "model", "sent"),
    [
        ("openai-chat", "gpt-5.4", '"prompt_cache_retention": "24h"'),
        ("openai-responses", "gpt-5.5", '"prompt_cache_retention": "24h"'),
        ("openai-responses", "gpt-6-sol", '"ttl": "12h"'),
        ("bedrock-converse", "us.anthropic.claude-sonnet-4-6", '"ttl": "1h"'),
        ("bedrock-converse", "us.anthropic.claude-sonnet-4-20250514-v1:0", None),
        ("openai-chat", "gpt-4o", None),
        ("gemini", "gemini-3.5-flash", None),
    ],
)
def test_a_long_lifetime_is_sent_or_else_lint_says_that_there_is_none(api, model, sent):
    long, short = (request_for(api, model, cache=cache) for cache in ("long", "short"))
    warned = ("warning", "no-long-lifetime", "") in findings_for(model, cache="long")

    assert (sent in json.dumps(long) and not warned) if sent else (long == short and warned)


@pytest.mark.parametrize(
    ("api", "default", "model", "marker"),
    [
        ("openai-chat", "claude-opus-5-5", "support-default", "cache_control"),
        ("openai-responses", "gpt-5.6", "prod-eu", "prompt_cache_breakpoint"),
        ("anthropic", "gpt-5.6", "prod-eu", "cache_control"),
        (
            "bedrock-converse",
            "claude-opus-5",
            "arn:aws:bedrock:x:1:application-inference-profile/a1",
            "cachePoint",
        ),
        ("openai-chat", "claude-opus-5-5", "llama-3.3-70b", None),
        ("bedrock-converse", "claude-opus-5", "us.meta.llama3-3-70b-instruct-v1:0", None),
    ],
)
def test_an_alias_gets_the_markers_of_the_documents_model(api, default, model, marker):
    request = prefix_of({"model": default, "system": SYSTEM}).build(api, "Hello", model=model)

    markers = {"cache_control", "prompt_cache_breakpoint", "cachePoint"}
    assert {each for each in markers if each in json.dumps(request)} == {marker} - {None}
    assert model in (request.get("model"), request.get("modelId"))


def test_no_cache_point_follows_a_csv_document_on_claude():
    table = {"document": {"format": "csv", "name": "orders", "source": {"bytes": b"a,b"}}}
    history = [{"role": "user", "content": [{"text": "Sum these."}, table]}]

    request = prefix_of({}).build("bedrock-converse", history, model="us.anthropic.claude-opus-5")

    assert [[*part] for part in request["messages"][0]["content"]] == [
        ["text"],
        ["cachePoint"],
        ["document"],
    ]


@pytest.mark.parametrize(
    ("model", "params", "more", "expected"),
    [
        ("claude-sonnet-4-6", {"temperature": 0}, {}, ("error", "refused-setting", "temperature")),
        (
            "claude-opus-5-5",
            {"tool_choice": "required"},
            {"tools": TOOLS},
            ("error", "refused-setting", "tool_choice"),
        ),
        (
            "gpt-5.6",
            {"reasoning_effort": "low"},
            {"tools": TOOLS},
            ("error", "refused-setting", "reasoning_effort"),
        ),
        (
            "gpt-5.6",
            {"reasoning": {"effort": "low"}},
            {"tools": TOOLS},
            ("warning", "refused-setting", "reasoning.effort"),
        ),
        ("gpt-6.2-sol", {}, {"tools": TOOLS}, ("warning", "refused-setting", "tools")),
        ("gpt-4o", {}, {"tools": [{"name": "a.b"}]}, ("error", "refused-tool", "a.b")),
        ("gpt-4o", {"temprature": 0}, {}, ("error", "refused-setting", "temprature")),
        (
            "claude-opus-5",
            {"prompt_cache_key": "k"},
            {},
            ("note", "unsent-setting", "prompt_cache_key"),
        ),
        (
            "claude-opus-5",
            {"for": {"openai": {"seed": 1}}},
            {},
            ("warning", "unknown-scope", "openai"),
        ),
        (
            "gpt-4o",
            {"prompt_cache_key": "{{id}}"},
            {"variables": {"id": "request"}},
            ("error", "volatile-setting", "id"),
        ),
        ("claude-opus-5", {"for": {"gpt-*": {"temperature": 0}}}, {}, None),
        ("gemini-3.5-flash", {"temperature": 0}, {"tools": [{"name": "a.b"}]}, None),
    ],
)
def test_lint_reports_what_the_model_refuses(model, params, more, expected):
    assert findings_for(model, params, **more) == ([expected] if expected else [])


def test_naming_the_api_makes_its_refusals_errors():
    found = findings_for("gpt-6.2-sol", tools=TOOLS, api="openai-chat")

    assert found == [("error", "refused-setting", "tools")]
    assert findings_for("gpt-6.2-sol", tools=TOOLS, api="openai-responses") == []


@pytest.mark.parametrize("api", ["anthropic", "openai-chat", "gemini", "bedrock-converse"])
@pytest.mark.parametrize(
    "params",
    [
        {"thinking": "enabled"},
        {"tool_choice": {"type": "tool", "name": ["brew"]}},
        {"generationConfig": 5000},
        {"extra_body": "x", "cache_salt": "a"},
        {"max_tokens": "many"},
    ],
    ids=str,
)
def test_a_setting_of_the_wrong_type_is_a_lint_error_and_crashes_nothing(params, api):
    model = "claude-sonnet-4-5"

    assert ("error", "refused-setting", next(iter(params))) in findings_for(
        model, params, tools=TOOLS
    )
    assert "Hello" in json.dumps(request_for(api, model, params, tools=TOOLS))


@pytest.mark.parametrize(
    ("model", "params"),
    [
        ("anthropic/claude-sonnet-4.6", {"provider": {"order": ["anthropic"]}, "temperature": 0}),
        ("gpt-5.6", {"metadata": {"team": "tea"}}),
        ("gpt-5.6", {"temperature": 0}),
    ],
)
def test_a_setting_that_the_agents_own_api_may_accept_does_not_close_the_gate(model, params):
    assert {severity for severity, *_ in findings_for(model, params, tools=TOOLS)} == {"warning"}
