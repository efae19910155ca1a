import pytest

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
