"""Simulated exchanges with a model, saved as each recorder saves them."""

import base64
import csv
import gzip
import io
import json
import struct
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import formatdate

import yaml

from tests.support.request_logs import prose

SYSTEM = prose(1)
MODEL = "claude-sonnet-4-6"
SECRET = "hunter2hunter2"
HEADERS = {"x-api-key": SECRET, "Cookie": SECRET}
START = 1_797_843_600
MARKER = {"cache_control": {"type": "ephemeral"}}


def usage(read=0, written=0, uncached=10):
    return {
        "input_tokens": uncached,
        "cache_read_input_tokens": read,
        "cache_creation_input_tokens": written,
        "output_tokens": 5,
    }


def body(system=SYSTEM, *turns, marked=True, **more):
    roles = ("user", "assistant")
    messages = [{"role": roles[n % 2], "content": text} for n, text in enumerate(turns or ["Hi"])]
    block = {"type": "text", "text": system} | (MARKER if marked else {})
    return {"model": MODEL, "system": [block], "messages": messages, **more}


def as_sse(counts):
    events = [
        {"type": "message_start", "message": {"model": MODEL, "usage": counts}},
        {"type": "content_block_delta", "delta": {"text": "Yes"}},
        {"type": "message_delta", "usage": {"output_tokens": 9}},
    ]
    return "".join(f"event: {e['type']}\r\ndata: {json.dumps(e)}\r\n\r\n" for e in events).encode()


def as_frames(*events):
    """Bedrock's event stream, without its headers and checksums."""
    payloads = (json.dumps(event).encode() for event in events)
    return b"".join(struct.pack(">III", len(p) + 16, 0, 0) + p + bytes(4) for p in payloads)


def b64(data):
    return base64.b64encode(data).decode()


@dataclass
class Exchange:
    request: object
    response: bytes
    time: float = START
    url: str = f"https://api.example.test/v1/messages?key={SECRET}"
    status: int = 200
    method: str = "POST"

    @property
    def text(self):
        return self.request if isinstance(self.request, str) else json.dumps(self.request)

    @property
    def date(self):
        return formatdate(self.time, usegmt=True)

    @property
    def iso(self):
        return datetime.fromtimestamp(self.time, UTC).isoformat()


def har(exchanges, indent=1):
    headers = [{"name": name, "value": value} for name, value in HEADERS.items()]
    entries = [
        {
            "startedDateTime": e.iso,
            "time": 120.5,
            "request": {
                "method": e.method,
                "url": e.url,
                "headers": headers,
                "postData": {"mimeType": "application/json", "text": e.text},
            },
            "response": {
                "status": e.status,
                "content": {"size": 1, "encoding": "base64", "text": b64(e.response)},
            },
        }
        for e in exchanges
    ]
    log = {"version": "1.2", "creator": {"name": "test"}, "pages": [], "entries": entries}
    return json.dumps({"log": log}, indent=indent)


def polly(exchanges):
    recording = json.loads(har(exchanges))
    for entry, e in zip(recording["log"]["entries"], exchanges, strict=True):
        entry["response"]["content"]["text"] = json.dumps(
            [b64(e.response[:20]), b64(e.response[20:])]
        )
    return json.dumps(recording)


def _vcr_pair(e):
    request = {"body": e.text, "headers": HEADERS, "method": e.method, "uri": e.url}
    status = {"code": e.status, "message": "-"}
    return request, {
        "body": {"string": e.response},
        "headers": {"Date": [e.date]},
        "status": status,
    }


def _dump_interactions(pairs):
    interactions = [{"request": request, "response": response} for request, response in pairs]
    return yaml.dump({"interactions": interactions, "version": 1}, Dumper=yaml.CSafeDumper)


def vcrpy(exchanges):
    return _dump_interactions(map(_vcr_pair, exchanges))


