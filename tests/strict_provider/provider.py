"""The server, with each provider's real SDK pointed at it."""

from . import turns
from .server import Server


class StrictProvider(Server):
    def __init__(self):
        super().__init__()
        self.env = turns.make_env(self.url)
        self._clients = {}

    def client(self, api):
        """Return a new client, which a test may wrap or change without affecting other tests."""
        return turns.make_client(api, self.url)

    def send(self, api, request, **more):
        if api not in self._clients:
            self._clients[api] = self.client(api)
        return turns.send(api, self._clients[api], {**request, **more})
