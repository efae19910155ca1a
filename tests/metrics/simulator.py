"""A provider's cache that knows why it missed. It imports nothing from the product."""

from collections import Counter
from dataclasses import dataclass, field

SONNET, HAIKU = "claude-sonnet-4-6", "claude-haiku-4-5"
MINIMUM = {SONNET: 1024, HAIKU: 4096}
LIFETIME = {"short": 300, "long": 3600, "none": 300}


@dataclass(frozen=True)
class Text:
    """A prompt of two sections. `variable` opens the second one, or the first if `on_top`."""

    head: int
    body: int
    model: str = SONNET
    cache: str = "short"
    variable: str = ""
    on_top: bool = False
    wording: int = 0

    @property
    def size(self):
        return self.head + self.body

    def document(self):
        # The provider counts a tenth more than there are words, so estimates are off.
        texts = [
            f"Edition {self.wording}." + " word" * round(self.head / 1.2),
            " word" * round(self.body / 1.2),
        ]
        if self.variable:
            texts[not self.on_top] = "{{value}}" + texts[not self.on_top]
        return {
            "model": self.model,
            "cache": self.cache,
            "system": [{"name": f"part-{n}", "text": text} for n, text in enumerate(texts)],
            "variables": {"value": self.variable} if self.variable else {},
        }


@dataclass
class Talk:
    """A conversation. `cached` holds, by model, how far it was written, with what, and when."""

    tenant: int
    tokens: int = 0
    previous: tuple | None = None
    cached: dict = field(default_factory=dict)


class Provider:
    def __init__(self):
        self.missed = Counter()
        self._last_use = {}
        self._called = set()

    def call(self, time, release, text, model, talk, question, *, evicted=False, drift=False):
        """Return the tokens that were uncached, read and written."""
        total = text.size + talk.tokens + question
        reusable = min(total, max(text.size, talk.previous[2] if talk.previous else 0))
        value = {"tenant": talk.tenant, "conversation": id(talk)}.get(text.variable)
        marked = text.cache != "none" and total >= MINIMUM[model]
        warm = self._warm(time, text, model, talk, value) if marked else 0
        read = 0 if evicted or drift else warm
        edges = sorted({read, warm, self._head(text, model), text.size, reusable})
        for start, end in zip(edges, edges[1:], strict=False):  # noqa: RUF007
            if read <= start and end <= reusable:
                why = self._why(start, time, release, text, model, talk, reusable, drift)
                lost = start < warm and why not in ("drift", "too_short")
                self.missed["unexplained" if lost else why] += end - start
        self._called.add((release, model))
        if total >= MINIMUM[model]:  # A shorter call leaves nothing in the cache.
            self._last_use[text, model, "head"] = self._last_use[text, model, value] = time
        talk.previous = (text, model, total, time)
        if marked:
            talk.cached[model] = (total, text, time)
        return (0, read, total - read) if marked else (total, 0, 0)

    def _alive(self, key, time):
        return time - self._last_use.get(key, -1e9) <= LIFETIME[key[0].cache]

    def _head(self, text, model):
        """Where the marker ahead of the variable is, if it can hold anything."""
        return text.head if text.variable and not text.on_top and text.head >= MINIMUM[model] else 0

    def _warm(self, time, text, model, talk, value):
        if text.variable != "request":
            tokens, its_text, when = talk.cached.get(model, (0, None, 0))
            if its_text == text and time - when <= LIFETIME[text.cache]:
                return tokens
            if text.size >= MINIMUM[model] and self._alive((text, model, value), time):
                return text.size
        return self._head(text, model) if self._alive((text, model, "head"), time) else 0

    def _why(self, position, time, release, text, model, talk, reusable, drift):
        if reusable < MINIMUM[model]:
            return "too_short"
        if text.cache == "none":
            return "not_marked"
        if drift:
            return "drift"
        if text.variable == "request" and position >= self._head(text, model):
            return "variable"
        if position >= text.size:
            its_text, its_model, _, when = talk.previous
            if its_text != text:
                return "release"
            if time - when > LIFETIME[text.cache]:
                return "expired"
            return "model_switch" if its_model != model else "unexplained"
        if (release, model) not in self._called:
            return "release"
        if self._alive((text, model, "head"), time):
            return "variable" if text.variable else "unexplained"
        elsewhere = any(self._alive((text, other, "head"), time) for other in MINIMUM)
        return "model_switch" if elsewhere else "expired"
