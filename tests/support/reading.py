"""Parsing usage without a server."""

import io
import json

from prefixledger.usage import jsontext, parse, unpacking

RECEIVED = 1_797_845_400.0


def read(body):
    text = unpacking.text_of(unpacking.unpacked(io.BytesIO(body)))
    return parse(jsontext.split(jsontext.head_of(text), text), received=RECEIVED)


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
