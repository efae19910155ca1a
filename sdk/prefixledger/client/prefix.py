"""A prefix as it is served at one moment, and the requests built from it."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, Literal, Protocol

from msgspec import Struct

from prefixledger.client.origin import RequestOrigin, stamp_request
from prefixledger.client.versions import VerifiedVersion
from prefixledger.documents.document import Document
from prefixledger.errors import BadInput
from prefixledger.rendering.apis import get_api
from prefixledger.rendering.conversation import MessageHistory
from prefixledger.rendering.sdk_arguments import to_sdk_arguments

ApiName = Literal["anthropic", "openai-chat", "openai-responses", "gemini", "bedrock-converse"]


class VersionSource(Protocol):
    """What `build` needs of the client that served a prefix."""

    def find_running_version(self, id: str, is_at_user_turn: bool) -> VerifiedVersion | None:
        """Return the version with this id, if a conversation that is on it should stay there."""

    def count_dropped_reasoning(self, messages: int) -> None: ...


class Prefix(Struct, frozen=True):
    """A prefix as `get` found it. It never changes, so get it for each call to see rollbacks."""

    version: VerifiedVersion
    release: int | None
    environment: str | None
    conversation: str | None
    checked_at: float
    #: The registry has not confirmed it lately, so this is the last good copy.
    stale: bool
    #: It was rolled back, and is served only because of `hold` or an outage.
    withdrawn: bool = False
    source: VersionSource | None = None

    @property
    def id(self) -> str:
        return self.version.id

    @property
    def number(self) -> int:
        return self.version.number

    @property
    def document(self) -> Document:
        return self.version.document

    @property
    def age(self) -> float:
        """Seconds since the registry last confirmed this."""
        return max(time.time() - self.checked_at, 0.0)

    def build(
        self,
        api: ApiName,
        messages: Sequence[Any] | str = (),
        variables: Mapping[str, Any] | None = None,
        *,
        model: str | None = None,
        task: str | None = None,
        restart: bool = False,
    ) -> dict[str, Any]:
        """Return the keyword arguments for that API's SDK, with cache markers and the tail.

        `messages` is one question, or the conversation so far in that API's own shape. A list is
        brought up to date in place, so save it after this call. A conversation stays on the
        version that it began on until that is rolled back. `restart` moves it to this version,
        with today's variables and tools, at the price of its cache and its reasoning.
        """
        history = (messages,) if isinstance(messages, str) else messages
        conversation = MessageHistory(get_api(api), history)
        values = {**variables} if variables else {}

        def build_from(version: VerifiedVersion) -> dict[str, Any]:
            renderer = version.get_renderer(api, model)
            body, filled, tail = renderer.render(values, conversation, restart)
            if self.source and conversation.dropped_reasoning:
                self.source.count_dropped_reasoning(conversation.dropped_reasoning)
            labels = self._build_labels(version, task)
            labels["variant"] = renderer.hash_variant(filled, values)
            labels["tail_tokens"] = renderer.estimate_tokens(tail)
            request = to_sdk_arguments(body, renderer)
            stamp_request(request, RequestOrigin(renderer, filled, values, labels))
            return request

        if not restart and (running := self._find_running_version(conversation)):
            # An agent may have stopped supplying what an old version needs.
            with suppress(BadInput):
                return build_from(running)
        return build_from(self.version)

    def _find_running_version(self, conversation: MessageHistory) -> VerifiedVersion | None:
        start = conversation.start
        if not (start and self.source) or start.version == self.id:
            return None
        if start.prefix != self.version.prefix:
            return None  # Another agent has handed the conversation over.
        return self.source.find_running_version(start.version, conversation.is_at_user_turn)

    def _build_labels(self, version: VerifiedVersion, task: str | None) -> dict[str, Any]:
        release = self.release if version is self.version else None
        # These are left out when unknown, so that the labels given to `wrap` apply.
        given = {"environment": self.environment, "conversation": self.conversation, "task": task}
        known = {name: value for name, value in given.items() if value}
        return {"version": version.id, "release": release, **known}
