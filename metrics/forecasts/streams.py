"""One model's calls to a prefix, reduced to what the cache model needs to replay them."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property, lru_cache

from metrics.calibration.sizes import OUTLIER_FACTOR
from metrics.events.calls import Call
from metrics.events.pricing import PriceBook
from prefixledger.cache.model import Bill
from prefixledger.cache.prompt import Prompt
from prefixledger.cache.replay import DAY, LIFETIMES, TrafficProfile, WarmShares, replay_traffic
from prefixledger.cache.rules import get_rule
from prefixledger.cache.spans import count_tail, make_spans
from prefixledger.diff.impact import LiveEntries
from prefixledger.documents.document import Document
from prefixledger.documents.slots import Rate
from prefixledger.prices import RateCard

# Reads that pass the prefix by less than this are the framing of the next message.
FRAMING_TOKENS = 32
# A call that read this share of its conversation's previous call found all of it in the cache.
READ_BACK_SHARE = 0.9


@dataclass
class VersionSizes:
    """The size of each version on one model, and how far usage has corrected the estimate."""

    scale: float = 1
    measured: bool = False
    default: float = 0
    by_version: dict[int, float] = field(default_factory=dict)

    def is_too_short(self, call: Call) -> bool:
        """Return whether a call cannot have sent the prefix, as a request for a title cannot."""
        size = self.by_version.get(call.version_id) or min(self.by_version.values(), default=0)
        return 0 < call.input * OUTLIER_FACTOR < size


@dataclass(slots=True)
class _WarmSums:
    """Sums over the calls that followed another of their kind within one lifetime."""

    lifetime: int
    shared: float = 0
    variant: float = 0
    variant_seconds: float = 0
    conversation: float = 0
    conversation_seconds: float = 0
    history: float = 0


class CallStream:
    def __init__(
        self, model: str, sizes: VersionSizes, served: Document, calls: int, days: float
    ) -> None:
        """`served` is the document that the calls were made with."""
        self.model, self.sizes, self.served = model, sizes, served
        self._all_calls, self.days = calls, days
        self.skipped, self._skipped_weight = 0, 0.0
        self.rule, self.replayed = get_rule(model), 0
        self._warm = {cache: _WarmSums(self.rule.lifetime(cache)) for cache in LIFETIMES}
        self._last: dict[Hashable, float] = {}
        self._turns: dict[Hashable, Call] = {}
        self._calls_so_far: Counter[Hashable] = Counter()
        self._by_turn: defaultdict[int, float] = defaultdict(float)  # The weight of later turns.
        # By version: how many more warm calls read their conversation back than did not.
        self._read_back: Counter[int] = Counter()
        self._latest_version = 0
        self._tariffs: defaultdict[tuple[str, str, int], float] = defaultdict(float)
        self._weight = self._turn = self._tail = self._with_variant = self._in_conversation = 0.0
        self._billed: defaultdict[str, float] = defaultdict(float)

    @property
    def has_calls(self) -> bool:
        return self._weight > 0

    @property
    def calls(self) -> float:
        """The number of calls in the period that sent the prefix."""
        return self._all_calls * self._weight / (self._weight + self._skipped_weight)

    def add(self, call: Call, weight: float) -> None:
        if self.sizes.is_too_short(call):
            self.skipped += weight > 0
            self._skipped_weight += weight
            return
        time, scope, last = call.time, call.cache_scope, self._last
        idle = time - last.get(scope, -math.inf)
        variant_idle = time - last.get((scope, call.variant), -math.inf)
        last[scope] = last[scope, call.variant] = time
        previous = None
        if call.conversation is not None:
            previous = self._turns.get((scope, call.conversation))
            self._turns[scope, call.conversation] = call
        if previous:
            self._calls_so_far[scope, call.conversation] += 1
            self._by_turn[self._calls_so_far[scope, call.conversation] + 1] += weight
            if time - previous.time <= self.rule.lifetime():
                is_read = call.read >= READ_BACK_SHARE * (previous.input - previous.tail)
                self._read_back[call.version_id] += 1 if is_read else -1
                self._latest_version = call.version_id
        if weight:
            self._add_to_sums(call, weight, idle, variant_idle, previous)

    def _add_to_sums(
        self, call: Call, weight: float, idle: float, variant_idle: float, previous: Call | None
    ) -> None:
        turn = self._count_after_prefix(call)
        pause, history = math.inf, 0.0
        if previous:
            pause = call.time - previous.time
            history = min(self._count_after_prefix(previous), turn)
        elif call.conversation is None and self.sizes.measured:
            # With no id to follow, a read past the prefix is the only sign of a conversation.
            beyond = turn - (call.input - call.tail - call.read)
            if beyond > FRAMING_TOKENS:
                pause, history = 0, beyond
        for warm in self._warm.values():
            if idle <= warm.lifetime:
                warm.shared += weight
            if variant_idle <= warm.lifetime:
                warm.variant += weight
                warm.variant_seconds += weight * variant_idle
            if pause <= warm.lifetime:
                warm.conversation += weight
                warm.conversation_seconds += weight * pause
                warm.history += weight * history
        self.replayed += 1
        self._weight += weight
        self._turn += weight * turn
        self._tail += weight * call.tail
        self._with_variant += weight * (call.variant is not None)
        self._in_conversation += weight * (call.conversation is not None)
        # Rounded up, so that a call stays in its price tier.
        self._tariffs[call.provider, call.tariff, -(-call.input // 1000) * 1000] += weight
        self._billed["uncached"] += weight * (call.input - call.read - call.written)
        self._billed["read"] += weight * call.read
        self._billed["written"] += weight * call.written
        self._billed["written_long"] += weight * call.written_long

    def _count_after_prefix(self, call: Call) -> float:
        size = self.sizes.by_version.get(call.version_id, self.sizes.default)
        return max(call.input - call.tail - size, 0)

    @property
    def billed(self) -> Bill:
        """The mean bill of a call, as the provider reported it."""
        return Bill(**self._billed).times(1 / self._weight)

    @cached_property
    def traffic(self) -> TrafficProfile:
        """The profile of these calls. It is cached, so read it only after adding all of them."""
        calls = self._weight
        warmth = {
            cache: WarmShares(
                shared=warm.shared / calls,
                variant=warm.variant / calls,
                conversation=warm.conversation / calls,
                history=warm.history / (warm.conversation or 1),
            )
            for cache, warm in self._warm.items()
        }
        return TrafficProfile(
            calls_per_day=self.calls / self.days,
            warmth=warmth,
            turn=self._turn / calls,
            conversations=self._in_conversation > calls / 2 or warmth["long"].conversation > 0.01,
            variant_rate=self._find_variant_rate(),
        )

    def _find_variant_rate(self) -> Rate | None:
        blocks = Prompt.from_document(self.served).blocks
        rates = {slot.rate for block in blocks for slot in block.slots}
        # A variant that digests a per-request value never repeats, and so says nothing.
        unique = Rate.REQUEST in rates and not self._warm["long"].variant
        if unique or self._with_variant <= self._weight / 2:
            return None
        return max(rates - {Rate.REQUEST}, default=None)

    def replay(self, prompt: Prompt, shrink: float = 1) -> Bill:
        """Return the mean bill of a call, had they all been made with `prompt`."""
        scale, traffic = self.sizes.scale, self.traffic
        served = Prompt.from_document(self.served, self.model)
        tails = zip(self._average_tails(prompt), self._average_tails(served), strict=True)
        unmarked, marked, more_history = ((new - old) * scale for new, old in tails)
        warmth = {
            cache: each._replace(history=max(each.history + more_history, 0) * bool(each.history))
            for cache, each in traffic.warmth.items()
        }
        traffic = traffic._replace(turn=max(traffic.turn + marked, 0), warmth=warmth)
        tail = max(self._tail / self._weight + unmarked, -traffic.turn)
        spans = make_spans(prompt, scale * shrink)
        if not self._refills_variables(served):
            spans = [span._replace(rate=min(span.rate, Rate.CONVERSATION)) for span in spans]
        return replay_traffic(prompt.rule, spans, traffic, tail)

    def _average_tails(self, prompt: Prompt) -> tuple[float, float, float]:
        """Return a mean call's tail tokens: unmarked, marked, and in readable history.

        A tail that changes is added on each turn and stays. A fixed one is sent once. Only a
        conversation's first call leaves its tail unmarked.
        """
        changes = prompt.tail and prompt.tail.rate == Rate.REQUEST
        tokens, calls = count_tail(prompt), self._by_turn.items()
        marked = sum(weight * (turn if changes else 1) for turn, weight in calls if turn > 1)
        readable = sum(weight * (turn - 1 if changes else 1) for turn, weight in calls if turn > 2)
        following = sum(weight for turn, weight in calls if turn > 1)
        each = tokens / self._weight
        unmarked = self._weight - following
        return each * unmarked, each * marked, tokens * readable / (following or 1)

    def _refills_variables(self, served: Prompt) -> bool:
        """Return whether callers fill a per-request variable again within a conversation.

        The library fills it once, when the conversation opens.
        """
        has_one = any(block.rate == Rate.REQUEST for block in served.blocks)
        return has_one and self._read_back[self._latest_version] <= 0

    def count_live_entries(self, cache: str) -> LiveEntries:
        """Count the cache entries that are waiting to be read again at an average moment."""
        warm = self._warm["long" if cache == "long" else "short"]
        per_second = self.calls / self._weight / (self.days * DAY)
        variants = max(warm.variant_seconds * per_second, 1)
        conversations = warm.conversation_seconds * per_second
        copies = {Rate.TENANT: variants, Rate.USER: variants, Rate.CONVERSATION: conversations}
        return LiveEntries(copies, warm.history / (warm.conversation or 1))

    def average_rates(self, book: PriceBook, model: str) -> RateCard | None:
        """Average today's prices of `model` over these calls' providers, tariffs and tiers."""
        shares: defaultdict[RateCard, float] = defaultdict(float)
        get_price = lru_cache(book.get_price)
        # A few huge calls, in a dearer tier, must not set the price of every call's prefix.
        limit = max(OUTLIER_FACTOR * (self.sizes.default + self.traffic.turn), 1)
        for (provider, tariff, size), weight in self._tariffs.items():
            if price := get_price(model, provider if model == self.model else "", tariff):
                shares[price.rates(size)] += weight * min(max(size, 1), limit)
        total = sum(shares.values())
        parts = [rates.scaled(Decimal(share / total)) for rates, share in shares.items()]
        sums: dict = {kind: sum(getattr(part, kind) for part in parts) for kind in RateCard._fields}
        return RateCard(**sums) if parts else None
