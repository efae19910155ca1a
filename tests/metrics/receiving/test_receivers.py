import gzip
import io
import json
import tracemalloc

import pytest
from google.protobuf.json_format import MessageToJson
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from metrics.api.usage import PROTOBUF
from metrics.models import Batch
from metrics.receiving import otlp
from metrics.rollups import pipeline
from tests.support.feed import SONNET, event
from tests.support.traces import export

TRACES = "/usage/otlp/v1/traces"
DOCUMENT = {"system": [{"name": "persona", "text": "Be brief."}]}
GENAI = {
    "gen_ai.operation.name": "chat",
    "gen_ai.request.model": SONNET,
    "gen_ai.usage.input_tokens": 10_000,
    "gen_ai.usage.cache_read.input_tokens": 6000,
    "gen_ai.usage.cache_write.input_tokens": 3000,
    "gen_ai.usage.cache_creation.input_tokens": 3000,
    "gen_ai.usage.output_tokens": 50,
}
OPENINFERENCE = {
    "openinference.span.kind": "LLM",
    "llm.model_name": SONNET,
    "llm.token_count.prompt": 10_000,
    "llm.token_count.prompt_details.cache_read": 6000,
    "llm.token_count.prompt_details.cache_write": 3000,
    "llm.token_count.completion": 50,
}


def post(feed, body, path="/usage", kind="application/x-ndjson", **headers):
    answer = feed.api.post(path, body, content_type=kind, headers=headers)
    pipeline.process_all()
    return answer


def tokens(row):
    return [row[f"{kind}_tokens"] for kind in ("uncached", "read", "write", "output")]


@pytest.mark.parametrize(
    "kind", ["application/json", "application/x-www-form-urlencoded", "text/plain"]
)
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_good_lines_are_kept_and_bad_ones_named(feed, kind, pack):
    lines = [json.dumps(event(read=9600)), "{", json.dumps(event(uncached=-1)), json.dumps(event())]
    answer = post(feed, pack("\n".join(lines).encode()), kind=kind)
    assert (answer.status_code, answer.json()["accepted"]) == (202, 2)
    syntax, count = answer.json()["rejected"]
    assert (syntax["line"], count["line"]) == (2, 3)
    assert count["reason"].startswith("usage.input_tokens: ")
    assert tokens(feed.total) == [800, 9600, 0, 0]


def test_a_form_with_one_file_is_read_without_touching_the_disk(feed, settings, tmp_path):
    settings.FILE_UPLOAD_TEMP_DIR = tmp_path / "missing"
    form = {"events": io.BytesIO(json.dumps(event(prompt="x" * 3_000_000)).encode())}
    assert feed.api.post("/usage", form, format="multipart").json()["accepted"] == 1


def test_a_repeated_id_counts_once_and_rows_without_one_each_time(feed):
    feed.send(*[event(id="r1", read=2000)] * 3, *[event(read=500)] * 2)
    assert (feed.total["requests"], feed.total["read_tokens"]) == (3, 3000)


def test_a_generated_image_is_charged_at_its_own_rate(feed):
    images = [{"modality": "IMAGE", "tokenCount": 1000}]
    usage = {
        "promptTokenCount": 500,
        "candidatesTokenCount": 1100,
        "candidatesTokensDetails": images,
    }
    feed.send(event(model="gemini-3-pro-image-preview") | {"usage": usage})
    # Per million: $2 for input, $12 for text and $120 for images.
    assert (float(feed.total["cost_usd"]), float(feed.total["saved_usd"])) == (0.1222, 0)


def test_a_compaction_pass_adds_tokens_but_no_request(feed):
    call = event(id="r", uncached=500)
    call["usage"]["iterations"] = [
        {"type": "compaction", "input_tokens": 60_000},
        {"type": "message", "input_tokens": 500},
    ]
    assert feed.send(call, call)["accepted"] == 2
    assert (feed.total["requests"], feed.total["input_tokens"]) == (1, 60_500)


