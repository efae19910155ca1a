"""Prefixledger's library. An agent starts from `Client` or `AsyncClient`."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from prefixledger.client import AsyncClient, BadInput, Client, Prefix, Refused, Unavailable

__all__ = ["AsyncClient", "BadInput", "Client", "Prefix", "Refused", "Unavailable"]


def __getattr__(name: str) -> Any:
    """The server and the offline commands import this package too, and need no client."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from prefixledger import client

    return getattr(client, name)
