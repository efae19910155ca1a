"""Clients that an HTTP library cannot play: uploads that stall, and thousands of agents."""

import asyncio
import hashlib
import re
import socket
from http.client import HTTPResponse

import psycopg


def start_upload(stack, path, token="", *, length=100_000, sent=b"{", method="POST"):
    """Send the headers and the start of a body. Without a `length`, the body is chunked."""
    framing = f"Content-Length: {length}" if length else "Transfer-Encoding: chunked"
    lines = [f"{method} {path} HTTP/1.1", "Host: 127.0.0.1", f"Authorization: Bearer {token}"]
    connection = socket.create_connection(("127.0.0.1", stack.port), timeout=60)
    connection.sendall("\r\n".join([*lines, framing, "", ""]).encode() + sent)
    return connection


def read_response(connection):
    with connection, HTTPResponse(connection) as response:
        response.begin()
        return response.status, response.read()


def insert_tokens(stack, account, scopes):
    """Give an account one token for each list of prefixes, and return their secrets."""
    secrets = [f"pl_{account}-{number}" for number in range(len(scopes))]
    columns = "user_id, label, digest, hint, prefixes, environments, created_at"
    with psycopg.connect(stack.database_url) as database:
        find_account = "SELECT id FROM registry_user WHERE username = %s"
        [user] = database.execute(find_account, [account]).fetchone()
        with database.cursor().copy(f"COPY registry_token ({columns}) FROM STDIN") as copy:
            for secret, scope in zip(secrets, scopes, strict=True):
                digest = hashlib.sha256(secret.encode()).hexdigest()
                copy.write_row([user, "", digest, secret[:9], scope, ["production"], "now"])
    return secrets


class PollingAgent:
    """Polls as the client library does, on one connection of its own and with its last ETag."""

    def __init__(self, port, prefix, token):
        self.port = port
        self.request = (
            f"GET /api/v1/prefixes/{prefix}/environments/production HTTP/1.1\r\n"
            f"Host: 127.0.0.1\r\nAuthorization: Bearer {token}\r\n"
        ).encode()
        self.etag = b'"none"'
        self.release = self.reader = self.writer = None

    async def poll(self, timeout=5):
        """Return the response's status, or 0 if none came in time."""
        try:
            async with asyncio.timeout(timeout):
                return await self._fetch()
        except (OSError, EOFError):
            self.close()
            return 0

    async def _fetch(self):
        if not self.writer or self.reader.at_eof():
            self.close()
            self.reader, self.writer = await asyncio.open_connection("127.0.0.1", self.port)
        self.writer.write(self.request + b"If-None-Match: " + self.etag + b"\r\n\r\n")
        head = await self.reader.readuntil(b"\r\n\r\n")
        if (status := int(head[9:12])) != 304:
            headers = dict(re.findall(rb"\n([^:]+): ([^\r]*)", head.lower()))
            await self.reader.readexactly(int(headers.get(b"content-length", 0)))
            if status == 200:
                self.etag, self.release = headers[b"etag"], int(headers[b"prefixledger-release"])
        return status

    def close(self):
        if self.writer:
            self.writer.close()
        self.writer = None
