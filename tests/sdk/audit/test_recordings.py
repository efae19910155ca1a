import gzip
import io
import json
import random
import tracemalloc

import pytest

from prefixledger.audit import audit_log, recordings
from prefixledger.audit.recordings.json_entries import JsonWalker
from prefixledger.errors import BadInput
from prefixledger.providers.usage import json_records
from tests.support import recordings as saved
from tests.support.recordings import MODEL, SECRET, START, SYSTEM, Exchange, body, usage

API = "https://api.example.test"


def run(text):
    return audit_log(io.BytesIO(text if isinstance(text, bytes) else text.encode()))


def found(report):
    return [(breaker.kind, breaker.location.part, breaker.calls) for breaker in report.breakers]


def clocked(encode=saved.ENCODINGS["json"]):
    reply = encode(usage(read=500, written=1490))
    return [Exchange(body(f"Now 09:00:0{n}\n{SYSTEM}"), reply, START + n) for n in range(3)]


def noise():
    other = body(f"Now 11:11:11\n{SYSTEM}")
    error = b'{"type": "error", "error": {"type": "overloaded_error"}}'
    counted = b'{"usage": {"prompt_tokens": 70, "prompt_tokens_details": {"cached_tokens": 0}}}'
    return [
        Exchange(other, error, status=529),
        Exchange(other, b"event: error\ndata: " + error + b"\n\n"),
        Exchange(other, b'{"input_tokens": 2000}', url=f"{API}/v1/messages/count_tokens"),
        Exchange({"model": "m", "input": "tea"}, counted, url=f"{API}/v1/embeddings"),
        Exchange({"messages": ["clicked"]}, b"accepted, with thanks", url=f"{API}/telemetry"),
        Exchange("a=1&b=2", b"<html>Signed in</html>", url=f"{API}/login"),
        Exchange("", b"\x89PNG" + bytes(30), url=f"{API}/logo.png", method="GET"),
    ]


@pytest.mark.parametrize("encoding", saved.ENCODINGS)
@pytest.mark.parametrize("recorder", saved.RECORDERS)
def test_every_recorder_gives_the_same_breaker_and_hit_rate(recorder, encoding):
    first, *rest = clocked(saved.ENCODINGS[encoding])

    report = run(recorder([first, *noise(), *rest]))

    assert (found(report), report.calls) == ([("timestamp", "system", 2)], 3)
    assert report.usage.hit_rate == 0.25
    assert (report.gaps.failed, report.gaps.unrelated, report.skipped.count) == (2, 5, 0)
    assert SECRET not in json.dumps(report.as_json())


@pytest.mark.parametrize("recorder", [r for r in saved.RECORDERS if r is not saved.httpmock])
def test_a_recording_s_times_show_that_the_cache_expired(recorder):
    reply = saved.as_sse(usage(written=2000))

    report = run(recorder([Exchange(body(), reply, START + 420 * n) for n in range(3)]))

    assert [breaker.kind for breaker in report.breakers] == ["expired"]


@pytest.mark.parametrize("recorder", [saved.har, saved.vcrpy])
@pytest.mark.parametrize(
    "save",
    [
        lambda text: b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-16"),
        lambda text: gzip.compress(text.encode()),
    ],
)
def test_a_recording_saved_another_way_is_the_same(recorder, save):
    text = recorder(clocked())

    assert run(save(text)).as_json() == run(text).as_json()


CONVERSE = {"inputTokens": 100, "cacheReadInputTokens": 300, "outputTokens": 1}
CHAT = {"prompt_tokens": 400, "prompt_tokens_details": {"cached_tokens": 300}}
RESPONSES = {"input_tokens": 400, "input_tokens_details": {"cached_tokens": 300}}
GEMINI = {"usageMetadata": {"promptTokenCount": 400, "cachedContentTokenCount": 300}}
STARTED = json.dumps({"type": "message_start", "message": {"usage": usage(300, 0, 100)}}).encode()
BEDROCK = "/model/us.anthropic.claude-sonnet-4-6-v1%3A0"


def sse(*events):
    return "".join(f"data: {json.dumps(event)}\n\n" for event in events).encode() + b"data: [DONE]"


@pytest.mark.parametrize(
    ("path", "reply", "model"),
    [
        (f"{BEDROCK}/converse-stream", saved.as_frames({"p": "a"}, {"usage": CONVERSE}), "claude"),
        (
            f"{BEDROCK}/invoke-with-response-stream",
            saved.as_frames({"bytes": saved.b64(STARTED)}),
            "claude",
        ),
        ("/v1/chat/completions", sse({"usage": None}, {"model": "gpt-5", "usage": CHAT}), "gpt-5"),
        ("/v1/chat/completions", sse({"model": "kimi", "choices": [{"usage": CHAT}]}), "kimi"),
        ("/v1/responses", sse({"response": {"model": "gpt-5", "usage": RESPONSES}}), "gpt-5"),
        ("/models/gemini-2.5-pro:streamGenerateContent?alt=sse", sse(GEMINI, GEMINI), "gemini"),
        (
            "/models/gemini-2.5-pro:streamGenerateContent",
            json.dumps([GEMINI] * 2).encode(),
            "gemini",
        ),
    ],
)
def test_each_api_s_stream_gives_its_usage_and_its_model(path, reply, model):
    report = run(saved.har([Exchange({"messages": ["Hi"]}, reply, url=API + path)]))

    assert (report.usage.read_tokens, report.usage.input_tokens) == (300, 400)
    assert model in report.agents[0].latest.prompt.model


