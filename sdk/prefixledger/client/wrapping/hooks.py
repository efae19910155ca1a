"""Hooks an `anthropic` or `openai` client, so that each model call is recorded or counted.

Every client class of both SDKs takes each attempt at a request through the same two methods.
`_prepare_options` has the request before a cloud's client rewrites it, and `_process_response` has
the response before anything parses it. Hooks there also see the calls that middleware adds.
"""

import inspect
import re
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from typing import Any, TypeVar

from prefixledger.client.recorder import Recorder
from prefixledger.client.wrapping.endpoints import create_reader, starts_model_calls
from prefixledger.client.wrapping.readers import CallReporter
from prefixledger.client.wrapping.streams import tap_response
from prefixledger.client.wrapping.websockets import hook_websockets
from prefixledger.errors import BadInput

SdkClient = TypeVar("SdkClient")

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
# What sends one attempt in `anthropic` and in `openai`. Their older releases have only `request`.
SEND_METHODS = ("_attempt_request", "_send_request", "request")
# After one of these, the model may have run and billed for an answer that nobody receives.
INTERRUPTIONS = {
    *("APIConnectionError", "RequestError", "TimeoutError", "SoftTimeLimitExceeded"),
    *("ReadTimeout", "ReadTimeoutError", "ConnectionClosedError", "ServerDisconnectedError"),
}
NEVER_SENT = {
    *("ConnectError", "ConnectTimeout", "ConnectionTimeoutError", "PoolTimeout"),
    *("ProxyError", "UnsupportedProtocol"),
}

# A call may pass several hooks, such as those of `wrap`, httpx and aiohttp. The first records it.
is_call_claimed = ContextVar("is_call_claimed", default=False)


def wrap_client(sdk: SdkClient, recorder: Recorder, labels: Mapping[str, Any]) -> SdkClient:
    kind: Any = type(sdk)
    if not all(hasattr(kind, name) for name in HOOKED_METHODS):
        raise BadInput("wrap() takes an anthropic or openai client; for others, use record().")

    def copy(original: Any, **options: Any) -> Any:
        # The class's own method makes a client without hooks, so wrapping twice counts once.
        client = kind.with_options(original, **options)
        client.copy = client.with_options = lambda **more: copy(client, **more)
        reporter = CallReporter(recorder, {**detect_provider(_describe_client(client)), **labels})
        _hook_responses(client, reporter)
        _hook_interruptions(client, recorder)
        hook_websockets(client, reporter)
        return client

    return copy(sdk)


def _describe_client(client: Any) -> str:
    runtime = getattr(client, "_provider_runtime", None)  # From `OpenAI(provider=...)`.
    classes = [kind.__name__ for kind in type(client).__mro__]
    return " ".join([*classes, runtime.name if runtime else "", client.base_url.host])


def detect_provider(clues: str) -> dict[str, str]:
    """Return the label for who bills a call. `clues` ends with the host that it was sent to."""
    found = (name for name, pattern in PROVIDERS.items() if re.search(pattern, clues))
    return {"provider": name} if (name := next(found, None)) else {}


def _hook_responses(client: Any, reporter: CallReporter) -> None:
    prepare, process = client._prepare_options, client._process_response

    def prepare_options(options: Any) -> Any:
        reader = create_reader(options, reporter)

        def attach(prepared: Any) -> Any:
            # A function, because that is shared and not copied if the options are copied.
            vars(prepared)["_ledger_reader"] = lambda: reader
            return prepared

        return _apply_when_ready(prepare(options), attach) if reader else prepare(options)

    def process_response(*, options: Any, response: Any, **more: Any) -> Any:
        get_reader = vars(options).pop("_ledger_reader", None)
        if get_reader and response.is_success:
            tap_response(response, get_reader())
        return process(options=options, response=response, **more)

    client._prepare_options, client._process_response = prepare_options, process_response


def _hook_interruptions(client: Any, recorder: Recorder) -> None:
    name = next(name for name in SEND_METHODS if hasattr(client, name))
    send = getattr(client, name)

    def count_loss(request: Any) -> AbstractContextManager[None]:
        return claim_call(recorder) if starts_model_calls(request) else nullcontext()

    def send_sync(*arguments: Any, **options: Any) -> Any:
        with count_loss(arguments[-1]):
            return send(*arguments, **options)

    async def send_async(*arguments: Any, **options: Any) -> Any:
        with count_loss(arguments[-1]):
            return await send(*arguments, **options)

    setattr(client, name, send_async if inspect.iscoroutinefunction(send) else send_sync)


@contextmanager
def claim_call(recorder: Recorder) -> Iterator[None]:
    """Send a model call that inner hooks leave alone. It counts as dropped if it is interrupted."""
    claim = is_call_claimed.set(True)
    try:
        yield
    except BaseException as error:
        if _may_have_been_billed(error):
            recorder.drop(1, f"a call ended in {type(error).__name__} before its answer came")
        raise
    finally:
        with suppress(ValueError):  # The garbage collector closes a coroutine in any context.
            is_call_claimed.reset(claim)


def _may_have_been_billed(error: BaseException) -> bool:
    names = {kind.__name__ for each in (error, error.__cause__) for kind in type(each).__mro__}
    is_cancelled = not isinstance(error, Exception)
    return is_cancelled or bool(names & INTERRUPTIONS and not names & NEVER_SENT)


def _apply_when_ready(result: Any, use: Callable[[Any], Any]) -> Any:
    async def later(pending: Awaitable[Any]) -> Any:
        return use(await pending)

    return later(result) if inspect.isawaitable(result) else use(result)
