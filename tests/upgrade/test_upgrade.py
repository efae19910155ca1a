"""Today's code takes over all that the released code left: its home, its files and its clients."""

import json

import httpx2
from standardwebhooks import Webhook

import prefixledger
from config.launcher.cluster import Cluster
from config.launcher.home import Home
from tests.support import rest
from tests.support.programs import eventually, serving
from tests.support.stack import Stack
from tests.upgrade import records
from tests.upgrade.records import without_new_fields

RELEASED_AGENT = """
import json, prefixledger
ledger = prefixledger.Client()
prefix = ledger.get("fleet", conversation="ticket-7")
usage = {"input_tokens": 400, "cache_read_input_tokens": 2000, "output_tokens": 90}
request = prefix.build("anthropic", "Hello", model="claude-sonnet-4-6")
ledger.record(request, {"id": "msg_1", "model": "claude-sonnet-4-6", "usage": usage})
print(json.dumps([prefix.id, prefix.stale, ledger.flush(), ledger.dropped]))
"""


def assert_kept(new, old):
    assert without_new_fields(new, old) == old


def assert_records_kept(api, before):
    assert_kept(records.read_records(api), before.records)
    assert_kept(records.read_fetches(api), before.fetches)


def assert_figures_kept(api, before):
    figures = records.read(api, records.FIGURES)
    assert_kept(figures, records.correct_figures(before.figures))


def test_the_released_home_has_rows_in_every_table(before):
    assert len(before.row_counts) > 30
    assert [table for table, rows in before.row_counts.items() if not rows] == []


def test_every_record_and_figure_is_still_there(before, upgraded):
    assert_records_kept(upgraded.api(), before)
    assert_figures_kept(upgraded.api(), before)


def test_tokens_passwords_and_sessions_keep_their_rights(before, upgraded):
    def status(token, prefix):
        return rest.live(upgraded.api(before.tokens[token]), prefix).status_code

    assert [status(token, "support") for token in ("owner", "agent", "revoked")] == [200, 200, 401]
    assert status("agent", "queued") == 404
    assert httpx2.get(f"{upgraded.url}/admin/", cookies=before.cookies).status_code == 200
    rest.sign_in(upgraded.url, before.stack.password)


def test_unfinished_batches_give_the_figures_that_the_release_would_have(before, upgraded):
    api = upgraded.api()
    for name, batch in zip(records.TWINS, before.batches, strict=True):
        rest.wait_for(api, batch)
        assert_kept(records.read_twin(api, name), records.correct_figures(before.twin))


def test_calls_from_before_a_handover_return_to_the_earlier_team(upgraded):
    path = f"/hit-rate?by=team&prefix=finished&{records.TWINS_PERIOD}"
    assert [row["team"] for row in rest.ok(upgraded.api().get(path))["results"]] == ["admin"]


def test_a_message_for_a_renamed_task_is_skipped_without_an_error(upgraded):
    eventually(lambda: "Skipped a message for metrics.tasks.ingest" in upgraded.log)
    assert '"ERROR"' not in upgraded.log


def test_stored_calls_count_once_when_resent_and_rebuild_to_the_same_figures(before, upgraded):
    api = upgraded.api()
    upgraded.run("rebuild")
    rest.wait_for(api, records.send(api, before.calls))
    assert_figures_kept(api, before)


def test_sealed_days_stay_sealed(before, upgraded):
    old = before.calls[0] | {"id": "too-old", "time": "2020-01-01T00:00:00Z"}
    [refusal] = rest.ok(upgraded.api().post("/usage", json=[old]))["rejected"]
    assert refusal["reason"].startswith("time:")


def test_a_released_backup_restores(before, tmp_path):
    stack = Stack(tmp_path / "home", **before.settings)
    web = [stack.server, "web", f"--port={stack.port}"]
    with Cluster(Home(stack.home)).running():
        stack.run("restore", before.backup)
        stack.run("prepare")
        with serving(web, f"{stack.url}/healthz", tmp_path, stack.env):
            api = stack.api(before.stack.admin_token)
            assert_records_kept(api, before)
            assert_figures_kept(api, before)


def test_queued_messages_are_sent_once_and_signed_with_the_same_secret(before, upgraded, outside):
    api = upgraded.api()
    eventually(lambda: not rest.ok(api.get("/deliveries?status=pending"))["results"])
    deliveries = rest.ok(api.get("/deliveries"))["results"]
    assert [(each["id"], each["status"]) for each in deliveries] == [
        (each["id"], "sent") for each in before.deliveries
    ]
    received = [Webhook(before.webhook_secret).verify(*each)["type"] for each in outside.webhooks]
    assert received == [each["event"] for each in before.deliveries if each["status"] == "pending"]


def test_a_released_snapshot_and_disk_cache_load(before, tmp_path, monkeypatch):
    monkeypatch.delenv("PREFIXLEDGER_URL", raising=False)
    live = before.fetches["/prefixes/support/environments/production"]["body"]["id"]
    from_snapshot = prefixledger.Client(snapshot=before.snapshot, cache=tmp_path)
    # The released server has stopped, so only the disk can answer.
    from_disk = prefixledger.Client(before.stack.url, before.tokens["agent"], cache=before.cache)
    for client in (from_snapshot, from_disk):
        with client:
            prefix = client.get("support")
            assert prefix.id == live
            assert "You sell tea." in json.dumps(prefix.build("anthropic", "Hello", {"now": "9"}))


def test_released_commands_and_clients_work_with_the_new_server(before, upgraded, tmp_path):
    """This comes last, because it adds to the records that the others compare."""

    def run(token, *command):
        server = {"PREFIXLEDGER_URL": upgraded.url, "PREFIXLEDGER_CACHE": str(tmp_path)}
        return before.stack.run_program(*command, PREFIXLEDGER_TOKEN=token, **server).strip()

    admin, file = (upgraded.admin_token, "prefixledger"), tmp_path / "fleet.yaml"
    file.write_text("system: [{name: persona, text: Be kind.}]")
    version = run(*admin, "push", file)
    change = run(*admin, "propose", "fleet@2", "--reason=Kinder")
    run(*admin, "release", change, "--override=No reviewer")
    served = run(before.tokens["agent"], "python", "-c", RELEASED_AGENT)
    assert json.loads(served) == [version, False, True, 0]

    api = upgraded.api()
    eventually(lambda: rest.ok(api.get("/hit-rate?prefix=fleet&by=prefix"))["results"])
    assert rest.totals(api, "fleet") == (1, 2000, 2400)
    report = json.loads(run(*admin, "report", records.WEEK, "--json"))
    assert report["week"] == records.WEEK
