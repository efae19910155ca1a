"""Simulated calls, each sent through the cache model in turn, as usage to replay."""

from datetime import timedelta
from itertools import count
from typing import NamedTuple

import pytest

from metrics.receiving import inbox
from metrics.rollups import pipeline
from prefixledger.cache.model import CacheSpan, PromptCache
from prefixledger.cache.prompt import Prompt
from prefixledger.cache.rules import get_rule
from prefixledger.cache.spans import count_tail, make_spans
from prefixledger.documents.slots import Rate
from prefixledger.prices import price_of
from prefixledger.providers.usage import UsageEvent
from registry import clock
from tests.support.feed import MONDAY
from tests.support.prompts import SONNET

NEXT_MONDAY = MONDAY + timedelta(days=7)
QUESTION, TURN = 20, 400


class Call(NamedTuple):
    second: float
    model: str = SONNET
    tenant: str = ""
    conversation: str = ""


def every(seconds, days=7, **labels):
    return [Call(second, **labels) for second in range(0, days * 86_400, seconds)]


def bills(document, calls, scale=1, refills=False):
    """An agent that `refills` fills the prefix anew on each call, which the library does not."""
    caches, layouts, turns = {}, {}, {}
    for call in calls:
        if call.model not in caches:
            caches[call.model] = PromptCache(get_rule(call.model))
            prompt = Prompt.from_document(document, call.model)
            layouts[call.model] = make_spans(prompt, scale), count_tail(prompt) * scale
        spans, tail = layouts[call.model]
        if call.conversation and not refills:
            spans = [span._replace(rate=min(span.rate, Rate.CONVERSATION)) for span in spans]
        values = {Rate.TENANT: call.tenant, Rate.CONVERSATION: call.conversation}
        spans = [span._replace(key=(n, values.get(span.rate))) for n, span in enumerate(spans)]
        if call.conversation:
            turns[call.conversation] = turn = turns.get(call.conversation, 0) + 1
            marker, rate = spans[-1].marker, spans[-1].rate
            # Every turn has a tail. The opening one lies behind that call's marker.
            sizes = [QUESTION, tail, *[TURN + tail] * (turn - 1)]
            marked = turn if turn > 1 else 0
            spans += [
                CacheSpan((call.conversation, n), size, marker if n == marked else None, rate)
                for n, size in enumerate(sizes)
            ]
        else:
            spans.append(CacheSpan("question", TURN + tail, rate=Rate.REQUEST))
        yield caches[call.model].send(spans, call.second)


def cost(document, calls, scale=1, refills=False):
    """What the calls would have cost with this document, by sending every one."""
    rates = {model: price_of(model).rates() for model in {call.model for call in calls}}
    sent = zip(calls, bills(document, calls, scale, refills), strict=True)
    return float(sum(bill.cost(rates[call.model]) for call, bill in sent))


class Simulation:
    def __init__(self, cast):
        self.cast, self.ids = cast, count()

    def release(self, document, prefix=None, second=-60):
        with clock.freeze_time(MONDAY + timedelta(seconds=second)):
            return self.cast.release(document, prefix=prefix).version

    def send(self, version, calls, scale=1, refills=False):
        events = [
            UsageEvent(
                model=call.model,
                time=MONDAY.timestamp() + call.second,
                **{kind: round(tokens) for kind, tokens in bill._asdict().items()},
                id=str(next(self.ids)),
                version=version.digest,
                variant=call.tenant,
                conversation=call.conversation,
            )
            for call, bill in zip(
                calls, bills(version.document, calls, scale, refills), strict=True
            )
        ]
        inbox.accept_batch(actor=self.cast.admin.actor, events=enumerate(events))
        pipeline.process_all()

    def serve(self, document, calls, scale=1, prefix=None, refills=False):
        self.send(self.release(document, prefix), calls, scale, refills)


@pytest.fixture
def simulation(cast):
    """It is the Monday after the simulated week."""
    with clock.freeze_time(NEXT_MONDAY):
        yield Simulation(cast)
