"""A document made ready for one API and model, with what its events say about each call."""

import math
import string
from hashlib import sha256

from prefixledger.apis import api_named
from prefixledger.document import Document, Rate
from prefixledger.errors import BadInput
from prefixledger.rendering import Renderer
from prefixledger.rules import rule_for
from prefixledger.slots import Values

_WORDS = f"{string.ascii_letters} ".encode()
_WORD_CHARACTERS_A_TOKEN = 3
_MESSAGE_FRAMING_TOKENS = 6


class Compiled(Renderer):
    def __init__(self, document: Document, api: str, model: str | None) -> None:
        super().__init__(document, api, model)
        if not self.model:
            raise BadInput("the document names none, so pass one to build()", "model")
        self.spelling = api_named(api)
        self._slow = [name for name, rate in self.prefix_variables.items() if rate < Rate.REQUEST]
        self._scale = max(rule_for(self.model, api).scale, 1)

    def variant(self, values: Values) -> str:
        """A digest of the values that pick one cache entry among this version's."""
        if not self._slow:
            return ""
        text = "\0".join([str(values.get(name)) for name in self._slow])
        return sha256(text.encode("utf-8", "replace")).hexdigest()[:16]

    def tail_tokens(self, values: Values) -> int:
        """An estimate that leans high, since the shortfall of a low one would be booked as a miss.

        It also spares every agent the 60 MB of a tokenizer's vocabulary. Whatever is not part of
        an English word counts as a token, because some vocabularies split every digit.
        """
        if not (tail := self.tail(values)):
            return 0
        others = len(tail.encode("ascii", "replace").translate(None, _WORDS))
        pieces = others + (len(tail) - others) / _WORD_CHARACTERS_A_TOKEN
        return math.ceil(pieces * self._scale) + _MESSAGE_FRAMING_TOKENS
