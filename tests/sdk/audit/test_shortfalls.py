import io
import random
from decimal import Decimal

import pytest

from prefixledger.audit import audit_log
from tests.support.recordings import MARKER, START, SYSTEM, as_lines, body, usage
from tests.support.request_logs import prose

COLD, WARM = usage(written=2000), usage(read=2000)


def run(records):
    return audit_log(io.BytesIO(as_lines(records).encode()))


def kinds(records):
    return [breaker.kind for breaker in run(records).breakers]


def questions(counts, gap=10, **more):
    return [
        {"time": START + gap * n, "request": body(SYSTEM, f"Why {n}?", **more), "usage": each}
        for n, each in enumerate(counts)
    ]


@pytest.mark.parametrize(
    ("records", "kind", "extra_price"),
    [
        (questions([usage(uncached=2000)] * 3, marked=False), "no_marker", "2.70"),
        (questions([COLD] * 3, marked=False, **MARKER), "no_marker", "3.45"),
        (questions([COLD] * 3, gap=420), "expired", "3.45"),
        (questions([COLD] * 3), "unexplained", "3.45"),
    ],
)
def test_text_that_is_repeated_and_never_read_is_a_priced_finding(records, kind, extra_price):
    report = run(records)

    [breaker] = report.breakers
    assert (breaker.kind, breaker.calls, breaker.location.part) == (kind, 2, "system")
    expected = 2 * 2000 * Decimal(extra_price) / 10**6
    assert breaker.cost_usd == pytest.approx(expected, rel=Decimal("0.01"))
    assert report.usage.hit_rate == 0


def test_a_missing_marker_is_found_without_usage():
    assert kinds(questions([None] * 3, marked=False)) == ["no_marker"]


def test_a_long_conversation_behind_the_only_marker_is_found():
    turns = [prose(seed, 200) for seed in range(2, 7)]
    counts = {1: usage(0, 2000, 3300), 3: usage(2000, 0, 9900), 5: usage(2000, 0, 16500)}

    [breaker] = run(
        {"request": body(SYSTEM, *turns[:n]), "usage": counts[n]} for n in counts
    ).breakers

    assert (breaker.kind, breaker.location.part) == ("no_marker", "messages")


def test_a_long_document_in_the_question_s_block_is_found():
    bodies = (body("", f"{SYSTEM}Question {n}", marked=False) for n in range(3))

    assert kinds(bodies) == ["no_marker"]


@pytest.mark.parametrize(
    "records",
    [
        questions([COLD, WARM, WARM]),
        questions([COLD, WARM, WARM], marked=False),  # A gateway added the markers.
        questions([COLD, *[WARM] * 8, COLD]),
        questions([None] * 3, gap=420),  # Calls that the log lacks may have kept it warm.
        questions([{"prompt_tokens": 2000}] * 3, model="gpt-5.4"),
        [{"request": body("Be brief.", marked=False), "usage": usage(uncached=20)}] * 3,
    ],
)
def test_a_cache_that_works_or_cannot_be_judged_is_no_finding(records):
    assert run(records).summary.endswith("nothing breaks the cache.")


def test_what_a_server_tool_fetched_is_not_taken_for_repeated_text():
    searching = {"request": body("Search.", marked=False), "usage": usage(uncached=30_000)}

    assert kinds([searching] * 2) == []


def test_unrelated_prompts_that_never_read_are_not_called_clean():
    report = run({"request": body(prose(seed)), "usage": COLD} for seed in range(3))

    assert report.summary.endswith("3 of the 3 calls long enough to cache read little or nothing.")
    assert (report.breakers, report.as_json()["clean"], report.cost_usd) == ([], False, None)


@pytest.mark.parametrize("seed", range(20))
def test_a_log_that_reads_under_half_of_what_it_repeats_is_never_clean(seed):
    rng = random.Random(seed)
    reads = [rng.choice([0, 0, 300, 1000, 1500, 2000]) for _ in range(rng.randint(1, 12))]
    while sum(reads) >= 1000 * len(reads):
        reads.append(0)
    counts = [COLD, *(usage(read, 2000 - read) for read in reads)]

    assert run(questions(counts, gap=rng.choice([1, 400]), marked=rng.random() < 0.5)).breakers


def with_header(number, **more):
    request = body(SYSTEM, f"Why {number}?", **more)
    header = f"x-anthropic-billing-header: cc_version=2.1; cch=36ee{number};"
    return request | {"system": [{"type": "text", "text": header}, *request["system"]]}


def test_the_billing_header_breaks_only_other_providers_caches():
    assert kinds(with_header(n) for n in range(3)) == []
    assert len(kinds(with_header(n, model="deepseek-chat") for n in range(3))) == 1


def test_a_change_that_usage_shows_to_be_free_is_no_breaker():
    bodies = [body(f"Now 09:00:0{n}\n{SYSTEM}") for n in range(3)]

    assert kinds({"request": each, "usage": WARM} for each in bodies) == []


@pytest.mark.parametrize("key", ["reasoning_content", "reasoning", "reasoning_details"])
def test_reasoning_that_is_dropped_from_the_history_is_an_edit(key):
    call = {"id": "c1", "type": "function", "function": {"name": "brew", "arguments": "{}"}}

    def request(reasoning, *later):
        messages = [
            {"role": "system", "content": SYSTEM},
            {"role": "user", "content": "Brew"},
            {"role": "assistant", "content": None, "tool_calls": [call], key: reasoning},
            {"role": "tool", "tool_call_id": "c1", "content": prose(2)},
        ]
        return {"model": "deepseek-chat", "messages": [*messages, *later]}

    later = {"role": "assistant", "content": "Done"}, {"role": "user", "content": "Next"}
    [breaker] = run([request("Let me look."), request(None, *later)]).breakers

    assert (breaker.kind, breaker.location.index) == ("history_edit", 1)
    assert kinds([request("Let me look."), request("Let me look.", *later)]) == []


@pytest.mark.parametrize("name", ["cache_salt", "extra_key", "prompt_cache_isolation_key"])
def test_a_salt_that_changes_is_a_setting_and_is_not_shown(name):
    report = run(body(model="Qwen/Qwen3-32B", extra_body={name: f"pepper-{n}"}) for n in range(3))

    assert [(b.kind, b.location.name) for b in report.breakers] == [("setting", name)]
    assert "pepper" not in str(report.as_json())
