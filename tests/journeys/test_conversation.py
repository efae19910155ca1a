"""Ten turns with tool calls, and a clock in the tail that changes on every call."""

from itertools import pairwise

import pytest

from prefixledger.cache.model import PromptCache
from prefixledger.cache.prompt import Prompt
from prefixledger.cache.spans import make_spans
from tests.support.agents import SUPPORT
from tests.support.providers import MODELS, said, tool_round

TURNS = 10
# Long enough for every model's minimum.
CATALOGUE = {"name": "catalogue", "text": "We stock green, white, oolong and black tea. " * 50}
DOCUMENT = SUPPORT | {"system": [CATALOGUE, *SUPPORT["system"]]}


def converse(ledger, name, api, model, send):
    """Each turn makes two calls. `send(request)` returns the messages of the model's reply."""
    history = []

    def call():
        variables = {"shop": "Tea Corner", "now": f"2027-01-04T09:{len(history):02}:07.512Z"}
        prefix = ledger.get(name, conversation="c1")
        return send(prefix.build(api, history, variables, model=model))

    for turn in range(TURNS):
        history.append({"role": "user", "content": f"Where is order {turn}?"})
        call()
        history += tool_round(api, turn)
        history += call()


def test_each_call_reads_back_all_of_the_one_before_but_its_tail(shop, connect, provider):
    shop.release(DOCUMENT)
    ledger, counts = connect(), []
    sdk = ledger.wrap(provider.sdk())

    def send(request):
        response = provider.create(sdk, request)
        counts.append(provider.counts(response))
        return said(provider.api, response)

    converse(ledger, shop.name, provider.api, provider.model, send)

    tail_and_framing = 45
    for (_, before), (read, _) in pairwise(counts):
        assert read >= before - tail_and_framing
    assert ledger.flush()
    [row] = shop.rows("version", requests=2 * TURNS)
    assert (row["read_tokens"], row["input_tokens"]) == tuple(map(sum, zip(*counts, strict=True)))
    assert shop.misses().keys() <= {"release", "not_marked"}
    assert sum(shop.misses().values()) <= counts[0][1]  # Only the cold start.


@pytest.mark.parametrize("api", MODELS)
def test_so_it_does_on_a_breakpoint_cache(shop, connect, api):
    shop.release(DOCUMENT)
    ledger, bills = connect(), []
    cache = PromptCache(Prompt.from_request({"model": MODELS[api], "messages": []}).rule)

    def send(request):
        bill = cache.send(make_spans(Prompt.from_request(request)), time=len(bills))
        bills.append([round(tokens) for tokens in (bill.uncached, bill.read, bill.written)])
        names = ("uncached_tokens", "read_tokens", "write_tokens")
        ledger.record(request, {"usage": dict(zip(names, bills[-1], strict=True))})
        return [{"role": "assistant", "content": "It is on its way."}]

    converse(ledger, shop.name, api, MODELS[api], send)

    for (_, read_before, written_before), (uncached, read, _) in pairwise(bills):
        assert read == pytest.approx(read_before + written_before, abs=1)
        assert uncached < 45
    assert ledger.flush()
    shop.rows("version", requests=2 * TURNS)
    assert shop.misses().keys() == {"release"}
    assert shop.misses()["release"] <= sum(bills[0])
