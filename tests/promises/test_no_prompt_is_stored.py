"""Prompt text in a usage feed is never stored or logged."""

import json
from pathlib import Path

from metrics.api.usage import PROTOBUF
from tests.support.programs import eventually
from tests.support.traces import export

SECRET = "the-marmalade-ledger"
WITNESS = "a-label-that-must-be-stored"
MESSAGES = [{"role": "user", "content": SECRET}]
USAGE = {"prompt_tokens": 10}
CALL = {"model": "m", "messages": MESSAGES, "caller": WITNESS}
EVENTS = [
    CALL
    | {"usage": USAGE | {"note": SECRET}, "drift": {"text": SECRET}, "metadata": {"a": SECRET}},
    CALL | {"events": [{"choices": [{"delta": {"content": SECRET}}]}, {"usage": USAGE}]},
    {"modelId": "m", "input": {"inputTokenCount": 5, "inputBodyJson": MESSAGES}},
    CALL | {"usage": SECRET},
    CALL | {"usage": {"prompt_tokens": SECRET}},
    CALL | {"usage": USAGE, "time": SECRET},
    SECRET,
]
LINES = "\n".join([*map(json.dumps, EVENTS), SECRET, f'{{"{SECRET}": '])
LITELLM = CALL | {"call_type": "completion", "response": {"usage": USAGE, "choices": MESSAGES}}
SPAN = {"gen_ai.request.model": "m", "gen_ai.input.messages": SECRET, "output.value": SECRET}
SPANS = export(*(SPAN | {"gen_ai.usage.input_tokens": count} for count in (10, SECRET)))


def test_no_route_leaves_prompt_text_in_an_answer_a_log_or_the_database(stack):
    api = stack.api()
    receipts = [
        api.post("/usage", content=LINES),
        api.post(
            "/usage/litellm", json=[LITELLM, LITELLM | {"status": "failure", "error_str": SECRET}]
        ),
    ]
    traced = api.post(
        "/usage/otlp/v1/traces",
        content=SPANS.SerializeToString(),
        headers={"Content-Type": PROTOBUF},
    )
    damaged = [
        api.post(path, content=f'[{{"a": "{SECRET}') for path in ("/usage", "/usage/otlp/v1/traces")
    ]
    assert [receipt.json()["accepted"] for receipt in receipts] == [3, 1]
    assert [answer.status_code for answer in (traced, *damaged)] == [200, 400, 400]
    batches = [receipt.json()["batch"] for receipt in receipts] + [
        traced.headers["Prefixledger-Batch"]
    ]
    eventually(
        lambda: all(api.get(f"/usage/batches/{b}").json()["status"] == "done" for b in batches)
    )

    assert not any(SECRET.encode() in answer.content for answer in (*receipts, traced, *damaged))
    assert SECRET not in stack.log
    # The write-ahead log also has whatever was stored for a moment and then deleted.
    assert on_disk(stack.home, WITNESS)
    assert not on_disk(stack.home, SECRET)


def on_disk(folder: Path, text):
    for path in folder.rglob("*"):
        try:
            if text.encode() in path.read_bytes():
                return True
        except OSError:  # A folder, a socket, or a file that PostgreSQL has just removed.
            continue
    return False
