"""Simulated calls in the shapes that real tools write, through every way in."""

import csv
import io
import json

import pytest
from google.protobuf.json_format import MessageToDict

from metrics.api.usage import PROTOBUF
from metrics.rollups import pipeline
from prefixledger.providers.usage import extract_usage
from tests.support.feed import SONNET, event
from tests.support.traces import export

TRACES = "/usage/otlp/v1/traces"
TIME = "2026-12-21T09:30:00Z"
GPT = "gpt-5.4"
# Requests; uncached, read, written and output tokens; and dollars.
USUAL = [1, 1000, 8000, 1000, 100, 0.01065]
USUAL_ON_GPT = [1, 2000, 8000, 0, 100, 0.0085]
ANTHROPIC = event(uncached=1000, read=8000, written=1000, output=100)["usage"]
CHAT = {"prompt_tokens": 10_000, "completion_tokens": 100}
CACHE = {"cache_read_input_tokens": 8000, "cache_creation_input_tokens": 1000}

RESPONSES = {
    "ai sdk": (USUAL, {"model": SONNET, "usage": {
        "inputTokens": 10_000, "outputTokens": 100, "totalTokens": 10_100,
        "inputTokenDetails": {"cacheReadTokens": 8000, "cacheWriteTokens": 1000},
    }}),
    "ai sdk 5": (USUAL, {
        "model": SONNET, "providerMetadata": {"anthropic": {"usage": ANTHROPIC}},
        "usage": {"inputTokens": 1000, "outputTokens": 100, "cachedInputTokens": 8000},
    }),
    "a gateway that leaves the cache out": ([1, 1000, 500, 8500, 100, 0.036525], {
        "model": SONNET, "usage": {
            "prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 10_100,
            "cache_read_input_tokens": 500, "cache_creation_input_tokens": 8500,
        },
    }),
    "langchain at priority": ([*USUAL_ON_GPT[:-1], 0.017], {"model": GPT, "usage_metadata": {
        "input_tokens": 10_000, "output_tokens": 100,
        "input_token_details": {"priority": 2000, "priority_cache_read": 8000},
    }}),
    "thinking only in the total": ([1, 8000, 0, 0, 3500, 0.0725], {
        "model": GPT,
        "usage": {"prompt_tokens": 8000, "completion_tokens": 2000, "total_tokens": 11_500},
    }),
    "usage inside a choice": (USUAL_ON_GPT, {"model": GPT, "events": [
        {"id": "c", "choices": [{"delta": {"content": "Hi"}}]},
        {"id": "c", "choices": [{"delta": {}, "usage": CHAT | {"cached_tokens": 8000}}]},
    ]}),
}  # fmt: skip

SPEND_ROW = {
    "request_id": "chatcmpl-7", "call_type": "acompletion", "cache_hit": "False", "model": SONNET,
    "startTime": "2026-12-21 09:30:00.123", **CHAT, "total_tokens": 10_100, "request_tags": "[]",
    "metadata": json.dumps({"usage_object": CHAT | CACHE}),
}  # fmt: skip
OBSERVATION = {
    "id": "o", "traceId": "t", "type": "GENERATION", "startTime": TIME, "model": GPT,
    "version": "1.2", "metadata": "{}", "usage": {"input": 10_000, "output": 100},
    "usageDetails": {"input": 2000, "input_cache_read": 8000, "output": 60, "output_reasoning": 40},
}  # fmt: skip
CLAUDE_CODE = {"version": "2.1.7", "sessionId": "s", "timestamp": TIME}
ANSWER = {"id": "msg_7", "model": SONNET, "usage": ANTHROPIC}
CODEX_USAGE = {"input_tokens": 10_000, "cached_input_tokens": 8000, "output_tokens": 100}
CODEX_COUNT = {"type": "token_count", "info": {
    "last_token_usage": CODEX_USAGE, "total_token_usage": CODEX_USAGE,
}}  # fmt: skip
LOGS = {
    **{name: (expected, [body | {"time": TIME}]) for name, (expected, body) in RESPONSES.items()},
    "litellm's spend": (USUAL, [SPEND_ROW, SPEND_ROW | {"request_id": "x", "cache_hit": "True"}]),
    "litellm's old spend": (USUAL, [SPEND_ROW | {"metadata": {"additional_usage_values": CACHE}}]),
    "langfuse": (USUAL_ON_GPT, [
        OBSERVATION,
        OBSERVATION | {"id": "inner", "parentObservationId": "o"},
        OBSERVATION | {"id": "agent", "type": "AGENT"},
    ]),
    "claude code": (USUAL, [
        {"type": "summary", "summary": "Tea", "leafUuid": "u"},
        {"type": "user", "version": "2.1.7", "message": {"role": "user", "content": "Hi"}},
        CLAUDE_CODE | {"type": "assistant", "message": ANSWER},
        CLAUDE_CODE | {"type": "assistant", "message": ANSWER},
        CLAUDE_CODE | {"type": "assistant", "message": ANSWER | {"id": 0, "model": "<synthetic>"}},
    ]),
    "codex": (USUAL_ON_GPT, [
        {"timestamp": TIME, "type": "session_meta", "payload": {"id": "s"}},
        {"timestamp": TIME, "type": "turn_context", "payload": {"model": GPT}},
        {"timestamp": TIME, "type": "event_msg", "payload": {"type": "token_count", "info": None}},
        {"timestamp": TIME, "type": "event_msg", "payload": CODEX_COUNT},
        {"timestamp": "2026-12-21T09:31:00Z", "type": "event_msg", "payload": CODEX_COUNT},
    ]),
    "failed calls": (USUAL, [
        {"timestamp": TIME, "modelId": SONNET, "errorCode": "ThrottlingException"},
        {"timestamp": TIME, "modelId": SONNET, "errorCode": "ValidationException", "input": {}},
        {"custom_id": "a", "result": {"type": "expired"}},
        ANSWER | {"time": TIME},
    ]),
}  # fmt: skip
TABLES = {
    "litellm's spend": LOGS["litellm's spend"],
    "langfuse": (USUAL_ON_GPT, [OBSERVATION]),
    "openrouter's activity": (USUAL_ON_GPT, [{
        "generation_id": "gen-7", "created_at": "2026-12-21 09:30:00.000", "cost_cache": -0.018,
        "tokens_prompt": 10_000, "tokens_completion": 100, "tokens_reasoning": 40,
        "tokens_cached": 8000, "model_permaslug": f"openai/{GPT}", "provider_name": "Azure",
    }]),
}  # fmt: skip


