"""Connects to a provider, through the user's proxy and with the user's certificates."""

import asyncio
import os
import ssl
from contextlib import suppress
from functools import cache
from pathlib import Path
from urllib.parse import SplitResult

import h11

from prefixledger.observe.relay_routes import Route

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]

END_OF_HEAD = b"\r\n\r\n"
# OpenSSL itself reads SSL_CERT_FILE and SSL_CERT_DIR.
_CA_VARIABLES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")


class ProxyRefused(OSError):
    """The proxy would not open a tunnel."""


async def connect(route: Route) -> Streams:
    first = route.proxy or route.url
    reader, writer = await asyncio.open_connection(
        first.hostname,
        _get_port(first),
        ssl=_load_certificates() if first.scheme == "https" else None,
        happy_eyeballs_delay=0.25,
    )
    if route.proxy and route.url.scheme == "https":
        try:
            await _open_tunnel(route, reader, writer)
            await writer.start_tls(_load_certificates(), server_hostname=route.url.hostname)
        except BaseException:
            writer.close()
            raise
    return reader, writer


async def _open_tunnel(
    route: Route, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    target = route.host if route.url.port else f"{route.host}:443"
    headers = [(b"Host", target.encode()), *route.proxy_headers]
    parser = h11.Connection(h11.CLIENT)
    writer.write(parser.send(h11.Request(method="CONNECT", target=target, headers=headers)))
    parser.receive_data(await reader.readuntil(END_OF_HEAD))
    if (status := getattr(parser.next_event(), "status_code", 0)) // 100 != 2:
        raise ProxyRefused(f"the proxy answered {status}")


def _get_port(url: SplitResult) -> int:
    return url.port or (443 if url.scheme == "https" else 80)


@cache
def _load_certificates() -> ssl.SSLContext:
    context = ssl.create_default_context()
    for path in set(filter(None, map(os.environ.get, _CA_VARIABLES))):
        with suppress(OSError):  # The variable may be meant for some other program.
            context.load_verify_locations(*(None, path) if Path(path).is_dir() else (path,))
    return context
