"""Measuring a version's size on a model from its first calls, without any queries."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

from metrics.events.calls import Call
from prefixledger.cache.model import count_warm_read
from prefixledger.cache.prompt import Prompt
from prefixledger.cache.rules import CacheRule
from prefixledger.cache.spans import make_spans
from prefixledger.documents.document import Document
from prefixledger.documents.slots import Rate

SAMPLE_SIZE = 200
NOISE_TOKENS = 16
"""A difference of fewer tokens than this is ignored."""


class SampledCall(NamedTuple):
    """One call of a sample. `input` leaves out the tail, and `variant` is 0 if unknown.

    A calibration stores its sample as arrays in this order, so add new fields at the end.
    """

    time: float
    read: int
    input: int
    written: int
    variant: int = 0
    digest: int = 0

    @classmethod
    def from_call(cls, call: Call) -> Self:
        return cls(
            time=call.time,
            read=call.read,
            input=call.input - call.tail,
            written=call.written,
            variant=call.variant or 0,
            digest=call.digest,
        )


class SizeEstimate(NamedTuple):
    """What a version's text tells about its size, before any call is seen."""

    rule: CacheRule
    lifetime: int
    estimate: int
    fastest: Rate | None = None
    stable_share: float | None = None
    """The part up to the last cache point ahead of a per-request variable, if there is one."""

    @classmethod
    def from_document(cls, document: Document, model: str) -> Self:
        prompt = Prompt.from_document(document, model)
        rule, spans = prompt.rule, make_spans(prompt)
        tokens = sum(span.tokens for span in spans)
        fastest = max((slot.rate for block in prompt.blocks for slot in block.slots), default=None)
        stable = count_warm_read(rule, spans) / (tokens or 1)
        share = stable if fastest == Rate.REQUEST else None
        return cls(
            rule=rule,
            lifetime=rule.lifetime(document.cache),
            estimate=round(tokens),
            fastest=fastest,
            stable_share=share,
        )


def measure_size(sample: Sequence[SampledCall], expected: SizeEstimate) -> tuple[int, bool]:
    """Return the tokens in the prefix, and whether they were measured rather than estimated."""
    evidence = [call.read + call.written for call in sample if call.written]
    if reads := Counter(_find_whole_reads(sample, expected)):
        evidence.append(min(reads, key=lambda read: (-reads[read], read)))
    min_input = min(call.input for call in sample)
    if max(expected.estimate, min_input) < expected.rule.minimum:
        evidence = []  # The prefix is too short to be cached, so those were conversations.
    return min(min_input, *evidence or [expected.estimate]), bool(evidence)


def _find_whole_reads(sample: Sequence[SampledCall], expected: SizeEstimate) -> Iterator[int]:
    """Yield the tokens read by each call that should have found the whole prefix cached."""
    last_use: dict[int, float] = {}
    for call in sample:
        warm = call.time - last_use.get(call.variant, float("-inf")) <= expected.lifetime
        last_use[call.variant] = call.time
        same_text = expected.fastest is None or (call.variant and expected.fastest != Rate.REQUEST)
        if call.read and warm and same_text:
            yield call.read


def measure_history_share(sample: Sequence[SampledCall], tokens: int) -> float | None:
    """Return the share of input after the prefix that cache hits read, or None with no hits."""
    hits = [call for call in sample if call.read and call.read > tokens - NOISE_TOKENS]
    if not hits:
        return None
    read = sum(call.read - tokens for call in hits if call.read >= tokens + NOISE_TOKENS)
    rest = sum(call.input - tokens for call in hits)
    # Rounded, so that one more call seldom forces a rebuild.
    return round(min(read / rest, 1), 2) if rest else 0.0
