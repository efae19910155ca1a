"""A prefix's real traffic over a period, ready to be replayed with any document."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from itertools import accumulate
from statistics import mode

import msgspec
from django.db.models import Max, Min, Sum

from metrics.calibration.sizes import ODD_SHARE, SampledCall, count_odd
from metrics.forecasts import sampling
from metrics.forecasts.sampling import QuarterSummary
from metrics.forecasts.streams import CallStream, VersionSizes
from metrics.models import Calibration, Rollup
from metrics.periods import DAY, QUARTER
from prefixledger.cache.model import count_warm_read
from prefixledger.cache.prompt import Prompt
from prefixledger.cache.spans import count_ahead, make_spans
from prefixledger.documents.document import Document
from prefixledger.documents.slots import Rate
from registry import clock
from registry.models import Prefix

MAX_MODELS = 20
# With fewer sampled calls than this, a model's gaps are better read from its rollups.
ENOUGH_CALLS = 200
# In a shorter text, the provider's framing would distort the correction of an estimate.
ENOUGH_TOKENS = 100
# This share of calls, dated long before the rest, does not show when the traffic began.
STRAY_SHARE = 0.03


@dataclass(frozen=True)
class RecordedTraffic:
    streams: list[CallStream]  # The busiest model first.
    calls: int
    days: float
    lookback: int  # A variant that had been idle for more seconds than this may have looked new.

    @property
    def replayed(self) -> int:
        return sum(stream.replayed + stream.skipped for stream in self.streams)


def load_traffic(
    prefix: Prefix, start: datetime, end: datetime, served: Document
) -> RecordedTraffic:
    """Load a period's calls. `served` gives the size of versions that have no calibration."""
    summaries = _summarize_quarters(prefix, start, end)
    if not summaries:
        return RecordedTraffic([], 0, 0, 0)
    calls: Counter[str] = Counter()
    for summary in summaries:
        calls[summary.model] += summary.calls
    days = _count_days(prefix, start, end, summaries)
    models = sorted(calls, key=lambda model: (-calls[model], model))[:MAX_MODELS]
    streams = {
        model: CallStream(model, _load_sizes(prefix, model, served), served, calls[model], days)
        for model in models
    }
    lifetime = max(stream.rule.lifetime("long") for stream in streams.values())
    lookback = sampling.choose_lookback(summaries, lifetime)
    for call, weight in sampling.sample_calls(prefix.pk, summaries, lookback):
        if stream := streams.get(call.model):
            stream.add(call, weight)
    for model, stream in streams.items():
        if stream.replayed + stream.skipped < min(ENOUGH_CALLS, calls[model]):
            streams[model] = _build_from_rollups(stream, summaries)
    with_prefix = [stream for stream in streams.values() if stream.has_calls]
    return RecordedTraffic(with_prefix, calls.total(), days, lookback)


def _summarize_quarters(prefix: Prefix, start: datetime, end: datetime) -> list[QuarterSummary]:
    rows = Rollup.objects.quarters(start, end).filter(prefix=prefix, requests__gt=0, batched=False)
    summed = rows.values("start", "model").annotate(
        calls=Sum("requests"), first=Min("first_at"), last=Max("last_at"), input=Sum("input_tokens")
    )
    ordered = summed.order_by("first").values(*QuarterSummary._fields)
    return [QuarterSummary(**row) for row in ordered]


def _count_days(
    prefix: Prefix, start: datetime, end: datetime, summaries: list[QuarterSummary]
) -> float:
    """Count a period's days. One that is still running starts at the prefix's first call."""
    since, until, now = start.timestamp(), end.timestamp(), clock.now().timestamp()
    if until > now - QUARTER:
        until = max(now, summaries[-1].last)
        strays = int(STRAY_SHARE * sum(summary.calls for summary in summaries))
        earlier = Rollup.objects.filter(prefix=prefix, daily=False, batched=False, start__lt=start)
        if sum(earlier.values_list("requests", flat=True)[: strays + 1]) <= strays:
            since = _find_traffic_start(summaries, strays, until)
    return max((until - since) / DAY, 1)


def _find_traffic_start(summaries: list[QuarterSummary], strays: int, until: float) -> float:
    """Return the time of the first call, passing over up to `strays` that came long before."""
    totals = zip(summaries, accumulate(summary.calls for summary in summaries), strict=True)
    busy_from = next(summary.first for summary, total in totals if total > strays)
    earliest = busy_from - ODD_SHARE * (until - busy_from)
    return next(summary.first for summary in summaries if summary.first >= earliest)


def _load_sizes(prefix: Prefix, model: str, served: Document) -> VersionSizes:
    """Scale estimates by the served version's calibration, or else the latest measured one."""
    known = Calibration.objects.filter(prefix=prefix, model=model).defer("sample")
    best = known.select_related("version").order_by("-measured", "-version_id")
    own = best.filter(version__stored=served.dumps()).first()
    basis = own if own and own.measured else best.filter(measured=True).first() or own
    scale, measured = (_measure_scale(basis), basis.measured) if basis else (1.0, False)
    by_version = {
        version: tokens * (1 if exact or (scale < 1 and not measured) else scale)
        for version, tokens, exact in known.values_list("version_id", "tokens", "measured")
    }
    tokens = count_ahead(Prompt.from_document(served, model)) * scale
    return VersionSizes(scale, measured, tokens, by_version)


def _measure_scale(known: Calibration) -> float:
    """Return the model's real tokens for each estimated token."""
    prompt = Prompt.from_document(known.version.document, known.model)
    size, estimate = float(known.tokens), count_ahead(prompt)
    stable = count_warm_read(prompt.rule, make_spans(prompt))
    has_clock = any(block.rate == Rate.REQUEST for block in prompt.blocks)
    if has_clock and not known.measured and stable >= ENOUGH_TOKENS:
        # A per-request variable hides the full size, but reads still measure the part before it.
        sample = msgspec.msgpack.decode(known.sample, type=list[SampledCall])
        reads = [call.read for call in sample if call.read]
        if len(reads) > count_odd(len(sample)):
            size = max(size, min(estimate * mode(reads) / stable, known.min_input))
    return size / estimate if size and estimate else 1


def _build_from_rollups(sparse: CallStream, summaries: list[QuarterSummary]) -> CallStream:
    own = [summary for summary in summaries if summary.model == sparse.model]
    calls = sum(summary.calls for summary in own)
    stream = CallStream(sparse.model, sparse.sizes, sparse.served, calls, sparse.days)
    for call, weight in sampling.synthesize_calls(own):
        stream.add(call, weight)
    stream.replayed = stream.skipped = 0
    return stream
