import io
import json

import pytest

from prefixledger.audit import audit_log
from prefixledger.audit.recordings import spans
from tests.support.recordings import (
    MODEL,
    SECRET,
    START,
    SYSTEM,
    as_csv,
    as_lines,
    body,
    export,
    span,
    usage,
)

CLOCKED = [f"Now 09:00:0{n}\n{SYSTEM}" for n in range(3)]
GATEWAY_USAGE = {"prompt_tokens": 2000, "cache_read_input_tokens": 500, "completion_tokens": 5}
SPAN_USAGE = {
    "gen_ai.request.model": MODEL,
    "gen_ai.usage.input_tokens": 2000,
    "gen_ai.usage.cache_read.input_tokens": 500,
}


def run(text):
    return audit_log(io.BytesIO(text.encode()))


def chat(system):
    return [{"role": "system", "content": system}, {"role": "user", "content": "Hi"}]


def bedrock(n, system):
    sent = {"system": [{"text": system}, {"cachePoint": {"type": "default"}}], "messages": []}
    counts = {"inputTokens": 1500, "cacheReadInputTokens": 500, "outputTokens": 5}
    return {
        "schemaType": "ModelInvocationLog",
        "timestamp": f"2026-12-01T09:00:0{n}Z",
        "modelId": f"us.anthropic.{MODEL}",
        "input": {"inputBodyJson": sent, "inputTokenCount": 1500},
        "output": {"outputBodyJson": {"usage": counts}},
    }


def litellm(n, system):
    return {
        "call_type": "acompletion",
        "model": MODEL,
        "startTime": START + n,
        "messages": chat(system),
        "model_parameters": {"extra_headers": {"x-api-key": SECRET}},
        "response": {"usage": GATEWAY_USAGE},
    }


def spend_log(n, system):
    sent = body(system, metadata={"headers": {"cookie": SECRET}})
    return {
        "call_type": "anthropic_messages",
        "cache_hit": "None",
        "startTime": f"2026-12-01 09:00:0{n}",
        "model": MODEL,
        "prompt_tokens": 2000,
        "completion_tokens": 5,
        "messages": "{}",
        "metadata": json.dumps({"usage_object": GATEWAY_USAGE}),
        "proxy_server_request": json.dumps(sent),
    }


def langfuse(n, system):
    return {
        "type": "GENERATION",
        "startTime": f"2026-12-01T09:00:0{n}Z",
        "model": MODEL,
        "input": json.dumps(chat(system)),
        "usageDetails": {"input": 1500, "input_cache_read": 500, "output": 5},
    }


def gen_ai(system):
    question = {"role": "user", "parts": [{"type": "text", "content": "Hi"}]}
    return {
        "gen_ai.system_instructions": json.dumps([{"type": "text", "content": system}]),
        "gen_ai.input.messages": json.dumps([question]),
        "gen_ai.tool.definitions": json.dumps([{"type": "function", "name": "brew"}]),
    }


def flatten(name, system):
    messages = enumerate(chat(system))
    return {name.format(n, key): text for n, fields in messages for key, text in fields.items()}


CONVENTIONS = {
    "gen_ai": gen_ai,
    "whole": lambda system: {"input.value": json.dumps(body(system))},
    "openinference": lambda system: flatten("llm.input_messages.{}.message.{}", system),
    "openllmetry": lambda system: flatten("gen_ai.prompt.{}.{}", system),
    "vercel": lambda system: {"ai.prompt.messages": json.dumps(chat(system))},
    "adk": lambda system: {
        "gcp.vertex.agent.llm_request": json.dumps(
            {"config": {"system_instruction": system}, "contents": [{"role": "user", "parts": []}]}
        )
    },
}


def assert_clock_is_found(report):
    [breaker] = report.breakers
    assert (breaker.kind, breaker.calls, report.calls) == ("timestamp", 2, 3)
    assert str(breaker.location) == "system[0], line 1, column 12"
    assert "the cost assumes one" not in breaker.remedy  # Usage shows that there were markers.
    assert (report.usage.calls, report.usage.hit_rate) == (3, 0.25)
    assert SECRET not in str(report.agents[0].latest.prompt.settings)


@pytest.mark.parametrize(
    ("feed", "save"),
    [
        (bedrock, as_lines),
        (litellm, as_lines),
        (litellm, json.dumps),
        (spend_log, as_csv),
        (spend_log, lambda records: json.dumps({"data": records[::-1], "total": 3})),
        (langfuse, as_lines),
    ],
)
def test_a_usage_feed_that_holds_requests_is_audited(feed, save):
    assert_clock_is_found(run(save([feed(n, system) for n, system in enumerate(CLOCKED)])))


@pytest.mark.parametrize("convention", CONVENTIONS)
@pytest.mark.parametrize(
    "save",
    [
        lambda found: json.dumps(export(found), indent=1),
        lambda found: json.dumps({"trace": {"batches": export(found)["resourceSpans"]}}),
        lambda found: as_lines(export([each]) for each in found),
    ],
)
def test_spans_with_content_are_audited(convention, save):
    found = [span(n, SPAN_USAGE | CONVENTIONS[convention](text)) for n, text in enumerate(CLOCKED)]

    assert_clock_is_found(run(save([*found, span(9, {"http.method": "GET"})])))


