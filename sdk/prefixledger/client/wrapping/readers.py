"""Readers that turn each kind of response from a provider into usage events.

A reader gets one response: a JSON body as `response`, or a stream's events or a file's lines
through `read`. `end` is then called, whether or not the caller read the whole response.
"""

import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from prefixledger.client.events import read_labels
from prefixledger.client.origin import find_origin
from prefixledger.client.recorder import Recorder
from prefixledger.client.wrapping.drift import find_drift
from prefixledger.providers.usage.streams import ResponseBody, is_fallback_event, merge_event

UNFINISHED_STATUSES = ("queued", "in_progress")
# Text arrives in thousands of events that need no second look.
USAGE_KEYS = ("usage", "message", "response", "x_groq")
LAST_EVENTS = ("message_stop", "response.completed", "response.incomplete", "response.failed")


@dataclass(frozen=True)
class CallReporter:
    """A recorder, and the labels that one wrapped client puts on its calls."""

    recorder: Recorder
    labels: dict[str, Any]

    def label_call(self, body: Mapping[str, Any], check_drift: bool = True) -> dict[str, Any]:
        labels = dict(self.labels)
        with suppress(Exception):  # A body that we cannot read is for the provider to judge.
            labels |= read_labels(body)
            if check_drift and (origin := find_origin(body)):
                labels["drift"] = find_drift(origin, _drop_placeholders(body))
        return labels

    def record_result(self, key: str, result: ResponseBody, **more: Any) -> None:
        """Record a result that can be fetched many times, and perhaps was asked for elsewhere."""
        if (labels := self.recorder.pending.settle(key)) is not None:
            self.recorder.record(result, self.labels | labels | more)


class ResponseReader:
    #: Whether the response is JSON Lines, and not one JSON value or a stream of events.
    reads_lines = False
    #: Whether we asked for a chat stream's usage chunk ourselves, so the caller must not see it.
    hides_usage = False

    def __init__(self, reporter: CallReporter, path: str, body: ResponseBody) -> None:
        self.reporter = reporter
        self.pending = reporter.recorder.pending
        self.path = path
        self.response: ResponseBody = {}
        self._first_end = threading.Lock()  # One thread may close what another is reading.
        self.start(body)

    def end(self) -> None:
        """Report the response and free its memory. Only the first call does anything."""
        if self._first_end.acquire(blocking=False):
            try:
                self.finish()
            except Exception as error:
                self.reporter.recorder.count_failure(error)
            self.response = {}

    def start(self, body: ResponseBody) -> None:
        """Note what is needed of the request, which the caller may change later."""

    def read(self, item: ResponseBody) -> None:
        """Take one event or line. If this raises, that one is skipped."""

    def finish(self) -> None:
        """Runs once. If it raises, one call is counted as dropped."""


class CallReader(ResponseReader):
    def start(self, body: ResponseBody) -> None:
        self.labels = self.reporter.label_call(body)
        self.in_background = body.get("background") is True

    def read(self, item: ResponseBody) -> None:
        if any(map(item.get, USAGE_KEYS)) or is_fallback_event(item):
            merge_event(self.response, item)
        # Many callers leave their loop at the last event, and never close the stream.
        if item.get("type") in LAST_EVENTS or (item.get("usage") and item.get("choices") == []):
            self.end()

    def finish(self) -> None:
        """A stream that was cut short has still been billed for what it reported."""
        if self.in_background and "id" in self.response:
            self.pending.expect(self.response["id"], self.labels)
            self.record_if_finished()
        else:
            self.reporter.recorder.record(self.response, self.labels)

    def record_if_finished(self) -> None:
        if self.response.get("usage") and self.response.get("status") not in UNFINISHED_STATUSES:
            self.reporter.record_result(self.response["id"], self.response)


class BackgroundReader(CallReader):
    """Reads a retrieved or cancelled response. Only a background one still needs recording."""

    def start(self, body: ResponseBody) -> None:
        pass

    def finish(self) -> None:
        if self.response.get("background") or self.response.get("id") in self.pending:
            self.record_if_finished()


class MessageBatchReader(ResponseReader):
    """Reads a new Anthropic batch. It may hold 100,000 calls, too many to check for drift."""

    def start(self, body: ResponseBody) -> None:
        self.calls: dict[str, dict[str, Any]] = {}
        with suppress(Exception):
            for each in body["requests"]:
                labels = self.reporter.label_call(each["params"], check_drift=False)
                self.calls[each["custom_id"]] = labels

    def finish(self) -> None:
        for custom_id, labels in self.calls.items():
            self.pending.expect(f"{self.response.get('id')}/{custom_id}", labels)


class MessageBatchResultsReader(ResponseReader):
    reads_lines = True

    def read(self, item: ResponseBody) -> None:
        key = f"{self.path.split('/')[-2]}/{item['custom_id']}"
        if message := item["result"].get("message"):
            self.reporter.record_result(key, message, batch=True)
        else:
            self.pending.settle(key)  # A call that failed, expired or was cancelled costs nothing.


class FileBatchReader(ResponseReader):
    """Reads a new OpenAI batch. Its calls are in a file, so it is awaited as a whole."""

    def finish(self) -> None:
        self.pending.expect(self.response["id"], {})


class FileBatchStatusReader(ResponseReader):
    def finish(self) -> None:
        for batch in self.response.get("data") or [self.response]:
            if batch.get("output_file_id"):
                self.pending.rename(batch["id"], batch["output_file_id"])


class FileBatchResultsReader(ResponseReader):
    """Reads any downloaded file, since only its lines show that it is the output of a batch."""

    reads_lines = True

    def read(self, item: ResponseBody) -> None:
        result = item["response"]["body"]
        if "custom_id" in item and result.get("usage") and result.get("object") != "list":
            self.pending.settle(self.path.split("/")[-2])
            self.reporter.record_result(result["id"], result, batch=True)


class HostedRunReader(ResponseReader):
    def finish(self) -> None:
        self.reporter.recorder.drop(1, "wrap() cannot see the calls of a run that a provider hosts")


def _drop_placeholders(body: Mapping[str, Any]) -> ResponseBody:
    """Remove the placeholders that an SDK keeps for arguments that were left out."""
    return {k: v for k, v in body.items() if type(v).__name__ not in ("Omit", "NotGiven")}
