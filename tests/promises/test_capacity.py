"""Fetching and rollback get through, whatever else the server has been asked to do."""

import asyncio
import json
import re
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager

import httpx2
import psycopg
import pytest

from config.launcher.supervisor import is_healthy, raise_open_file_limit
from tests.support import rest
from tests.support.programs import eventually
from tests.support.sockets import PollingAgent, insert_tokens, read_response, start_upload
from tests.support.stack import PROGRAMS, Stack

LIVE = "/api/v1/prefixes/{}/environments/production"


@pytest.fixture(scope="module")
def server(migrated_home):
    raise_open_file_limit()
    with Stack(migrated_home("capacity")) as running:
        yield running


@pytest.fixture(scope="module")
def impatient(migrated_home):
    with Stack(migrated_home("impatient"), PREFIXLEDGER_BODY_TIMEOUT="3") as running:
        yield running


@contextmanager
def lock_tables(server, *tables):
    """Any request that reads one of these tables then waits, and keeps its thread."""
    with psycopg.connect(server.database_url) as database:
        database.execute(f"LOCK {', '.join(tables)}")
        yield lambda: database.execute("SELECT count(*) FROM pg_locks WHERE NOT granted").fetchone()


def publish_four(server, prefix):
    return rest.publish(server.api(), prefix, "One.", "Two.", "Three.", "Four.")


def roll_back_in_every_way(server, prefix, versions):
    """Each rollback empties the prefix's cache, so each fetch after one is cold."""
    api = server.api()
    assert httpx2.get(f"{server.url}/healthz", timeout=60).is_success
    assert rest.ok(rest.live(api, prefix))["id"] == versions[3]

    rest.roll_back(api, prefix)
    assert rest.ok(rest.live(api, prefix))["id"] == versions[2]

    command = [PROGRAMS / "prefixledger", "rollback", prefix, "--reason=Worse", "--to=2"]
    subprocess.run(command, env=server.env | {"PREFIXLEDGER_TOKEN": server.admin_token}, check=True)
    assert rest.ok(rest.live(api, prefix))["id"] == versions[1]

    browser = httpx2.Client(base_url=server.url, timeout=60)
    submit_form(browser, "/accounts/login/", login="admin", password=server.password)
    page = f"/admin/prefixes/{prefix}/environments/production/rollback/"
    assert browser.get(re.search(r'href="(/static/[^"]+)', browser.get(page).text)[1]).is_success
    submit_form(browser, page, reason="Worse")
    assert rest.ok(rest.live(api, prefix))["id"] == versions[0]


def submit_form(browser, path, **fields):
    hidden = re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', browser.get(path).text)
    assert browser.post(path, data=dict(hidden) | fields).status_code == 302


def test_1200_stalled_bodies_hold_up_nothing(server):
    versions = publish_four(server, "stalled")
    paths = ["/api/v1/usage", "/api/v1/prefixes/stalled/rollback", "/accounts/login/", "/healthz"]
    requests = [*(("POST", path) for path in [*paths, "/nowhere"]), ("GET", LIVE.format("none"))]
    with ExitStack() as stalled:
        for method, path in requests * 50:
            for token in ("", server.admin_token):
                for length, sent in ((100_000, b"{"), (None, b"10\r\n{")):
                    options = {"length": length, "sent": sent, "method": method}
                    stalled.enter_context(start_upload(server, path, token, **options))
        roll_back_in_every_way(server, "stalled", versions)
        events = rest.events(versions[0], "honest", 3000)
        assert rest.ok(server.api().post("/usage", json=events))["accepted"] == 3000
    assert "Traceback" not in server.log


def test_pages_and_uploads_that_take_every_thread_they_can_hold_up_no_rollback(server):
    versions, token = publish_four(server, "busy"), server.admin_token
    body = json.dumps(rest.events(versions[0], "busy", 1)).encode()
    with lock_tables(server, "metrics_batch") as count_waiting:
        page = {"method": "GET", "length": 1}
        requests = [start_upload(server, "/api/v1/usage/sources", token, **page) for _ in range(20)]
        upload = {"length": len(body), "sent": body}
        requests += [start_upload(server, "/api/v1/usage", token, **upload) for _ in range(20)]
        eventually(lambda: count_waiting() >= (10,))
        roll_back_in_every_way(server, "busy", versions)
    assert [read_response(request)[0] for request in requests] == [200] * 20 + [202] * 20


def test_a_body_that_stalls_or_is_cut_short_is_not_used(impatient):
    token, body = impatient.admin_token, b'{"name": "half-sent"}'
    with start_upload(impatient, "/api/v1/prefixes", token, sent=body) as cut:
        cut.shutdown(socket.SHUT_WR)
        stalled = start_upload(impatient, "/api/v1/prefixes", token, sent=body)
        status, problem = read_response(stalled)
    assert (status, json.loads(problem)["code"]) == (408, "request_timeout")
    assert impatient.api().get("/prefixes/half-sent").status_code == 404


def test_a_large_upload_that_keeps_arriving_may_outlast_the_timeout(impatient):
    api = impatient.api()
    [version] = rest.publish(api, "slow", "One.")

    def send_slowly():
        for part in range(10):
            time.sleep(0.5)
            yield "".join(f"{json.dumps(e)}\n" for e in rest.events(version, part, 2000)).encode()

    assert rest.ok(api.post("/usage", content=send_slowly()))["accepted"] == 20_000


