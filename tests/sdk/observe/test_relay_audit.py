import gzip
import json

import pytest
import urllib3

from prefixledger.observe.exchange import Exchange
from prefixledger.observe.relay_audit import LiveAudit

REQUEST = json.dumps({"model": "claude-sonnet-4-6", "messages": [{"role": "user", "content": "A"}]})
USAGE = {"input_tokens": 10, "cache_read_input_tokens": 30, "output_tokens": 1}
REPLY = json.dumps({"usage": USAGE}).encode()


def audit_call(reply, encoding="", status=200):
    audit, url = LiveAudit(), "http://127.0.0.1/v1/messages"
    audit.add(Exchange(url, REQUEST.encode(), status, reply, 1.8e9, content_encoding=encoding))
    return audit.make_report(), " ".join(audit.unmeasured)


def test_a_compressed_response_is_read():
    report, unmeasured = audit_call(gzip.compress(REPLY), "gzip")

    assert (report.calls, report.usage.hit_rate, unmeasured) == (1, 0.75, "")


@pytest.mark.parametrize("encoding", ["br", "zstd"])
def test_a_compression_with_no_decoder_is_unmeasured_with_the_remedy(monkeypatch, encoding):
    monkeypatch.setattr(urllib3.HTTPResponse, "CONTENT_DECODERS", ["gzip"])

    report, unmeasured = audit_call(b"\x1b\x03", encoding)

    assert (report.calls, report.usage.hit_rate) == (1, None)
    assert "pip install" in unmeasured


@pytest.mark.parametrize(
    ("status", "reply"), [(0, b""), (500, REPLY), (200, b'data: {"error": "Busy"}\n\n')]
)
def test_a_call_that_failed_is_passed_over(status, reply):
    report, _ = audit_call(reply, status=status)

    assert (report.calls, report.gaps.failed) == (0, 1)
