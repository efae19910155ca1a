"""Parsing usage without a server."""

import io
import json

from prefixledger.providers.usage import json_records, parse_records, unpacking

RECEIVED = 1_797_845_400.0


def read(body):
    text = unpacking.decode_stream(unpacking.unpack_stream(io.BytesIO(body)))
    return parse_records(
        json_records.split_records(json_records.read_chunk(text), text), received=RECEIVED
    )


def events(record):
    parsed = read(json.dumps({"model": "m"} | record).encode())
    assert parsed.rejected == []
    return [event for _, event in parsed.events]


def one(record):
    [event] = events(record)
    return event


def refusal(record):
    parsed = read(json.dumps({"model": "m"} | record).encode())
    assert parsed.events == []
    [(_, reason)] = parsed.rejected
    return reason


def counts(event):
    return event.uncached, event.read, event.written, event.written_long, event.output
