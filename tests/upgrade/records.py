"""Making every kind of record through the API, and reading all of them back."""

from datetime import UTC, datetime, timedelta

from tests.support import rest
from tests.support.rest import ok

SONNET = "claude-sonnet-4-6"
RULES = " ".join(f"Rule {number}: answer in one short sentence." for number in range(200))
PASSWORD = "a password for the upgrade test"

# A report is kept an hour after its week ends, so this is the newest week that has one.
_day = datetime.now(UTC) - timedelta(weeks=1, hours=1)
WEEK = f"{_day:%G-W%V}"
MONDAY = datetime.fromisocalendar(*_day.isocalendar()[:2], 1).replace(tzinfo=UTC)
PERIOD = f"from={MONDAY - timedelta(weeks=1):%FT%TZ}&to={MONDAY + timedelta(weeks=1):%FT%TZ}"

# Three prefixes get the same calls, outside that period. The release finishes the first one's
# batch, stores the second's without rebuilding its figures, and leaves the third's in the queue.
TWINS = ("finished", "stored", "queued")
TWINS_START = MONDAY - timedelta(weeks=3)
TWINS_PERIOD = f"from={TWINS_START:%FT%TZ}&to={TWINS_START + timedelta(days=1):%FT%TZ}"


def post(api, path, **body):
    return ok(api.post(path, json=body))


def document(opening, fragment=1):
    sections = [{"name": "rules", "text": f"{opening}\n{RULES}"}, {"include": f"legal@{fragment}"}]
    return {"model": SONNET, "system": sections, "variables": {"now": "request"}}


def add_accounts(api):
    """Return the secret of each token, by what the token is for."""
    post(api, "/users", username="owner", password=PASSWORD)
    ok(api.put("/teams/shop", json={"members": ["owner"], "group": "eng-shop"}))
    tokens = {
        "owner": post(api, "/tokens", user="owner", label="Laptop"),
        "revoked": post(api, "/tokens", user="owner", expires_at="2099-01-01T00:00:00Z"),
        "agent": rest.issue(api, "support-bot", ["support", "fleet"]),
    }
    api.delete(f"/tokens/{tokens['revoked']['id']}").raise_for_status()
    return {name: token["secret"] for name, token in tokens.items()}


def add_releases(api, owner):
    """Add a rollout, a rollback, a canary, and changes that are open, rejected and released."""
    post(api, "/fragments", name="legal", owner="shop")
    post(owner, "/fragments/legal/versions", text="Give no legal advice.", message="First")
    post(api, "/prefixes", name="support", owner="shop", description="Answers customers.")
    ok(api.patch("/prefixes/support", json={"daily_budget": "50"}))
    post(api, "/prefixes/support/grants", user="owner", role="owner", section="rules")
    rest.release(api, rest.save(api, "support", document("You sell tea.")))

    post(owner, "/fragments/legal/versions", text="Give no legal or tax advice.", message="Tax")
    rollout = post(api, "/rollouts", fragment="legal", reason="Cover tax")["rollout"]["id"]
    post(owner, f"/rollouts/{rollout}/approve")
    post(api, f"/rollouts/{rollout}/release")
    rest.release(api, rest.save(api, "support", document("You sell coffee.", 2)))
    rest.roll_back(api, "support")

    clock = rest.propose(api, rest.save(api, "support", document("It is {{now}}.", 2)))
    post(api, f"/changes/{clock}/release", override="No reviewer", canary=30)
    rejected = rest.propose(api, rest.save(api, "support", document("You sell cocoa.", 2)))
    post(owner, f"/changes/{rejected}/reject", comment="We do not.")
    takes_back = rest.propose(api, rest.save(api, "support", document("You sell thé 🍵.", 1)))
    post(owner, f"/changes/{takes_back}/comment", comment="Why the older wording?")

    for name in (*TWINS, "fleet"):
        rest.publish(api, name, RULES)
    ok(api.patch("/prefixes/finished", json={"owner": "shop"}))


def add_usage(api):
    """Add two weeks of calls, in which the canary breaks the cache. Return the calls."""
    post(api, "/prices", model="in-house", since="2020-01-01", input="1.5", output="7", read="0.2")
    post(api, "/mappings", kind="key", value="key_1", prefix="support")
    canary, control = ok(api.get("/prefixes/support/releases"))["results"][:2]
    calls = [
        *conversations("before", MONDAY - timedelta(days=3), release=control["id"]),
        *conversations("control", MONDAY + timedelta(days=1), release=control["id"]),
        *conversations("canary", MONDAY + timedelta(days=1), release=canary["id"], hit=False),
        *varied_calls("mapped", MONDAY + timedelta(days=2), key="key_1"),
        *varied_calls("unattributed", MONDAY + timedelta(days=3)),
    ]
    send(api, calls)
    return calls


def send(api, calls):
    receipt = ok(api.post("/usage", json=calls))
    assert receipt["rejected"] == []
    return receipt["batch"]


def send_twin(api, name):
    return send(api, varied_calls(name, TWINS_START, version=f"{name}@1", environment="production"))


def conversations(name, start, hit=True, **labels):
    cached = "cache_read_input_tokens" if hit else "cache_creation_input_tokens"
    return [
        {
            "id": f"{name}-{number}",
            "time": start.timestamp() + 20 * number,
            "model": SONNET,
            "usage": {"input_tokens": 40, cached: 2400, "output_tokens": 90},
            "conversation": f"{name}-{number}",
            **labels,
        }
        for number in range(80)
    ]


