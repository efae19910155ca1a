"""Every other feature, through each interface, at the usual size and at ten times that."""

import json
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import click
import psycopg

from benchmarks import offline, workload
from benchmarks.bench import Bench, seconds
from prefixledger import Client
from prefixledger.documents.document import Document
from prefixledger.loading.writing import write_document
from tests.support import rest
from tests.support.repository import Repository
from tests.support.request_logs import prose, some_tools
from tests.support.stack import PROGRAMS, Stack

USUAL = {
    "prefixes": 20,
    "versions": 50,
    "releases": 10,
    "KB": 32,
    "tokens": 30,
    "entries": 20_000,
    "events": 20_000,
    "MB": 10,
}
PAD_THE_LOG = """
    INSERT INTO registry_auditentry (created_at, actor, token, action, prefix_id, summary, data)
    SELECT created_at, actor, token, action, prefix_id, summary, data
    FROM generate_series(1, 10000), registry_auditentry LIMIT %s"""
REPLY = {"usage": {"input_tokens": 40, "cache_read_input_tokens": 8000, "output_tokens": 90}}
REASON = {"reason": "New terms"}

Rows = Iterator[tuple[str, str, str, float]]  # Feature, interface, unit of size and seconds.


def features(bench: Bench) -> None:
    usual, large = (list(_measure(bench, times)) for times in (1, 10))
    click.echo("\n| Feature | Interface | Usual size | Time | Ten times | Time |")
    click.echo("|---|---|---|---|---|---|")
    for first, second in zip(usual, large, strict=True):
        click.echo(f"| {' | '.join([*first, *second[2:]])} |")


def _measure(bench: Bench, times: int) -> Iterator[list[str]]:
    """Each group works on what those before it have left in the registry."""
    size = {unit: bench.scaled(usual * times, least=4) for unit, usual in USUAL.items()}
    with Stack(bench.scratch / f"features-{times}" / "home") as stack:
        user = User(stack, size)
        for group in (many_prefixes, long_history, large_document, fetches, records, files):
            for feature, interface, unit, spent in group(user):
                shown = f"{spent:.1f} s" if spent >= 1 else f"{spent * 1e3:.3g} ms"
                yield [feature, interface, f"{size[unit]:,} {unit}" if unit else "", shown]


class User:
    """A member at the API and the command line, with an admin to approve and to read the pages."""

    def __init__(self, stack: Stack, size: dict[str, int]) -> None:
        self.stack, self.size, self.folder = stack, size, stack.home.parent
        self.token = stack.token("editor", "member")
        self.api, self.admin = stack.api(self.token), stack.api()
        self.browser = rest.sign_in(stack.url, stack.password)
        self.browser.headers["X-CSRFToken"] = self.browser.cookies["csrftoken"]

    def get(self, path: str) -> float:
        client = self.browser if path.startswith("/admin/") else self.api
        return _median(lambda: client.get(path).raise_for_status())

    def read(self, feature: str, unit: str, call: str, page: str) -> Rows:
        yield feature, "REST", unit, self.get(call)
        yield feature, "admin", unit, self.get(f"/admin/{page}")

    def post(self, path: str, body: object = None, *, as_admin: bool = False) -> float:
        response = (self.admin if as_admin else self.api).post(path, json=body)
        self.answer = rest.ok(response)
        assert not any(each["refusal"] for each in self.answer.get("outcomes", ()))
        return response.elapsed.total_seconds()

    def run(self, *arguments: object) -> float:
        command = [str(each) for each in (PROGRAMS / "prefixledger", *arguments)]
        env = self.stack.env | {"PREFIXLEDGER_TOKEN": self.token}
        start = time.perf_counter()
        self.printed = subprocess.check_output(command, env=env, stderr=subprocess.PIPE, text=True)
        return time.perf_counter() - start

    def write(self, name: str, document: dict[str, Any]) -> Path:
        write_document(Document.parse(document), file := self.folder / f"{name}.yaml")
        return file


