import gzip
import io
import json
import random
from decimal import Decimal
from itertools import product

import pytest

from prefixledger.audit import audit_log
from prefixledger.audit.inference import infer_document
from prefixledger.audit.lru import LruIndex
from prefixledger.diff.divergence import count_common
from prefixledger.diff.value_kinds import classify_value
from prefixledger.errors import BadInput
from prefixledger.rendering import Renderer
from tests.support.request_logs import (
    FAULTS,
    MODELS,
    as_log,
    body_of,
    drafts,
    insert_line,
    planted,
    prose,
    some_tools,
    words,
)

SYSTEM, TOOLS = prose(1), some_tools(1)
PLACES = {
    "tool_order": "tools",
    "key_order": "tools",
    "setting": "params",
    "history_edit": "messages",
}


def run(calls, api="anthropic"):
    return audit_log(io.BytesIO(as_log(calls, api)))


def run_records(*records):
    return audit_log(io.BytesIO("\n".join(map(json.dumps, records)).encode()))


def kinds(result):
    return [breaker.kind for breaker in result.breakers]


def request(system, *messages, model="claude-sonnet-4-6", **more):
    marked = [{"type": "text", "text": system, "cache_control": {"type": "ephemeral"}}]
    roles = ("user", "assistant")
    turns = [{"role": roles[n % 2], "content": text} for n, text in enumerate(messages or ["Hi"])]
    return {"model": model, "system": marked, "messages": turns, **more}


# Gemini documents no setting that voids its cache.
@pytest.mark.parametrize(
    ("kind", "api"), sorted({*product(FAULTS, MODELS)} - {("setting", "gemini")})
)
def test_a_planted_breaker_is_found_named_placed_and_priced(kind, api):
    bystander = drafts(prose(2), some_tools(2), seed=2)
    faulty = planted(drafts(prose(1, 200), TOOLS), FAULTS[kind])

    [breaker] = run([*faulty, *bystander], api).breakers

    assert breaker.kind == kind
    assert breaker.location.part == PLACES.get(kind, "system")
    assert kind in PLACES or breaker.location.line == 3
    assert breaker.cost_usd > 0


@pytest.mark.parametrize("api", MODELS)
def test_other_questions_turns_agents_and_temperatures_are_no_fault(api):
    examples = [("user", "Hi"), ("assistant", "Hello! How can I help?")]
    calls = [
        *drafts(SYSTEM, TOOLS),
        *drafts(prose(2), TOOLS, seed=2, opening=examples),
        *drafts(prose(3), seed=3, turns=1),
        *drafts("You answer about bills.\n" + prose(4), seed=4),
        *drafts("You answer about trips.\n" + prose(4), seed=5),
    ]
    for number, draft in enumerate(calls):
        draft.settings = {"temperature": number / 1000, "metadata": {"user_id": str(number)}}

    result = run(calls, api)

    assert kinds(result) == []
    assert (result.calls, result.conversations, result.cost_usd) == (102, 30, 0)


@pytest.mark.parametrize("api", MODELS)
def test_a_clock_in_the_tail_is_no_fault(api):
    def tail(draft, rng):
        draft.tail = f"It is {draft.time}."

    result = run(planted(drafts(SYSTEM, TOOLS), tail), api)

    assert (kinds(result), result.conversations) == ([], 6)


@pytest.mark.parametrize(
    ("api", "model"), [("anthropic", "claude-opus-5-5"), ("openai-responses", "gpt-6.2-sol")]
)
def test_leaving_a_tail_out_is_an_edit_on_a_model_that_signs_its_history(api, model, monkeypatch):
    def tail(draft, rng):
        draft.tail = f"It is {draft.time}."

    monkeypatch.setitem(MODELS, api, model)

    result = run(planted(drafts(SYSTEM, TOOLS), tail), api)

    assert (kinds(result), result.conversations) == (["history_edit"], 6)


def test_a_marker_that_moves_on_from_inside_a_tool_result_is_no_fault():
    def result(**marker):
        parts = [{"type": "text", "text": "Rows:"}, {"type": "text", "text": "1 2", **marker}]
        return [{"type": "tool_result", "tool_use_id": "t1", "content": parts}]

    first = request(SYSTEM, "Hi", "Looking.", result(cache_control={"type": "ephemeral"}))
    second = request(SYSTEM, "Hi", "Looking.", result(), "Two rows.", "Thanks")

    assert kinds(run_records(first, second)) == []


def test_a_clock_behind_the_last_marker_is_no_fault():
    bodies = [request(SYSTEM, f"Question {n}") for n in range(5)]
    for n, body in enumerate(bodies):
        body["system"].append({"type": "text", "text": f"It is 10:15:0{n}, a fine morning."})

    assert kinds(run_records(*bodies)) == []


