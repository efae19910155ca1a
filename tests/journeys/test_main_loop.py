"""Release, call, report, see the fall, find its cause, roll back and see it recover."""

from datetime import UTC, datetime
from itertools import count

import pytest

from tests.support.agents import SUPPORT

STABLE = {key: SUPPORT[key] for key in ("model", "tools", "system")}
STABLE["system"] = STABLE["system"][:-1]
CLOCK = {"name": "persona", "text": "It is {{now}}.\n" + STABLE["system"][0]["text"]}
WITH_CLOCK = STABLE | {"system": [CLOCK, *STABLE["system"][1:]], "variables": {"now": "request"}}
CALLS = 6


def fill(value, now):
    if isinstance(value, dict):
        return {key: fill(item, now) for key, item in value.items()}
    if isinstance(value, list):
        return [fill(item, now) for item in value]
    return value.replace("{{now}}", now) if isinstance(value, str) else value


@pytest.fixture
def serve(stack, shop, provider):
    """An agent that pins a version and speaks plain REST. It returns what the server counted."""
    sdk, seconds = provider.sdk(), count(10)

    def calls(version):
        counts = []
        query = {"api": provider.api, "model": provider.model}
        with stack.api(shop.token) as rest:
            answer = rest.get(f"/versions/{version}", params=query)
            if replacement := answer.headers.get("Prefixledger-Replaced-By"):
                answer = rest.get(f"/versions/{replacement}", params=query)
            fetched = answer.raise_for_status().json()
            for number in range(CALLS):
                request = fill(fetched["request"], f"09:30:{next(seconds)}")
                turns = request["input" if provider.api == "openai-responses" else "messages"]
                turns.append({"role": "user", "content": f"Where is order {number}?"})
                response = provider.create(sdk, request)
                event = response.model_dump(mode="json") | {"version": fetched["id"]}
                event["time"] = datetime.now(UTC).isoformat()
                assert rest.post("/usage", json=[event]).json()["accepted"] == 1
                counts.append(provider.counts(response))
        return tuple(map(sum, zip(*counts, strict=True)))

    return calls


def test_a_clock_lowers_the_hit_rate_of_its_release_until_the_rollback(shop, serve):
    stable = shop.release(STABLE)
    reported = {stable["id"]: serve(stable["version"])}
    faulty = shop.release(WITH_CLOCK)
    reported[faulty["id"]] = serve(faulty["version"])
    diff = shop.get("/diff", **{"from": stable["version"], "to": faulty["version"]})
    rollback = shop.roll_back()
    reported[rollback["id"]] = serve(faulty["version"])

    rows = {row["release"]: row for row in shop.rows("release", requests=3 * CALLS)}
    assert {id: (row["read_tokens"], row["input_tokens"]) for id, row in rows.items()} == reported
    for id, (read, whole) in reported.items():
        assert rows[id]["hit_rate"] == pytest.approx(read / whole)
    assert rows[stable["id"]]["hit_rate"] > 0.8
    assert rows[faulty["id"]]["hit_rate"] < 0.4  # The tools, ahead of the clock, are still read.
    assert rows[rollback["id"]]["hit_rate"] > 0.8
    assert rollback["version"] == stable["version"]

    place = ("part", "name", "line", "column")
    assert [diff["first_divergence"][key] for key in place] == ["system", "persona", 1, 1]
    assert diff["first_variable"]["before"] is None
    assert [diff["first_variable"]["after"][key] for key in place] == ["system", "persona", 1, 7]
