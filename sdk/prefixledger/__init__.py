"""Prefixledger's library. An agent starts from `Client`, `AsyncClient` or `instrument`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from prefixledger.errors import BadInput, Refused, Unavailable

if TYPE_CHECKING:
    from prefixledger.client.clients import AsyncClient, Client
    from prefixledger.client.prefix import Prefix
    from prefixledger.observe.instrumenting import instrument

__all__ = ["AsyncClient", "BadInput", "Client", "Prefix", "Refused", "Unavailable", "instrument"]


def __getattr__(name: str) -> Any:
    """Import the client on first use, since the server and the offline commands do not need it."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = "observe.instrumenting" if name == "instrument" else "client.clients"
    return getattr(import_module(f"prefixledger.{module}"), name)