def test_a_clock_on_the_last_line_costs_a_step_cache_only_its_conversations():
    def last_line(draft, rng):
        draft.system += f"It is {draft.time}."

    assert kinds(run(planted(drafts(SYSTEM, turns=1), last_line), "openai-chat")) == []
    assert kinds(run(planted(drafts(SYSTEM), last_line), "openai-chat")) == ["timestamp"]


def test_a_clock_in_one_of_two_sibling_agents_is_told_from_their_difference():
    def clock(draft, rng):
        insert_line(draft, f"It is {draft.time}.", at=50)

    bills = planted(drafts("You answer about bills.\n" + SYSTEM), clock)
    [breaker] = run([*drafts("You answer about trips.\n" + SYSTEM, seed=5), *bills]).breakers[:1]

    assert (breaker.kind, breaker.location.line, breaker.calls) == ("timestamp", 51, 23)


@pytest.mark.parametrize(
    ("before", "after", "kind", "offset"),
    [
        ("Now: 10:15:01. Be brief.", "Now: 10:15:07. Be brief.", "timestamp", 12),
        ("Rules. Changed: a.py", "Rules. Changed: b.py", "text", 16),
        ("Dir: /srv/red", "Dir: /srv/blue", "path", 10),
    ],
)
def test_two_small_calls_part_at_the_changing_value(before, after, kind, offset):
    [breaker] = run_records(request(before), request(after)).breakers

    assert (breaker.kind, breaker.location.column - 1) == (kind, offset)
    assert breaker.cost_usd == 0  # Under the minimum, nothing was cached in any case.
    assert "last cache marker" in breaker.remedy


def test_a_clock_is_found_in_agents_that_differ_only_in_their_tools_and_take_turns():
    tools = [[{"name": "brew", "input_schema": {}}], []]
    bodies = [request(f"It is 10:15:0{n}.\n{SYSTEM}", tools=tools[n % 2]) for n in range(6)]

    result = run_records(*bodies)

    assert (kinds(result), result.prompt_count) == (["timestamp"] * 2, 2)


def test_a_shortened_result_is_an_edit_and_an_appended_turn_is_not():
    first = request(SYSTEM, "List them", "Looking", "rows: 1 2 3 4")
    edited = request(SYSTEM, "List them", "Looking", "rows: 1 2 [cut]", "Four rows", "Thanks")
    appended = request(SYSTEM, "List them", "Looking", "rows: 1 2 3 4", "Four rows", "Thanks")

    [breaker] = run_records(first, edited).breakers

    assert (breaker.kind, breaker.location.index, breaker.location.column) == (
        "history_edit",
        2,
        11,
    )
    assert kinds(run_records(first, appended)) == []


def test_a_sliding_window_is_an_edit():
    def window(draft, rng):
        draft.turns = draft.turns[-5:]

    result = run(planted(drafts(SYSTEM, turns=6), window))

    assert (kinds(result), result.conversations) == (["history_edit"], 6)


def test_a_switch_of_model_is_a_fault_only_within_a_conversation():
    first = request(SYSTEM, "One")
    elsewhere = request(SYSTEM, "Two", model="claude-sonnet-4-5")
    switched = request(SYSTEM, "One", "Yes", "And?", model="claude-opus-4-8")

    [breaker] = run_records(first, elsewhere, switched).breakers

    assert (breaker.kind, breaker.location.path, breaker.calls) == ("setting", "$.model", 1)


def test_a_clock_ahead_of_a_long_opening_message_is_found():
    bodies = [request("Be brief.", f"Sent 10:15:0{n}\n{SYSTEM}Question {n}") for n in range(4)]

    [breaker] = run_records(*bodies).breakers

    assert (breaker.kind, breaker.location.part, breaker.calls) == ("timestamp", "messages", 3)


def test_a_value_of_several_lines_is_one_breaker():
    def status(draft, rng):
        files = sorted(rng.sample(["a.py", "b.py", "c.py", "d.py"], 2))
        insert_line(draft, "\n".join(f"M {name}" for name in [*files, words(rng, 1)]))

    [breaker] = run(planted(drafts(SYSTEM), status)).breakers

    assert (breaker.kind, breaker.calls) == ("text", 23)


def clocked(gap, **more):
    usage = {"input_tokens": 0, "cache_creation_input_tokens": 5000, "output_tokens": 9}
    return [
        {
            "time": 1_797_843_600 + gap * n,
            "request": request(f"It is 10:{n:02}.\n{SYSTEM}", "?", **more),
            "response": {"usage": usage},
        }
        for n in range(10)
    ]


