"""Measuring a version's size on a model from its first calls, without any queries."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from math import inf, isclose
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
ODD_SHARE = 0.1
"""This share of calls may be odd, as a request for a title is, without moving any measurement."""
OUTLIER_FACTOR = 4
"""A call this many times smaller or larger than expected is not an ordinary call."""
ESTIMATE_ERROR = 0.25
"""How far from its estimate a size, or the place of a cache point, may really be."""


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
    conversation: int = 0

    @property
    def written_end(self) -> int:
        """The position up to which the call wrote to the cache, or 0 if it wrote nothing."""
        return self.read + self.written if self.written else 0

    @classmethod
    def from_call(cls, call: Call) -> Self:
        return cls(
            time=call.time,
            read=call.read,
            input=call.input - call.tail,
            written=call.written,
            variant=call.variant or 0,
            digest=call.digest,
            conversation=call.conversation or 0,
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


class MeasuredSize(NamedTuple):
    tokens: int
    measured: bool
    """False if the size rests on the estimate from the text."""
    min_input: int
    """The smallest input of an ordinary call, which no estimate may exceed."""


@dataclass
class _Conversation:
    """Sampled calls of which only the first tells much, because the others include history."""

    first: SampledCall
    prefix_read: int
    """What the first call read if that should have been the whole prefix, or else 0."""
    calls: int = 1
    was_read_back: bool = False


def count_odd(total: int) -> int:
    """Return how many of this many calls may be odd, and so must not decide anything."""
    return max(int(total * ODD_SHARE), total > 2)


def find_outlier_limit(sizes: Collection[int]) -> int:
    """Return the size above which a call is too far from the others to speak for them."""
    return OUTLIER_FACTOR * sorted(sizes, reverse=True)[count_odd(len(sizes))]


def measure_size(sample: Sequence[SampledCall], expected: SizeEstimate) -> MeasuredSize:
    """Find the size of the prefix from the evidence that most of these calls agree on."""
    calls = [call for call in sample if call.input * OUTLIER_FACTOR >= expected.estimate]
    if len(calls) <= count_odd(len(sample)):
        if sum(bool(call.read or call.written) for call in sample) <= count_odd(len(sample)):
            return MeasuredSize(expected.estimate, False, expected.estimate)
        calls = list(sample)  # They cached something, so it is the estimate that is wrong.

    conversations, odd = _group_conversations(calls, expected), count_odd(len(calls))
    min_input = _find_smallest(conversations, odd, lambda each: each.first.input)
    estimated = MeasuredSize(min(expected.estimate, min_input), False, min_input)
    if max(expected.estimate, min_input) < expected.rule.minimum:
        return estimated  # The prefix is too short to be cached, so only conversations were.

    read = _find_agreed_size(conversations, expected, lambda each: each.prefix_read)
    written = _find_agreed_size(conversations, expected, lambda each: each.first.written_end)
    cached = [c for c in conversations if c.prefix_read or c.first.written or c.was_read_back]
    if not read and not written and sum(each.calls for each in cached) <= odd:
        return estimated
    # A call may write its question too, so writes give only an upper bound.
    bound = _find_smallest(
        conversations,
        odd,
        lambda each: (not read and each.prefix_read) or each.first.written_end or each.first.input,
    )
    return MeasuredSize(min(bound, read or written or bound), True, min_input)


def _group_conversations(
    calls: Sequence[SampledCall], expected: SizeEstimate
) -> list[_Conversation]:
    """Join each call to the one that it continues, by its id or else by what it read."""
    conversations: list[_Conversation] = []
    last_turns: defaultdict[int, list[tuple[SampledCall, _Conversation]]] = defaultdict(list)
    slack = expected.rule.step + NOISE_TOKENS
    for call, read in zip(calls, _list_whole_reads(calls, expected), strict=True):
        latest = last_turns[call.conversation]
        if turn := next((each for each in latest[::-1] if _continues(call, each[0], slack)), None):
            latest.remove(turn)
            conversation = turn[1]
            conversation.calls += 1
            conversation.was_read_back |= call.read > max(conversation.first.input - slack, 0)
        else:
            conversations.append(conversation := _Conversation(call, read))
        latest.append((call, conversation))
    return conversations


def _continues(call: SampledCall, previous: SampledCall, slack: int) -> bool:
    if call.conversation:
        return previous.input <= call.input <= OUTLIER_FACTOR * previous.input
    # It read all that the previous call sent, and that call had added something of its own.
    is_read_back = -NOISE_TOKENS < previous.input - call.read < slack
    return is_read_back and previous.read + slack < previous.input < call.input - slack


def _list_whole_reads(calls: Sequence[SampledCall], expected: SizeEstimate) -> Iterator[int]:
    """Yield what each call read if it should have found the whole prefix cached, or else 0."""
    last_use: dict[int, float] = {}
    written: set[int] = set()
    for call in calls:
        warm = call.time - last_use.get(call.variant, -inf) <= expected.lifetime
        same_text = expected.fastest is None or (call.variant and expected.fastest != Rate.REQUEST)
        yield call.read if (warm and same_text) or call.read in written else 0
        last_use[call.variant] = call.time
        written.add(call.written_end)


def _find_smallest(
    conversations: list[_Conversation], odd: int, size: Callable[[_Conversation], int]
) -> int:
    """Return the smallest size, after passing over `odd` calls."""
    return sorted(size(each) for each in conversations for _ in range(each.calls))[odd]


def _find_agreed_size(
    conversations: list[_Conversation], expected: SizeEstimate, size: Callable[[_Conversation], int]
) -> int:
    """Return the smallest size that many conversations show exactly, or 0 if there is none."""
    votes, calls = Counter[int](), Counter[int]()
    for each in conversations:
        votes[size(each)] += 1
        calls[size(each)] += each.calls
    odd = count_odd(calls.total())
    # Odd calls seldom come near the estimate, so a size that does needs fewer witnesses.
    few = min(int(calls.total() * ODD_SHARE), 2)
    credible = [
        tokens
        for tokens, count in calls.items()
        if tokens
        and count > (few if isclose(tokens, expected.estimate, rel_tol=ESTIMATE_ERROR) else odd)
    ]
    most = max((votes[tokens] for tokens in credible), default=0)
    return min((tokens for tokens in credible if 2 * votes[tokens] >= most), default=0)


def measure_history_share(sample: Sequence[SampledCall], tokens: int) -> float | None:
    """Return the share of input after the prefix that cache hits read, or None with few hits."""
    hits = [call for call in sample if call.read and call.read > tokens - NOISE_TOKENS]
    if len(hits) <= count_odd(len(sample)):
        return None
    limit = tokens + find_outlier_limit([max(call.input - tokens, 0) for call in hits])
    hits = [call for call in hits if call.input <= limit]
    read = sum(call.read - tokens for call in hits if call.read >= tokens + NOISE_TOKENS)
    rest = sum(call.input - tokens for call in hits)
    # Rounded, so that one more call seldom forces a rebuild.
    return round(min(read / rest, 1), 2) if rest > 0 else 0.0


def measure_max_history(sample: Sequence[SampledCall]) -> int:
    """Return the most history to assume of any call. As a power of two, it seldom changes."""
    return 1 << find_outlier_limit([call.input for call in sample]).bit_length()
