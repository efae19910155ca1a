"""The editor's round trip changes no byte that the author did not."""

import re

import pytest
from django.http import QueryDict
from hypothesis import given
from hypothesis import strategies as st

from dashboard.components.draft import EditorDraft, restore_line_ends
from prefixledger.documents.document import Document
from prefixledger.errors import BadInput
from tests.support.memory import allocating_under

TEXT = st.text("ab \r\n\0\u2028é", max_size=12)
DOCUMENT = {
    "variables": {"shop": {"tokens": 3, "rate": "tenant"}, "now": "request"},
    "system": [{"text": "Unnamed\r\n"}, {"name": "legal", "text": "Terms", "include": "legal@1"}],
    "tools": [{"name": "t", "input_schema": {"properties": {"10": {}, "2": {}}}, "x": 1.0}],
    "messages": [],
}


def in_a_browser(text):
    return re.sub(r"\r\n|\r|\n", "\r\n", text).replace("\0", "\ufffd")


def form_of(data):
    draft, form = EditorDraft.from_document(Document.parse(data)), QueryDict(mutable=True)
    form.update(
        {"source": draft.source_json} | {k: in_a_browser(v) for k, v in draft.fields.items()}
    )
    for part, rows in draft.rows.items():
        for row in rows:
            form.update({f"{part}.{key}": in_a_browser(value) for key, value in row.items()})
    return form


@given(TEXT, TEXT, TEXT)
def test_untouched_fields_give_the_same_bytes(section, message, tail):
    data = DOCUMENT | {
        "tail": tail,
        "system": [{"text": section}],
        "messages": [{"text": message, "role": "user"}],
    }
    assert EditorDraft.from_form(form_of(data)).to_document() == Document.parse(data)


@given(TEXT, TEXT)
def test_retyped_text_reads_as_it_was_typed(original, typed):
    typed = in_a_browser(typed).replace("\ufffd", "")
    assert in_a_browser(restore_line_ends(original, typed)) == typed


def test_an_edit_keeps_the_other_lines_ends_and_follows_the_usual_one():
    assert restore_line_ends("a\r\nb\r\nc\nd", "a\r\nnew\r\nb\r\nc\r\nd") == "a\r\nnew\r\nb\r\nc\nd"
    assert restore_line_ends("a\nb", "a\r\nnew\r\nb") == "a\nnew\nb"


def test_an_edit_changes_only_its_own_place():
    form = form_of(DOCUMENT)
    form.setlist("system.text", ["Renamed\r\n", "Terms"])
    expected = Document.parse(DOCUMENT).dumps().replace("Unnamed", "Renamed")
    assert EditorDraft.from_form(form).to_document().dumps() == expected


def test_a_new_pin_drops_the_old_fragments_text():
    form = form_of(DOCUMENT)
    form.setlist("system.include", ["", "legal@2"])
    assert EditorDraft.from_form(form).to_document().data["system"][1] == {
        "name": "legal",
        "include": "legal@2",
    }


@pytest.mark.parametrize(
    ("field", "values", "place"),
    [
        ("tools", ["[{"], "tools: line 1"),
        ("source", ["[]"], ""),
        ("variables.name", ["now", "now"], "variables.now"),
        ("variables.tokens", ["-1", ""], "variables.shop.tokens"),
        ("system.name", ["legal", "legal"], "system[1].name"),
    ],
)
def test_a_fault_names_its_place(field, values, place):
    form = form_of(DOCUMENT)
    form.setlist(field, values)
    with pytest.raises(BadInput) as refusal:
        EditorDraft.from_form(form).to_document()
    assert refusal.value.field.startswith(place)


def test_typed_lines_take_little_memory():
    typed = "\n".join(map(str, range(20_000)))
    with allocating_under(5):
        assert restore_line_ends("a\n", typed) == typed


def test_a_form_with_too_many_lines_is_refused_before_they_are_split():
    form = QueryDict(mutable=True)
    form["tail"] = "a\n" * 2_000_000
    with allocating_under(5), pytest.raises(BadInput, match=r"tail: .* 500,000 lines"):
        EditorDraft.from_form(form)