def test_the_cost_is_the_write_price_less_the_read_price_of_the_reported_tokens():
    [breaker] = run_records(*clocked(gap=120)).breakers

    expected = 9 * 5000 * (Decimal("3.75") - Decimal("0.30")) / 10**6
    assert breaker.calls == 9
    assert breaker.cost_usd == pytest.approx(expected, rel=Decimal("0.005"))


def test_an_entry_that_would_have_expired_costs_nothing():
    assert run_records(*clocked(gap=600)).cost_usd == 0


def test_an_unknown_model_is_unpriced_and_not_free():
    result = run_records(*clocked(gap=1, model="acme-m9")).as_json()

    assert result["cost_usd"] is None
    assert result["breakers"][0]["cost_usd"] is None
    assert result["breakers"][0]["missed_tokens"] > 40_000


def test_the_dearest_breaker_comes_first():
    cheap = planted(drafts(prose(2), conversations=2, turns=2), FAULTS["id"])
    dear = planted(drafts(SYSTEM), FAULTS["timestamp"])

    assert kinds(run([*cheap, *dear])) == ["timestamp", "id"]


@pytest.mark.parametrize(
    ("before", "after", "kind"),
    [
        (
            "at 2026-12-21T09:30:00.123456+00:00.",
            "at 2026-12-21T09:30:07.654321+00:00.",
            "timestamp",
        ),
        ("Today is Monday, December 21, 2026", "Today is Tuesday, December 22, 2026", "timestamp"),
        ("Mon Dec 21 09:30:00 2026", "Mon Dec 21 09:31:00 2026", "timestamp"),
        ("on 12/21/2026 at 9:30 AM", "on 12/22/2026 at 9:30 AM", "timestamp"),
        ("on 2026/12/21.", "on 2026/12/22.", "timestamp"),
        ("t=1797843600", "t=1797843661", "timestamp"),
        ("<now>9:30</now>", "<now>9:31</now>", "timestamp"),
        ("trace req_8fK2mQ9x.", "trace req_Zp41LLw0.", "id"),
        (
            "run 550e8400-e29b-41d4-a716-446655440000",
            "run 6ba7b810-9dad-11d1-80b4-00c04fd430c8",
            "id",
        ),
        ("ticket #482913", "ticket #482977", "id"),
        ("in `/home/a/app`", "in `/home/b/app`", "path"),
        ("in /tmp/job/41", "in /tmp/job/57", "path"),
        (r"in C:\Users\red\app", r"in C:\Users\blue\app", "path"),
        ("in ~/shop/red.", "in ~/shop/blue.", "path"),
        ("You may and/or not", "You may and/if not", None),
        ("Take 3 steps", "Take 4 steps", None),
        ("At 10:15 be brief", "At 10:15, be brief", None),
    ],
)
def test_values_are_named_by_their_looks(before, after, kind):
    assert classify_value(before, after, count_common(before, after)) == kind


def test_the_implied_document_has_the_variables_and_gives_back_a_call():
    def values(draft, rng):
        insert_line(draft, f"Working folder: /srv/{words(random.Random(draft.conversation), 1)}", 9)
        insert_line(draft, f"It is {draft.time.isoformat()} here, and {{{{now}}}} is plain text.")

    calls = list(planted(drafts(SYSTEM, TOOLS), values))
    document = infer_document(run(calls).agents[0])

    rates = {name: variable.rate.label for name, variable in document.variables.items()}
    assert rates == {"now_1": "request", "working_folder": "conversation"}
    folder = calls[0].system.split("\n")[10].removeprefix("Working folder: ")
    built = Renderer(document, "anthropic").build(
        {"now_1": calls[0].time.isoformat(), "working_folder": folder}
    )
    sent = body_of(calls[0], "anthropic")
    assert built["system"] == sent["system"]
    assert [tool["name"] for tool in built["tools"]] == [tool["name"] for tool in TOOLS]


@pytest.mark.parametrize(
    "save",
    [
        lambda log: b"\xef\xbb\xbf" + log.replace(b"\n", b"\r\n\r\n"),
        lambda log: log.decode().encode("utf-16"),
        lambda log: json.dumps(list(map(json.loads, log.splitlines())), indent=1).encode(),
        lambda log: b"Requests of Monday\n" + log,
        gzip.compress,
    ],
)
def test_a_log_saved_another_way_gives_the_same_findings(save):
    log = as_log(planted(drafts(SYSTEM), FAULTS["id"]))
    clean, saved = audit_log(io.BytesIO(log)), audit_log(io.BytesIO(save(log)))

    assert (saved.calls, kinds(saved), saved.cost_usd) == (24, ["id"], clean.cost_usd)


