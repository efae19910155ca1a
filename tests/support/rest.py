"""The main loop's steps over REST, for tests and benchmarks that run a real server."""

import httpx2

from tests.support.programs import eventually


def ok(response):
    assert response.is_success, f"{response.request.url}: {response.status_code} {response.text}"
    return response.json()


def sign_in(url, password, **options):
    """An HTTP client with the admin's session."""
    browser = httpx2.Client(base_url=url, follow_redirects=True, timeout=60, **options)
    form = browser.get("/")
    fields = {"login": "admin", "password": password}
    page = browser.post(
        form.url, data=fields | {"csrfmiddlewaretoken": browser.cookies["csrftoken"]}
    )
    assert (page.status_code, page.url.path) == (200, "/admin/")
    return browser


def issue(api, agent, prefixes):
    """Create an agent's account, and give its token's `id` and `secret`."""
    ok(api.post("/users", json={"username": agent, "role": "agent"}))
    return ok(api.post("/tokens", json={"user": agent, "prefixes": prefixes}))


def save(api, prefix, document):
    if isinstance(document, str):
        document = {"system": [{"name": "persona", "text": document}]}
    body = {"document": document, "message": "Reword"}
    return ok(api.post(f"/prefixes/{prefix}/versions", json=body))["id"]


def propose(api, version):
    proposal = {"version": version, "environment": "production", "reason": "Ship it"}
    return ok(api.post("/changes", json=proposal))["id"]


def release(api, version):
    """As an admin, who passes the gate alone. Gives the release's id."""
    change = propose(api, version)
    return ok(api.post(f"/changes/{change}/release", json={"override": "No reviewer"}))["id"]


def publish(api, prefix, *documents):
    """Create a prefix and release each document in turn. Gives the versions' ids."""
    ok(api.post("/prefixes", json={"name": prefix}))
    versions = [save(api, prefix, document) for document in documents]
    for version in versions:
        release(api, version)
    return versions


def roll_back(api, prefix):
    body = {"environment": "production", "reason": "The hit rate fell"}
    return ok(api.post(f"/prefixes/{prefix}/rollback", json=body))


def live(api, prefix):
    return api.get(f"/prefixes/{prefix}/environments/production")


def events(version, name, count):
    """Calls that each read 2,000 of their 2,400 input tokens."""
    usage = {"input_tokens": 400, "cache_read_input_tokens": 2000, "output_tokens": 90}
    event = {"version": version, "model": "claude-sonnet-4-6", "usage": usage}
    return [event | {"id": f"{name}-{number}"} for number in range(count)]


def wait_for(api, batch, seconds=90):
    eventually(lambda: ok(api.get(f"/usage/batches/{batch}"))["status"] == "done", seconds)


def totals(api, prefix):
    [row] = ok(api.get("/hit-rate", params={"prefix": prefix, "by": "prefix"}))["results"]
    return row["requests"], row["read_tokens"], row["input_tokens"]


def run_the_loop(api):
    """Version, fetch, ingest, hit rate, diff and roll back."""
    old, new = publish(api, "loop", "Be brief.", "Be kind.")
    assert ok(live(api, "loop"))["id"] == new
    wait_for(api, ok(api.post("/usage", json=events(new, "loop", 3)))["batch"])
    assert totals(api, "loop") == (3, 6000, 7200)
    diff = ok(api.get("/diff", params={"from": old, "to": new}))
    assert diff["first_divergence"]["column"] == 4
    roll_back(api, "loop")
    assert ok(live(api, "loop"))["id"] == old
