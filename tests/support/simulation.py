"""Simulated calls, each sent through the cache model in turn, as usage to replay."""

from datetime import timedelta
from itertools import count
from typing import NamedTuple

import pytest

from metrics.ingest import inbox, pipeline
from prefixledger.caching import Cache, Span
from prefixledger.document import Rate
from prefixledger.layout import spans_of
from prefixledger.prices import price_of
from prefixledger.prompt import Prompt
from prefixledger.rules import rule_for
from prefixledger.usage import Event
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


def bills(document, calls, scale=1):
    caches, layouts, turns = {}, {}, {}
    for call in calls:
        if call.model not in caches:
            caches[call.model] = Cache(rule_for(call.model))
            layouts[call.model] = spans_of(Prompt.of(document, call.model), scale)
        values = {Rate.TENANT: call.tenant, Rate.CONVERSATION: call.conversation}
        spans = [s._replace(key=(n, values.get(s.rate))) for n, s in enumerate(layouts[call.model])]
        if call.conversation:
            turns[call.conversation] = turn = turns.get(call.conversation, 0) + 1
            marker, rate = spans[-1].marker, spans[-1].rate
            spans += [
                Span(
                    (call.conversation, n),
                    TURN if n else QUESTION,
                    marker if n == turn - 1 else None,
                    rate,
                )
                for n in range(turn)
            ]
        else:
            spans.append(Span("question", TURN, rate=Rate.REQUEST))
        yield caches[call.model].send(spans, call.second)


def cost(document, calls, scale=1):
    """What the calls would have cost with this document, by sending every one."""
    rates = {model: price_of(model).rates() for model in {call.model for call in calls}}
    sent = zip(calls, bills(document, calls, scale), strict=True)
    return float(sum(bill.cost(rates[call.model]) for call, bill in sent))


class Simulation:
    def __init__(self, cast):
        self.cast, self.ids = cast, count()

    def release(self, document, prefix=None, second=-60):
        with clock.at(MONDAY + timedelta(seconds=second)):
            return self.cast.release(document, prefix=prefix).version

    def send(self, version, calls, scale=1):
        events = [
            Event(
                model=call.model,
                time=MONDAY.timestamp() + call.second,
                **{kind: round(tokens) for kind, tokens in bill._asdict().items()},
                id=str(next(self.ids)),
                version=version.digest,
                variant=call.tenant,
                conversation=call.conversation,
            )
            for call, bill in zip(calls, bills(version.document, calls, scale), strict=True)
        ]
        inbox.accept(actor=self.cast.admin.actor, events=enumerate(events))
        pipeline.drain()

    def serve(self, document, calls, scale=1, prefix=None):
        self.send(self.release(document, prefix), calls, scale)


@pytest.fixture
def simulation(cast):
    """It is the Monday after the simulated week."""
    with clock.at(NEXT_MONDAY):
        yield Simulation(cast)
