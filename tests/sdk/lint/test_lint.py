import pytest

from prefixledger.cache.prompt import Prompt
from prefixledger.documents.document import Document
from prefixledger.lint import lint_prompt
from tests.support.prompts import MARKER, SONNET, body, document, rules, text, tool_round

RULES = rules(2000)
LONG = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
FIXED = [text(RULES, **MARKER)]


def findings(subject, model=None):
    return lint_prompt(
        subject if isinstance(subject, Document) else Prompt.from_request(subject), model
    )


def verdict(subject, model=None):
    return {finding.rule: finding.severity for finding in findings(subject, model)}


@pytest.mark.parametrize(
    "subject",
    [
        document(RULES, "For {{shop}}.", "As {{user}}.", "In {{cwd}}.", tail="At {{now}}."),
        document(RULES + 'Since 2026-01-05 at 09:00:00, answer as {"a": {"b": 1}} or {}. $5.'),
        document(RULES + "{{now}}", cache="none"),
        document(RULES + "Write {{literal}} braces.", syntax="format"),
        document(RULES + "{% for x in [1] %}{{ x }}{% endfor %}", syntax="jinja"),
        body([text(RULES + "Today is 2026-01-05.", **MARKER)]),
        body(FIXED, **MARKER),
        body([text(RULES, **LONG)], [text("Hello", **MARKER)]),
        body(FIXED, "Hello", *tool_round(12)),
    ],
)
def test_a_sound_layout_has_no_findings(subject):
    assert findings(subject) == []


@pytest.mark.parametrize(
    ("syntax", "slot"),
    [("mustache", "{{now}}"), ("format", "{now}"), ("dollar", "${now}"), ("jinja", "{{ now }}")],
)
def test_a_clock_ahead_of_the_conversation_is_an_error_with_a_place(syntax, slot):
    error = findings(document(RULES, f"Tea.\nIt is {slot}.", syntax=syntax))[0]
    assert (error.rule, error.severity) == ("volatile-variable", "error")
    assert str(error.location) == "system[1] s1, line 2, column 7"
    assert "costs more than not caching" in error.reason
    assert "tail" in error.remedy


def test_a_cache_that_needs_no_markers_is_broken_by_a_clock_even_with_none():
    assert verdict(document("{{now}}", RULES, cache="none"), "gpt-4o")["volatile-variable"]


def test_tools_that_change_on_every_request_are_an_error():
    assert verdict(document(RULES, tools=[{"slot": "now"}]))["volatile-variable"] == "error"


@pytest.mark.parametrize(
    ("subject", "rule"),
    [
        (document(RULES, "As {{user}}.", "For {{shop}}."), "variable-order"),
        (document("Dir: {{cwd}}", RULES), "split-cache"),
        (document(RULES + "Dir: {{cwd}}"), "split-cache"),
        (document(rules(500)), "under-minimum"),
        (document(RULES + "It is {datetime}."), "undeclared-slot"),
        (document(RULES + "It is ${NOW}."), "undeclared-slot"),
        (document(RULES + "{% if late %}"), "undeclared-slot"),
        (document(RULES + "{{when}}"), "undeclared-slot"),
        (document(RULES + "{{ when }}", syntax="jinja"), "undeclared-slot"),
        (body([text("Now: 10:15:01. " + RULES, **MARKER)]), "volatile-value"),
        (body([text("It is {datetime}. " + RULES, **MARKER)]), "undeclared-slot"),
        (body(RULES), "unmarked-prefix"),
        (body(RULES, "Hello", "Hi", "More", **MARKER), "unmarked-prefix"),
    ],
)
def test_a_likely_loss_is_a_warning(subject, rule):
    assert verdict(subject)[rule] == "warning"
    assert "error" not in verdict(subject).values()


@pytest.mark.parametrize(("cache", "below"), [("short", False), ("long", True)])
def test_break_even_depends_on_the_lifetime(cache, below):
    variables = {"files": {"rate": "conversation", "tokens": 4000}}
    found = verdict(document(RULES, "{{files}}", variables=variables, cache=cache))
    assert found == ({"below-break-even": "warning"} if below else {})


def test_the_minimum_is_the_models_and_counts_everything_ahead_of_the_marker():
    tools = [{"name": "brew", "description": rules(400), "input_schema": {}}]
    request = body([text(rules(380), **MARKER)], tools=tools)
    assert verdict(request) == {}
    [short] = findings(request, "claude-haiku-4-5")
    size = int(short.reason.split()[1].replace(",", ""))
    assert 1400 < size < 1600
    assert f"needs 4,096: {4096 - size:,} short" in short.reason


def test_markers_are_counted_over_the_whole_request():
    calls, results = tool_round(3)
    marked = [*(result | MARKER for result in results), text("Go on", **MARKER)]
    [error] = findings(body(FIXED, "Hello", calls, marked))
    assert (error.rule, error.severity) == ("too-many-markers", "error")
    assert "5 markers found and 4 allowed" in error.reason


def test_markers_inside_a_tool_result_count_too():
    calls, [result] = tool_round(1)
    parts = [text(letter, **MARKER) for letter in "abc"]
    [error] = findings(body(FIXED, "Hello", calls, [result | {"content": parts} | MARKER]))
    assert "5 markers found" in error.reason


@pytest.mark.parametrize(
    ("request_body", "rule"),
    [
        (body([text(RULES, **MARKER)] * 4, **MARKER), "too-many-markers"),
        (body(FIXED, [text("Hello", **LONG)]), "lifetime-order"),
        (body([text(RULES, **LONG)], [text("Hello", **LONG)], **MARKER), "lifetime-order"),
        (body(FIXED, "Hi", [{"type": "thinking", "thinking": "Hm", **MARKER}]), "unmarkable-block"),
        (body(FIXED, [text("See"), text("", **MARKER)]), "unmarkable-block"),
        (body([text(RULES), text(" \n", **MARKER)]), "unmarkable-block"),
        (
            body(FIXED, [{"type": "tool_result", "content": [text("", **MARKER)]}]),
            "unmarkable-block",
        ),
        (body(RULES, **MARKER), "write-only-marker"),
        (body(RULES, [text("Hello", **MARKER)]), "write-only-marker"),
        ({"model": "gpt-5.6-sol", "instructions": RULES, "input": "Hello"}, "write-only-marker"),
    ],
)
def test_a_request_that_is_refused_or_never_read_is_an_error(request_body, rule):
    assert verdict(request_body)[rule] == "error"


def test_a_marker_past_the_look_back_is_a_warning_on_bedrock():
    [warning] = findings(body(FIXED, "Hello", *tool_round(12)), f"us.anthropic.{SONNET}")
    assert (warning.rule, warning.severity) == ("look-back", "warning")
    assert "24 blocks" in warning.reason


def test_an_unknown_model_and_an_unread_fragment_are_noted():
    subject = document(model="acme-1", system=[{"include": "legal@3"}])
    assert verdict(subject) == {"assumed-rules": "note", "unresolved-fragment": "note"}
