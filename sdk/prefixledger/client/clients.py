"""The two clients. They differ only in how they wait."""

import os
import weakref
from collections.abc import Mapping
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
    #: By default the client's, and failing that `production`.
    environment: str | None
    #: Pins a version, by id or number. After a rollback its replacement is served.
    version: str | int | None
    #: Keeps serving a pinned version that has been rolled back.
    hold: bool
    #: Keeps a conversation on its version until that is rolled back, and labels its events.
    conversation: str | None
    #: Picks the side of a canary; by default the conversation does.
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
        remote = None if offline else RegistryConnection.from_env(url, token, timeout)
        shelf = DiskCache(
            folder=Path(cache) if cache else find_cache_folder(),
            reader=f"{remote.url} {remote.token}" if remote else "",
            snapshot=Path(snapshot) if snapshot else None,
        )
        self._store = VersionResolver(remote, shelf, refresh)
        if handle_sigterm is None:
            handle_sigterm = _read_switch("PREFIXLEDGER_HANDLE_SIGTERM")
        self._recorder = Recorder(remote, handle_sigterm)
        self._environment = environment or os.environ.get("PREFIXLEDGER_ENVIRONMENT") or None
        caller = caller or os.environ.get("PREFIXLEDGER_CALLER")
        self._labels = {"caller": caller} if caller else {}
        _clients.add(self)
        # Or a client that is made for each request would leave a thread behind each time.
        weakref.finalize(self, self._store.close).atexit = False

    def record(
        self, request: Mapping[str, Any], response: object, **labels: Unpack[CallLabels]
    ) -> None:
        """Report the token counts of a response, or of a list of a stream's events.

        It returns at once and never raises: what cannot be reported is counted in `dropped`.
        """
        try:
            self._recorder.add(encode_event(response, self._labels | read_labels(request) | labels))
        except Exception as error:
            self._recorder.fail(error)

    def wrap(self, sdk: SdkClient, **labels: Unpack[CallLabels]) -> SdkClient:
        """A copy of an `anthropic` or `openai` client that records its calls, and their drift."""
        return wrap_client(sdk, self._recorder, self._labels | labels)

    @property
    def dropped(self) -> int:
        """The number of calls whose usage is lost, or is in a result that has not been read."""
        return self._recorder.dropped

    @property
    def dropped_reasoning(self) -> int:
        """The number of messages whose signed reasoning `build` had to drop."""
        return self._store.dropped_reasoning

    def _get(self, name: str, choice: GetOptions, wait: bool) -> Prefix:
        if not GetOptions.__optional_keys__.issuperset(choice):
            unknown = min(choice.keys() - GetOptions.__optional_keys__)
            raise TypeError(f"get() got an unexpected keyword argument {unknown!r}")
        environment = choice.get("environment") or self._environment
        conversation = choice.get("conversation")
        if (version := choice.get("version")) is None:
            address = FetchTarget(name, environment or "production")
            return self._store.live(address, conversation, choice.get("key"), wait)
        address = FetchTarget(name, environment, version)
        return self._store.pinned(address, conversation, choice.get("hold", False), wait)

    def _close(self) -> None:
        self._store.close()
        self._recorder.flush(FLUSH_SECONDS)

    def _after_fork(self) -> None:
        self._store.reset()


class Client(BaseClient):
    """Make one for the whole process. It is safe across threads and across `fork`."""

    def get(self, name: str, **choice: Unpack[GetOptions]) -> Prefix:
        """What to use for this call. Only the first waits for the registry.

        Raises `Refused` if the registry says that it is gone or forbidden, and `Unavailable` if
        the registry cannot be reached and there is no saved copy.
        """
        return self._get(name, choice, wait=True)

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

    async def get(self, name: str, **choice: Unpack[GetOptions]) -> Prefix:
        try:
            return self._get(name, choice, wait=False)
        except BlockingIOError:
            pass
        return await _run_in_thread(self._get, name, choice, True)

    async def flush(self, timeout: float = FLUSH_SECONDS) -> bool:
        return await _run_in_thread(self._recorder.flush, timeout)

    async def close(self) -> None:
        await _run_in_thread(self._close)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


def _read_switch(variable: str) -> bool:
    value = os.environ.get(variable, "").strip().lower() or "1"
    if value not in ("1", "true", "0", "false"):
        raise BadInput(f"{variable} must be 1, 0, true or false.")
    return value in ("1", "true")


async def _run_in_thread(function: Any, *arguments: object) -> Any:
    from asyncio import to_thread  # An agent without an event loop need not pay for this import.

    return await to_thread(function, *arguments)


def _reset_after_fork() -> None:
    for client in _clients:
        client._after_fork()


_clients: weakref.WeakSet[BaseClient] = weakref.WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)