def usage(prefix="gen_ai.usage.", **counts):
    return {"gen_ai.request.model": SONNET} | {prefix + name: n for name, n in counts.items()}


BEDROCK = usage(input_tokens=5000, output_tokens=100, **{"cache_read.input_tokens": 4000})
BEDROCK_CALL = [1, 5000, 4000, 0, 100, 0.0177]
SPANS = {
    "strands": (USUAL, "", usage(
        input_tokens=1000, output_tokens=100, total_tokens=10_100,
        cache_read_input_tokens=8000, cache_write_input_tokens=1000,
    )),
    "a total that shows the cache left out": ([1, 6000, 4000, 0, 100, 0.0207], "", usage(
        input_tokens=6000, output_tokens=100, total_tokens=10_100, cache_read_input_tokens=4000,
    )),
    "ai sdk": (USUAL, "ai", usage("ai.usage.", inputTokens=10_000, outputTokens=100, **{
        "inputTokenDetails.cacheReadTokens": 8000, "inputTokenDetails.cacheWriteTokens": 1000,
    })),
    "ai sdk 5": (USUAL, "ai", usage(input_tokens=1000, output_tokens=100) | {
        "ai.response.providerMetadata": json.dumps({"anthropic": {"usage": ANTHROPIC}}),
    }),
    "litellm": (USUAL, "litellm", usage(input_tokens=10_000, output_tokens=100) | {
        "metadata.usage_object": repr(CHAT | CACHE),
    }),
    "claude code": (USUAL, "com.anthropic.claude_code.tracing", usage(
        "", input_tokens=1000, output_tokens=100, cache_read_tokens=8000, cache_creation_tokens=1000
    )),
    "botocore": (BEDROCK_CALL, "opentelemetry.instrumentation.botocore.bedrock-runtime", BEDROCK),
    "openllmetry on bedrock": (
        BEDROCK_CALL, "opentelemetry.instrumentation.bedrock",
        BEDROCK | usage(total_tokens=5100),
    ),
    "another library on bedrock": (
        [1, 1000, 4000, 0, 100, 0.00627], "pydantic-ai", BEDROCK | {"gen_ai.system": "aws.bedrock"},
    ),
    "compaction": ([1, 60_400, 0, 0, 1100, 0.1977], "anthropic", (
        usage(input_tokens=400, output_tokens=100)
        | usage("anthropic.usage.compaction.", input_tokens=60_000, output_tokens=1000)
    )),
}  # fmt: skip


def figures(feed):
    pipeline.process_all()
    row = feed.total
    tokens = [row[f"{kind}_tokens"] for kind in ("uncached", "read", "write", "output")]
    return [row["requests"], *tokens, float(row["cost_usd"])]


def upload(feed, text):
    assert feed.upload(text)["refusals"] == []


def post_spans(feed, request):
    return feed.api.post(TRACES, request.SerializeToString(), content_type=PROTOBUF)


@pytest.mark.parametrize("name", RESPONSES)
def test_a_response_that_the_client_records(feed, name):
    expected, response = RESPONSES[name]
    feed.send(extract_usage(response) | {"time": TIME})
    assert figures(feed) == expected


@pytest.mark.parametrize("name", LOGS)
def test_a_log_that_is_posted(feed, name):
    expected, lines = LOGS[name]
    assert feed.send(*lines)["rejected"] == []
    assert figures(feed) == expected


@pytest.mark.parametrize("name", LOGS)
def test_a_log_that_is_loaded_twice(feed, name):
    expected, lines = LOGS[name]
    upload(feed, "\n".join(map(json.dumps, lines)))
    upload(feed, json.dumps(lines, indent=1))
    assert figures(feed) == expected


