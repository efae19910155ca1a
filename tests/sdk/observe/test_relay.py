"""Each test plays both the agent and the provider on bare sockets, so that it sees every byte."""

import gzip
import random
import resource
import socket
import ssl
import subprocess
from contextlib import ExitStack, contextmanager
from urllib.parse import urlsplit

import pytest

from prefixledger.client.recorder import Recorder
from prefixledger.observe import relay_capture, relay_upstream
from prefixledger.observe.observer import Observer
from prefixledger.observe.relay import Relay
from prefixledger.observe.relay_routes import Route
from tests.config.test_proxy import CERTIFICATE
from tests.support.programs import required

KEY = b"sk-planted-key"
OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}"
STREAM = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
PACKED = gzip.compress(b"{}")


def make_request(host, start=b"POST /v1/messages?key=" + KEY, more=b"", body=b"{ }"):
    head = b"%b HTTP/1.1\r\nX-API-Key:  %b\r\nhOst: %b\r\nA: 1\r\na: 2\r\n" % (start, KEY, host)
    return head + (more or b"Content-Length: %d\r\n" % len(body)) + b"\r\n" + body


def expect(connection, data):
    received = b""
    while len(received) < len(data) and (more := connection.recv(len(data) - len(received))):
        received += more
    assert received == data


def is_closed(connection):
    try:
        return connection.recv(1) == b""
    except ConnectionResetError:
        return True


class Ends:
    """A relay with a listening socket behind it, which is the provider or else its proxy."""

    def __init__(self, stack, scheme, proxy_user):
        self._stack, self.exchanges = stack, []
        self.listener = stack.enter_context(socket.create_server(("127.0.0.1", 0), backlog=600))
        self.listener.settimeout(60)
        address = f"127.0.0.1:{self.listener.getsockname()[1]}"
        proxy = urlsplit(f"http://{proxy_user}@{address}") if proxy_user else None
        self.host = address.encode()
        self.observer = Observer(Recorder(None), handle=self.exchanges.append)
        route = Route("URL", urlsplit(f"{scheme}://{address}/v1"), proxy)
        self.url = urlsplit(stack.enter_context(Relay([route], self.observer)).environment["URL"])

    def connect(self):
        address = (self.url.hostname, self.url.port)
        return self._stack.enter_context(socket.create_connection(address, timeout=60))

    def send(self, agent=None, **parts):
        agent = agent or self.connect()
        agent.sendall(make_request(self.url.netloc.encode(), **parts))
        return agent

    def accept(self):
        provider = self._stack.enter_context(self.listener.accept()[0])
        provider.settimeout(60)
        return provider

    def open_call(self, **parts):
        agent, provider = self.send(**parts), self.accept()
        expect(provider, make_request(self.host, **parts))
        return agent, provider


@contextmanager
def relaying(scheme="http", proxy_user=""):
    with ExitStack() as stack:
        yield (ends := Ends(stack, scheme, proxy_user))
    assert ends.observer.flush(60)


def answer(provider, agent, data):
    provider.sendall(data)
    expect(agent, data)


@pytest.mark.parametrize(
    ("response", "status", "body"),
    [
        (OK, 200, b"{}"),
        (b"HTTP/1.1 100 Continue\r\n\r\n" + OK, 200, b"{}"),
        (b"HTTP/1.1 529 Busy Now\r\nRETRY-after:  3\r\nContent-Length: 1\r\n\r\n!", 529, b"!"),
        (b"HTTP/1.1 307 \r\nLocation: /elsewhere\r\nContent-Length: 0\r\n\r\n", 307, b""),
        (STREAM + b"1;x=y\r\na\r\n02\r\nbc\r\n0\r\nTrailer: 1\r\n\r\n", 200, b"abc"),
        (b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(PACKED), PACKED), 200, PACKED),
    ],
)
def test_only_the_host_changes_however_the_bytes_are_split(response, status, body):
    cuts = random.Random(1)
    with relaying() as ends:
        agent, provider = ends.open_call()
        for _ in range(10):
            cut = cuts.randrange(1, len(response))
            answer(provider, agent, response[:cut])
            answer(provider, agent, response[cut:])
            ends.send(agent)
            expect(provider, make_request(ends.host))

    seen = [(each.request_body, each.status, each.response_body) for each in ends.exchanges]
    assert seen == [(b"{ }", status, body)] * 10 + [(b"{ }", 0, b"")]
    assert ends.exchanges[0].url == f"http://{ends.host.decode()}/v1/messages"


def test_a_chunked_request_and_other_methods_pass_on_one_connection():
    chunked = {"more": b"Transfer-Encoding: chunked\r\n", "body": b"1\r\n{\r\n1\r\n}\r\n0\r\n\r\n"}
    with relaying() as ends:
        agent, provider = ends.open_call(start=b"HEAD /", body=b"")
        answer(provider, agent, OK.removesuffix(b"{}"))
        ends.send(agent, **chunked)
        expect(provider, make_request(ends.host, **chunked))
        answer(provider, agent, OK)

    assert [each.request_body for each in ends.exchanges] == [b"{}"]


@pytest.mark.parametrize("closer", [0, 1], ids=["agent", "provider"])
def test_when_one_side_closes_mid_stream_so_does_the_other_and_the_call_is_kept(closer):
    with relaying() as ends:
        agent, provider = sides = ends.open_call()
        answer(provider, agent, STREAM + b"1\r\na\r\n")
        sides[closer].close()
        assert is_closed(sides[1 - closer])

    assert [each.response_body for each in ends.exchanges] == [b"a"]


