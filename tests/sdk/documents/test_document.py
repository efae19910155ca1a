import hashlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from prefixledger.documents.document import Document, make_version_id
from prefixledger.documents.slots import Rate
from prefixledger.errors import BadInput

CHARACTERS = ' a"\\{}\r\n\t\x00é\u0301\ufeff\u2028🍵'
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(CHARACTERS, max_size=6),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from(
                ["name", "text", "role", "slot", "rate", "function", "type", "parameters", "x"]
            ),
            inner,
            max_size=3,
        )
    ),
    max_leaves=8,
)


def tool(**properties):
    return {"tools": [{"name": "weigh", "input_schema": {"properties": properties}}]}


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


def test_keys_come_back_in_the_order_given_and_another_order_is_another_version():
    given = Document.parse(tool(**{"weight": {}, "id": {}, "10": {}, "2": {}}))
    reordered = Document.parse(tool(**{"2": {}, "10": {}, "id": {}, "weight": {}}))

    schema = Document.loads(given.dumps()).data["tools"][0]["input_schema"]
    assert list(schema["properties"]) == ["weight", "id", "10", "2"]
    assert given != reordered
    assert make_version_id("shop", given.dumps()) != make_version_id("shop", reordered.dumps())


def test_a_version_id_is_the_digest_of_the_name_and_the_stored_text():
    stored = Document.parse({"tail": "é"}).dumps()

    assert (
        make_version_id("shop", stored) == hashlib.sha256('shop\n{"tail":"é"}'.encode()).hexdigest()
    )


@given(st.text(CHARACTERS))
def test_any_text_is_kept_exactly(text):
    stored = Document.parse({"system": [{"name": "a", "text": text}]}).dumps()

    assert Document.loads(stored).system[0].text == text
    assert "\x00" not in stored  # PostgreSQL's text cannot hold one.


def test_every_key_is_optional_and_none_is_added():
    document = Document.parse({})

    assert (document.dumps(), document.cache, document.syntax) == ("{}", "short", "mustache")


def test_a_document_is_not_changed_by_changing_what_it_was_made_from():
    data = tool(weight={})
    document = Document.parse(data)
    data["tools"].clear()

    assert document.data == tool(weight={})


def test_variables_fragments_and_unnamed_sections_are_read():
    document = Document.parse(
        {
            "system": [{"text": "a"}, {"include": "legal@3"}],
            "variables": {"shop": "tenant", "mcp": {"rate": "deployment", "tokens": 3000}},
        }
    )

    sections = [(section.name, section.resolved) for section in document.system]
    assert sections == [("section-1", True), ("legal", False)]
    assert document.variables["shop"].rate is Rate.TENANT
    assert document.variables["mcp"].tokens == 3000


@pytest.mark.parametrize(
    ("data", "field"),
    [
        ({"sytem": []}, "sytem"),
        ({"model": 4}, "model"),
        ({"model": "a\x00"}, "model"),
        ({"cache": "forever"}, "cache"),
        ({"syntax": "erb"}, "syntax"),
        ({"params": []}, "params"),
        ({"params": {"system": "around the gate"}}, "params.system"),
        ({"params": {"top_p": float("nan")}}, "params.top_p"),
        ({"params": {"seed": 10**5000}}, "params.seed"),
        ({"params": {"deep": nested(100)}}, "params.deep[0][0]"),
        ({"params": {1: 2}}, "params"),
        ({"system": "text"}, "system"),
        ({"system": [{"name": "a"}]}, "system[0].text"),
        ({"system": [{"text": 7}]}, "system[0].text"),
        ({"system": [{"text": "\ud800"}]}, "system[0].text"),
        ({"system": [{"name": "a", "text": ""}] * 2}, "system[1].name"),
        ({"system": [{"include": "legal"}]}, "system[0].include"),
        ({"messages": [{"role": "robot", "text": ""}]}, "messages[0].role"),
        ({"messages": [{"role": "user"}]}, "messages[0].text"),
        ({"tools": ["brew"]}, "tools[0]"),
        ({"tools": [{}]}, "tools[0].name"),
        ({"tools": [{"description": "nameless"}]}, "tools[0].name"),
        ({"tools": [{"type": "function", "function": {"name": 1}}]}, "tools[0].function.name"),
        ({"tools": [{"name": "a", "inputSchema": "object"}]}, "tools[0].inputSchema"),
        ({"tools": [{"name": "a"}, {"name": "a"}]}, "tools[1].name"),
        ({"tools": [{"slot": "undeclared"}]}, "tools[0].slot"),
        ({"variables": {"now": "hourly"}}, "variables.now"),
        ({"variables": {"a b": "day"}}, "variables.a b"),
        ({"variables": {"a": {"rate": "day", "tokens": -1}}}, "variables.a.tokens"),
        ({"jinja": {"trim_blocks": True}}, "jinja"),
        ({"syntax": "jinja", "tail": "{% if %}"}, "tail"),
        ({"syntax": "jinja", "tail": "{{" + "(" * 5000 + "}}"}, "tail"),
        ({"syntax": "jinja", "jinja": {"templates": {"a": "{{"}}}, "jinja.templates.a"),
    ],
)
def test_a_malformed_document_is_refused_by_field(data, field):
    with pytest.raises(BadInput) as refusal:
        Document.parse(data)

    assert refusal.value.field == field


def test_a_document_past_the_size_limit_is_refused():
    with pytest.raises(BadInput, match="8 MB"):
        Document.parse({"tail": "é" * 5_000_000})


@given(st.sampled_from(["tools", "system", "messages", "variables", "params", "jinja"]), JSON)
def test_any_value_is_either_kept_or_refused_by_field(key, value):
    try:
        outcome = json.loads(Document.parse({key: value}).dumps()) == {key: value}
    except BadInput as refusal:
        outcome = refusal.field.startswith(key)

    assert outcome