def many_prefixes(user: User) -> Rows:
    names, unit = [f"shop-{n}" for n in range(user.size["prefixes"])], "prefixes"
    user.post("/fragments", {"name": "legal"})
    user.post("/fragments/legal/versions", {"text": prose(0, 10), "message": "First"})
    documents = [_document(n, 32, {"include": "legal@1"}) for n in range(len(names))]
    yield "Push", "command", unit, user.run("push", *map(user.write, names, documents))
    for version in user.printed.split():
        rest.release(user.admin, version)
    yield "Pull", "command", unit, user.run("pull", *names, "-o", user.folder / "snapshot")
    yield from user.read("List prefixes", unit, "/prefixes", "prefixes/")
    text = {"text": prose(1, 10), "message": "Second"}
    yield "Save a fragment", "REST", unit, user.post("/fragments/legal/versions", text)
    page = "fragments/legal/versions/2/rollout/"
    yield from user.read("Price a rollout", unit, "/fragments/legal/uses", page)
    yield "Start it", "REST", unit, user.post("/rollouts", {"fragment": "legal", **REASON})
    yield from user.read("List its changes", unit, "/changes?rollout=1", "rollouts/1/")
    yield "Approve it", "REST", unit, user.post("/rollouts/1/approve", as_admin=True)
    yield "Release it", "REST", unit, user.post("/rollouts/1/release")
    yield from user.read("List changes", unit, "/changes", "changes/")


def long_history(user: User) -> Rows:
    repository, lines = Repository(user.folder), prose(2, 400).splitlines(keepends=True)
    for number in range(user.size["versions"]):
        lines[number * 7 % len(lines)] = prose(f"edit {number}", 1)
        file = repository.commit("old.txt", "".join(lines))
    yield "Import a git history", "command", "versions", user.run("import", file)
    yield from user.read("List versions", "versions", *_both("prefixes/old/versions"))
    newest = rest.ok(user.api.get(f"/prefixes/old/versions?limit={user.size['releases']}"))
    for version in reversed(newest["results"]):
        rest.release(user.admin, version["id"])
    blame = "/prefixes/old/environments/production/blame"
    yield from user.read("Blame", "versions", blame, "prefixes/old/document/")
    yield from user.read("List releases", "releases", "/prefixes/old/releases", "releases/")
    rollback = {"environment": "production", **REASON}
    yield "Roll back", "REST", "releases", user.post("/prefixes/old/rollback", rollback)
    yield "Roll back", "command", "releases", user.run("rollback", "old", "--reason=Worse")


def large_document(user: User) -> Rows:
    old, new, newer = (_document(-1, user.size["KB"], {"text": f"Take {n}."}) for n in range(3))
    [live] = rest.publish(user.admin, "large", old)
    grant = {"user": "editor", "role": "editor"}
    yield "Grant", "REST", "prefixes", user.post("/prefixes/large/grants", grant, as_admin=True)
    edit = {"document": new, "message": "Reword"}
    yield "Save", "REST", "KB", user.post("/prefixes/large/versions", edit)
    proposal = {"version": user.answer["id"], "environment": "production", **REASON}
    pair = f"?from={live}&to={user.answer['id']}"
    yield from user.read("Diff", "KB", f"/diff{pair}", f"diff/{pair}")
    yield "Diff", "command", "KB", user.run("diff", user.write("a", old), user.write("b", new))
    yield "Propose", "REST", "KB", user.post("/changes", proposal)
    change = f"changes/{user.answer['id']}"
    yield from user.read("Review", "KB", *_both(change))
    yield "Approve", "REST", "KB", user.post(f"/{change}/approve", as_admin=True)
    yield "Release", "REST", "KB", user.post(f"/{change}/release")
    file = user.write("large", newer)
    yield "Propose", "command", "KB", user.run("propose", file, "--reason=Try", "--canary=10")
    user.post(f"/changes/{(number := user.printed.strip())}/approve", as_admin=True)
    yield "Release", "command", "KB", user.run("release", number)
    yield "Open the editor", "admin", "KB", user.get(editor := "/admin/prefixes/large/edit/")
    form = {"source": json.dumps(old), "environment": "production", "message": "Why", "tail": "Hi"}
    form |= {f"system.{key}": [s[key] for s in old["system"]] for key in ("name", "text")}
    form |= {"system.origin": [*range(len(old["system"]))], "system.include": [""] * 999}
    for feature, path in (("Preview an edit", f"{editor}preview/"), ("Save", editor)):
        page = user.browser.post(path, data=form).raise_for_status()
        yield feature, "admin", "KB", page.elapsed.total_seconds()
    yield "Lint", "command", "KB", user.run("lint", file)
    newer["system"][0]["text"] += "It is {{now}}.\n"
    clock = user.write("clock", newer | {"variables": {"now": "request"}})
    yield "Lint and fix", "command", "KB", user.run("lint", "--fix", clock)