def test_downloads_that_nobody_reads_give_their_threads_back(impatient):
    api, token = impatient.api(), impatient.admin_token
    with psycopg.connect(impatient.database_url) as database:
        database.execute(
            "INSERT INTO registry_auditentry (created_at, actor, token, action, summary, data) "
            "SELECT now(), 'a', '', 'test', repeat('x', 10000), '{}' FROM generate_series(1, 1500)"
        )
    download = {"method": "GET", "length": 1}
    with ExitStack() as stalled:
        unread = [start_upload(impatient, "/api/v1/audit.csv", token, **download) for _ in range(6)]
        for connection in unread:
            stalled.enter_context(connection).recv(1, socket.MSG_PEEK)
        assert api.get("/audit.csv").text.count("x" * 10_000) == 1500
    assert "Traceback" not in impatient.log


@pytest.mark.parametrize("header", ["User-Agent", "Authorization", "If-None-Match", "Cookie"])
def test_a_header_that_is_not_ascii_is_no_error(server, header):
    response = httpx2.get(server.url + LIVE.format("none"), headers={header: b"caf\xc3\xa9 \xff"})
    assert response.status_code == 401


def poll_together(server, prefix, tokens):
    """Return the statuses and releases that the tokens get, with 500 connections at a time."""

    async def poll_in_turn(share):
        found = set()
        for token in share:
            agent = PollingAgent(server.port, prefix, token)
            found.add((await agent.poll(timeout=60), agent.release))
            agent.close()
        return found

    async def poll_all():
        return await asyncio.gather(*(poll_in_turn(tokens[first::500]) for first in range(500)))

    return set().union(*asyncio.run(poll_all()))


def test_a_fleet_needs_the_view_only_once_after_a_restart_or_a_rollback(server):
    api = server.api()
    publish_four(server, "fleet")
    first = rest.issue(api, "fleet", ["fleet"])["secret"]
    tokens = insert_tokens(server, "fleet", [["fleet", f"own-{n}"] for n in range(1000)])

    def fetch_once():
        return int(rest.live(server.api(first), "fleet").headers["Prefixledger-Release"])

    def assert_all_are_cached(release):
        with lock_tables(server, "registry_environment"):
            assert poll_together(server, "fleet", tokens) == {(200, release)}

    server.kill("web")
    eventually(lambda: not is_healthy("127.0.0.1", server.port))
    eventually(lambda: is_healthy("127.0.0.1", server.port))
    release = fetch_once()

    other = rest.issue(api, "unrelated", ["fleet"])
    api.delete(f"/tokens/{other['id']}").raise_for_status()
    rest.ok(api.patch("/users/fleet", json={"email": "fleet@example.com"}))
    rest.ok(api.put("/teams/unrelated", json={"members": ["admin"]}))
    rest.ok(
        api.post("/prices", json={"model": "m", "since": "2026-01-01", "input": 1, "output": 2})
    )
    rest.publish(api, "unrelated", "Other.")
    assert_all_are_cached(release)

    release = rest.roll_back(api, "fleet")["id"]
    assert poll_together(server, "fleet", tokens) == {(200, release)}


def test_every_way_of_losing_access_applies_to_the_next_cached_fetch(server):
    api = server.api()
    rest.publish(api, "guarded", "Secret.")

    def add_person(name, role="member"):
        rest.ok(api.post("/users", json={"username": name, "role": role}))
        return rest.ok(api.post("/tokens", json={"user": name}))

    def assert_ends(token, method, path, body=None):
        holder = server.api(token["secret"])
        assert [rest.live(holder, "guarded").status_code for _ in range(2)] == [200, 200]
        assert api.request(method, path, json=body).is_success
        assert rest.live(api, "guarded").is_success
        assert rest.live(holder, "guarded").status_code in (401, 404)

    revoked = rest.issue(api, "revoked", ["guarded"])
    assert_ends(revoked, "DELETE", f"/tokens/{revoked['id']}")
    assert_ends(rest.issue(api, "gone", ["*"]), "PATCH", "/users/gone", {"is_active": False})
    assert_ends(add_person("demoted", "admin"), "PATCH", "/users/demoted", {"role": "member"})
    member = add_person("member")
    rest.ok(api.put("/teams/readers", json={"members": ["member"]}))
    rest.ok(api.post("/prefixes/guarded/grants", json={"team": "readers", "role": "viewer"}))
    assert_ends(member, "PUT", "/teams/readers", {"members": []})
    grant = rest.ok(api.post("/prefixes/guarded/grants", json={"user": "member", "role": "viewer"}))
    assert_ends(member, "DELETE", f"/prefixes/guarded/grants/{grant['id']}")

    assert rest.live(server.api(rest.issue(api, "in", ["guarded"])["secret"]), "guarded").is_success
    for scope in ({"prefixes": ["other"]}, {"prefixes": ["*"], "environments": ["staging"]}):
        outsider = rest.ok(api.post("/tokens", json={"user": "in", **scope}))
        assert rest.live(server.api(outsider["secret"]), "guarded").status_code in (403, 404)
