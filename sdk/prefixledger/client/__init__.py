"""What an agent needs: get a prefix, build a request from it, and record the response."""

from prefixledger.client.clients import AsyncClient, Client
from prefixledger.client.prefix import Prefix
from prefixledger.errors import BadInput
from prefixledger.remote import Refused, Unavailable

__all__ = ["AsyncClient", "BadInput", "Client", "Prefix", "Refused", "Unavailable"]
