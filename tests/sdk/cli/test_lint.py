import json
import re
from pathlib import Path

import pytest
from click.testing import CliRunner

from prefixledger.cli import main
from prefixledger.lint.fix import fix_document
from prefixledger.loading import load_file
from tests.docs.pages import ROOT

YAML = """\
# The shop's prefix.
model: claude-sonnet-4-6
system:
  # Asked for by support.
  - name: clock  # Soon gone.
    text: "It is {{now}}."
  - name: persona
    text: |  # Keep it short.
      You sell tea.  # Not a comment.
      Open at {{now}}, or so.
      Be kind.
  # The last word.
  - name: limits
    text: >
      Make no claims
      about health.
variables:
  now: request  # From the server.
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("GITHUB_ACTIONS", raising=False)


def run(*arguments, **files):
    for name, content in files.items():
        Path(name.replace("_", ".")).write_bytes(content.encode())
    return CliRunner().invoke(main, ["lint", *arguments])


def places(result, rule="volatile-variable"):
    found = json.loads(result.stdout)["findings"]
    return [(each["file_line"], each["file_column"]) for each in found if each["rule"] == rule]


def test_errors_fail_the_run_and_point_into_the_file():
    result = run("p.yaml", p_yaml=YAML)
    assert result.exit_code == 1
    assert "p.yaml:10:15: error volatile-variable (system[1] persona, line 2" in result.stdout
    assert places(run("p.yaml", "--json")) == [(6, 18), (10, 15)]


def test_a_place_is_found_in_json_and_in_plain_text():
    sections = [{"text": '\U0001f375 "tea"\n{{now}}'}] * 2
    source = json.dumps({"system": sections, "variables": {"now": "request"}}, indent="\t")
    column = source.splitlines()[3].index("{{") + 1
    assert places(run("p.json", "--json", p_json=source)) == [(4, column), (7, column)]
    plain = run("p.md", "--json", p_md="Tea.\r\nAt ${NOW}.")
    assert (plain.exit_code, places(plain, "undeclared-slot")) == (0, [(2, 4)])


def test_annotations_are_the_default_in_github_actions_and_stay_one_line(monkeypatch):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    lines = run("a,b.yaml", **{"a,b_yaml": YAML + 'tail: "{% if x %}"'}).stdout.splitlines()
    assert lines[0].startswith("::error file=a%2Cb.yaml,line=6,col=18,title=volatile-variable::")
    assert "`{%25 %25}`" in lines[2]


@pytest.mark.parametrize(("start", "line_end"), [("", "\n"), ("\ufeff", "\r\n")])
def test_the_fix_keeps_comments_line_ends_and_untouched_text(start, line_end):
    Path("p.yaml").write_bytes((start + YAML.replace("\n", line_end)).encode())
    expected = fix_document(load_file("p.yaml"))
    assert run("p.yaml", "--fix").exit_code == 0
    assert load_file("p.yaml") == expected
    written = Path("p.yaml").read_bytes().decode()
    assert written.startswith(f"{start}# The shop's prefix.{line_end}")
    assert line_end.join(YAML.splitlines()[11:]) in written
    assert sorted(re.findall(r"#.*\.", written)) == sorted(re.findall(r"#.*\.", YAML))


def test_the_fix_rewrites_json_and_leaves_a_sound_file_alone():
    source = {"system": [{"text": "Thé.\nAt {{now}}."}], "variables": {"now": "request"}}
    assert run("p.json", "--fix", p_json=json.dumps(source, indent=4)).exit_code == 0
    fixed = Path("p.json").read_text()
    assert '\n    "tail": "At {{now}}."' in fixed
    assert "Fixed" not in run("p.json", "--fix").output
    assert Path("p.json").read_text() == fixed


def test_the_readme_clock_leaves_the_persona_and_the_command_says_what_moved():
    example = (ROOT / "examples/support.yaml").read_text()
    clock = example.replace("You answer", "It is {{now}}. You answer")
    result = run("p.yaml", "--fix", "--json", p_yaml=clock)
    line = clock.count("\n", 0, clock.index("It is {{now}}")) + 1
    said = f"p.yaml:{line}:7: moved to the tail (system[0] persona, line 1)\n  It is {{{{now}}}}.\n"
    assert said in result.stderr
    assert (result.exit_code, places(result)) == (0, [])
    assert load_file("p.yaml").system == load_file(ROOT / "examples/support.yaml").system
    assert load_file("p.yaml").tail == "The time is {{now}}.\nIt is {{now}}."


def test_the_command_says_when_it_can_move_nothing():
    stuck = 'system: [{text: "<a at={{now}}>Be kind. Sell tea.</a>"}]\nvariables: {now: request}'
    result = run("p.yaml", "--fix", p_yaml=stuck)
    assert (result.exit_code, Path("p.yaml").read_text()) == (1, stuck)
    assert "Nothing in p.yaml can be moved safely" in result.stderr


def test_a_fix_that_would_change_more_than_it_should_is_refused():
    shared = 'system:\n  - &one {text: "A\\n{{now}}"}\nparams: {x: *one}\nvariables: {now: request}'
    result = run("p.yaml", "--fix", p_yaml=shared)
    assert (result.exit_code, Path("p.yaml").read_text()) == (2, shared)
    assert "by hand" in result.stderr


def test_a_bad_file_is_named_and_the_others_are_still_checked():
    result = run("bad.yaml", "gone.yaml", "p.yaml", bad_yaml="system: 3", p_yaml=YAML)
    assert result.exit_code == 2
    assert "bad.yaml: system" in result.stderr
    assert "gone.yaml" in result.stderr
    assert "2 errors" in result.stdout
