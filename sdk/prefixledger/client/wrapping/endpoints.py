"""The providers' endpoints that run a language model, and the reader for each one."""

import re
from typing import Any

from prefixledger.client.wrapping import readers
from prefixledger.client.wrapping.readers import CallReporter, ResponseReader

# Each pattern matches the end of a path, since a caller may give a whole URL.
MODEL_CALL_PATH = r"/(v1/messages|v1/complete|completions|responses|responses/compact|decisions)"
# The provider makes these calls itself, and does not report their usage one by one.
HOSTED_RUN_PATH = (
    r"/(threads(/[^/]+)?/runs|submit_tool_outputs|sessions/[^/]+/events|agents/sessions"
    r"|automations/[^/]+/invocations|deployments/[^/]+/run|v1/dreams|evals/[^/]+/runs|graders/run"
    r"|realtime/calls|live/sessions|(calls|sessions)/[^/]+/(accept|fork)|chatkit/sessions)"
)
READERS: list[tuple[re.Pattern[str], type[ResponseReader]]] = [
    (re.compile(f"{method} .*{path}"), reader)
    for method, path, reader in [
        ("post", MODEL_CALL_PATH, readers.CallReader),
        ("get", r"/responses/[^/]+", readers.BackgroundReader),
        ("post", r"/responses/[^/]+/cancel", readers.BackgroundReader),
        ("post", r"/messages/batches", readers.MessageBatchReader),
        ("get", r"/messages/batches/[^/]+/results", readers.MessageBatchResultsReader),
        ("post", r"/batches", readers.FileBatchReader),
        ("get", r"/batches(/[^/]+)?", readers.FileBatchStatusReader),
        ("get", r"/files/[^/]+/content", readers.FileBatchResultsReader),
        ("post", HOSTED_RUN_PATH, readers.HostedRunReader),
    ]
]


def starts_model_calls(request: Any) -> bool:
    """`request` is an SDK's request options, or the HTTP request that it builds from them."""
    return _find_reader_class(request) in (
        readers.CallReader,
        readers.MessageBatchReader,
        readers.FileBatchReader,
        readers.HostedRunReader,
    )


def create_reader(options: Any, reporter: CallReporter) -> ResponseReader | None:
    """Return the reader for the response to a request, or None if that will hold no usage."""
    kind = _find_reader_class(options)
    if not kind:
        return None
    sent = options.json_data if isinstance(options.json_data, dict) else {}
    body = {**sent, **(options.extra_json or {})}
    endpoint = str(body.get("endpoint"))
    if kind is readers.FileBatchReader and not re.search(f"{MODEL_CALL_PATH}$", endpoint):
        return None
    reader = kind(reporter, _read_path(options), body)
    if _read_path(options).endswith("/completions") and body.get("stream") is True:
        _ask_for_usage(options, body.get("stream_options") or {}, reader)
    return reader


def _ask_for_usage(options: Any, stream_options: dict[str, Any], reader: ResponseReader) -> None:
    """A chat stream reports usage only on request, in a chunk that has no `choices[0]`."""
    if "include_usage" not in stream_options:
        asking = {"stream_options": {**stream_options, "include_usage": True}}
        options.extra_json = {**(options.extra_json or {}), **asking}
        reader.hides_usage = True


def _find_reader_class(options: Any) -> type[ResponseReader] | None:
    request = f"{options.method.lower()} {_read_path(options)}"
    return next((reader for pattern, reader in READERS if pattern.fullmatch(request)), None)


def _read_path(options: Any) -> str:
    return "/" + str(options.url).partition("?")[0].strip("/")
