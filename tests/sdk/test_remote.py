import re

import pytest

from prefixledger import remote as module
from prefixledger.errors import BadInput
from prefixledger.remote import Refused, Remote


def test_a_connection_whose_body_was_refused_is_not_used_again(gateway):
    def refuse(exchange):
        exchange.protocol_version, exchange.close_connection = "HTTP/1.1", False
        exchange.reply(404, b'{"detail": "No."}', {"Content-Type": "application/problem+json"})

    gateway.fault = refuse
    remote = Remote(gateway.url, "unused")

    for _ in range(2):
        with pytest.raises(Refused, match=r"No\."):
            remote.post("/prefixes/missing/versions", {"document": {}})

    assert len({exchange.client_address for exchange in gateway.seen}) == 2


def test_a_proxy_is_used_unless_the_registry_is_local_or_exempt(stack, gateway, monkeypatch):
    def answerer():
        return Remote(stack.url, stack.admin_token).get("/prefixes").get("from", "registry")

    gateway.fault = lambda exchange: exchange.reply(200, b'{"from": "proxy"}')
    monkeypatch.setenv("http_proxy", gateway.url.replace("//", "//agent:p%40ss@"))
    monkeypatch.setenv("no_proxy", "")
    assert answerer() == "registry"

    monkeypatch.setattr(module, "LOOPBACK", re.compile("nothing"))
    assert answerer() == "proxy"
    [exchange] = gateway.seen
    assert exchange.path == f"{stack.url}/api/v1/prefixes"
    assert exchange.headers["Proxy-Authorization"] == "Basic YWdlbnQ6cEBzcw=="

    monkeypatch.setenv("http_proxy", gateway.url.replace("http://", "socks5://agent:secret@"))
    with pytest.raises(BadInput, match=r"^HTTP_PROXY(?!.*secret)"):
        answerer()
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    assert answerer() == "registry"
