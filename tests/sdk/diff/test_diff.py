import json
import os
from itertools import pairwise

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from prefixledger.cache.prompt import Prompt
from prefixledger.cli import main
from prefixledger.diff import lines
from prefixledger.diff.comparison import compare_prompts
from prefixledger.documents.document import Document
from prefixledger.loading import load_file
from tests.support import rest
from tests.support.request_logs import prose, some_tools

CLAUDE, GPT = "claude-sonnet-4-6", "gpt-5.4"
MARKER = {"cache_control": {"type": "ephemeral"}}
BREW, POUR = {"name": "brew", "description": "Brew tea."}, {"name": "pour", "description": "Pour."}
LONG = prose(1)


def text(*texts, **more):
    return {"system": [{"name": f"s{n}", "text": text} for n, text in enumerate(texts)], **more}


def compare(before, after, *models, **options):
    return compare_prompts(
        Document.parse(before), Document.parse(after), models, **options
    ).as_json()


def compare_requests(before, after):
    return compare_prompts(Prompt.from_request(before), Prompt.from_request(after)).as_json()


def place(result):
    found = result["first_divergence"]
    return found and (
        found["part"],
        found["index"],
        found.get("path") or (found["line"], found["column"]),
    )


def changed(result):
    return [(block["part"], block["name"], block["kind"]) for block in result["blocks"]]


@pytest.mark.parametrize(
    ("before", "after", "kind", "line", "column"),
    [
        ("Now: 10:15:01. Be brief.", "Now: 10:15:07. Be brief.", "text", 1, 13),
        ("Dir: /srv/red", "Dir: /srv/blue", "text", 1, 11),
        ("🍵 one\n🍵 two", "🍵 one\n🍵 too", "text", 2, 4),
        ("Be brief.", "Be brief. Be kind.", "appended", 1, 10),
        ("Be brief. Be kind.", "Be brief.", "text", 1, 10),
        ("Be brief.", "Be brief.\n", "whitespace", 1, 10),
        ("a b", "a\u00a0b", "whitespace", 1, 2),
        ("a\nb\n", "a\r\nb\r\n", "whitespace", 1, 2),
        ("thé", "the\u0301", "unicode_form", 1, 3),
        ("tea", "te\u200ba", "invisible", 1, 3),
    ],
)
def test_a_change_of_text_is_placed_in_code_points_and_named(before, after, kind, line, column):
    result = compare(text("Same.", before), text("Same.", after))

    assert (result["kind"], place(result)) == (kind, ("system", 1, (line, column)))
    assert changed(result) == [("system", "s1", kind)]


def test_a_changed_time_is_named_with_its_remedy():
    [note] = compare(text("Now: 10:15:01. Be brief."), text("Now: 10:15:07. Be brief."))["notes"]
    assert "looks like a time" in note
    assert "behind the last cache marker" in note
    assert compare(text("Be brief."), text("Be kind."))["notes"] == []


def test_a_change_of_line_ends_says_so():
    assert "line ends changed (LF to CRLF)" in compare(text("a\n"), text("a\r\n"))["summary"]


def test_equal_documents_are_identical_and_cost_nothing():
    result = compare(text(LONG), text(LONG), CLAUDE, calls_per_day=1000)

    [model] = result["models"]
    assert (result["identical"], result["first_divergence"], result["blocks"]) == (True, None, [])
    assert (model["rewritten_tokens"], float(model["one_off_usd"]), float(model["daily_usd"])) == (
        0,
        0,
        0,
    )


def test_reordered_tools_diverge_at_the_first_and_keep_nothing():
    result = compare(text(LONG, tools=[BREW, POUR]), text(LONG, tools=[POUR, BREW]), CLAUDE)

    assert (result["kind"], place(result)) == ("tool_order", ("tools", 0, "$"))
    assert result["models"][0]["kept_tokens"] == 0
    assert [kind for _, _, kind in changed(result)] == ["tool_order"]


