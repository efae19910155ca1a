"""Prefixledger's library. An agent starts from `Client` or `AsyncClient`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from prefixledger.client.clients import AsyncClient, Client
    from prefixledger.client.prefix import Prefix
    from prefixledger.client.remote import Refused, Unavailable
    from prefixledger.errors import BadInput

__all__ = ["AsyncClient", "BadInput", "Client", "Prefix", "Refused", "Unavailable"]
_MODULES = {
    "AsyncClient": "client.clients",
    "BadInput": "errors",
    "Client": "client.clients",
    "Prefix": "client.prefix",
    "Refused": "client.remote",
    "Unavailable": "client.remote",
}


def __getattr__(name: str) -> Any:
    """The server and the offline commands import this package too, and need no client."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"prefixledger.{_MODULES[name]}"), name)
