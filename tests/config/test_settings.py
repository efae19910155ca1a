import json
import logging

import pytest
from django.core import checks
from django.db import OperationalError, connection

from registry.jobs import SlowTask
from tests.support.stack import Stack


@pytest.fixture
def server(tmp_path):
    return Stack(tmp_path / "home", DATABASE_URL="postgresql://127.0.0.1/unused")


def test_the_deployment_check_is_clean_behind_a_tls_proxy(server):
    address = "https://prefixes.example.com"
    done = server.run("check", "--deploy", "--fail-level=WARNING", PREFIXLEDGER_PUBLIC_URL=address)
    assert "no issues (0 silenced)" in done.stdout


def test_a_setting_that_is_not_a_number_is_named(server):
    refused = server.run("check", check=False, PREFIXLEDGER_EVENT_RETENTION_DAYS="90d")
    assert "PREFIXLEDGER_EVENT_RETENTION_DAYS must be a whole number" in refused.stderr
    assert "Traceback" not in refused.stderr


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("PUBLIC_URL", "prefixes.example.com"),
        ("PUBLIC_URL", "https://example.com/prefixes"),
        ("REPORT_TIME_ZONE", "Europe"),
        ("POLL", "anthropic"),
        ("SECRET_KEY", "changeme"),
    ],
)
def test_a_bad_setting_is_named_with_a_hint(settings, name, value):
    setattr(settings, name, value)
    [error] = checks.run_checks(tags=["settings"])
    assert f"PREFIXLEDGER_{name}" in error.msg
    assert error.hint


def test_a_missing_file_of_cache_rules_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("PREFIXLEDGER_CACHE_RULES", str(tmp_path / "rules.toml"))
    [error] = checks.run_checks(tags=["settings"])
    assert "rules.toml" in error.hint


def test_every_response_forbids_inline_scripts_and_framing(client, db):
    headers = client.get("/no-such-page").headers
    assert "script-src 'self';" in headers["Content-Security-Policy"]
    assert (headers["X-Frame-Options"], headers["X-Content-Type-Options"]) == ("DENY", "nosniff")


def test_probes_answer_by_address_without_tls(client, db, settings):
    settings.SECURE_SSL_REDIRECT = True
    for probe in ("/healthz", "/readyz"):
        assert client.get(probe, headers={"Host": "pod.invalid"}).json() == {"status": "ok"}


def test_without_its_database_the_server_is_alive_but_not_ready(client, db):
    def refuse(*_):
        raise OperationalError("connection refused")

    with connection.execute_wrapper(refuse):
        assert client.get("/healthz").status_code == 200
        assert client.get("/readyz").status_code == 503


def test_a_log_record_is_one_line_of_json():
    record = logging.makeLogRecord({"name": "metrics", "msg": "two\nlines", "batch": 7})
    line = logging.getLogger().handlers[0].format(record)
    assert "\n" not in line
    assert (
        json.loads(line).items() >= {"logger": "metrics", "message": record.msg, "batch": 7}.items()
    )


def test_every_scheduled_task_exists(settings):
    from config.celery import app

    app.loader.import_default_modules()
    assert settings.CELERY_BEAT_SCHEDULE.keys() <= app.tasks.keys()


def test_only_ingest_uses_its_queue_and_the_slow_tasks_cannot_take_every_thread(settings):
    from config.celery import app
    from config.workers import SLOW_THREADS

    app.loader.import_default_modules()
    ours = [task for name, task in app.tasks.items() if name.startswith(("metrics.", "registry."))]
    slow = [task for task in ours if isinstance(task, SlowTask)]
    for task in ours:
        queue = app.amqp.router.route({}, task.name)["queue"].name
        assert queue == ("slow" if task in slow else settings.INGEST_QUEUE), task.name
    assert sum(task.max_running for task in slow) < SLOW_THREADS
