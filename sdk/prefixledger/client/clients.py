"""The two clients. They differ only in how they wait."""

import os
import weakref
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Self, TypedDict, Unpack

from prefixledger.client.disk_cache import DiskCache, find_cache_folder
from prefixledger.client.events import CallLabels, encode_event, read_labels
from prefixledger.client.fetching import FetchTarget
from prefixledger.client.prefix import Prefix
from prefixledger.client.recorder import Recorder
from prefixledger.client.remote import RegistryConnection
from prefixledger.client.resolver import VersionResolver
from prefixledger.client.wrapping.hooks import SdkClient, wrap_client
from prefixledger.errors import BadInput

FLUSH_SECONDS = 10.0


class GetOptions(TypedDict, total=False):
    #: The environment to fetch from. It defaults to the client's, and then to `production`.
    environment: str | None
    #: Pins a version, by id or number. After a rollback its replacement is served.
    version: str | int | None
    #: Keeps serving a pinned version that has been rolled back.
    hold: bool
    #: Keeps a conversation on its version until that is rolled back, and labels its events.
    conversation: str | None
    #: Decides between a canary and its control. It defaults to `conversation`.
    key: str | None


class BaseClient:
    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        environment: str | None = None,
        caller: str | None = None,
        snapshot: str | Path | None = None,
        cache: str | Path | None = None,
        refresh: float = 2.0,
        timeout: float = 5.0,
        handle_sigterm: bool | None = None,
    ) -> None:
        """All but `refresh` and `timeout` default to their `PREFIXLEDGER_` environment variable."""
        if not (refresh > 0 and timeout > 0):
            raise BadInput("refresh and timeout must be more than 0 seconds.")
        snapshot = snapshot or os.environ.get("PREFIXLEDGER_SNAPSHOT")
        offline = snapshot and not (url or os.environ.get("PREFIXLEDGER_URL"))
        registry = None if offline else RegistryConnection.from_env(url, token, timeout)
        disk_cache = DiskCache(
            folder=Path(cache) if cache else find_cache_folder(),
            namespace=f"{registry.url} {registry.token}" if registry else "",
            snapshot=Path(snapshot) if snapshot else None,
        )
        self._resolver = VersionResolver(registry, disk_cache, refresh)
        if handle_sigterm is None:
            handle_sigterm = read_switch("PREFIXLEDGER_HANDLE_SIGTERM")
        self._recorder = Recorder(registry, handle_sigterm)
        self._environment = environment or os.environ.get("PREFIXLEDGER_ENVIRONMENT") or None
        caller = caller or os.environ.get("PREFIXLEDGER_CALLER")
        self._labels = {"caller": caller} if caller else {}
        _clients.add(self)
        # Otherwise a client that is made for each request would leave a thread behind each time.
        weakref.finalize(self, self._resolver.close).atexit = False

    def record(
        self, request: Mapping[str, Any], response: object, **labels: Unpack[CallLabels]
    ) -> None:
        """Report the token counts of a response, or of a list of a stream's events.

        It returns at once and never raises: what cannot be reported is counted in `dropped`.
        """
        try:
            known = self._labels | read_labels(request) | labels
            self._recorder.add(encode_event(response, known, by_hand=True))
        except Exception as error:
            self._recorder.count_failure(error)

    def wrap(self, sdk: SdkClient, **labels: Unpack[CallLabels]) -> SdkClient:
        """Return a copy of an `anthropic` or `openai` client that records its calls and drift."""
        return wrap_client(sdk, self._recorder, self._labels | labels)

    @property
    def dropped(self) -> int:
        """The number of calls whose usage is lost, or is in a result that has not been read."""
        return self._recorder.dropped

    @property
    def dropped_reasoning(self) -> int:
        """The number of messages whose signed reasoning `build` had to drop."""
        return self._resolver.dropped_reasoning

    def _get(self, name: str, options: GetOptions, wait: bool) -> Prefix:
        if not GetOptions.__optional_keys__.issuperset(options):
            unknown = min(options.keys() - GetOptions.__optional_keys__)
            raise TypeError(f"get() got an unexpected keyword argument {unknown!r}")
        environment = options.get("environment") or self._environment
        conversation = options.get("conversation")
        if (version := options.get("version")) is None:
            target = FetchTarget(name, environment or "production")
            return self._resolver.resolve_live(target, conversation, options.get("key"), wait)
        target = FetchTarget(name, environment, version)
        return self._resolver.resolve_pinned(target, conversation, options.get("hold", False), wait)

    def _close(self) -> None:
        self._resolver.close()
        self._recorder.flush(FLUSH_SECONDS)


class Client(BaseClient):
    """Make one for the whole process. It is safe across threads and across `fork`."""

    def get(self, name: str, **options: Unpack[GetOptions]) -> Prefix:
        """Return the prefix to use for this call. Only the first `get` waits for the registry.

        Raises `Refused` if the registry says that it is gone or forbidden, and `Unavailable` if
        the registry cannot be reached and there is no saved copy.
        """
        return self._get(name, options, wait=True)

    def flush(self, timeout: float = FLUSH_SECONDS) -> bool:
        """Send what has been recorded, and say whether that was done in time."""
        return self._recorder.flush(timeout)

    def close(self) -> None:
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient(BaseClient):
    """A `Client` that never holds up the event loop."""

    async def get(self, name: str, **options: Unpack[GetOptions]) -> Prefix:
        with suppress(BlockingIOError):
            return self._get(name, options, wait=False)
        return await _run_in_thread(self._get, name, options, True)

    async def flush(self, timeout: float = FLUSH_SECONDS) -> bool:
        return await _run_in_thread(self._recorder.flush, timeout)

    async def close(self) -> None:
        await _run_in_thread(self._close)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


def read_switch(variable: str) -> bool:
    value = os.environ.get(variable, "").strip().lower() or "1"
    if value not in ("1", "true", "0", "false"):
        raise BadInput(f"{variable} must be 1, 0, true or false.")
    return value in ("1", "true")


async def _run_in_thread(function: Any, *arguments: object) -> Any:
    from asyncio import to_thread  # An agent without an event loop need not pay for this import.

    return await to_thread(function, *arguments)


def _reset_after_fork() -> None:
    for client in _clients:
        client._resolver.reset()


_clients: weakref.WeakSet[BaseClient] = weakref.WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)