@pytest.mark.parametrize("name", TABLES)
def test_an_export_as_csv(feed, name):
    expected, rows = TABLES[name]
    writer = csv.DictWriter(text := io.StringIO(), rows[0])
    writer.writeheader()
    for row in rows:
        writer.writerow({k: json.dumps(v) if isinstance(v, dict) else v for k, v in row.items()})
    upload(feed, text.getvalue())
    assert figures(feed) == expected


@pytest.mark.parametrize("name", SPANS)
def test_a_span_counts_alike_from_a_file_and_from_an_exporter(feed, name):
    expected, scope, attributes = SPANS[name]
    request = export(attributes, scope=scope)
    upload(feed, json.dumps(MessageToDict(request)))
    assert figures(feed) == expected
    assert post_spans(feed, request).content == b""
    assert figures(feed) == expected


@pytest.mark.parametrize(
    "wrap", [lambda x: {"batches": x}, lambda x: {"trace": {"resourceSpans": x}}]
)
def test_tempos_export_counts_once_by_either_way_in(feed, wrap):
    expected, _, attributes = SPANS["strands"]
    request = export(attributes, {"parent": 1}, attributes | {"parent": 2})
    trace = wrap(MessageToDict(request)["resourceSpans"])
    assert feed.api.post(TRACES, trace).status_code == 200
    assert figures(feed) == expected
    upload(feed, json.dumps(trace, indent=2))
    assert figures(feed) == expected


@pytest.mark.parametrize("body", [{"data": [{"spans": []}]}, {"resourceLogs": []}])
def test_json_that_is_not_a_trace_export_is_not_a_success(feed, body):
    answer = feed.api.post(TRACES, body)
    assert (answer.status_code, "no resourceSpans" in answer.json()["detail"]) == (400, True)
    assert feed.api.post(TRACES, {}).status_code == 200


@pytest.mark.parametrize(
    ("more", "reason"),
    [
        (usage(kv_cache_hits=8000), b"span 1: gen_ai.usage.kv_cache_hits: this seems to count"),
        (usage(total_tokens=18_100), b"do not add up"),
        (usage(input_tokens=2 * 10**9), b"more than one call can have"),
    ],
)
def test_a_span_that_would_be_misread_is_refused(feed, more, reason):
    attributes = usage(input_tokens=10_000, output_tokens=100) | more
    assert reason in post_spans(feed, export(attributes)).content


def test_a_miss_is_not_refused_for_what_a_framework_says_of_its_cache(feed):
    expected = {
        "pydantic_ai.cache.established_tokens": 8000,
        "adk.experimental.context_cache.contents_count": 4,
    }
    assert post_spans(feed, export(usage(input_tokens=10_000) | expected)).content == b""


def test_a_model_span_with_only_unknown_counts_is_refused(feed):
    attributes = usage("my.", prompt_size=2000, cached_tokens=8000)
    assert b"my.cached_tokens: this seems" in post_spans(feed, export(attributes)).content


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ({"type": "message", "sessionId": "s", "data": {"rawUsage": CHAT}}, "usage: missing"),
        (SPEND_ROW | {"metadata": SPEND_ROW["metadata"][:50]}, "metadata: not valid JSON"),
        ({"type": "llm_call", "payload": {"usage": CHAT}}, "usage: missing"),
        (
            {"type": "event_msg", "payload": CODEX_COUNT | {"info": {"total_token_usage": CHAT}}},
            "last_token_usage: missing",
        ),
        (
            {"model": SONNET, "usage": {"inputTokens": 5000, "cachedInputTokens": 4000}},
            "usage.inputTokens: before version 6",
        ),
        ({"model": SONNET, "usage": CODEX_USAGE}, "usage.input_tokens: these names do not say"),
    ],
)
def test_a_lookalike_of_a_known_format_is_refused(feed, line, reason):
    [refused] = feed.post(line)["rejected"]
    assert refused["reason"].startswith(reason)


def test_a_spans_compaction_merges_with_the_clients_copy(feed):
    post_spans(feed, export(SPANS["compaction"][2] | {"gen_ai.response.id": "r"}))
    compaction = {"type": "compaction", "input_tokens": 10_000, "cache_read_input_tokens": 50_000}
    call = event(id="r")
    call["usage"]["iterations"] = [compaction, {"type": "message", "input_tokens": 400}]
    feed.send(call)
    assert figures(feed)[:5] == [1, 10_400, 50_000, 0, 1100]


@pytest.mark.parametrize(("cache", "cost"), [("short", 0.01065), ("long", 0.0129)])
@pytest.mark.parametrize("label", [{}, {"gen_ai.prompt.version": 1}])
def test_a_spans_writes_have_the_lifetime_of_its_version(feed, cache, cost, label):
    feed.release(-1, {"cache": cache, "system": [{"name": "persona", "text": "Be brief."}]})
    post_spans(feed, export(SPANS["strands"][2] | label | {"gen_ai.prompt.name": "support"}))
    assert figures(feed)[-1] == cost
