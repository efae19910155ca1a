"""How large a version really is on a model, judged from its first calls. Pure."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

from metrics.events.calls import Call
from metrics.rollups.causes import NOISE_TOKENS
from prefixledger.cache.prompt import Prompt
from prefixledger.cache.replay import count_readable
from prefixledger.cache.rules import CacheRule
from prefixledger.cache.spans import make_spans
from prefixledger.documents.document import Document
from prefixledger.documents.slots import Rate

SAMPLE_SIZE = 200


class SampledCall(NamedTuple):
    """One call of a sample. `input` leaves out the tail, and `variant` is 0 if unknown.

    A calibration stores its sample as arrays in this order, so add new fields at the end.
    """

    time: float
    read: int
    input: int
    written: int
    variant: int = 0

    @classmethod
    def of(cls, call: Call) -> Self:
        return cls(
            time=call.time,
            read=call.read,
            input=call.input - call.tail,
            written=call.written,
            variant=call.variant or 0,
        )


class SizeEstimate(NamedTuple):
    """What the text of a version says of it, before any call."""

    rule: CacheRule
    lifetime: int
    estimate: int
    fastest: Rate | None = None
    stable_share: float | None = None
    """The part up to the last cache point ahead of a per-request variable, if there is one."""

    @classmethod
    def of(cls, document: Document, model: str) -> Self:
        prompt = Prompt.of(document, model)
        rule, spans = prompt.rule, make_spans(prompt)
        tokens = sum(span.tokens for span in spans)
        fastest = max((slot.rate for block in prompt.blocks for slot in block.slots), default=None)
        stable = max(count_readable(rule, spans).values(), default=0) / (tokens or 1)
        share = stable if fastest == Rate.REQUEST else None
        return cls(
            rule=rule,
            lifetime=rule.lifetime(document.cache),
            estimate=round(tokens),
            fastest=fastest,
            stable_share=share,
        )


def measure_size(sample: Sequence[SampledCall], layout: SizeEstimate) -> tuple[int, bool]:
    """The tokens in the prefix, and whether the provider's counts showed them."""
    evidence = [call.read + call.written for call in sample if call.written]
    if reads := Counter(_find_whole_reads(sample, layout)):
        evidence.append(min(reads, key=lambda read: (-reads[read], read)))
    least_input = min(call.input for call in sample)
    if max(layout.estimate, least_input) < layout.rule.minimum:
        evidence = []  # The prefix is too short to be cached, so those were conversations.
    return min(least_input, *evidence or [layout.estimate]), bool(evidence)


def _find_whole_reads(sample: Sequence[SampledCall], layout: SizeEstimate) -> Iterator[int]:
    """What was read by calls that should have found the whole prefix in the cache."""
    last_use: dict[int, float] = {}
    for call in sample:
        warm = call.time - last_use.get(call.variant, float("-inf")) <= layout.lifetime
        last_use[call.variant] = call.time
        same_text = layout.fastest is None or (call.variant and layout.fastest != Rate.REQUEST)
        if call.read and warm and same_text:
            yield call.read


def measure_history_share(sample: Sequence[SampledCall], tokens: int) -> float | None:
    """Of the input past the prefix, the share that hits read; None if nothing hit."""
    hits = [call for call in sample if call.read and call.read > tokens - NOISE_TOKENS]
    if not hits:
        return None
    read = sum(call.read - tokens for call in hits if call.read >= tokens + NOISE_TOKENS)
    rest = sum(call.input - tokens for call in hits)
    # Rounded, so that one more call seldom forces a rebuild.
    return round(min(read / rest, 1), 2) if rest else 0.0


def count_stable_tokens(rule: CacheRule, tokens: int, share: float | None) -> int | None:
    return None if share is None else int(rule.keeps(round(tokens * share)))
