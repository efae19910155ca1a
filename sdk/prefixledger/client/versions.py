"""A version in memory: checked against its digest once, and compiled once for each API."""

import math
import string
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache, partial
from hashlib import sha256

from prefixledger.documents.document import Document, make_version_id
from prefixledger.documents.slots import Rate, SlotValues
from prefixledger.errors import BadInput
from prefixledger.rendering import Renderer
from prefixledger.rendering.template import FilledValues

_WORDS = f"{string.ascii_letters} ".encode()
_WORD_CHARACTERS_PER_TOKEN = 3
_MESSAGE_FRAMING_TOKENS = 6


class ClientRenderer(Renderer):
    """A renderer that also works out the labels that a usage event needs."""

    def __init__(self, prefix: str, document: Document, api: str, model: str | None) -> None:
        super().__init__(document, api, model, prefix)
        if not self.model:
            raise BadInput("the document names none, so pass one to build()", "model")
        rates = self.template.rates
        self._variant_keys = [key for key in rates if rates[key] < Rate.REQUEST]
        slots = (slot for _, slot in self.prompt.setting_slots(document))
        self._variant_names = [slot.name for slot in slots if slot.rate < Rate.REQUEST]
        self._scale = max(self.prompt.rule.scale, 1)

    def hash_variant(self, filled: FilledValues, values: SlotValues) -> str:
        """Hash the slow-changing values, since each combination has a cache entry of its own."""
        texts = [filled[key] for key in self._variant_keys]
        texts += [str(values[name]) for name in self._variant_names]
        return sha256("\0".join(texts).encode(errors="replace")).hexdigest()[:16] if texts else ""

    def estimate_tokens(self, tail: str) -> int:
        """Estimate on the high side, since the shortfall of a low estimate would count as a miss.

        Estimating spares every agent the 60 MB of a tokenizer's vocabulary. Whatever is not part of
        an English word counts as a token, because some vocabularies split every digit.
        """
        if not tail:
            return 0
        others = len(tail.encode("ascii", "replace").translate(None, _WORDS))
        pieces = others + (len(tail) - others) / _WORD_CHARACTERS_PER_TOKEN
        return math.ceil(pieces * self._scale) + _MESSAGE_FRAMING_TOKENS


@dataclass(frozen=True)
class VerifiedVersion:
    id: str
    prefix: str
    number: int
    document: Document = field(repr=False)
    get_renderer: Callable[[str, str | None], ClientRenderer] = field(repr=False)


@lru_cache(maxsize=256)
def verify_version(id: str, prefix: str, number: int, stored: str) -> VerifiedVersion:
    if make_version_id(prefix, stored) != id:
        raise ValueError("its content does not match its digest")
    document = Document.loads(stored)
    get_renderer = lru_cache(64)(partial(ClientRenderer, prefix, document))
    return VerifiedVersion(id, prefix, number, document, get_renderer)