def test_reordered_keys_are_named_with_their_path_in_the_authors_spelling():
    def tools(*keys):
        return {"tools": [BREW | {"inputSchema": {"properties": {key: {} for key in keys}}}]}

    result = compare(tools("weight", "10", "2"), tools("weight", "2", "10"))

    assert (result["kind"], place(result)) == (
        "key_order",
        ("tools", 0, "$.inputSchema.properties.2"),
    )


@pytest.mark.parametrize(
    ("tools", "index", "kind"),
    [
        ([BREW, POUR], 1, "added"),
        ([], 0, "removed"),
        ([BREW | {"description": "Stew."}], 0, "tool"),
    ],
)
def test_a_tool_that_comes_goes_or_changes_diverges_among_the_tools(tools, index, kind):
    result = compare(text("Same.", tools=[BREW]), text("Same.", tools=tools))

    assert (result["kind"], place(result)[:2]) == ("tool", ("tools", index))
    assert [block["kind"] for block in result["blocks"]] == [kind]


@pytest.mark.parametrize(
    ("after", "block"),
    [
        (text(LONG, tools=[BREW | {"icons": [{"src": "a"}]}]), ("tools", "brew", "unsent")),
        (text(LONG, tools=[BREW], params={"temperature": 0}), ("params", "temperature", "added")),
        (text(LONG, tools=[BREW], tail="Go."), ("messages", "tail", "added")),
        (
            {"system": [{"name": "new", "text": LONG}], "tools": [BREW]},
            ("system", "new", "renamed"),
        ),
    ],
    ids=["icons", "temperature", "tail", "name"],
)
def test_what_no_cache_sees_appears_only_among_the_blocks(after, block):
    result = compare(text(LONG, tools=[BREW]), after, CLAUDE)

    assert (result["identical"], result["first_divergence"], changed(result)) == (
        False,
        None,
        [block],
    )
    assert result["models"][0]["rewritten_tokens"] == 0


def test_a_setting_diverges_only_on_the_models_that_see_it():
    before, after = (text(LONG, params={"text": {"verbosity": level}}) for level in ("low", "high"))

    assert place(compare(before, after, GPT)) == ("params", 0, "$.text.verbosity")
    assert place(compare(before, after, CLAUDE)) is None


def test_a_new_model_diverges_unless_a_model_is_given_for_both():
    before, after = text(LONG, model=CLAUDE), text(LONG, model=GPT)

    assert (compare(before, after)["kind"], place(compare(before, after))) == (
        "setting",
        ("params", 0, "$.model"),
    )
    assert place(compare(before, after, GPT)) is None


def test_every_changed_block_is_listed():
    named = {name: {"name": name, "text": f"About {name}."} for name in "abcdef"}
    before = {"system": [named[name] for name in "abcde"]}
    after = {
        "system": [named["e"], named["a"] | {"text": "New."}, named["c"], named["d"], named["f"]]
    }

    kinds = {name: kind for _, name, kind in changed(compare(before, after))}

    assert kinds == {"e": "moved", "a": "text", "b": "removed", "f": "added"}


def test_a_step_cache_keeps_part_of_a_block_and_a_breakpoint_cache_does_not():
    claude, gpt = compare(text(LONG + "Old."), text(LONG + "New."), CLAUDE, GPT)["models"]

    assert claude["kept_tokens"] == 0
    assert gpt["kept_tokens"] % 128 == 0
    assert gpt["kept_tokens"] > 1024 > gpt["rewritten_tokens"]


def test_a_first_word_costs_once_and_a_clock_costs_every_day():
    clock = text("{{now}} " + LONG, variables={"now": "request"})

    word = compare(text("The " + LONG), text("Our " + LONG), CLAUDE, calls_per_day=10_000)
    timed = compare(text(LONG), clock, CLAUDE, calls_per_day=10_000)

    assert (float(word["models"][0]["one_off_usd"]) > 0, float(word["models"][0]["daily_usd"])) == (
        True,
        0,
    )
    assert float(timed["models"][0]["daily_usd"]) > 100
    assert (timed["first_variable"]["before"], timed["first_variable"]["after"]["column"]) == (
        None,
        1,
    )


