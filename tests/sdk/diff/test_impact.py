from decimal import Decimal

import pytest

from prefixledger.cache.prompt import Prompt
from prefixledger.diff.impact import price_change
from prefixledger.lint.fix import fix_document
from tests.support.prompts import MARKER, SONNET, body, document, rules, text, tool_round

STABLE = document("Hello.\n" + rules(5000))
CLOCK = document("It is {{now}}.\nHello.\n" + rules(5000))


def cost(before, after, model=SONNET, calls_per_day=10_000):
    return price_change(
        Prompt.from_document(before, model), Prompt.from_document(after, model), calls_per_day
    )


@pytest.mark.parametrize("model", [SONNET, "gpt-6-sol", "gpt-4o", "gemini-2.5-flash"])
def test_a_word_costs_once_a_clock_costs_daily_and_the_fix_ends_that(model):
    word = cost(STABLE, document("Welcome.\n" + rules(5000)), model)
    assert (word.kept_tokens, word.daily_usd) == (0, 0)
    assert 0 < word.one_off_usd < Decimal("0.03")
    clock = cost(STABLE, CLOCK, model).daily_usd
    assert clock > 10
    assert cost(STABLE, fix_document(CLOCK), model).daily_usd < clock / 100


def test_a_clock_turns_every_read_into_a_write():
    tokens, write, read = 5500, 3.75, 0.30
    expected = 10_000 * tokens * (write - read) / 1e6
    assert float(cost(STABLE, CLOCK).daily_usd) == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize(("model", "kept"), [(SONNET, 0), ("gpt-4o", 2944), ("gpt-5.5", 2048)])
def test_an_edit_in_the_middle_keeps_what_the_model_allows(model, kept):
    before, after = (document(rules(3000) + word + rules(3000)) for word in ("Tea.\n", "Ale.\n"))
    assert cost(before, after, model).kept_tokens == kept


def test_a_new_section_keeps_the_old_entry_but_text_added_inside_it_does_not():
    assert cost(document(rules(2000)), document(rules(2000), "More.")).kept_tokens == 2200
    assert cost(document(rules(2000)), document(rules(2000) + "More.")).kept_tokens == 0


def test_a_change_to_the_tail_rewrites_nothing():
    found = cost(document(rules(2000)), document(rules(2000), tail="At {{now}}."))
    assert (found.kept_tokens, found.rewritten_tokens, found.one_off_usd) == (2200, 0, 0)


def test_a_setting_voids_only_where_the_model_sees_it():
    def kept(model, **params):
        return cost(document(rules(2000)), document(rules(2000), params=params), model).kept_tokens

    assert kept(SONNET, temperature=0) == kept(SONNET, tool_choice="none") == 2200
    assert kept(SONNET, speed="fast") == kept("gpt-4o", reasoning={"effort": "low"}) == 0


def test_the_tools_entry_survives_a_change_of_system_text_but_not_of_tool_order():
    def request(file, *names):
        tools = [{"name": name, "description": rules(1000), "input_schema": {}} for name in names]
        system = [text(f"Rules. Changed: {file}", **MARKER)]
        return Prompt.from_request(body(system, tools=[tools[0], tools[1] | MARKER]))

    before = request("a.py", "brew", "pour")
    edited = price_change(before, request("b.py", "brew", "pour"))
    assert edited.kept_tokens > 2000
    assert edited.rewritten_tokens < 20
    assert price_change(before, request("a.py", "pour", "brew")).kept_tokens == 0


@pytest.mark.parametrize(("model", "kept"), [(SONNET, 2200), (f"us.anthropic.{SONNET}", 0)])
def test_many_tool_calls_pass_the_look_back_only_on_bedrock(model, kept):
    before = body([], [text(rules(2000), **MARKER)], model=model)
    after = body([], [text(rules(2000))], *tool_round(12), model=model)
    found = price_change(*map(Prompt.from_request, (before, after)))
    assert found.kept_tokens == kept
    assert ("24 blocks" in " ".join(found.assumptions)) == (not kept)


def test_what_is_unknown_is_not_shown_as_zero():
    unpriced = cost(STABLE, CLOCK, "acme-1")
    assert (unpriced.one_off_usd, unpriced.daily_usd) == (None, None)
    assert "acme-1 has no known price." in unpriced.assumptions
    no_traffic = cost(STABLE, CLOCK, calls_per_day=None)
    assert no_traffic.daily_usd is None
    assert no_traffic.per_thousand_calls_usd > 10
