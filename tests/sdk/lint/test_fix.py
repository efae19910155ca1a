import pytest
from hypothesis import given
from hypothesis import strategies as st

from prefixledger.lint.fix import fix_document, list_moves, reorder_by_rate
from tests.support.prompts import document


def texts(document):
    return [section.text for section in document.system]


def test_only_the_sentences_with_a_per_request_variable_move():
    fixed = fix_document(
        document("Be kind.\r\nIt is {{now}}.\r\nSell {{shop}}.\r\n", tail="Be brief.\n")
    )
    assert texts(fixed) == ["Be kind.\r\nSell {{shop}}.\r\n"]
    assert fixed.tail == "Be brief.\nIt is {{now}}."


def test_a_section_or_message_that_is_left_empty_goes():
    fixed = fix_document(
        document("{{now}}\n", "Rules.", messages=[{"role": "user", "text": "At {{now}}"}])
    )
    assert (texts(fixed), fixed.messages, fixed.tail) == (["Rules."], (), "{{now}}\nAt {{now}}")


def test_of_a_paragraph_only_the_sentence_moves():
    rules = "Sell tea. " * 50
    fixed = fix_document(document(f"It is {{{{now}}}}. {rules}Ends at {{{{now}}}}.\nNext."))
    assert texts(fixed) == [f"{rules.rstrip()}\nNext."]
    assert fixed.tail == "It is {{now}}.\nEnds at {{now}}."


def test_a_jinja_block_moves_whole():
    block = "{% if now %}\n<time>\n{{ now }}\n</time>\n{% endif %}"
    fixed = fix_document(document(f"First.\n{block}\nLast.", syntax="jinja"))
    assert (texts(fixed), fixed.tail) == (["First.\nLast."], block)


@pytest.mark.parametrize(
    "text",
    [
        "{% set t = now %}\n{{ t }}",
        "{% set label = 'Time' %}\n{{ label }} {{ now }}",
        "{% if shop %}\n{{ now }}\n" + "A rule.\n" * 500 + "{% endif %}",
    ],
)
def test_jinja_that_would_change_its_meaning_stays(text):
    original = document(text, syntax="jinja")
    assert fix_document(original) is original


def test_a_fragment_is_never_edited():
    original = document(system=[{"name": "f", "text": "{{now}}\nRules.", "include": "f@1"}])
    assert fix_document(original) is original


def test_reordering_puts_each_rate_in_a_section_behind_the_slower_ones():
    moved = reorder_by_rate(document("In {{cwd}}.\nFor {{shop}}.\nRules.\nAt {{now}}."))
    assert texts(moved) == ["Rules.\n", "For {{shop}}.", "In {{cwd}}."]
    assert moved.tail == "At {{now}}."


LINES = st.sampled_from(["Rule.", "At {{now}}", "{{shop}} {{now}}", "{{cwd}}", "{x} {{other}}"])


@given(
    st.lists(st.lists(LINES, min_size=1).map("\n".join)),
    st.sampled_from([fix_document, reorder_by_rate]),
)
def test_an_edit_loses_no_line_and_leaves_no_clock(sections, edit):
    def lines(document):
        return sorted(line for _, text in document.texts() for line in text.splitlines())

    original = document(*sections)
    edited = edit(original)
    assert lines(edited) == lines(original)
    assert "{{now}}" not in "".join(texts(edited))
    assert fix_document(edited) is edited


def test_a_whole_message_moves_only_if_no_other_answers_it():
    question, answer = {"role": "user", "text": "At {{now}}?"}, {"role": "assistant", "text": "No."}
    fixed = fix_document(document("Tea.", messages=[question, answer, question]))
    assert (fixed.data["messages"], fixed.tail) == ([question, answer], "At {{now}}?")


def test_each_move_names_its_place():
    original = document(
        "Tea.\nBe kind. At {{now}}.", messages=[{"role": "user", "text": "{{now}}"}]
    )
    assert [(move.text, move.place) for move in list_moves(original)] == [
        ("At {{now}}.", "system[0] s0, line 2"),
        ("{{now}}", "messages[0] user, line 1"),
    ]


def test_reordering_moves_only_the_sentence_too():
    assert texts(reorder_by_rate(document("You work for {{shop}}. Be kind."))) == [
        "Be kind.",
        "You work for {{shop}}.",
    ]