def test_a_spend_log_from_a_spreadsheet_gives_the_same_findings():
    rows = [spend_log(n, text) | {"startTime": "1/12/2026 9:00"} for n, text in enumerate(CLOCKED)]
    total = dict.fromkeys(rows[0], "") | {"prompt_tokens": 6000}
    header, rest = as_csv([*rows, total]).split("\n", 1)

    assert_clock_is_found(run(f"{header.replace('_', ' ').title()}\n{rest}"))


def test_spans_of_two_instrumentations_with_one_response_id_are_one_call():
    ids = [SPAN_USAGE | {"gen_ai.response.id": f"msg_{n}"} for n in range(3)]
    bare = [span(10 + n, each) for n, each in enumerate(ids)]
    full = [span(n, each | gen_ai(CLOCKED[n])) for n, each in enumerate(ids)]

    assert_clock_is_found(run(json.dumps(export([*bare, *full]))))


def test_nested_generations_of_langfuse_are_one_call():
    outer = [langfuse(n, system) | {"id": f"o{n}"} for n, system in enumerate(CLOCKED)]
    inner = [each | {"id": f"i{each['id']}", "parentObservationId": each["id"]} for each in outer]

    assert_clock_is_found(run(as_csv([*inner, *outer])))


def test_messages_in_a_span_s_events_are_audited():
    def event(system):
        return {"name": "gen_ai.system.message"} | span(0, {"content": system})

    found = [span(n, SPAN_USAGE, events=[event(text)]) for n, text in enumerate(CLOCKED)]

    assert_clock_is_found(run(json.dumps(export(found))))


@pytest.mark.parametrize(("content_on", "held"), [(0, 2**20), (1, 2**20), (0, 1000)])
def test_nested_spans_are_one_call(content_on, held, monkeypatch):
    monkeypatch.setattr(spans, "HELD_BYTES", held)
    found = []
    for n, system in enumerate(CLOCKED):
        inner, outer = (SPAN_USAGE | (gen_ai(system) if at == content_on else {}) for at in (0, 1))
        found += [span(2 * n, inner, parentSpanId=f"s{2 * n + 1}"), span(2 * n + 1, outer)]

    assert_clock_is_found(run(json.dumps(export(found))))


@pytest.mark.parametrize("save", [json.dumps, lambda value: as_lines([value] * 2)])
def test_a_span_is_counted_as_its_instrumentation_counts(save):
    found = export([span(0, SPAN_USAGE | gen_ai(SYSTEM))], "opentelemetry.instrumentation.bedrock")

    assert run(save(found)).usage.input_tokens == 2500


def cut_span(n, **more):
    return span(n, SPAN_USAGE | gen_ai("Be brief.") | more)


@pytest.mark.parametrize(
    "second",
    [
        bedrock(1, "") | {"input": {"inputBodyS3Path": "s3://logs/1.json.gz"}},
        litellm(1, f"{SYSTEM[:5000]}... (litellm_truncated skipped 900 chars) ...{SYSTEM[-900:]}"),
        litellm(1, "redacted-by-litellm"),
        litellm(1, "") | {"messages": "[{'role': 'sys...truncated by litellm"},
        export([span(1, SPAN_USAGE)]),
        export([cut_span(1, **{"gen_ai.input.messages": '[{"role": "us'})]),
        export([cut_span(1, **{"anthropic.content.truncated": "true"})]),
        export([cut_span(1) | {"droppedAttributesCount": 4}]),
        export([span(1, SPAN_USAGE | {"input.value": "__REDACTED__"})]),
        export([span(1, SPAN_USAGE | {"gen_ai.prompt.3.content": "The rest was dropped"})]),
    ],
)
def test_missing_or_cut_content_is_unknown_and_never_changed(second):
    report = run(as_lines([{"request": body(), "usage": usage(500, 0, 1500)}, second]))

    assert (report.breakers, report.gaps.uncompared.count) == ([], 1)
    assert (report.calls, report.usage.calls, report.usage.hit_rate) == (2, 2, 0.25)
    assert report.as_json()["clean"] is False


@pytest.mark.parametrize("ending", ["", "...", "… [truncated]"])
def test_text_that_a_tracer_cut_unannounced_is_no_change(ending):
    counts = {"gen_ai.request.model": MODEL}
    systems = [SYSTEM, SYSTEM[:7000] + ending]

    report = run(json.dumps(export([span(n, counts | gen_ai(s)) for n, s in enumerate(systems)])))

    assert (report.calls, report.prompt_count, report.breakers) == (2, 1, [])


def test_failed_calls_and_a_gateway_s_own_cache_hits_are_passed_over():
    records = [
        litellm(0, CLOCKED[0]),
        litellm(1, CLOCKED[1]) | {"status": "failure"},
        litellm(2, CLOCKED[2]) | {"cache_hit": True},
        bedrock(3, CLOCKED[1]) | {"errorCode": "ThrottlingException"},
        export([span(4, {"gen_ai.request.model": MODEL} | gen_ai(SYSTEM), status={"code": 2})]),
    ]

    report = run(as_lines(records))

    assert (report.calls, report.gaps.failed, report.gaps.unrelated) == (1, 3, 1)
