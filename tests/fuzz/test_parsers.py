"""Damaged copies of good inputs are read or refused with a reason, and never crash a parser."""

import io
import json
import os
import re
from contextlib import suppress
from pathlib import Path
from random import Random

import pytest
from google.protobuf.json_format import MessageToJson
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from benchmarks import workload
from metrics.receiving import otlp
from prefixledger import loading
from prefixledger.audit import audit_log
from prefixledger.diff.comparison import compare_prompts
from prefixledger.errors import BadInput
from prefixledger.lint import lint_prompt
from prefixledger.lint.fix import fix_document
from prefixledger.providers.usage.files import read_parts
from prefixledger.providers.usage.traces import parse_spans
from prefixledger.rendering import Renderer, preview_request
from prefixledger.rendering.apis import APIS
from tests.support import recordings

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 100))
EXCHANGES = [recordings.Exchange(recordings.body("Hi"), recordings.as_sse(recordings.usage(9)))] * 2
RECORDINGS = [record(EXCHANGES).encode() for record in recordings.RECORDERS]
EVENTS = list(workload.events("fuzz", [["f" * 64]], 2, 1.79e9, 1.8e9))
SPANS = workload.spans(EVENTS)
TABLE = b"Time,Model,prompt_tokens,cached_tokens\n2026-12-21 09:30,gpt-4.1,2000,1024\n"
DOCUMENT = b"""model: claude-sonnet-4-6
syntax: mustache
params: {tool_choice: auto}
tools: [{name: find, input_schema: {type: object}}, {slot: more}]
system: [{name: persona, text: "It is {{now}}. You sell tea."}]
messages: [{role: user, text: "Hello"}, {role: assistant, text: "Hi"}]
variables: {now: request, more: {rate: day, tokens: 300}}
"""
GOOD = loading.load_text(DOCUMENT, "good.yaml")
BODIES = [Renderer(GOOD, api).build({"now": "noon", "more": []}, []) for api in APIS]
LOG = (Path(__file__).parents[2] / "examples/sample-log.jsonl").read_bytes().splitlines(True)

WORD = re.compile(rb'"[^"]*"|[\w.]+|\{[^{}]*\}|\[[^][]*\]')
AWKWARD = (
    *(b"null", b"true", b"-1", b"0.5", b"1e999", b"NaN", b"9" * 30, b"[]", b"{}", b"[[]]"),
    *(b'""', b'"\\u0000"', b'"\\ud800"', b"[null]", b'{"type": []}', b'"{{"', b"jinja", b"\xff"),
)


def damage(random, data):
    for _ in range(random.randint(1, 2)):
        words = list(WORD.finditer(data)) or [re.match(b"", data)]
        start, end = random.choice(words).span()
        if random.random() < 0.25:
            start = random.randrange(len(data) + 1)
            end, new = start + random.choice([0, 1, 1, 50]), random.randbytes(random.randint(0, 1))
        else:
            new = random.choice([*AWKWARD, random.choice(words)[0]])
        data = data[:start] + new + data[end:]
    return data


def read_document(data, name="damaged.yaml"):
    document = loading.load_text(data, name)
    requests = [preview_request(document, api) for api in APIS]
    return requests, lint_prompt(fix_document(document)), compare_prompts(GOOD, document).as_json()


def read_usage(data):
    return list(read_parts(io.BytesIO(data), time=1.8e9))


def read_spans(decode):
    return lambda data: parse_spans(enumerate(decode(data)), received=1.8e9)


PARSERS = {
    "document": (read_document, [DOCUMENT]),
    "request": (
        lambda data: read_document(data, "a.json"),
        [json.dumps(b).encode() for b in BODIES],
    ),
    "usage": (read_usage, [workload.json_lines(EVENTS), json.dumps(EVENTS).encode(), TABLE]),
    "protobuf": (read_spans(otlp.read_protobuf_spans), [SPANS]),
    "spans": (
        read_spans(otlp.read_json_spans),
        [MessageToJson(ExportTraceServiceRequest.FromString(SPANS)).encode()],
    ),
    "log": (lambda data: audit_log(io.BytesIO(LOG[0] + data)).as_json(), LOG[:4]),
    "recording": (lambda data: audit_log(io.BytesIO(data)).as_json(), RECORDINGS),
}


@pytest.mark.parametrize("name", PARSERS)
def test_damaged_input_is_read_or_refused(name):
    parse, samples = PARSERS[name]
    assert all(parse(sample) for sample in samples)
    random, crashes = Random(name), {}
    for _ in range(ROUNDS):
        data = damage(random, random.choice(samples))
        try:
            with suppress(BadInput):
                parse(data)
        except Exception as error:
            crashes[repr(error)] = data
    assert not crashes
