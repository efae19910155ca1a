"""Acknowledged writes are kept, and usage is counted once, whatever is killed or resent."""

import itertools
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx2
import psycopg

from tests.support import rest
from tests.support.programs import eventually

BATCH = 400
RULES = "Be brief, and cite the order number. " * 220


def served(apis, prefix):
    return [rest.live(api, prefix).json().get("id") for api in apis]


def cut_connections(fleet):
    others = (
        "FROM pg_stat_activity WHERE pid <> pg_backend_pid() AND backend_type = 'client backend'"
    )
    with psycopg.connect(fleet.cluster.url) as database:
        database.execute(f"SELECT pg_terminate_backend(pid, 5000) {others}")


def test_a_rollback_or_revocation_holds_on_every_server_within_a_second(fleet):
    admin, _ = fleet.apis()
    versions = rest.publish(admin, "shared", "One.", "Two.", "Three.")
    issued = rest.issue(admin, "shared-agent", ["shared"])
    agents = fleet.apis(issued["secret"])
    assert served(agents, "shared") == [versions[2]] * 2

    rest.roll_back(admin, "shared")
    assert served(agents[:1], "shared") == [versions[1]]  # At once, where it was made.
    time.sleep(1)
    assert served(agents, "shared") == [versions[1]] * 2

    cut_connections(fleet)
    rest.roll_back(admin, "shared")
    time.sleep(1)
    assert served(agents, "shared") == [versions[0]] * 2

    assert admin.delete(f"/tokens/{issued['id']}").is_success
    time.sleep(1)
    assert [rest.live(agent, "shared").status_code for agent in agents] == [401, 401]


def test_without_the_database_warm_fetches_answer_and_writes_are_told_to_wait(fleet):
    apis = fleet.apis()
    [version] = rest.publish(apis[0], "warm", "Be brief.")
    time.sleep(0.5)
    assert served(apis, "warm") == [version] * 2
    fleet.kill_database()
    try:
        assert served(apis, "warm") == [version] * 2
        for path, body in (
            ("/prefixes", {"name": "cold"}),
            ("/usage", rest.events(version, "a", 1)),
        ):
            refused = apis[1].post(path, json=body)
            assert (refused.status_code, refused.headers["Retry-After"]) == (503, "2")
    finally:
        fleet.start_database()
    assert apis[1].post("/prefixes", json={"name": "cold"}).status_code == 201


def test_a_webhook_that_hangs_delays_nothing_else(fleet, receiver, hanging_receiver):
    api, _ = fleet.apis()
    rest.publish(api, "hooked")
    rest.ok(api.patch("/prefixes/hooked", json={"auto_rollback": True}))
    for name, server in (("hanging", hanging_receiver), ("healthy", receiver)):
        hook = {"name": name, "channel": "webhook", "address": server.url, "events": ["release"]}
        rest.ok(api.post("/destinations", json=hook | {"prefix": "hooked"}))
    *_, good, bad = versions = [rest.save(api, "hooked", f"{n} {RULES}") for n in range(10)]
    for version in versions:
        rest.release(api, version)
    eventually(lambda: hanging_receiver.received and len(receiver.received) == 10)

    missed = {"usage": {"input_tokens": 2400, "cache_read_input_tokens": 0, "output_tokens": 90}}
    calls = rest.events(good, "good", 200) + [e | missed for e in rest.events(bad, "bad", 200)]
    rest.wait_for(api, rest.ok(api.post("/usage", json=calls))["batch"])
    fleet.stacks[0].run("celery", "call", "metrics.tasks.judge_releases")
    eventually(lambda: served([api], "hooked") == [good])

    # All of that happened during the first attempt, which has neither ended nor been repeated.
    log = rest.ok(api.get("/deliveries", params={"status": "pending"}))["results"]
    assert {each["error"] for each in log if each["recipient"] == "hanging"} == {""}
    assert len(hanging_receiver.received) == 1


class Load:
    """Clients that each try any server until one acknowledges, as real ones would."""

    def __init__(self, fleet, version):
        self.apis, self.version = fleet.apis(), version
        self.batches, self.versions, self.fetches = [], [], []
        self.ending = threading.Event()

    def insist(self, chance, method, path, body=None):
        def attempt():
            with suppress(httpx2.TransportError):
                answer = chance.choice(self.apis).request(method, path, json=body)
                return answer.status_code != 503 and rest.ok(answer)

        return eventually(attempt)

    def report(self, chance, number):
        events = rest.events(self.version, f"batch-{number}", BATCH)
        sent = [self.insist(chance, "POST", "/usage", events) for _ in range(chance.randint(1, 2))]
        self.batches.append([receipt["batch"] for receipt in sent])

    def save(self, chance, number):
        body = {"document": {"system": [{"name": "a", "text": f"No. {number}"}]}, "message": "Next"}
        self.versions.append(self.insist(chance, "POST", "/prefixes/faults/versions", body))

    def fetch(self, chance, number):
        self.fetches.append(self.insist(chance, "GET", "/prefixes/faults/environments/production"))

    def repeat(self, step):
        chance = random.Random(step.__name__)
        for number in itertools.count():
            step(chance, number)
            if self.ending.wait(0.1):
                return

    def makes_progress(self):
        """Usage sent from now on reaches the figures."""
        sent = len(self.batches) + 1
        eventually(lambda: len(self.batches) > sent)
        path = f"/usage/batches/{self.batches[sent][0]}"
        eventually(lambda: self.insist(random, "GET", path)["status"] == "done")


def kill(fleet, part):
    if part == "postgres":
        fleet.kill_database()
        fleet.start_database()
    elif part == "broker":
        fleet.redis.kill()
        time.sleep(0.5)
        fleet.redis.start()
    else:
        for stack in fleet.stacks:
            stack.kill(part)


def test_nothing_acknowledged_is_lost_or_doubled_as_each_part_is_killed(fleet):
    api, _ = fleet.apis()
    load = Load(fleet, *rest.publish(api, "faults", "Be brief."))
    parts = ["broker", "worker"] if fleet.redis else ["web", "worker", "beat", "postgres"]
    chance = random.Random(len(parts))
    with ThreadPoolExecutor() as clients:
        running = [
            clients.submit(load.repeat, each) for each in (load.report, load.save, load.fetch)
        ]
        try:
            for part in chance.sample(parts, len(parts)):
                time.sleep(chance.uniform(0, 0.3))
                kill(fleet, part)
                load.makes_progress()
        finally:
            load.ending.set()
    for client in running:
        client.result()

    eventually(lambda: all(stack.processes("beat") for stack in fleet.stacks))
    for batch in itertools.chain(*load.batches):
        rest.wait_for(api, batch)
    calls = len(load.batches) * BATCH
    assert rest.totals(api, "faults") == (calls, calls * 2000, calls * 2400)
    assert [saved["number"] for saved in load.versions] == list(range(2, len(load.versions) + 2))
    for saved in load.versions:
        assert rest.ok(api.get(f"/versions/{saved['id']}"))["document"] == saved["document"]
    assert {fetched["id"] for fetched in load.fetches} == {load.version}
