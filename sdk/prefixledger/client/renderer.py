"""A document made ready for one API and model, with what its events say about each call."""

import math
import string
from hashlib import sha256

from prefixledger.documents.document import Document, Rate
from prefixledger.documents.slots import SlotValues
from prefixledger.errors import BadInput
from prefixledger.rendering import Renderer
from prefixledger.rendering.template import FilledValues

_WORDS = f"{string.ascii_letters} ".encode()
_WORD_CHARACTERS_PER_TOKEN = 3
_MESSAGE_FRAMING_TOKENS = 6


class ClientRenderer(Renderer):
    def __init__(self, prefix: str, document: Document, api: str, model: str | None) -> None:
        super().__init__(document, api, model, prefix)
        if not self.model:
            raise BadInput("the document names none, so pass one to build()", "model")
        self._slow = [key for key, rate in self.template.rates.items() if rate < Rate.REQUEST]
        in_settings = (slot for _, slot in self.prompt.setting_slots(document))
        self._slow_in_settings = [slot.name for slot in in_settings if slot.rate < Rate.REQUEST]
        self._scale = max(self.prompt.rule.scale, 1)

    def variant(self, fills: FilledValues, values: SlotValues) -> str:
        """A digest of the values that pick one cache entry among this version's."""
        texts = [fills[key] for key in self._slow]
        texts += [str(values[name]) for name in self._slow_in_settings]
        return sha256("\0".join(texts).encode(errors="replace")).hexdigest()[:16] if texts else ""

    def estimate_tokens(self, tail: str) -> int:
        """An estimate that leans high, since the shortfall of a low one would be booked as a miss.

        It also spares every agent the 60 MB of a tokenizer's vocabulary. Whatever is not part of
        an English word counts as a token, because some vocabularies split every digit.
        """
        if not tail:
            return 0
        others = len(tail.encode("ascii", "replace").translate(None, _WORDS))
        pieces = others + (len(tail) - others) / _WORD_CHARACTERS_PER_TOKEN
        return math.ceil(pieces * self._scale) + _MESSAGE_FRAMING_TOKENS
