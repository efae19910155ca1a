import json
from pathlib import Path

from click.testing import CliRunner

from prefixledger.cli import main
from prefixledger.loading import load_file

SAMPLE = Path(__file__).parents[3] / "examples/sample-log.jsonl"


def run(*arguments, **options):
    return CliRunner().invoke(main, ["audit", *map(str, arguments)], **options)


def hostile_log():
    text = "<script>alert(1)</script>\x1b[2J at 10:15:0{}, be brief."
    bodies = ({"system": text.format(n), "messages": [], "model": "claude-haiku-4-5"} for n in "12")
    return "\n".join(map(json.dumps, bodies))


def test_the_sample_log_shows_three_priced_breakers():
    found = json.loads(run(SAMPLE, "--json").stdout)

    costs = {breaker["kind"]: float(breaker["cost_usd"]) for breaker in found["breakers"]}
    assert costs.keys() == {"timestamp", "tool_order", "history_edit"}
    assert list(costs.values()) == sorted(costs.values(), reverse=True)
    assert min(costs.values()) > 0
    assert found["calls"] == len(SAMPLE.read_text().splitlines())


def test_the_terminal_shows_the_value_in_context_with_its_remedy():
    result = run(SAMPLE)

    assert result.exit_code == 0
    assert "The time is 2026-12-21 09:30:21 UTC." in result.stdout
    assert "Sort the tools by name." in result.stdout


def test_the_implied_document_is_written_for_the_busiest_prompt(tmp_path):
    run(SAMPLE, "--document", tmp_path / "support.yaml")

    document = load_file(tmp_path / "support.yaml")
    assert document.system[0].text.startswith("The time is {{now}} UTC.\n")
    assert document.variables["now"].rate.label == "request"


def test_a_prompt_that_the_log_lacks_is_bad_input(tmp_path):
    result = run(SAMPLE, "--document", tmp_path / "x.yaml", "--prompt", 9)

    assert (result.exit_code, result.stderr) == (2, "Error: --prompt: must be one of 2, 1, 3\n")


def test_a_logs_text_stays_text_in_the_page_and_the_terminal(tmp_path):
    result = run("-", "--html", tmp_path / "audit.html", input=hostile_log())

    page = (tmp_path / "audit.html").read_text()
    assert "&lt;script&gt;alert(1)" in page
    assert not any(part in page for part in ("<script", "src=", "href=", "url("))
    assert "\x1b" not in page + result.stdout


def test_the_log_is_never_overwritten(tmp_path):
    log = tmp_path / "log.jsonl"
    log.write_text(hostile_log())

    assert run(log, "--html", log).exit_code == 2
    assert log.read_text() == hostile_log()
