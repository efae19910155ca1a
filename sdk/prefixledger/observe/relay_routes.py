"""Decides which base-URL variables point at the relay, and where each one leads."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import SplitResult, unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

from prefixledger.client.remote import LOOPBACK
from prefixledger.errors import BadInput
from prefixledger.observe.relay_settings import find_own_settings

HOST = "127.0.0.1"
ANTHROPIC = "https://api.anthropic.com"
# Each provider's default address, with the variable that its own SDKs read, and then those that
# LiteLLM, LangChain and Azure's clients read.
VARIABLES = {
    ANTHROPIC: ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE", "ANTHROPIC_API_URL"),
    "https://api.openai.com/v1": ("OPENAI_BASE_URL", "OPENAI_API_BASE", "AZURE_OPENAI_ENDPOINT"),
    "https://generativelanguage.googleapis.com": ("GOOGLE_GEMINI_BASE_URL", "GEMINI_API_BASE"),
}
BEDROCK_NOTE = "Calls to Bedrock are not observed, because their signature covers the host."

_AWS_HOSTS = (".amazonaws.com", ".amazonaws.com.cn", ".api.aws")


@dataclass(frozen=True, repr=False)  # Either address may hold a password.
class Route:
    variable: str
    url: SplitResult
    proxy: SplitResult | None = None

    @property
    def host(self) -> str:
        """The provider's host and port, as in a Host header."""
        return self.url.netloc.rpartition("@")[2].encode("idna").decode()

    @property
    def origin(self) -> str:
        return f"{self.url.scheme}://{self.host}"

    @property
    def proxy_headers(self) -> list[tuple[bytes, bytes]]:
        if not (self.proxy and self.proxy.username):
            return []
        secret = unquote(f"{self.proxy.username}:{self.proxy.password or ''}")
        return [(b"Proxy-Authorization", b"Basic " + b64encode(secret.encode()))]

    def make_relay_url(self, port: int) -> str:
        user, at, _ = self.url.netloc.rpartition("@")
        return self.url._replace(scheme="http", netloc=f"{user}{at}{HOST}:{port}").geturl()

    def complete_path(self, path: bytes) -> bytes:
        """Vercel's AI SDK counts `/v1` as part of Anthropic's base URL. Anthropic's SDKs do not."""
        lacks_version = path.startswith((b"/messages", b"/files", b"/skills"))
        return b"/v1" + path if lacks_version and self.url.geturl() == ANTHROPIC else path


def find_routes(
    environment: Mapping[str, str], folder: Path, arguments: Sequence[str]
) -> tuple[list[Route], list[str]]:
    """Return the routes to relay, and notes on the calls that will go straight to a provider."""
    routes, notes = [], []
    places = find_own_settings(environment, folder, arguments)
    for default, names in VARIABLES.items():
        urls = {name: url for name in names if (url := environment.get(name, "").strip())}
        # A default would override the address that the agent takes from another variable or from
        # a file, and so would send its key and prompts to a provider that it never chose.
        if not urls and (name := next(filter(places.get, names), None)):
            notes.append(f"{name} is set only in {places[name]}. Export it to observe its calls.")
            continue
        for name, url in (urls or {names[0]: default}).items():
            try:
                routes.append(_make_route(name, url))
            except BadInput as problem:
                notes.append(f"Calls through {name} are not observed, because {problem}.")
    if any(name.startswith("AWS_") or "BEDROCK" in name for name in environment):
        notes.append(BEDROCK_NOTE)
    return routes, notes


def exempt_relay_from_proxy(environment: Mapping[str, str]) -> dict[str, str]:
    """Return the variables that keep an agent from looking for the relay through its proxy."""
    if not getproxies().keys() - {"no"}:
        return {}
    either = environment.get("no_proxy") or environment.get("NO_PROXY")
    lists = {name: environment.get(name) or either for name in ("no_proxy", "NO_PROXY")}
    return {name: f"{old},{HOST}" if old else HOST for name, old in lists.items() if old != "*"}


def _make_route(variable: str, address: str) -> Route:
    if not (url := _parse_http_url(address)):
        raise BadInput("it is not an HTTP address")
    if "bedrock" in (host := url.hostname or "") and host.endswith(_AWS_HOSTS):
        raise BadInput("Bedrock's signature covers the host")
    direct, proxies = Route(variable, url), getproxies()
    given = proxies.get(url.scheme) or proxies.get("all")
    if not given or LOOPBACK.fullmatch(direct.host) or proxy_bypass(direct.host):
        return direct
    if not (proxy := _parse_http_url(given if "://" in given else f"http://{given}")):
        raise BadInput("its proxy is not an HTTP proxy")
    return Route(variable, url, proxy)


def _parse_http_url(address: str) -> SplitResult | None:
    with suppress(ValueError):
        url = urlsplit(address)
        if url.scheme in ("http", "https") and url.port != 0 and url.hostname:
            url.hostname.encode("idna")  # This raises if it cannot be a host's name.
            return url
    return None