def test_the_first_variable_is_the_first_of_the_fastest_ahead_of_the_tail():
    rates = {"shop": "tenant", "user": "user", "now": "request"}
    data = text("{{shop}}", "Hi\n {{user}} {{user}}", tail="{{now}}", variables=rates)

    found = compare(data, data)["first_variable"]["after"]

    assert (found["name"], found["line"], found["column"]) == ("s1", 2, 2)


def test_declaring_a_variable_diverges_at_its_slot():
    result = compare(text("At {{now}}"), text("At {{now}}", variables={"now": "request"}))

    assert (result["kind"], place(result)) == ("variable", ("system", 0, (1, 4)))


def test_a_fragment_without_its_text_is_compared_by_its_pin():
    result = compare({"system": [{"include": "legal@1"}]}, {"system": [{"include": "legal@2"}]})

    assert place(result)[:2] == ("system", 0)
    assert "legal@2 is not at hand" in result["notes"][1]


def test_requests_keep_the_tools_marker_when_only_the_system_text_changes():
    def request(name):
        *tools, last = some_tools(1, 12)
        system = [{"type": "text", "text": f"Rules. Changed: {name}", **MARKER}]
        return {"model": CLAUDE, "tools": [*tools, last | MARKER], "system": system, "messages": []}

    result = compare_requests(request("a.py"), request("b.py"))

    assert place(result) == ("system", 0, (1, 17))
    assert result["models"][0]["kept_tokens"] > 1024 > result["models"][0]["rewritten_tokens"] > 0


def test_an_edited_history_diverges_and_a_longer_one_does_not():
    def request(rows, *more):
        result = [{"type": "tool_result", "tool_use_id": "t", "content": rows}]
        contents = ["List them", "Looking", result, *more]
        return {
            "messages": [
                {"role": ("user", "assistant")[n % 2], "content": c} for n, c in enumerate(contents)
            ]
        }

    edited = compare_requests(
        request("rows: 1 2 3 4"), request("rows: 1 2 [cut]", "Four", "Thanks")
    )
    longer = compare_requests(request("rows: 1 2 3 4"), request("rows: 1 2 3 4", "Four", "Thanks"))

    assert place(edited) == ("messages", 2, (1, 11))
    assert (longer["first_divergence"], longer["kind"]) == (None, "appended")


TEXTS = st.lists(st.sampled_from(["a\n", "b\n", "\n", "c", "\r\n", "d\n", "é"]), max_size=40).map(
    "".join
)


@given(TEXTS, TEXTS)
def test_rows_hold_both_texts_whole_and_unchanged_rows_are_equal(before, after):
    rows = list(lines.pair_lines(before, after))

    assert "".join("".join(row.before.pieces) for row in rows if row.before) == before
    assert "".join("".join(row.after.pieces) for row in rows if row.after) == after
    assert all(row.before.text == row.after.text for row in rows if not row.changed)


def test_what_cannot_be_seen_is_spelled_out():
    assert lines.show_invisible(" \t\r\n") == "·→␍␊"
    assert lines.show_invisible("a b\u200b\x1b") == "a b<U+200B><U+001B>"


def expected_place(old, new):
    """Worked out from the files alone."""
    if old.suffix != ".json":
        same = os.path.commonprefix([old.read_bytes().decode(), new.read_bytes().decode()])  # noqa: RUF071
        return "system", 0, (same.count("\n") + 1, len(same.rpartition("\n")[2]) + 1)
    sent = ("name", "description", "inputSchema")
    a, b = (
        [
            json.dumps({k: v for k, v in tool.items() if k in sent})
            for tool in json.loads(path.read_text())
        ]
        for path in (old, new)
    )
    index = next((n for n, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), None)
    if index is None:
        return None
    return "tools", index, "key_order" if json.loads(a[index]) == json.loads(b[index]) else "tool"