def fetches(user: User) -> Rows:
    """`large` has a canary by now."""
    count, path = user.size["tokens"], "/prefixes/large/environments/production"
    user.post("/users", {"username": "agent", "role": "agent"}, as_admin=True)
    secrets, issuing, scope = [], [], {"user": "agent", "prefixes": ["large", "shop-0"]}
    for _ in range(count):
        issuing.append(user.post("/tokens", scope, as_admin=True))
        secrets.append({"Authorization": f"Bearer {user.answer['secret']}"})
    yield "Issue a token", "REST", "tokens", statistics.median(issuing)
    yield "List tokens", "admin", "tokens", user.get("/admin/tokens/")
    first = partial(user.api.get, path.replace("large", "shop-0"))
    cold = [first(headers=each).raise_for_status().elapsed.total_seconds() for each in secrets]
    yield "A token's first fetch", "REST", "tokens", statistics.median(cold)
    keys = iter(range(count))
    keyed = _median(lambda: user.api.get(f"{path}?key={next(keys)}").raise_for_status(), count)
    yield "Fetch with a new key in a canary", "REST", "KB", keyed
    with Client(user.stack.url, user.token, cache=user.folder / "copies") as ledger:

        def turn() -> None:
            ledger.record(ledger.get("large").build("anthropic", "Hello"), REPLY)

        yield "First get, build and record", "library", "KB", seconds(turn)
        yield "The same when warm", "library", "KB", _median(turn, 1000)


def records(user: User) -> Rows:
    with psycopg.connect(user.stack.database_url) as database:
        database.execute(PAD_THE_LOG, [user.size["entries"]])
        database.execute("ANALYZE")
    yield from user.read("Audit log", "entries", *_both("audit"))
    yield "Search it", "admin", "entries", user.get("/admin/audit/?q=rolled")
    yield from user.read("Export it", "entries", "/audit.csv", "audit.csv")


def files(user: User) -> Rows:
    log, live = user.folder / "log.jsonl", rest.ok(rest.live(user.api, "shop-0"))["id"]
    calls = workload.events("file", [[live]], user.size["events"], time.time() - 3600, time.time())
    log.write_bytes(workload.json_lines(list(calls)))
    yield "Ingest a file, until counted", "command", "events", user.run("ingest", log)
    offline.write_log(log, user.size["MB"] * 10**6)
    yield "Audit a request log", "command", "MB", user.run("audit", log)
    yield "Cost", "command", "", user.run("cost", "--prefix-tokens=8000", "--model=gpt-5.4")
    backup, empty = str(user.folder / "backup"), Stack(user.folder / "restored")
    yield "Back up all of this", "command", "prefixes", seconds(user.stack.run, "backup", backup)
    yield "Restore it in a new home", "command", "prefixes", seconds(empty.run, "restore", backup)


def _document(seed: int, kilobytes: int, last: dict[str, str]) -> dict[str, Any]:
    """Every 8 KB holds two sections and five tools."""
    system = [
        {"name": f"part-{n}", "text": prose(f"{seed} {n}", 38)} for n in range(kilobytes // 4)
    ]
    system.append({"name": "last", **last})
    tools = some_tools(seed, kilobytes * 5 // 8)
    return {"model": workload.MODELS[0], "tools": tools, "system": system}


def _both(path: str) -> tuple[str, str]:
    return f"/{path}", f"{path}/"


def _median(action: Callable[[], object], times: int = 3) -> float:
    """What takes over a second is timed only once."""
    if (first := seconds(action)) > 1:
        return first
    return statistics.median([first, *(seconds(action) for _ in range(times - 1))])
