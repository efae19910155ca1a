"""A prefix as it is served at one moment, and the requests built from it."""

import time
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from msgspec import Struct

from prefixledger.apis import genai_arguments
from prefixledger.client.compiled import Compiled
from prefixledger.client.origin import Origin, stamp
from prefixledger.client.versions import Version
from prefixledger.document import Document
from prefixledger.slots import Values

ApiName = Literal["anthropic", "openai-chat", "openai-responses", "gemini", "bedrock-converse"]


class Prefix(Struct, frozen=True):
    """It never changes, so get it again for each call: that is how a rollback arrives."""

    version: Version
    release: int | None
    environment: str | None
    conversation: str | None
    checked_at: float
    #: The registry has not confirmed it lately, so this is the last good copy.
    stale: bool
    #: It was rolled back, and is served only because of `hold` or an outage.
    withdrawn: bool = False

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
    ) -> dict[str, Any]:
        """The keyword arguments for that API's SDK, with the cache markers and the tail in place.

        `messages` is one question, or the conversation so far in that API's own shape. It is
        left as it is. Keep it as the history, and not the request, which holds this call's tail.
        """
        compiled = self.version.compiled(api, model)
        if isinstance(messages, str):
            messages = [compiled.spelling.message("user", [compiled.spelling.text(messages)])]
        values = {**variables} if variables else {}
        request = compiled.build(values, messages)
        if api == "gemini":
            request = genai_arguments(request, compiled.model)
        stamp(request, Origin(compiled, values, self._labels(compiled, values, task)))
        return request

    def _labels(self, compiled: Compiled, values: Values, task: str | None) -> dict[str, Any]:
        labels = {
            "version": self.version.id,
            "release": self.release,
            "variant": compiled.variant(values),
            "tail_tokens": compiled.tail_tokens(values),
        }
        # Left out when unknown, so that the labels given to `wrap` can stand in.
        if self.environment:
            labels["environment"] = self.environment
        if self.conversation:
            labels["conversation"] = self.conversation
        if task:
            labels["task"] = task
        return labels
