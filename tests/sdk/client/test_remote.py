import re

import pytest

from prefixledger.client import remote as module
from prefixledger.client.remote import RegistryConnection
from prefixledger.errors import BadInput, Refused, Unavailable


def test_a_connection_whose_body_was_refused_is_not_used_again(gateway):
    def refuse(exchange):
        exchange.protocol_version, exchange.close_connection = "HTTP/1.1", False
        exchange.reply(404, b'{"detail": "No."}', {"Content-Type": "application/problem+json"})

    gateway.fault = refuse
    remote = RegistryConnection(gateway.url, "unused")

    for _ in range(2):
        with pytest.raises(Refused, match=r"No\."):
            remote.post("/prefixes/missing/versions", {"document": {}})

    assert len({exchange.client_address for exchange in gateway.seen}) == 2


def test_a_connection_is_used_again_and_an_answer_that_is_cut_short_is_an_outage(gateway):
    answers = iter(
        [
            b"Content-Length: 2\r\n\r\n{}",
            b"Transfer-Encoding: chunked\r\n\r\n2\r\n{}\r\n0\r\n\r\n",
            b"Content-Length: 9\r\n\r\n{}",
            b"Transfer-Encoding: chunked\r\n\r\n9\r\n{}",
        ]
    )

    def answer(exchange):
        exchange.close_connection = len(gateway.seen) > 2
        exchange.wfile.write(b"HTTP/1.1 200 OK\r\n" + next(answers))

    gateway.fault = answer
    remote = RegistryConnection(gateway.url, "unused")

    assert [remote.get("/prefixes"), remote.get("/prefixes")] == [{}, {}]
    for _ in range(2):
        with pytest.raises(Unavailable, match="No answer"):
            remote.get("/prefixes")
    assert len({exchange.client_address for exchange in gateway.seen[:3]}) == 1


def test_a_proxy_is_used_unless_the_registry_is_local_or_exempt(stack, gateway, monkeypatch):
    def answerer():
        return (
            RegistryConnection(stack.url, stack.admin_token)
            .get("/prefixes")
            .get("from", "registry")
        )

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
