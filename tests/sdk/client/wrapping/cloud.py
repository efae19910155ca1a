"""A loopback server that answers as the providers and their clouds do, with simulated usage."""

import json
import struct
from base64 import b64encode
from uuid import uuid4
from zlib import crc32

USAGE = {"input_tokens": 9, "input_tokens_details": {"cached_tokens": 4}, "output_tokens": 2}
CHAT_USAGE = {"prompt_tokens": 9, "completion_tokens": 2}


def message(**more):
    usage = {"input_tokens": 9, "output_tokens": 2}
    whole = {"id": uuid4().hex, "type": "message", "role": "assistant", "content": []}
    return whole | {"model": "claude-sonnet-4-6", "usage": usage, "stop_reason": "end_turn"} | more


def response(**more):
    whole = {"id": uuid4().hex, "object": "response", "model": "gpt-5.6", "output": []}
    return whole | {"status": "completed", "usage": USAGE} | more


def completion(**more):
    choice = {"index": 0, "delta": {"content": "Hi"}, "message": {"content": "Hi"}, "text": "Hi"}
    return {"id": uuid4().hex, "model": "gpt-5.6", "choices": [choice], "usage": CHAT_USAGE} | more


def response_events(whole):
    started = whole | {"status": "in_progress", "usage": None}
    return [
        {"type": "response.created", "response": started},
        {"type": "response.completed", "response": whole},
    ]


def sse(events):
    names = (f"event: {event['type']}\n" if "type" in event else "" for event in events)
    return "".join(f"{n}data: {json.dumps(e)}\n\n" for n, e in zip(names, events, strict=True))


def aws_frame(event):
    pairs = {b":event-type": b"chunk", b":message-type": b"event"}
    head = b"".join(
        bytes([len(name)]) + name + struct.pack(">BH", 7, len(value)) + value
        for name, value in pairs.items()
    )
    payload = json.dumps({"bytes": b64encode(json.dumps(event).encode()).decode()}).encode()
    frame = struct.pack(">II", len(head) + len(payload) + 16, len(head))
    frame += struct.pack(">I", crc32(frame)) + head + payload
    return frame + struct.pack(">I", crc32(frame))


def reply(exchange, body, status=200):
    if isinstance(body, dict):
        exchange.reply(status, json.dumps(body).encode(), {"Content-Type": "application/json"})
    else:
        exchange.reply(status, body.encode(), {"Content-Type": "text/event-stream"})


def answer_call(exchange):
    path, body = exchange.path.partition("?")[0], json.loads(exchange.body)
    if path.endswith("/completions"):
        whole = completion()
        events = [whole | {"usage": None}]
        if body.get("stream_options", {}).get("include_usage"):
            events.append(whole | {"choices": []})
    elif path.endswith("/responses"):
        whole = response()
        events = response_events(whole)
    else:
        whole = message()
        events = [
            {"type": "message_start", "message": whole | {"usage": {"input_tokens": 9}}},
            {"type": "message_delta", "delta": {}, "usage": {"output_tokens": 2}},
            {"type": "message_stop"},
        ]
    if path.endswith("invoke-with-response-stream"):
        exchange.reply(200, b"".join(map(aws_frame, events)))
    else:
        reply(exchange, sse(events) if body.get("stream") else whole)
