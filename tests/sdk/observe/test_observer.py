import gzip
import json
import threading

from prefixledger.client.recorder import Recorder
from prefixledger.observe import observer as observer_module
from prefixledger.observe.exchange import Exchange
from prefixledger.observe.observer import Observer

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


def test_exchanges_beyond_the_memory_bound_are_counted(monkeypatch):
    monkeypatch.setattr(observer_module, "MAX_WAITING_BYTES", 25_000)
    may_read = threading.Event()
    observer = Observer(ListRecorder(), handle=lambda _: may_read.wait())
    for _ in range(5):
        observer.add(make_exchange(b" " * 10_000))
    assert observer.dropped == 3
    may_read.set()
    assert observer.flush()
    observer.add(make_exchange(b" " * 10_000))
    assert observer.dropped == 3