def test_a_compaction_counts_towards_the_hit_rate():
    passes = [{"type": "compaction"} | usage(0, 0, 600), {"type": "message"} | usage(300, 0, 100)]
    counts = usage(300, 0, 100) | {"iterations": passes}

    report = run(saved.as_lines([{"request": body(), "usage": counts}]))

    assert (report.usage.calls, report.usage.hit_rate) == (1, 0.3)


def test_a_call_that_only_compacts_counts_towards_the_hit_rate():
    counts = {"input_tokens": 0, "iterations": [{"type": "compaction"} | usage(300, 0, 100)]}

    assert run(saved.as_lines([{"request": body(), "usage": counts}])).usage.hit_rate == 0.75


def test_a_response_on_a_line_of_its_own_counts_towards_the_hit_rate():
    report = run(saved.as_lines([body(), {"model": MODEL, "usage": usage(300, 0, 100)}]))

    assert (report.calls, report.usage.hit_rate) == (1, 0.75)


def test_a_response_that_cannot_be_decoded_is_named_and_not_taken_for_zero():
    report = run(saved.har([Exchange(body(), b"\x1b\x93\x01\x00" + b"\xc4" * 40)]))

    assert report.usage.hit_rate is None
    assert "usage of 1 call. Entry 1: the body is not JSON; Brotli" in report.notes[0]


def test_a_request_that_was_cut_keeps_its_usage_and_is_not_called_clean():
    exchange = Exchange(json.dumps(body())[:500], saved.as_sse(usage(300, 0, 100)))

    report = run(saved.har([exchange]))

    assert report.summary == "1 call: no breaker was found, but 1 call could not be compared."
    assert (report.usage.hit_rate, report.cost_usd) == (0.75, None)


def test_calls_are_put_in_order_of_time(monkeypatch):
    turns = ["One", "Yes", "Two", "No", "Three"]
    text = saved.har([Exchange(body(SYSTEM, *turns[:n]), b"", START + n) for n in (5, 3, 1)])
    assert run(text).conversations == 1

    monkeypatch.setattr(recordings, "SORTED_CALLS", 1)
    assert run(text).summary.endswith("but the log is out of order.")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (saved.har(noise()), r"no completed model call \(2 failed, 5 unrelated"),
        (saved.har(clocked())[:-200], r"line \d+: is not valid JSON: it is cut short"),
        (saved.har([]), "holds no requests"),
        (f"interactions:\n- x-api-key: [{SECRET}\n", "line 3: is not valid YAML$"),
        ("interactions:\n- *gone\n", "line 2: an alias"),
        ("interactions:\n- " + "[" * 500 + "]" * 500, "nested too deeply"),
        ("Dear reader", "is not JSON Lines, JSON, HAR"),
    ],
    ids=range(7),
)
def test_a_file_without_a_readable_call_is_refused_with_the_reason(text, message):
    with pytest.raises(BadInput, match=message):
        run(text)


def test_yaml_aliases_cannot_multiply_an_interaction():
    levels = [f"  a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 10)}]" for n in range(9)]

    with pytest.raises(BadInput, match="exceed 16 MB"):
        run("\n".join(["interactions:", "- a0: &a0 tea", *levels]))


def test_a_compressed_body_is_unpacked_only_up_to_the_limit(monkeypatch):
    monkeypatch.setattr(json_records, "MAX_RECORD", 2**20)

    report = run(saved.har([Exchange(body(), gzip.compress(bytes(2**24)))]))

    assert report.gaps.unread_usage.examples == [(1, "the body is over 1 MB")]


@pytest.mark.parametrize("recorder", [lambda e: saved.har(e, indent=None), saved.vcrpy])
def test_a_large_recording_is_never_held_whole(recorder):
    download = Exchange("x" * 40_000, b"", method="GET")
    log = io.BytesIO(recorder([*[download] * 300, Exchange({"input": "Hi"}, b"")]).encode())
    run(saved.proxy([Exchange({"input": "Hi"}, b"")]))  # Loads the rules.

    tracemalloc.start()
    report = audit_log(log)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert (report.calls, report.gaps.unrelated) == (1, 300)
    assert peak < 4 * 2**20  # The file has 12 MB.


def test_one_huge_entry_is_skipped_and_the_rest_are_read(monkeypatch):
    monkeypatch.setattr(json_records, "MAX_RECORD", 2**20)

    report = run(saved.har([Exchange("", bytes(2**21), method="GET"), *clocked()]))

    assert (report.calls, report.skipped.examples) == (3, [(1, "it is over 1 MB")])


@pytest.mark.parametrize("seed", range(20))
def test_the_walker_agrees_with_json_wherever_the_chunks_end(seed, monkeypatch):
    rng = random.Random(seed)
    monkeypatch.setattr(json_records, "CHUNK", rng.randint(1, 900))

    def make_value(depth):
        if depth and rng.random() < 0.7:
            values = [make_value(depth - 1) for _ in range(rng.randrange(4))]
            return rng.choice([values, {f"k{n}": value for n, value in enumerate(values)}])
        text = "".join(rng.choices('\\"{}[],: é\n', k=rng.randrange(1500)))
        return rng.choice([text, text, -12345.5e10, None, True])

    entries = [{"a": make_value(3), "b": make_value(3)} for _ in range(5)]
    text = json.dumps(
        {"log": {"pages": make_value(2), "entries": entries}}, indent=seed % 2 or None
    )

    assert list(JsonWalker("", io.StringIO(text)).read_entries()) == entries
