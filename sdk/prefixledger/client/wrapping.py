"""Hooks an `anthropic` or `openai` client, so that each model call is recorded or counted.

Every client class of both SDKs takes each attempt at a request through the same two methods.
`_prepare_options` has the request before a cloud's client rewrites it, and `_process_response` has
the answer before anything parses it. Hooks there also see the calls that middleware adds.
"""

import inspect
import re
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, TypeVar

from prefixledger.client.endpoints import is_model_call, reader_for
from prefixledger.client.readers import Reporter
from prefixledger.client.recorder import Recorder
from prefixledger.client.streams import tap_response
from prefixledger.client.websockets import hook_websockets
from prefixledger.errors import BadInput

Sdk = TypeVar("Sdk")

HOOKED_METHODS = ("request", "_prepare_options", "_process_response", "with_options")
# Who bills a call, by the client's classes or its host. `AnthropicAWS` and `AnthropicGoogleCloud`
# are not here, because they reach Anthropic's own API.
PROVIDERS = {
    "bedrock": r"Bedrock|\bbedrock\b",
    "vertex": r"Vertex|\bvertex\b|aiplatform\.",
    "azure": r"Azure|Foundry|\.azure\.(com|us|cn)$",
    "google": r"generativelanguage\.googleapis\.com$",
    "together": r"\.together\.(ai|xyz)$",
    "x-ai": r"\.x\.ai$",
    "moonshotai": r"\.moonshot\.(ai|cn)$",
    **{
        name: rf"\b{name}\.(ai|com?)$"
        for name in ("baseten", "cerebras", "deepseek", "fireworks", "groq", "openrouter")
    },
}
# The request may have reached the model, which then bills for an answer that nobody receives.
INTERRUPTIONS = {"APIConnectionError", "APITimeoutError", "CancelledError", "KeyboardInterrupt"}
NEVER_SENT = {"ConnectError", "ConnectTimeout", "PoolTimeout"}


def wrap(sdk: Sdk, recorder: Recorder, labels: Mapping[str, Any]) -> Sdk:
    kind: Any = type(sdk)
    if not all(hasattr(kind, name) for name in HOOKED_METHODS):
        raise BadInput("wrap() takes an anthropic or openai client; for others, use record().")

    def copy(original: Any, **options: Any) -> Any:
        # The class's own method makes a client without hooks, so wrapping twice counts once.
        client = kind.with_options(original, **options)
        client.copy = client.with_options = lambda **more: copy(client, **more)
        reporter = Reporter(recorder, {**_provider_label(client), **labels})
        _hook_responses(client, reporter)
        _hook_interruptions(client, recorder)
        hook_websockets(client, reporter)
        return client

    return copy(sdk)


def _provider_label(client: Any) -> dict[str, str]:
    runtime = getattr(client, "_provider_runtime", None)  # From `OpenAI(provider=...)`.
    classes = [kind.__name__ for kind in type(client).__mro__]
    clues = " ".join([*classes, runtime.name if runtime else "", client.base_url.host])
    found = (name for name, pattern in PROVIDERS.items() if re.search(pattern, clues))
    return {"provider": name} if (name := next(found, None)) else {}


def _hook_responses(client: Any, reporter: Reporter) -> None:
    prepare, process = client._prepare_options, client._process_response

    def prepare_options(options: Any) -> Any:
        reader = reader_for(options, reporter)

        def attach(prepared: Any) -> Any:
            # A function, because that is shared and not copied if the options are copied.
            vars(prepared)["_ledger_reader"] = lambda: reader
            return prepared

        return _then(prepare(options), attach) if reader else prepare(options)

    def process_response(*, options: Any, response: Any, **more: Any) -> Any:
        get_reader = vars(options).pop("_ledger_reader", None)
        if get_reader and response.is_success:
            tap_response(response, get_reader())
        return process(options=options, response=response, **more)

    client._prepare_options, client._process_response = prepare_options, process_response


def _hook_interruptions(client: Any, recorder: Recorder) -> None:
    send = client.request

    def count_loss(error: BaseException, options: Any) -> None:
        name, cause = type(error).__name__, type(error.__cause__).__name__
        if name in INTERRUPTIONS and cause not in NEVER_SENT and is_model_call(options):
            recorder.drop(1, f"a call ended in {name} before its answer came")

    def request(cast_to: Any, options: Any, *more: Any, **named: Any) -> Any:
        try:
            return send(cast_to, options, *more, **named)
        except BaseException as error:
            count_loss(error, options)
            raise

    async def request_async(cast_to: Any, options: Any, *more: Any, **named: Any) -> Any:
        try:
            return await send(cast_to, options, *more, **named)
        except BaseException as error:
            count_loss(error, options)
            raise

    client.request = request_async if inspect.iscoroutinefunction(send) else request


def _then(result: Any, use: Callable[[Any], Any]) -> Any:
    async def later(pending: Awaitable[Any]) -> Any:
        return use(await pending)

    return later(result) if inspect.isawaitable(result) else use(result)