@pytest.mark.parametrize(
    ("body", "options", "message"),
    [
        (b"", {}, "empty"),
        (b'[{"model": ', {}, "Record 1 is not valid JSON"),
        (b"\x1f\x8b damaged", {}, "gzip"),
        (b"{}", {"Content-Encoding": "br"}, "only gzip"),
        (b"--x", {"kind": "multipart/form-data; boundary=x"}, "one file"),
        (b"\xff\xff", {"path": TRACES, "kind": PROTOBUF}, "protobuf"),
        (b'{"resourceSpans": 1}', {"path": TRACES}, "resourceSpans"),
    ],
)
def test_a_body_that_cannot_be_read_gets_a_400(feed, body, options, message):
    answer = post(feed, body, **options)
    assert answer.status_code == 400
    assert message in answer.json()["detail"]


@pytest.mark.parametrize(
    ("path", "filler"),
    [
        ("/usage", b"\n"),
        ("/usage", b"x"),
        ("/usage", b"["),
        ("/usage/litellm", b"{"),
        (TRACES, b" "),
    ],
)
def test_an_endlessly_compressed_body_is_refused_in_bounded_memory(feed, path, filler):
    ten_gigabytes = gzip.compress(filler * 2**20) * 10_000
    tracemalloc.start()
    answer = post(feed, ten_gigabytes, path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert answer.status_code == 413
    assert peak < 200 * 2**20
    assert not Batch.objects.exists()


@pytest.mark.parametrize(
    ("kind", "start", "part"), [(PROTOBUF, b"", b"\n\0"), ("application/json", b"[", b"{},")]
)
def test_millions_of_empty_parts_are_refused_before_they_are_decoded(feed, kind, start, part):
    answer = post(feed, gzip.compress(start + part * 3_000_000), TRACES, kind)
    assert answer.status_code == 413
    assert "smaller batches" in answer.json()["detail"]


def test_passes_count_towards_the_limits(feed, monkeypatch):
    def call(passes):
        return event() | {"usage": {"input_tokens": 1, "iterations": [{}] * passes}}

    assert feed.post(call(1001))["rejected"][0]["reason"].startswith("usage.iterations: ")
    monkeypatch.setattr("prefixledger.providers.usage.parsing.MAX_EVENTS", 100)
    assert post(feed, json.dumps([call(60)] * 2)).status_code == 413


def test_every_recorded_line_is_ingested(feed, shared_data):
    for path in [*shared_data.glob("usage/*"), *shared_data.glob("streams/*")]:
        receipt = feed.api.post("/usage", path.read_bytes(), content_type="text/plain").json()
        assert (receipt["accepted"], receipt["rejected"]) == (path.read_text().count("\n"), [])
    pipeline.process_all()
    assert {batch.status for batch in Batch.objects.all()} == {"done"}


@pytest.mark.parametrize("attributes", [GENAI, OPENINFERENCE])
@pytest.mark.parametrize("kind", [PROTOBUF, "application/json"])
def test_a_span_counts_once_under_its_version(feed, attributes, kind):
    release = feed.release(-1, DOCUMENT)
    request = export(
        attributes | {"gen_ai.prompt.version": 1},
        attributes | {"gen_ai.operation.name": "invoke_agent", "openinference.span.kind": "AGENT"},
        {"http.request.method": "GET"},
        resource={"gen_ai.prompt.name": "support", "service.name": "checkout-bot"},
    )
    body = request.SerializeToString() if kind == PROTOBUF else MessageToJson(request).encode()
    for _ in range(2):
        answer = post(feed, gzip.compress(body), TRACES, kind, **{"Content-Encoding": "gzip"})
        assert (answer.status_code, answer["Content-Type"]) == (200, kind)
        assert answer.content in (b"", b"{}")
    [row] = feed.rows("release,caller")
    assert (row["release"], row["caller"], row["requests"]) == (release.pk, "checkout-bot", 1)
    assert tokens(row) == [1000, 6000, 3000, 50]


def test_a_span_whose_input_leaves_the_cache_out_is_not_lost(feed):
    request = export(GENAI | {"gen_ai.usage.input_tokens": 1000})
    post(feed, request.SerializeToString(), TRACES, PROTOBUF)
    assert tokens(feed.total) == [1000, 6000, 3000, 50]


def test_a_bad_span_is_a_partial_success(feed):
    request = export(GENAI, GENAI | {"gen_ai.usage.output_tokens": -1})
    answer = post(feed, request.SerializeToString(), TRACES, PROTOBUF)
    refused = ExportTraceServiceResponse.FromString(answer.content).partial_success
    assert refused.rejected_spans == 1
    assert refused.error_message.startswith("span 2: gen_ai.usage.output_tokens: ")
    assert feed.total["requests"] == 1


def test_one_call_by_three_routes_counts_once(feed):
    traced = export(OPENINFERENCE | {"output.value": '{"id": "r", "choices": []}'})
    post(feed, traced.SerializeToString(), TRACES, PROTOBUF)
    usage = {"prompt_tokens": 10_000, "cached_tokens": 6000}
    payload = {"id": "r", "call_type": "completion", "model": SONNET, "response": {"usage": usage}}
    assert post(feed, json.dumps([payload]), "/usage/litellm").json()["accepted"] == 1
    feed.send(event(id="r", uncached=1000, read=6000, written=3000))
    assert (feed.total["requests"], tokens(feed.total)) == (1, [1000, 6000, 3000, 50])


@given(
    st.booleans()
    | st.integers(-(2**63), 2**63 - 1)
    | st.builds(lambda bits, more: 2**bits + more, st.integers(0, 28), st.integers(-1, 100))
    | st.builds(str.ljust, st.text(max_size=5), st.integers(0, 3) | st.integers(115, 135))
)
def test_attributes_equal_what_the_official_classes_wrote(value):
    request = export({"gen_ai.response.id": value, "gen_ai.input.messages": value})
    [span] = otlp.read_protobuf_spans(request.SerializeToString())
    assert span.attributes == {"gen_ai.response.id": value, "otel.scope.name": ""}


def test_a_prompt_that_is_not_utf_8_does_not_lose_its_span(feed):
    body = export(GENAI | {"gen_ai.input.messages": "cut here"}).SerializeToString()
    post(feed, body.replace(b"cut here", b"cut her\xc3"), TRACES, PROTOBUF)
    assert tokens(feed.total) == [1000, 6000, 3000, 50]


def test_an_empty_export_is_a_success(feed):
    empty = ExportTraceServiceRequest().SerializeToString()
    assert post(feed, empty, TRACES, PROTOBUF).status_code == 200


def test_a_gzip_of_five_million_empty_lists_is_refused(feed):
    body = gzip.compress(b'{"a": [' + b"[]," * 5_000_000 + b"[]]}", 1)
    answer = post(feed, body)
    assert answer.status_code == 413
    assert answer.json()["detail"] == "Record 1 holds more than 1,000,000 JSON values."


def test_spans_do_not_each_read_a_long_attribute_of_their_resource(feed):
    body = export(GENAI, resource={"gen_ai.prompt.name": "a" * 100_000}).SerializeToString()
    [span] = otlp.read_protobuf_spans(body)
    assert len(span.attributes["gen_ai.prompt.name"]) == 201
    answer = ExportTraceServiceResponse.FromString(post(feed, body, TRACES, PROTOBUF).content)
    assert "at most 200 characters" in answer.partial_success.error_message


def test_a_long_service_tier_is_refused_and_so_never_cached(feed):
    body = export(GENAI | {"openai.response.service_tier": "a" * 201}).SerializeToString()
    answer = ExportTraceServiceResponse.FromString(post(feed, body, TRACES, PROTOBUF).content)
    assert answer.partial_success.error_message.startswith("span 1: openai.response.service_tier")
