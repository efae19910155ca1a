"""Which text leaves with a variable. In each case it stands between « and »."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from prefixledger.documents.slots import Rate
from prefixledger.lint.excerpts import take_sentences
from tests.support.prompts import document

WIDE = "Look an order up before you say anything about it, and never guess"

CASES = [
    ("«It is @.» You sell tea.\nBe kind.\n", "You sell tea.\nBe kind.\n"),
    ("Be kind. «It is @!» Sell tea.", "Be kind. Sell tea."),
    ("Be kind.  «Is it @?»  Sell tea.", "Be kind.  Sell tea."),
    ("Be kind. «It is @.»\nSell tea.", "Be kind.\nSell tea."),
    ("be kind. «it is @.» sell tea.", "be kind. sell tea."),
    ("Be kind.\n\n«It is @.»\n\nSell tea.", "Be kind.\n\nSell tea."),
    ("Be kind.\n\n«It is @.»\n", "Be kind.\n"),
    ("«It is @.»\n\nBe kind.", "Be kind."),
    ("Be kind. «It is @.\n\nOr @.» Sell tea.", "Be kind.\n\nSell tea."),
    ("Be kind.\n  «It is @.» Sell tea.", "Be kind.\n  Sell tea."),
    # Full stops that end no sentence.
    ("Hi. «Dr. J. Smith of Acme Inc. is in, e.g. at @.» Bye.", "Hi. Bye."),
    ("Hi. «Version 2.5 costs $3.50 on tea.com at @.» Bye.", "Hi. Bye."),
    ("Hi. «In the U.S. Eastern zone it is @ p.m.» Be brief.", "Hi. Be brief."),
    ("Sell tea, mugs, etc. «Order no. @ is open.» Bye.", "Sell tea, mugs, etc. Bye."),
    ("You work for Acme Inc. «Local time is @.»", "You work for Acme Inc."),
    ("You work for Acme Ltd. «Date: @»", "You work for Acme Ltd."),
    ("Never say no. «It is @.»", "Never say no."),
    ("The limit is 5. «It is... about @.» Bye.", "The limit is 5. Bye."),
    ('Hi. «Say "Welcome. It is @." to all.» Bye.', "Hi. Bye."),
    ("Hi. «It is @ (roughly. Ask if unsure).» Bye.", "Hi. Bye."),
    ('Say "hello." «**It is @.**» Don\'t guess.', 'Say "hello." Don\'t guess.'),
    # Wrapped prose, and lines that only look like it.
    ("Be kind. «The time in the\nshop is @, so\ngreet well.» Sell tea.", "Be kind. Sell tea."),
    (f"Hi. «{WIDE}\nLondon time, which is @.» Bye.", "Hi. Bye."),
    (f"{WIDE}\n«It is @.»\nBye.", f"{WIDE}\nBye."),
    (f"{WIDE}.\n«Clocks say @.»\nBye.", f"{WIDE}.\nBye."),
    ("Be kind\n«It is @»\nSell tea.", "Be kind\nSell tea."),
    ("be kind\n«it is @»\nsell tea", "be kind\nsell tea"),
    ("shop: Leaf\n«time: @»\nmood: calm.", "shop: Leaf\nmood: calm."),
    ("**Shop:** Leaf\n«**Time:** @»\nBe kind.", "**Shop:** Leaf\nBe kind."),
    # Lists, headings, tables and code.
    ("Facts:\n- Tea\n«- Time: @»\n- Mugs", "Facts:\n- Tea\n- Mugs"),
    ("1. «It is @.» Be kind.\n2. Sell tea.", "1. Be kind.\n2. Sell tea."),
    ("1. Be kind. «It is @.»\n2. Sell tea.", "1. Be kind.\n2. Sell tea."),
    ("- «It is @.»\n  Be kind.\n- Sell tea.", "- Be kind.\n- Sell tea."),
    ("- Tea\n  «- At @»\n- Mugs", "- Tea\n- Mugs"),
    ("«# Report of @»\nbe kind.", "be kind."),
    ("# Role\n«It is @.» Be kind.", "# Role\nBe kind."),
    ("Hi.\n\n«## Time\n@»\n\n## Rules\nBe kind.", "Hi.\n\n## Rules\nBe kind."),
    ("Hi. «The time is:\n@»\nBye.", "Hi.\nBye."),
    ("Hi.\n\n«The files are:\n\n```text\n@\n```»\n\nBye.", "Hi.\n\nBye."),
    ("```\na = 1. b = 2\n«c = @. d = 4»\n```", "```\na = 1. b = 2\n```"),
    ("| a | b |\n«| Time. Local | @ |»\n| c | d |", "| a | b |\n| c | d |"),
    # Tags.
    ("Hi.\n«<time>\n@\n</time>»\nBye.", "Hi.\nBye."),
    ("Hi.\n«<a>\n  <b>It is @.</b>\n</a>»\nBye.", "Hi.\nBye."),
    ("«<time>@</time>» You sell tea.", "You sell tea."),
    ("Hi. «Use <b>@</b> as the time.» Bye.", "Hi. Bye."),
    ("<rules>«It is @.» Be kind.</rules>", "<rules>Be kind.</rules>"),
    ("<rules>Be kind. «It is @.»</rules>", "<rules>Be kind.</rules>"),
    ("<a>«<b>@</b>»<c>Tea</c></a>", "<a><c>Tea</c></a>"),
    ("<env>\n  Shop: Leaf\n  «Time: @»\n</env>", "<env>\n  Shop: Leaf\n</env>"),
    ('<a at="@">\nBe kind.\n</a>', '<a at="@">\nBe kind.\n</a>'),
    # Other scripts.
    ("你是客服。«现在是@。»请简短回答。", "你是客服。请简短回答。"),
    ("丁寧に。«「今は@です。」と言う。»以上。", "丁寧に。以上。"),
    ("दयालु रहें। «समय @ है।» चाय बेचें।", "दयालु रहें। चाय बेचें।"),
]
JINJA_CASES = [
    ("Hi. «It is {{ now | default('a. B') }}.» Bye.", "Hi. Bye."),
    ("Hi. «{% if now %}It is late. Hurry.{% endif %}»\nBye.", "Hi.\nBye."),
    ("Hi. «{% if now %}It is late.{% endif %}» Sell tea.", "Hi. Sell tea."),
    ("{% if shop %}Sell tea.{% endif %} «It is @.»", "{% if shop %}Sell tea.{% endif %}"),
    ("Hi. «It is {% if shop %}about{% endif %} @.» Bye.", "Hi. Bye."),
    ("Hi.\n«{% if shop %}\nIt is @.\n{% endif %}»\nBye.", "Hi.\nBye."),
    ("{% if shop %}\nSell tea. It is @.\n{% endif %}",) * 2,
    ("Hi. {# A note. #}\n«It is @.»", "Hi. {# A note. #}\n"),
]


def take(text, syntax="mustache"):
    return take_sentences(document(syntax=syntax).engine, text, Rate.REQUEST)


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("syntax", "marked", "left"),
    [("mustache", *case) for case in CASES] + [("jinja", *case) for case in CASES + JINJA_CASES],
)
def test_only_the_marked_text_is_taken(syntax, marked, left, line_end):
    marked, left = (t.replace("@", "{{now}}").replace("\n", line_end) for t in (marked, left))
    kept, taken = take(re.sub("[«»]", "", marked), syntax)
    assert (kept, list(taken.values())) == (left, re.findall("«(.*?)»", marked, re.DOTALL))


PARTS = ["{{now}}", "{{shop}}", "Tea", "tea", ". ", ".", " ", "\n", "\r\n", "\r", "- ", "# ", ":"]
PARTS += ["<a>", "</a>", "<a ", ">", "```", '"', "(", ")", "e.g. ", "。", "\ue000", "\u2028"]
PARTS += ["{% if shop %}Tea. {{now}}{% endif %}", "{% if now %}\nTea.\n{% endif %}", "{# a. #}"]


@given(st.lists(st.sampled_from(PARTS)).map("".join), st.sampled_from(["mustache", "jinja"]))
def test_nothing_but_whitespace_is_lost_or_added(text, syntax):
    kept, taken = take(text, syntax)
    rest = text
    for offset, words in reversed(taken.items()):
        assert text.startswith(words, offset)
        assert "now" in words
        rest = rest[:offset] + rest[offset + len(words) :]
    assert "".join(kept.split()) == "".join(rest.split())
    document(kept, *taken.values(), syntax=syntax)
