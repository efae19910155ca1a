"""Recording every call of an `anthropic` or `openai` client.

Both SDKs send each call through the client's `post`, so one hook sees `create`, `parse`, `stream`
and the tool runners, with the body as it really goes out.
"""

import inspect
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Any, TypeVar

from prefixledger.client.drift import drift
from prefixledger.client.events import event_line, labels_of
from prefixledger.client.origin import origin_of
from prefixledger.client.recorder import Recorder
from prefixledger.client.streams import Tap
from prefixledger.errors import BadInput

Sdk = TypeVar("Sdk")

CHAT_PATH = "/chat/completions"
MODEL_PATHS = ("/v1/messages", CHAT_PATH, "/responses", "/responses/compact")


def wrap(sdk: Sdk, recorder: Recorder, labels: Mapping[str, Any]) -> Sdk:
    kind: Any = type(sdk)
    if not (hasattr(kind, "post") and hasattr(kind, "with_options")):
        raise BadInput("wrap() takes an anthropic or openai client; for others, use record().")

    def copy(**options: Any) -> Any:
        client = kind.with_options(sdk, **options)
        client.post = _recording(client.post, recorder, labels)
        client.copy = client.with_options = lambda **more: copy(**options | more)
        return client

    return copy()


def _recording(post: Callable[..., Any], recorder: Recorder, labels: Mapping[str, Any]) -> Any:
    def recording_post(path: str, **arguments: Any) -> Any:
        body = arguments.get("body")
        if path.partition("?")[0] not in MODEL_PATHS or not isinstance(body, dict):
            return post(path, **arguments)
        extra = arguments.get("options", {}).get("extra_json") or {}
        call = Call(recorder, {**body, **extra}, labels)
        if path == CHAT_PATH and arguments.get("stream"):
            arguments["body"] = call.ask_for_usage(body)
        return _then(post(path, **arguments), call.observe)

    return recording_post


class Call:
    def __init__(self, recorder: Recorder, body: dict[str, Any], labels: Mapping[str, Any]) -> None:
        self._recorder = recorder
        self._labels = dict(labels)
        self._hide_usage = self._observed = False
        with suppress(Exception):  # A body that we cannot read is for the provider to judge.
            self._labels |= labels_of(body)
            if origin := origin_of(body):
                self._labels["drift"] = drift(origin, _given(body))

    def ask_for_usage(self, body: dict[str, Any]) -> dict[str, Any]:
        """A chat stream reports usage only on request, in a chunk that has no `choices[0]`."""
        options = body.get("stream_options") or {}
        if "include_usage" in options:
            return body
        self._hide_usage = True
        return body | {"stream_options": {**options, "include_usage": True}}

    def observe(self, result: Any) -> Any:
        if hasattr(result, "http_response"):  # From `with_raw_response`, as LangChain uses.
            parse = result.parse
            result.parse = lambda **options: _then(parse(**options), self.observe)
        elif not self._observed:
            self._observed = True
            if hasattr(result, "_iterator"):
                Tap(self._record, self._hide_usage).attach(result)
            else:
                self._record(result)
        return result

    def _record(self, response: object) -> None:
        try:
            self._recorder.add(event_line(response, self._labels))
        except Exception as error:
            self._recorder.fail(error)


def _given(body: dict[str, Any]) -> dict[str, Any]:
    """Without the placeholders that an SDK keeps for arguments that were left out."""
    return {k: v for k, v in body.items() if type(v).__name__ not in ("Omit", "NotGiven")}


def _then(result: Any, use: Callable[[Any], Any]) -> Any:
    async def later(pending: Awaitable[Any]) -> Any:
        return use(await pending)

    return later(result) if inspect.isawaitable(result) else use(result)