def patched(before, hunks):
    result = lines.split_lines(before)
    for hunk in reversed(hunks):
        start = hunk["before_line"] - 1
        result[start : start + len(hunk["removed"])] = hunk["added"]
    return "".join(result)


def test_the_diff_is_right_for_each_pair_of_neighbours_in_real_histories(shared_data):
    folders = sorted((shared_data / "prompts").iterdir())
    pairs = [pair for folder in folders for pair in pairwise(sorted(folder.glob("0*")))]
    assert len(pairs) > 90
    for old, new in pairs:
        result = compare_prompts(load_file(old), load_file(new), [CLAUDE]).as_json()

        assert not result["identical"]
        if old.suffix == ".json":
            assert (place(result) and (*place(result)[:2], result["kind"])) == expected_place(
                old, new
            )
            a, b = (
                {t["name"]: json.dumps(t) for t in json.loads(p.read_text())} for p in (old, new)
            )
            assert {block["name"] for block in result["blocks"]} == {
                n for n in a | b if a.get(n) != b.get(n)
            }
        else:
            assert place(result) == expected_place(old, new)
            hunks = result["blocks"][0]["hunks"]
            assert patched(old.read_bytes().decode(), hunks) == new.read_bytes().decode()


def run(tmp_path, before, after, *options):
    paths = [tmp_path / "a.md", tmp_path / "b.md"]
    for path, content in zip(paths, (before, after), strict=True):
        path.write_bytes(content.encode())
    return CliRunner().invoke(main, ["diff", *map(str, paths), *options])


def test_the_command_shows_the_place_the_cost_and_what_cannot_be_seen(tmp_path):
    result = run(
        tmp_path,
        f"Tea\n{LONG}",
        f"Tea\x1b[2J\r\n{LONG}",
        "--model",
        CLAUDE,
        "--calls-per-day",
        "500",
    )

    assert result.exit_code == 0
    assert "First divergence at system[0] prompt, line 1, column 4" in result.stdout
    assert "Tea<U+001B>[2J␍" in result.stdout
    assert "A day" in result.stdout


def test_the_command_prints_json_and_leaves_an_unknown_model_unpriced(tmp_path):
    [model] = json.loads(run(tmp_path, "a", "b", "--json", "--model", "acme-m9").stdout)["models"]

    assert (model["one_off_usd"], model["daily_usd"]) == (None, None)
    assert "not known" in model["assumptions"][0]


@pytest.mark.parametrize("calls", ["-1", "nan", "inf"])
def test_the_command_refuses_an_impossible_rate(tmp_path, calls):
    assert run(tmp_path, "a", "b", "--calls-per-day", calls).exit_code == 2


def test_the_command_names_a_file_that_is_missing():
    result = CliRunner().invoke(main, ["diff", "absent.yaml", "other.yaml"])

    assert (result.exit_code, result.stderr) == (
        2,
        "Error: absent.yaml: No such file or directory\n",
    )


def test_the_command_fetches_a_side_that_names_a_version(stack, tmp_path):
    api = stack.api()
    rest.ok(api.post("/prefixes", json={"name": "diffed"}))
    rest.save(api, "diffed", "You sell tea.")
    (tmp_path / "new.md").write_text("You sell toys.")
    environment = {"PREFIXLEDGER_URL": stack.url, "PREFIXLEDGER_TOKEN": stack.admin_token}

    def against(version):
        arguments = ["diff", version, str(tmp_path / "new.md"), "--json"]
        return CliRunner().invoke(main, arguments, env=environment)

    assert place(json.loads(against("diffed@1").stdout)) == ("system", 0, (1, 11))
    assert against("diffed@2").exit_code == 1
