import html
import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from prefixledger.cli import main
from prefixledger.loading import load_file
from tests.support.recordings import SECRET, START, SYSTEM, Exchange, as_sse, body, har, usage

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


def test_the_terminal_the_json_and_the_page_say_the_same(tmp_path):
    reply = as_sse(usage(read=100, written=1890))
    failed = Exchange(body(), b"", status=429)
    log = har([failed, *(Exchange(body(), reply, START + 420 * n) for n in range(3))])

    text = run("-", "--html", tmp_path / "audit.html", input=log).stdout
    found = json.loads(run("-", "--json", input=log).stdout)

    [breaker] = found["breakers"]
    assert (found["hit_rate"], found["clean"], found["failed_requests"]) == (0.05, False, 1)
    for output in (text, html.unescape((tmp_path / "audit.html").read_text())):
        told = [found["summary"], breaker["message"], breaker["remedy"], *found["notes"]]
        assert all(part in output for part in (*told, "a hit rate of 5%", "entry 2"))


@pytest.mark.parametrize(
    "place",
    [
        lambda key: body(f"Use sk-ant-{key} for calls.\n{SYSTEM}"),
        lambda key: body(f"Authorization: Bearer {key}\n{SYSTEM}"),
        lambda key: body(f"API_KEY={key}\n{SYSTEM}"),
        lambda key: body(tools=[{"type": "mcp", "headers": {"X-Shop": key}}]),
        lambda key: body(f"{key[-1]}\n{SYSTEM}", mcp_servers=[{"authorization_token": key}]),
        lambda key: body(f"{key[-1]}\n{SYSTEM}", api_key=key, extra_headers={"X-Shop": key}),
    ],
)
def test_no_output_holds_a_key_or_a_header(place, tmp_path):
    log = har([Exchange(place(f"{SECRET}{n}"), b"") for n in range(3)])
    page, document = tmp_path / "audit.html", tmp_path / "implied.yaml"

    text = run("-", "--html", page, "--document", document, input=log).output
    text += run("-", "--json", input=log).output + page.read_text() + document.read_text()

    assert "1 breaker" in text
    assert "hunter2" not in text
