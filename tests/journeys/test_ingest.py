"""`prefixledger ingest`, against a real stack."""

import gzip
import json
import os
import pty
import subprocess

import pytest

CSV = "time,model,input_tokens,cache_read_input_tokens\n" + "2026-03-02 09:30,m,400,600\n" * 2
RANGE = {"from": "2026-03-01T00:00:00Z", "to": "2026-03-08T00:00:00Z", "by": "day"}


@pytest.fixture
def ingest(stack, request, tmp_path):
    """Runs the command in a folder, and for a prefix, of the test's own."""
    name = request.node.name[5:45].replace("_", "-").strip("-")
    stack.api().post("/prefixes", json={"name": name}).raise_for_status()

    def run(*arguments, **streams):
        return subprocess.run(
            ["prefixledger", "ingest", "--prefix", name, *arguments],
            env=stack.env | {"PREFIXLEDGER_TOKEN": stack.admin_token},
            cwd=tmp_path,
            text=True,
            **{"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
            | streams,
        )

    def days():
        rows = stack.api().get("/hit-rate", params=RANGE | {"prefix": name}).json()["results"]
        return {row["day"]: row["requests"] for row in rows}

    run.days = days
    return run


def test_a_mended_file_adds_only_the_mended_line(ingest, tmp_path):
    (tmp_path / "calls.csv").write_text(CSV + "2026-03-03 09:30,m,many,0\n")
    done = ingest("calls.csv")
    assert (done.returncode, done.stdout) == (1, "calls.csv: 2 accepted, 1 refused\n")
    assert done.stderr.startswith("calls.csv:4: input_tokens: ")
    assert ingest.days() == {"2026-03-02": 2}

    (tmp_path / "calls.gz").write_bytes(gzip.compress(f"{CSV}2026-03-03 09:30,m,7,0\n".encode()))
    assert ingest("calls.gz").returncode == 0
    assert ingest.days() == {"2026-03-02": 2, "2026-03-03": 1}


def test_a_log_of_failed_calls_is_no_error(ingest, tmp_path):
    failed = {
        "schemaType": "ModelInvocationLog",
        "modelId": "m",
        "errorCode": "ThrottlingException",
    }
    (tmp_path / "log.jsonl").write_text(json.dumps(failed))
    done = ingest("log.jsonl")
    assert (done.returncode, done.stdout) == (0, "log.jsonl: 0 accepted, 0 refused\n")


def test_dates_that_show_no_order_are_asked_about(ingest, tmp_path):
    (tmp_path / "calls.csv").write_text(CSV.replace("2026-03-02 09", "3/2/2026 10"))
    done = ingest("calls.csv")
    assert (done.returncode, ingest.days()) == (2, {})
    assert "--date-order" in done.stderr

    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"month-first\n")
    assert ingest("calls.csv", stdin=terminal).returncode == 0
    os.close(keyboard)
    os.close(terminal)
    assert ingest("calls.csv", "--date-order", "month-first").returncode == 0
    assert ingest.days() == {"2026-03-02": 2}


def test_a_file_without_times_asks_on_a_terminal(ingest, tmp_path):
    (tmp_path / "calls.jsonl").write_text(json.dumps({"model": "m", "usage": {"input_tokens": 5}}))
    done = ingest("calls.jsonl")
    assert (done.returncode, ingest.days()) == (2, {})
    assert "--time" in done.stderr

    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"2026-03-04\n")
    assert ingest("calls.jsonl", stdin=terminal, stderr=terminal).returncode == 0
    assert "100%" in os.read(keyboard, 10_000).decode()
    os.close(keyboard)
    os.close(terminal)
    assert ingest.days() == {"2026-03-04": 1}


def test_a_file_loaded_with_another_time_replaces_its_first_load(ingest, tmp_path, stack):
    (tmp_path / "old.jsonl").write_text(json.dumps({"model": "m", "usage": {"input_tokens": 6}}))
    assert ingest("old.jsonl", "--time", "2026-03-02").returncode == 0
    done = ingest("old.jsonl", "--time", "2026-03-03")
    assert (done.returncode, ingest.days()) == (2, {"2026-03-02": 1})
    assert "--replace" in done.stderr
    assert ingest("old.jsonl", "--time", "2026-03-03", "--replace").returncode == 0
    assert ingest.days() == {"2026-03-03": 1}

    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"keep\n")
    ingest("old.jsonl", "--time", "2026-03-04", stdin=terminal, stderr=terminal)
    os.close(keyboard)
    os.close(terminal)
    assert ingest.days() == {"2026-03-03": 1, "2026-03-04": 1}
    uploads = stack.api().get("/usage/uploads").json()["results"]
    assert [row["voided"] for row in uploads if row["name"] == "old.jsonl"] == [False, False, True]


def test_a_consoles_export_is_loaded_as_totals_once(ingest, stack, tmp_path):
    (tmp_path / "usage.csv").write_text(
        "usage_date_utc,model_version,usage_input_tokens_no_cache,usage_input_tokens_cache_read\n"
        "2026-03-02,claude-sonnet-4-5,1000000000,4000000000\n"
    )
    for _ in range(2):
        done = ingest("usage.csv")
        assert (done.returncode, "1 read as totals" in done.stdout) == (0, True)
    [row] = stack.api().get("/usage/billed", params=RANGE).json()["results"]
    assert (row["hit_rate"], float(row["cost_usd"]), ingest.days()) == (0.8, 4200, {})