def test_a_provider_that_is_down_is_a_connection_error_and_no_key_is_logged(caplog):
    with relaying() as ends:
        ends.listener.close()
        assert is_closed(ends.send())
        assert is_closed(ends.send(more=b"Not a header " + KEY + b"\r\n"))

    assert f"Could not reach {ends.host.decode()}" in caplog.text
    assert KEY.decode() not in caplog.text


def test_a_websocket_passes_and_is_counted_as_skipped():
    with relaying() as ends:
        upgrade = b"Connection: Upgrade\r\nUpgrade: websocket\r\n"
        agent, provider = ends.open_call(start=b"GET /v1/responses", more=upgrade, body=b"")
        answer(provider, agent, b"HTTP/1.1 101 Switching\r\n" + upgrade + b"\r\n\x81\x00")
        answer(agent, provider, b"\x81\x80abcd")
        answer(provider, agent, b"\x88\x00")

    assert (ends.exchanges, ends.observer.dropped) == ([], 1)


def test_it_listens_on_loopback_and_refuses_requests_for_other_addresses():
    with relaying() as ends:
        own = ends.url.netloc.encode()
        for request in (
            make_request(b"page.example"),
            make_request(own, b"POST http://%b/v1/messages" % ends.host),
            make_request(own, b"CONNECT " + ends.host),
        ):
            (agent := ends.connect()).sendall(request)
            expect(agent, b"HTTP/1.1 421")
        ends.listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            ends.listener.accept()

    assert ends.url.hostname == "127.0.0.1"


@pytest.mark.parametrize("limit", ["MAX_RECORD", "MAX_HELD_BYTES"])
def test_a_call_past_a_limit_on_memory_passes_and_is_counted(monkeypatch, limit):
    monkeypatch.setattr(relay_capture, limit, 10)
    with relaying() as ends:
        for body in (b"{}", b"x" * 11, b"{}", b"{}", b"{}"):
            agent, provider = ends.open_call(body=body)
            answer(provider, agent, OK)

    assert (len(ends.exchanges), ends.observer.dropped) == (4, 1)


def test_a_response_that_cannot_be_parsed_still_passes():
    with relaying() as ends:
        agent, provider = ends.open_call()
        answer(provider, agent, STREAM + b"no length\r\n")
        answer(provider, agent, b"more")

    assert (ends.exchanges, ends.observer.dropped) == ([], 1)


def test_500_streams_are_open_at_once():
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 4096), hard))
    with relaying() as ends:
        calls = [ends.open_call() for _ in range(500)]
        for number, (agent, provider) in enumerate(calls):
            answer(provider, agent, STREAM + b"3\r\n%03d\r\n" % number)
        for agent, provider in calls:
            answer(provider, agent, b"0\r\n\r\n")

    assert [int(each.response_body) for each in ends.exchanges] == list(range(500))


@pytest.fixture
def tls(tmp_path):
    openssl = required("openssl", "install it with the system's package manager.")
    subprocess.run([openssl, *CERTIFICATE.split()], cwd=tmp_path, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "cert.pem", tmp_path / "key.pem")
    relay_upstream._load_certificates.cache_clear()
    return context


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"])
@pytest.mark.parametrize("proxy_user", ["", "me:p%40ss"], ids=["direct", "tunnel"])
def test_https_trusts_the_users_certificates(tls, tmp_path, monkeypatch, variable, proxy_user):
    monkeypatch.setenv(variable, str(tmp_path / "cert.pem"))
    with relaying("https", proxy_user) as ends:
        agent, provider = ends.send(), ends.accept()
        if proxy_user:
            expect(provider, b"CONNECT %b HTTP/1.1\r\nHost: %b\r\n" % (ends.host, ends.host))
            expect(provider, b"Proxy-Authorization: Basic bWU6cEBzcw==\r\n\r\n")
            provider.sendall(b"HTTP/1.1 200 Connected\r\n\r\n")
        with tls.wrap_socket(provider, server_side=True) as secured:
            expect(secured, make_request(ends.host))
            answer(secured, agent, OK)


def test_nothing_is_sent_to_a_provider_with_an_unknown_certificate(tls, caplog):
    with relaying("https") as ends:
        agent = ends.send()
        with pytest.raises((ssl.SSLError, ConnectionError)):
            tls.wrap_socket(ends.accept(), server_side=True)
        assert is_closed(agent)

    assert "certificate verify failed" in caplog.text


def test_a_proxy_that_refuses_is_named_without_its_password(caplog):
    with relaying("https", "me:hidden") as ends:
        agent, proxy = ends.send(), ends.accept()
        proxy.sendall(b"HTTP/1.1 407 Sign in\r\n\r\n")
        assert is_closed(agent)

    assert "the proxy answered 407" in caplog.text
    assert "hidden" not in caplog.text


def test_plain_http_goes_through_the_proxy_with_its_whole_address():
    with relaying("http", "me:p%40ss") as ends:
        agent, proxy = ends.send(start=b"POST /v1/messages"), ends.accept()
        host = ends.host + b"\r\nProxy-Authorization: Basic bWU6cEBzcw=="
        expect(proxy, make_request(host, b"POST http://%b/v1/messages" % ends.host))
        answer(proxy, agent, OK)
