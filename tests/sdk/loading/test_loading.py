import json

import pytest

from prefixledger.cache.prompt import Prompt
from prefixledger.errors import BadInput
from prefixledger.loading import load_document_or_request, load_file, load_text
from prefixledger.rendering import preview_request
from prefixledger.rendering.apis import APIS

YAML = """\
model: claude-sonnet-4-6
tools:
  - name: weigh
    description: Weigh a parcel.
    input_schema: {type: object, properties: {weight: {}, id: {}, 10: {}, 2: {}}}
system:
  - name: section-1
    text: |
      You sell tea.
messages:
  - {role: user, text: no}
  - {role: assistant, text: 2026-12-21}
"""


def test_yaml_keeps_number_keys_dates_and_no_as_the_text_written():
    document = load_text(YAML, "tea.yaml")

    assert list(document.tools[0].fields["input_schema"]["properties"]) == [
        "weight",
        "id",
        "10",
        "2",
    ]
    assert [message.text for message in document.messages] == ["no", "2026-12-21"]


def test_yaml_has_jsons_scalars_aliases_and_merges():
    text = (
        "params: {a: &a {n: -1, f: 1e3, q: Why?}, b: {<<: *a, n: '1'}, c: [~, True, 007, !!str 1]}"
    )

    assert load_text(text, "a.yaml").params == {
        "a": {"n": -1, "f": 1000.0, "q": "Why?"},
        "b": {"n": "1", "f": 1000.0, "q": "Why?"},
        "c": [None, True, "007", "1"],
    }


@pytest.mark.parametrize("filename", ["tea.yaml", "TEA.YML", ""])
def test_a_byte_order_mark_and_crlf_give_the_same_yaml_document(filename):
    saved = b"\xef\xbb\xbf" + YAML.replace("\n", "\r\n").encode()

    assert load_text(saved, filename) == load_text(YAML, "tea.yaml")


@pytest.mark.parametrize("text", ["Rules:\r\n  - be brief \r\n", "{oops", "[1]", "", "- a\n"])
@pytest.mark.parametrize("filename", ["prompt.md", ""])
def test_any_other_file_is_one_section_byte_for_byte(text, filename):
    [section] = load_text(text.encode(), filename).system

    assert section.text == text


@pytest.mark.parametrize(
    "text",
    [
        '[{"name": "brew"}]',
        '{"tools": [{"name": "brew"}], "nextCursor": "2"}',
        '{"jsonrpc": "2.0", "result": {"tools": [{"name": "brew"}]}}',
    ],
)
def test_a_list_of_tools_is_a_document(text):
    assert load_text(text, "tools.json").data == {"tools": [{"name": "brew"}]}


@pytest.mark.parametrize("api", APIS)
def test_a_request_body_becomes_the_document_that_renders_it(api):
    body = preview_request(load_text(YAML + "cache: long\nparams: {max_tokens: 9}\n"), api)

    assert preview_request(load_text(json.dumps(body), "request.json"), api) == body


def test_a_request_can_be_loaded_with_its_own_markers(tmp_path):
    part = {"type": "text", "text": "Hi", "cache_control": {"type": "ephemeral", "ttl": "1h"}}
    path = tmp_path / "request.json"
    path.write_text(
        json.dumps({"system": "Be brief.", "messages": [{"role": "user", "content": [part]}]})
    )

    prompt = load_document_or_request(path)

    assert isinstance(prompt, Prompt)
    assert prompt.markers == {1: "long"}


BOMB = "params:\n  a0: &a0 [x, x]\n" + "".join(
    f"  a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40)
)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.json", b'{"tail": }', "line 1, column 10: is not valid JSON"),
        ("a.json", b'{"tail": "a", "tail": "b"}', "'tail' is repeated"),
        ("a.json", b"[" * 100_000, "nested over 64"),
        ("a.json", b"1" * 5000, "too large a number"),
        ("a.json", b"7", "expected `object`"),
        ("a.json", b'{"messages": [{"role": "user", "content": 7}]}', r"messages\[0\].content"),
        (
            "a.yaml",
            b"tail: a\ntail: b",
            "line 2, column 1: is not valid YAML: the key 'tail' is repeated",
        ),
        ("a.yaml", b"tail: {{now}}", "line 1, column 8: .* quote a value"),
        ("a.yaml", b"tail: !!python/name:os.system", "is not valid YAML"),
        ("a.yaml", b"tail: !!binary aGk=", "binary is not supported"),
        ("a.yaml", b"tail: \x00", "is not valid YAML"),
        ("a.yaml", b"params: &a {b: *a}", "no finished value is called a"),
        ("a.yaml", b"[" * 100_000, "nested over 64|nesting depth"),
        ("a.yaml", BOMB.encode(), "over the limit"),
        ("a.yaml", b"tail: a\n---\ntail: b", "line 3, column 1: .* one document"),
        ("a.yaml", b"# nothing\n", "is empty"),
        ("a.md", "thé".encode("utf-16"), "save the file as UTF-8"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_file_is_refused_with_its_name_the_place_and_the_cause(
    tmp_path, name, content, message
):
    (tmp_path / name).write_bytes(content)

    with pytest.raises(BadInput, match=message) as refusal:
        load_file(tmp_path / name)

    assert name in refusal.value.field


def test_a_missing_file_is_bad_input(tmp_path):
    with pytest.raises(BadInput, match="No such file"):
        load_file(tmp_path / "absent.yaml")


def test_every_recorded_request_loads(shared_data):
    lines = [line for path in shared_data.glob("pairs/*.jsonl") for line in path.open()]
    bodies = [json.loads(line)["request"] for line in lines]

    assert len(bodies) > 100
    assert all(Prompt.from_request(body).blocks for body in bodies)
    assert all(load_text(json.dumps(body), "request.json").data for body in bodies)