def parsed_vcrpy(exchanges):
    pairs = list(map(_vcr_pair, exchanges))
    for (request, _), e in zip(pairs, exchanges, strict=True):
        del request["body"]
        request["parsed_body"] = e.request
    return _dump_interactions(pairs)


def langchain(exchanges):
    requests, responses = map(list, zip(*map(_vcr_pair, exchanges), strict=True))
    for request in requests:
        request["body"] = request["body"].encode()
    return yaml.dump({"requests": requests, "responses": responses}, Dumper=yaml.CSafeDumper)


def _list_ruby_interactions(exchanges, store):
    return [
        {
            "request": {"method": e.method.lower(), "uri": e.url, "body": store(e.text.encode())},
            "response": {
                "status": {"code": e.status},
                "headers": HEADERS,
                "body": store(e.response),
            },
            "recorded_at": e.date,
        }
        for e in exchanges
    ]


def ruby(exchanges):
    found = _list_ruby_interactions(exchanges, lambda data: {"encoding": "UTF-8", "string": data})
    text = yaml.dump({"http_interactions": found}, Dumper=yaml.CSafeDumper, explicit_start=True)
    return text.replace("!!binary", "!binary")


def betamax(exchanges):
    found = _list_ruby_interactions(exchanges, lambda d: {"string": "", "base64_string": b64(d)})
    return json.dumps({"http_interactions": found, "recorded_with": "betamax"})


def go_vcr(exchanges):
    return _dump_interactions(
        (
            {"body": e.text, "url": e.url, "method": e.method, "headers": HEADERS},
            {"body": e.response, "code": e.status, "headers": {"Date": [e.date]}},
        )
        for e in exchanges
    )


def httpmock(exchanges):
    documents = (
        {
            "when": {"path": e.url.partition(".test")[2], "method": e.method, "body": e.text},
            "then": {"status": e.status, "body": e.response},
        }
        for e in exchanges
    )
    return yaml.dump_all(documents, Dumper=yaml.CSafeDumper)


def nock(exchanges):
    entries = [
        {
            "method": e.method,
            "path": e.url.partition(".test")[2],
            "body": e.request,
            "status": e.status,
            "response": [e.response.hex()],
            "rawHeaders": ["Set-Cookie", SECRET, "Date", e.date],
        }
        for e in exchanges
    ]
    return json.dumps(entries, indent=2)


def proxy(exchanges):
    return as_lines(
        {
            "request": {"timestamp": e.time, "method": e.method, "url": e.url, "body": e.request},
            "response": {"status_code": e.status, "body_raw": f"base64:{b64(e.response)}"},
        }
        for e in exchanges
    )


RECORDERS = [
    har,
    polly,
    vcrpy,
    parsed_vcrpy,
    langchain,
    ruby,
    betamax,
    go_vcr,
    httpmock,
    nock,
    proxy,
]
ENCODINGS = {
    "json": lambda counts: json.dumps({"model": MODEL, "usage": counts}, indent=1).encode(),
    "sse": as_sse,
    "gzip": lambda counts: gzip.compress(as_sse(counts)),
}


def as_lines(records):
    return "".join(f"{json.dumps(record)}\n" for record in records)


def as_csv(records):
    text = io.StringIO()
    writer = csv.DictWriter(text, records[0])
    writer.writeheader()
    for record in records:
        writer.writerow({k: v if isinstance(v, str) else json.dumps(v) for k, v in record.items()})
    return text.getvalue()


def span(number, attributes, **more):
    pairs = [
        {"key": key, "value": {"intValue" if type(value) is int else "stringValue": str(value)}}
        for key, value in attributes.items()
    ]
    start = str((START + number) * 10**9)
    return {
        "traceId": "t",
        "spanId": f"s{number}",
        "startTimeUnixNano": start,
        "attributes": pairs,
    } | more


def export(spans, scope="test"):
    return {"resourceSpans": [{"scopeSpans": [{"scope": {"name": scope}, "spans": spans}]}]}
