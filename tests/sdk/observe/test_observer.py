import gzip
import json
import threading

import pytest

from prefixledger.client.recorder import Recorder
from prefixledger.observe import observer as observer_module
from prefixledger.observe.capture import Capture
from prefixledger.observe.exchange import Exchange
from prefixledger.observe.observer import Observer
from tests.sdk.client.wrapping.cloud import sse

CHAT = "https://api.deepseek.com/v1/chat/completions"
ANSWER = b'{"id": "c1", "usage": {"prompt_tokens": 9, "completion_tokens": 2}}'


class ListRecorder(Recorder):
    def __init__(self):
        super().__init__(None)
        self.events = []

    def add(self, line):
        self.events.append(json.loads(line))


def make_exchange(response=ANSWER, url=CHAT, status=200, request=b'{"model": "m"}', **more):
    return Exchange(url, request, status, response, 1_700_000_000.0, **more)


def observe(*exchanges):
    observer = Observer(ListRecorder(), {"caller": "bot"})
    for exchange in exchanges:
        observer.add(exchange)
    assert observer.flush()
    return observer


def test_a_compressed_answer_becomes_an_event():
    [event] = observe(make_exchange(gzip.compress(ANSWER), content_encoding="gzip")).recorder.events
    assert event == json.loads(ANSWER) | {
        "model": "m",
        "time": 1_700_000_000.0,
        "caller": "bot",
        "provider": "deepseek",
    }


def test_an_answers_own_fields_never_become_labels():
    names = ("task", "key", "prefix", "version", "variant", "environment", "conversation")
    answer = json.loads(ANSWER) | dict.fromkeys((*names, "cache_scope"), "private")

    [event] = observe(make_exchange(json.dumps(answer).encode())).recorder.events

    assert "private" not in str(event)


@pytest.mark.parametrize("path", ["/chain/invoke", "/converse"])
def test_a_service_that_repeats_its_models_usage_is_not_a_model(path):
    observer = observe(make_exchange(url=f"https://shop.example{path}"))

    assert (observer.recorder.events, observer.dropped) == ([], 0)


def test_a_call_that_was_sent_and_never_answered_is_counted():
    unsent, unanswered = make_exchange(b"", status=0, request=b""), make_exchange(b"", status=0)

    assert observe(unsent, unanswered).dropped == 1


def test_exchanges_beyond_the_memory_bound_are_counted(monkeypatch):
    monkeypatch.setattr(observer_module, "MAX_HELD_BYTES", 25_000)
    may_read = threading.Event()
    observer = Observer(ListRecorder(), handle=lambda _: may_read.wait())
    for _ in range(5):
        observer.add(make_exchange(b" " * 10_000))
    assert observer.dropped == 3
    may_read.set()
    assert observer.flush()
    observer.add(make_exchange(b" " * 10_000))
    assert observer.dropped == 3


def test_the_callers_metadata_is_not_taken_for_labels():
    answer = json.loads(ANSWER) | {"metadata": {"task": "marmalade"}}
    [event] = observe(make_exchange(json.dumps(answer).encode())).recorder.events
    assert "marmalade" not in str(event)


def test_a_request_that_cannot_be_read_still_has_its_usage_recorded():
    answer = json.dumps(json.loads(ANSWER) | {"model": "m"}).encode()
    assert len(observe(make_exchange(answer, request=b"\xff cut")).recorder.events) == 1


def open_stream(observer, kind="text/event-stream"):
    capture = Capture(observer, "http://127.0.0.1/v1/messages", b'{"model": "m"}')
    capture.open(200, {"content-type": kind})
    return capture


@pytest.mark.parametrize("size", [7, 1000, 50_000])
def test_a_long_stream_is_recorded_in_little_memory(monkeypatch, size):
    monkeypatch.setattr(observer_module, "MAX_HELD_BYTES", 110_000)
    first = {"type": "message_start", "message": {"usage": {"input_tokens": 9}}}
    text = {"type": "content_block_delta", "delta": {"text": "event: message_stop\n"}}
    last = {"type": "message_delta", "usage": {"output_tokens": 5000}}
    body = sse([first, *[text] * 3000, last, {"type": "message_stop"}]).encode()
    observer = Observer(ListRecorder())

    capture = open_stream(observer)
    for start in range(0, len(body), size):
        capture.feed(body[start : start + size])
    capture.finish()

    assert observer.flush()
    assert observer.dropped == 0
    [event] = observer.recorder.events
    assert event["usage"] == {"input_tokens": 9, "output_tokens": 5000}
    observer.reserve(110_000)  # All of the memory is free again.


def test_a_stream_is_recorded_at_its_last_event_without_being_closed():
    observer = Observer(ListRecorder())
    open_stream(observer).feed(b"data: " + ANSWER + b"\n\ndata: [DONE]\n\n")
    assert observer.flush()
    assert len(observer.recorder.events) == 1


def test_an_open_response_beyond_the_memory_bound_is_passed_on_and_counted_once(monkeypatch):
    monkeypatch.setattr(observer_module, "MAX_HELD_BYTES", 25_000)
    observer = Observer(ListRecorder())
    capture = open_stream(observer, "application/json")

    assert [capture.feed(b" " * 10_000) for _ in range(5)] == [b" " * 10_000] * 5
    capture.finish()

    assert observer.flush()
    assert observer.dropped == 1
    observer.reserve(25_000)