def test_bad_lines_are_named_and_the_rest_are_read():
    bad = [
        b"{oops",
        b"[1]",
        b'{"request": 7}',
        b'{"messages": [7]}',
        b'{"messages": [], "tools": 3}',
    ]
    bad += [b'{"input": "\\ud800"}', b'{"input": ' + b"[" * 100_000 + b"}", b'{"input": "\xff"}']

    result = audit_log(io.BytesIO(as_log(drafts(SYSTEM)) + b"\n".join(bad)))

    assert result.calls == 24
    assert [line for line, _ in result.skipped.examples] == list(range(25, 33))


@pytest.mark.parametrize("log", [b"", b'{"usage": {"input_tokens": 1}}\n'])
def test_a_log_without_requests_is_refused(log):
    with pytest.raises(BadInput, match=r"is empty|line 1: holds no request"):
        audit_log(io.BytesIO(log))


def test_memory_is_bounded_by_forgetting_what_has_gone_unused_longest():
    recent = LruIndex(megabytes=1)
    recent.put("old", [1], size=400_000)
    recent.put("used", [2], size=400_000)
    recent.touch("old")
    recent.put("new", [3], size=400_000)

    assert [recent.find(key) for key in (1, 2, 3)] == ["old", None, "new"]


def real_agents(shared_data):
    prompts = shared_data / "prompts"
    tools = json.loads((prompts / "github-mcp-tools/001.json").read_text())[:12]
    names = ("kimi-cli-system/038.md", "browser-use-system/025.md", "openhands-system/020.j2")
    return [((prompts / name).read_text(), tools) for name in names]


@pytest.mark.parametrize("kind", [None, *FAULTS])
@pytest.mark.parametrize("api", ["anthropic", "openai-chat"])
def test_logs_of_real_prompts_show_the_planted_breaker_and_no_other(shared_data, kind, api):
    agents = real_agents(shared_data)
    for guilty in range(len(agents)):
        logs = [drafts(*agent, seed=seed, conversations=4) for seed, agent in enumerate(agents)]
        logs[guilty] = planted(logs[guilty], FAULTS[kind]) if kind else logs[guilty]

        result = run([draft for log in logs for draft in log], api)

        assert kinds(result) == ([kind] if kind else [])
        assert result.prompt_count == 3


def test_a_short_value_that_lasts_one_conversation_is_a_fault():
    def branch(draft, rng):
        insert_line(draft, f"On branch {['red', 'green'][draft.conversation]}")

    [breaker] = run(planted(drafts(SYSTEM, conversations=2), branch)).breakers

    assert (breaker.kind, breaker.calls) == ("text", 1)


@pytest.mark.parametrize("api", ["anthropic", "openai-chat"])
@pytest.mark.parametrize("seed", range(5))
def test_conversations_made_of_the_same_few_sentences_are_no_fault(api, seed):
    rng, calls = random.Random(seed), list(drafts(SYSTEM, seed=seed, conversations=12, turns=5))
    said = {}
    for draft in calls:
        draft.turns = [
            (kind, said.setdefault(text, f"{kind} number {rng.randrange(3)}"))
            for kind, text in draft.turns
        ]

    assert kinds(run(calls, api)) == []


@pytest.mark.parametrize("form", ["{question}\n\nYou are logged in.", "[{time}] {question}"])
def test_a_line_that_only_the_latest_question_carries_is_a_tail(form):
    def decorate(draft, rng):
        kind, text = draft.turns[-1]
        if kind == "user":
            draft.turns[-1] = kind, form.format(question=text, time=draft.time)

    calls = drafts(SYSTEM, opening=[("user", "Hi"), ("assistant", "Hello")])

    assert kinds(run(planted(calls, decorate), "openai-chat")) == []


@pytest.mark.parametrize(("read", "expected"), [(0, [("setting", True)]), (4000, [])])
def test_usage_decides_whether_a_thinking_budget_voided_the_system_text(read, expected):
    usage = {"input_tokens": 9, "cache_read_input_tokens": read, "output_tokens": 1}
    usage["cache_creation_input_tokens"] = 4000 - read
    bodies = [request(SYSTEM, f"Why {n}?", thinking={"budget_tokens": n}) for n in (1024, 2048)]

    result = run_records(*({"request": body, "usage": usage} for body in bodies))

    assert [(breaker.kind, breaker.cost_usd > 0) for breaker in result.breakers] == expected
