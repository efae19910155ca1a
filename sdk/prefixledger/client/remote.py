"""Calls to a registry's REST API, shared by the client and the command line."""

import os
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import quote, unquote, urlencode

import msgspec

from prefixledger.errors import BadInput, Refused, Unavailable

if TYPE_CHECKING:
    from http.client import HTTPResponse

MAX_RESPONSE_BYTES = 64 * 2**20
BAD_INPUT_STATUSES = {400, 413, 415, 422}
LOOPBACK = re.compile(r"(localhost|127\.[\d.]+|\[::1\])(:\d+)?")


class ProblemDetails(msgspec.Struct):
    detail: str
    code: str = ""


@dataclass(frozen=True)
class RegistryResponse:
    status: int
    headers: Mapping[str, str]
    body: bytes

    def json(self, shape: Any = Any) -> Any:
        try:
            return msgspec.json.decode(self.body, type=shape)
        except (ValueError, RecursionError) as error:
            raise Unavailable(f"The answer is not one that a registry gives: {error}") from None


class RegistryConnection:
    def __init__(self, url: str, token: str, timeout: float = 60) -> None:
        if not re.fullmatch(r"https?://[^\s/@?#]+(/[^\s?#]*)?", url):
            raise BadInput(
                "Set PREFIXLEDGER_URL to the registry's address, such as http://127.0.0.1:8000."
            )
        if not re.fullmatch(r"[!-~]+", token):
            raise BadInput(
                "Set PREFIXLEDGER_TOKEN to a token; `prefixledger-server token` makes one."
            )
        self.url = url.rstrip("/").removesuffix("/api/v1")
        self.token = token
        self.timeout = timeout
        self._proxy = _find_proxy(self.url)
        self.reconnect()

    @classmethod
    def from_env(
        cls, url: str | None = None, token: str | None = None, timeout: float = 60
    ) -> Self:
        url = url or os.environ.get("PREFIXLEDGER_URL", "")
        token = token or os.environ.get("PREFIXLEDGER_TOKEN", "")
        return cls(url.strip(), token.strip(), timeout)

    def reconnect(self) -> None:
        """Start a new pool, as a forked child must: it shares the old sockets with its parent."""
        # These take longer to load than the rest, and offline work needs neither.
        from http.client import HTTPException

        import urllib3

        # Without retries urllib3 follows no redirect, so the token goes to this address only.
        options: dict[str, Any] = {"retries": False, "timeout": self.timeout, "maxsize": 16}
        kind = urllib3.ProxyManager if self._proxy else urllib3.PoolManager
        self._pool = kind(**options, **self._proxy)
        self._network_errors = (urllib3.exceptions.HTTPError, HTTPException, OSError)

    def get(self, path: str, **query: object) -> Any:
        return self.request("GET", add_query(path, **query)).json()

    def post(self, path: str, body: Mapping[str, object]) -> Any:
        return self.send_json(path, body).json()

    def send_json(self, path: str, body: Mapping[str, object]) -> RegistryResponse:
        given = {key: value for key, value in body.items() if value is not None}
        try:
            encoded = msgspec.json.encode(given)
        except UnicodeEncodeError as error:
            raise BadInput(f"{error.object[:60]!a} is not valid Unicode.") from None
        return self.request("POST", path, body=encoded)

    def request(
        self,
        method: str,
        path: str,
        body: bytes | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> RegistryResponse:
        """Return a 2xx or 304 response. Raise `BadInput`, `Refused` or `Unavailable` otherwise."""
        deadline = time.monotonic() + self.timeout
        sent = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        try:
            with self._pool.request(
                method,
                f"{self.url}/api/v1{path}",
                body=body,
                headers={**sent, **(headers or {})},
                preload_content=False,
            ) as raw:
                # urllib3 has no `read1` before 2.2, but the response that it wraps does.
                content = _read_body(raw._fp, deadline)  # type: ignore[attr-defined]
                response = RegistryResponse(raw.status, raw.headers, content)
                raw.release_conn()
        except self._network_errors as error:
            cause = error.__cause__ or error
            raise Unavailable(f"No answer from the registry at {self.url}: {cause}") from None
        if response.status // 100 == 2 or response.status == 304:
            return response
        # A server that refuses a body without reading it hangs up a moment later, unannounced.
        self._pool.clear()
        raise self._make_error(response)

    def _make_error(self, response: RegistryResponse) -> Exception:
        # A proxy's 404 or 403 page says nothing about the prefix, so it counts as an outage.
        is_problem = response.headers.get("Content-Type", "").startswith("application/problem+json")
        if is_problem and response.status // 100 == 4 and response.status not in (408, 429):
            problem = response.json(ProblemDetails)
            if response.status in BAD_INPUT_STATUSES:
                return BadInput(problem.detail)
            return Refused(problem.detail, response.status, problem.code)
        message = f"The registry at {self.url} answered with status {response.status}."
        if location := response.headers.get("Location"):
            message += f" Its redirect to {location} was not followed; check PREFIXLEDGER_URL."
        return Unavailable(message)


def build_path(*segments: object) -> str:
    return "".join(f"/{quote(str(segment), safe='', errors='replace')}" for segment in segments)


def add_query(path: str, **query: object) -> str:
    given = {key: value for key, value in query.items() if value is not None}
    return f"{path}?{urlencode(given, errors='replace')}" if given else path


def _find_proxy(url: str) -> dict[str, Any]:
    """Return the arguments for a `ProxyManager`, if the environment names a proxy for this URL."""
    from urllib.request import getproxies, proxy_bypass

    from urllib3.util import make_headers, parse_url

    scheme, _, address = url.partition("://")
    address = address.partition("/")[0]
    given = getproxies().get(scheme)
    if not given or LOOPBACK.fullmatch(address) or proxy_bypass(address):
        return {}
    with suppress(ValueError):
        proxy = parse_url(given if "://" in given else f"http://{given}")
        if proxy.scheme in ("http", "https") and proxy.host:
            headers = make_headers(proxy_basic_auth=proxy.auth and unquote(proxy.auth))
            return {"proxy_url": f"{proxy.scheme}://{proxy.netloc}", "proxy_headers": headers}
    # The value is not quoted, because it may hold a password.
    raise BadInput(
        f"{scheme.upper()}_PROXY is not the address of an HTTP proxy. "
        f"Correct it, or add {address} to NO_PROXY."
    )


def _read_body(raw: "HTTPResponse", deadline: float) -> bytes:
    """Read a whole body by a deadline. A socket's own timeout restarts at every byte."""
    body = bytearray()
    while chunk := raw.read1(2**20):
        body += chunk
        if len(body) > MAX_RESPONSE_BYTES or time.monotonic() > deadline:
            raise OSError("its answer does not end")
    if raw.length:
        raise OSError("its answer was cut short")
    raw.close()  # Otherwise the connection would refuse its next request.
    return bytes(body)
