"""How a diff is drawn, and how figures are written."""

import re
from decimal import Decimal

import pytest
from django.template.loader import render_to_string
from django.test import RequestFactory
from hypothesis import given
from hypothesis import strategies as st

from dashboard.components import formatting
from dashboard.components.charts import draw_sparkline
from dashboard.components.diff_display import MAX_ROWS, DiffDisplay
from prefixledger.documents.document import Document
from tests.support.cast import sections

BLOCKS = st.dictionaries(st.sampled_from("abcd"), st.text("xy\n", min_size=1, max_size=4))


def compare(before, after, query=""):
    request = RequestFactory().get(f"/?{query}")
    comparison = DiffDisplay.from_request(
        request, Document.parse(before), Document.parse(after), None
    )
    html = render_to_string("dashboard/parts/diff.html", {"comparison": comparison}, request)
    return comparison, html


def outline(comparison):
    return [
        (
            each.change.block.name if each.change else [b.name for b in each.unchanged],
            each.rewritten,
        )
        for each in comparison.panels()
    ]


def test_the_divergence_is_marked_and_what_lies_behind_it_is_shaded():
    before = sections(a="Same.", b="One\nNow: 10:15:01. Be brief.\nThree", c="Same too.")
    after = sections(a="Same.", b="One\nNow: 10:15:07. Be brief.\nThree", c="Same too.")
    comparison, html = compare(before, after)
    assert outline(comparison) == [(["a"], False), ("b", True), (["c"], True)]
    assert re.search(r'Now: 10:15:0<span class="caret"[^>]*></span><mark>7</mark>\. Be', html)
    assert re.findall(r'<tr class="(\w*)">', html) == ["", "rewritten", "rewritten"]


def test_tools_in_another_order_are_one_run():
    tools = [{"name": f"tool_{n}", "input_schema": {}} for n in range(120)]
    [panel] = compare({"tools": tools}, {"tools": tools[::-1]})[0].panels()
    assert (len(panel.unchanged), panel.moved, panel.diverges) == (120, True, True)


def test_a_change_to_the_tail_shades_nothing():
    comparison, html = compare(sections(a="x") | {"tail": "1"}, sections(a="x") | {"tail": "2"})
    assert outline(comparison) == [(["a"], False), ("tail", False)]
    assert "caret" not in html


def test_declaring_a_variable_points_at_its_slot():
    before = sections(a="It is {{now}}.")
    _, html = compare(before, before | {"variables": {"now": "request"}})
    assert re.search(r'It is <span class="caret"[^>]*></span>{{now}}', html)


@pytest.mark.parametrize(
    ("after", "shown"),
    [("a b \n", "·"), ("a b\r\n", "␍"), ("a\u200b b\n", "U+200B"), ("a\xa0b\n", "U+00A0")],
)
def test_invisible_characters_are_spelled_out(after, shown):
    assert shown in compare(sections(a="a b\n"), sections(a=after), "view=inline")[1]


def test_a_long_diff_is_cut_until_all_of_it_is_asked_for():
    before, after = (sections(a="".join(f"{w} {n}\n" for n in range(900))) for w in ("old", "new"))
    comparison, html = compare(before, after)
    assert (html.count('<tr class="'), comparison.truncated) == (MAX_ROWS, True)
    assert compare(before, after, "lines=all")[1].count('<tr class="') == 900


@given(BLOCKS, BLOCKS)
def test_every_block_is_shown_once_and_one_holds_the_divergence(before, after):
    comparison, _ = compare(sections(**before), sections(**after))
    panels = list(comparison.panels())
    shown = [b for each in panels for b in each.unchanged or [each.change.after] if b]
    assert sorted(block.name for block in shown) == sorted(after)
    assert sum(each.diverges for each in panels) == bool(comparison.diff.divergence)


@pytest.mark.parametrize(
    "show",
    [
        formatting.number,
        formatting.compact_number,
        formatting.percent,
        formatting.percentage_points,
        formatting.usd,
        formatting.token_price,
    ],
)
def test_unknown_is_a_dash_and_zero_is_not(show):
    assert show(None) == show("") == formatting.UNKNOWN != show(0)


def test_figures_never_round_to_a_misleading_value():
    assert [formatting.percent(0.0001), formatting.percentage_points(-0.0001)] == [
        "<0.1%",
        "0.0 pts",
    ]
    assert [formatting.compact_number(n) for n in (9_999, 10_000, 999_999)] == [
        "9,999",
        "10.0k",
        "1.0M",
    ]
    assert [formatting.token_price(Decimal(n)) for n in ("3", "0.075")] == ["$3.00", "$0.075"]


def test_a_sparkline_breaks_where_nothing_is_known():
    assert draw_sparkline([1, None, 0.5, 0], 30, 10) == "M0 0.0h0M20 5.0h0L30 10.0h0"
