"""A small document is read in little memory, or refused before the work that would take more."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from prefixledger.cache.prompt import Prompt
from prefixledger.client.disk_cache import read_snapshot
from prefixledger.documents.blocks import list_blocks
from prefixledger.documents.document import Document
from prefixledger.documents.jinja_tags import find_tags
from prefixledger.documents.json_values import check_json, find_json_path, has_more_values
from prefixledger.errors import BadInput
from prefixledger.lint import lint_prompt
from prefixledger.lint.excerpts import DEEPEST_WRAPPING
from prefixledger.lint.fix import fix_document
from prefixledger.lint.sentences import split_sentences
from prefixledger.loading import load_text
from tests.support.memory import allocating_under, repeat_items

BASE = "base: &base {" + ", ".join(f"k{n}: 1" for n in range(5000)) + "}\n"
TEXT = st.text('[]{},"\\ a', max_size=4)
VALUES = st.recursive(TEXT | st.none(), lambda v: st.lists(v) | st.dictionaries(TEXT, v))


def make_document(*texts, **more):
    system = [{"text": text} for text in texts]
    return Document.parse({"system": system, "variables": {"v": "request"}} | more)


def count_values(value):
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return 1 + sum(map(count_values, items))


@pytest.mark.parametrize("filename", ["a.yaml", ""])
@pytest.mark.parametrize(
    "use",
    [
        "copies:\n" + "- {<<: *base}\n" * 5000,
        f"copies: {{<<: [{repeat_items('*base', 5000)}]}}",
        f"system: [{repeat_items('*base', 5000)}]",
    ],
    ids=["merges", "one merge", "aliases"],
)
def test_yaml_is_refused_at_the_alias_that_passes_the_limit(use, filename):
    with allocating_under(30), pytest.raises(BadInput, match=r"^line \d+, column \d+: .* alias"):
        load_text(BASE + use, filename)


def test_a_merge_key_still_merges():
    text = "params: {a: &a {x: 1, y: 1}, b: {<<: *a, y: 2}}"
    assert load_text(text).params["b"] == {"x": 1, "y": 2}


@given(VALUES, st.sampled_from([None, 1]))
def test_values_are_counted_exactly_without_decoding(value, indent):
    text, count = json.dumps([value], indent=indent), count_values([value])
    assert has_more_values(text, count - 1)
    assert not has_more_values(text, count)


def test_json_is_refused_before_it_is_decoded(monkeypatch):
    monkeypatch.setattr("prefixledger.loading.parsing.MAX_VALUES", 1000)
    text = f'{{"params": {{"a": [{repeat_items("{}", 500_000)}]}}}}'
    with allocating_under(10), pytest.raises(BadInput, match="over the limit"):
        load_text(text)


def test_commas_in_text_are_not_values():
    text = "a," * 600_000
    assert load_text(text, "a.txt").system[0].text == text
    assert load_text(json.dumps({"system": [{"name": "a", "text": text}]})).system[0].text == text


def test_an_aliased_number_counts_as_its_digits():
    with pytest.raises(BadInput, match="over the limit"):
        check_json([[10**300] * 200] * 200)


def test_values_that_would_be_mostly_indentation_are_refused():
    deep = "[" * 60 + repeat_items("*a", 700) + "]" * 60
    with pytest.raises(BadInput, match=r"^params\.b.*too deeply"):
        load_text(f"params: {{a: &a [{repeat_items('1', 700)}], b: {deep}}}")


def test_escapes_in_a_json_string_take_no_memory_to_skip():
    text = json.dumps({"a": "\n" * 500_000, "b": 1}, separators=(",", ":"))
    with allocating_under(5):
        assert find_json_path(text, len(text) - 2) == ["b"]


@pytest.mark.parametrize(
    ("texts", "more", "refusal"),
    [
        (["{{v}}" * 60_000] * 2, {}, r"system\[1\].text: .* 100,000 slots"),
        (["$$" * 100_001], {"syntax": "dollar"}, r"system\[0\].text: .* 100,000 slots"),
        ([], {"params": {"a": ["{{\tv}}" * 100_001]}}, "params: .* 100,000 slots"),
        ([], {"tools": [{"name": "t", "description": "{{v}}" * 100_001}]}, "tools: .* slots"),
        (["\n" * 300_000, "\r" * 300_000], {}, r"system\[1\].text: .* 500,000 lines"),
        (["{{ [" + "1," * 101_000 + "] }}"], {"syntax": "jinja"}, "200,000 Jinja names"),
        ([], {"params": {"for": {"[" * 201: {}}}}, "params.for: .* 200 characters"),
    ],
)
def test_a_document_over_a_limit_is_refused_by_its_field(texts, more, refusal):
    with pytest.raises(BadInput, match=refusal):
        make_document(*texts, **more)


def test_a_jinja_include_counts_as_the_names_that_it_loads():
    jinja = {"templates": {"a": "".join(f"{{{{v{n}}}}}" for n in range(400))}}
    with pytest.raises(BadInput, match=r"system\[0\].text: .* 100,000 slots"):
        make_document("{% include 'a' %}" * 400, syntax="jinja", jinja=jinja)


def test_sections_do_not_each_copy_the_jinja_templates():
    jinja = {"templates": {"a": "word " * 40_000}}
    document = make_document(*["{{v}}"] * 200, syntax="jinja", jinja=jinja)
    with allocating_under(5):
        assert len({block.signature for block in list_blocks(document)}) == 1


def test_a_long_jinja_expression_can_be_linted():
    document = make_document("{{ v" + " | e" * 2000 + " }}", syntax="jinja")
    assert "volatile-variable" in {finding.rule for finding in lint_prompt(document)}


def test_jinja_delimiters_that_are_never_closed_are_text():
    text = "{% raw %}{{ a }}{% endraw %}" + "{# {% " * 50_000 + "{{ v }}"
    assert [(tag.kind, tag.code) for tag in find_tags(text)] == [("raw", ""), ("expression", " v ")]


def test_the_fix_moves_only_so_many_labels_with_a_value():
    fixed = fix_document(make_document("-:\n" * 1000 + "{{v}}"))
    assert fixed.tail == "-:\n" * DEEPEST_WRAPPING + "{{v}}"


def test_quotations_take_little_memory_to_split():
    text = f'"{"a" * 290}" ' * 1000
    with allocating_under(3):
        assert len(split_sentences(text)) == 1


def test_a_request_with_an_endless_model_name_is_refused():
    with pytest.raises(BadInput, match="model: has more than 2,048 characters"):
        Prompt.from_request({"model": "a" + "-v1" * 1000, "messages": []})


def test_a_deeply_nested_snapshot_is_refused(tmp_path):
    (path := tmp_path / "snapshot.json").write_text('{"a":' + "[" * 200_000)
    with pytest.raises(BadInput, match="not a usable snapshot"):
        read_snapshot(path)