def varied_calls(name, start, **labels):
    """No two counts of a call are equal, so two fields that changed places would show."""
    lifetimes = {"ephemeral_5m_input_tokens": 700, "ephemeral_1h_input_tokens": 1900}
    written = {"cache_creation_input_tokens": 2600, "cache_creation": lifetimes}
    compacted = [
        {"type": "compaction", "input_tokens": 6000, "output_tokens": 800},
        {"type": "message", "input_tokens": 500, "output_tokens": 50},
    ]
    audio = {"cached_tokens": 1024, "audio_tokens": 700}
    shapes = [
        (SONNET, {"input_tokens": 41, "output_tokens": 93, **written}),
        (SONNET, {"input_tokens": 57, "cache_read_input_tokens": 2600, "output_tokens": 11}),
        (SONNET, {"input_tokens": 2900, "cache_read_input_tokens": 0, "service_tier": "batch"}),
        (SONNET, {"input_tokens": 500, "output_tokens": 50, "iterations": compacted}),
        ("gpt-audio", {"prompt_tokens": 3000, "prompt_tokens_details": audio}),
        ("in-house", {"uncached_tokens": 300, "read_tokens": 2100, "output_tokens": 17}),
        ("unpriced", {"prompt_tokens": 2700, "completion_tokens": 23}),
    ]
    return [
        {
            "id": f"{name}-{number}",
            "time": start.timestamp() + 130 * number,
            "model": model,
            "usage": usage,
            "caller": f"caller-{number % 2}",
            "conversation": f"{name}-conversation-{number // 3}",
            "task": f"{name}-task-{number // 4}",
            "success": number % 4 == 3,
            "cache_scope": "eu" if number % 5 else "us",
            "tail_tokens": 29,
            "drift": number == 9,
            **labels,
        }
        for number, (model, usage) in enumerate(shapes * 3)
    ]


FIGURES = [
    f"/hit-rate?by=team,prefix,release,version,model,environment,caller,hour&{PERIOD}",
    f"/misses?by=prefix,release,model,day&{PERIOD}",
    f"/usage/billed?{PERIOD}",
    f"/usage/coverage?{PERIOD}",
    f"/reports/weekly/{WEEK}",
]
RECORDS = [
    *("/users", "/teams", "/tokens", "/audit?limit=1000", "/destinations", "/alerts"),
    *("/prefixes", "/changes", "/rollouts", "/mappings", "/prices"),
    *("/fragments", "/fragments/legal/versions"),
    *(f"/prefixes/support/{part}" for part in ("versions", "releases", "grants", "verdicts")),
    "/prefixes/support/environments/production/blame",
    f"/reports/weekly/{WEEK}?revision=1",
    f"/reports/weekly/{WEEK}?revision=1&team=shop",
]


def read(api, paths):
    """Return each answer by its path. A list must not be empty, or comparing it proves nothing."""
    answers = {path: ok(api.get(path)) for path in paths}
    assert [path for path, answer in answers.items() if answer.get("results") == []] == []
    return answers


def read_records(api):
    answers = read(api, RECORDS)
    answers |= read(api, [f"/changes/{row['id']}" for row in answers["/changes"]["results"]])
    for token in answers["/tokens"]["results"]:
        del token["last_used_at"]  # The test itself moves it.
    return answers


def read_fetches(api):
    """Return the exact bytes and our own headers of each version, and of what is live."""
    versions = ok(api.get("/prefixes/support/versions"))["results"]
    live = "/prefixes/support/environments/production"
    fetches = {}
    for path in (live, *(f"/versions/{version['id']}" for version in versions)):
        answer = api.get(path).raise_for_status()
        headers = {k: v for k, v in answer.headers.items() if k.startswith("prefixledger-")}
        fetches[path] = {
            "headers": headers,
            "body": answer.json(),
            "document": answer.text.partition('"document":')[2],
            "request": ok(api.get(path, params={"api": "anthropic"}))["request"],
        }
    return fetches


def read_twin(api, name):
    paths = {"/hit-rate": "model,environment,caller,hour", "/misses": "model,hour"}
    answers = read(api, [f"{p}?by={by}&prefix={name}&{TWINS_PERIOD}" for p, by in paths.items()])
    return [answer["results"] for answer in answers.values()]


def correct_figures(old):
    """Return the released figures with the corrections that the changelog lists."""
    if isinstance(old, list):
        return list(map(correct_figures, old))
    if not isinstance(old, dict):
        return old
    new = {key: correct_figures(value) for key, value in old.items()}
    if "movers" in new:  # The kept revisions, which are among the records, still have these.
        new["cost_usd"] = {key: new["cost_usd"][key] for key in ("value", "previous")}
        del new["movers"], new["headline"], new["revision"]
    if "avoidable_usd" in new and not new["missed_tokens"]:
        silent = new["requests"] == new["unreported_requests"] and not new["read_tokens"]
        if silent or new.get("version", "known") is None:
            new["avoidable_usd"] = None
        if silent:
            new["saved_usd"] = None
    return new


def without_new_fields(new, old):
    """Return `new` without the fields that `old` lacks, since an answer may gain fields."""
    if isinstance(new, dict) and isinstance(old, dict):
        return {key: without_new_fields(new[key], old[key]) for key in old if key in new}
    if isinstance(new, list) and isinstance(old, list) and len(new) == len(old):
        return list(map(without_new_fields, new, old))
    return new
