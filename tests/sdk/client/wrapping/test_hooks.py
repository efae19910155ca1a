import asyncio
import copy
import inspect
import json
import pickle

import pytest

from prefixledger import BadInput
from tests.support.agents import SUPPORT, VARIABLES


@pytest.fixture
def ledger(shop, connect):
    shop.release(SUPPORT)
    return connect()


@pytest.fixture
def build(ledger, shop, provider):
    def request(**choice):
        prefix = ledger.get(shop.name, **choice)
        built = prefix.build(provider.api, "Hello", VARIABLES, model=provider.model)
        return built | provider.limit

    return request


def open_stream(provider, calls, request):
    # The SDK's helper for Responses needs a `content_index` that llama-server leaves out.
    if provider.api == "openai-responses":
        return calls.create(**request, stream=True)
    return calls.stream(**request)


def test_every_way_of_calling_is_recorded_once(shop, ledger, provider, build, gateway):
    sdk = ledger.wrap(ledger.wrap(provider.sdk()))
    calls = provider.resource(sdk)

    whole = provider.counts(calls.create(**build()))[1]
    chunks = list(calls.create(**build(), stream=True))
    with open_stream(provider, calls, build()) as stream:
        list(stream)
    calls.with_raw_response.create(**build()).parse()
    provider.create(sdk.with_options(timeout=60), copy.deepcopy(build()))

    assert type(sdk) is type(provider.sdk())
    assert all(chunk.choices for chunk in chunks if provider.api == "openai-chat")
    assert ledger.flush()
    assert [event["drift"] for event in gateway.events()] == [None] * 5
    [row] = shop.rows("version", requests=5)
    assert (row["version"], row["input_tokens"]) == (ledger.get(shop.name).id, 5 * whole)


def test_concurrent_async_calls_and_streams_keep_their_own_labels(ledger, provider, build, gateway):
    async def agent():
        async with ledger.wrap(provider.sdk(is_async=True)) as sdk:
            calls = provider.resource(sdk)
            plain = await asyncio.gather(*(calls.create(**build(conversation=c)) for c in "ab"))
            async for _ in await calls.create(**build(conversation="c"), stream=True):
                pass
            opening = open_stream(provider, calls, build(conversation="d"))
            async with await opening if inspect.isawaitable(opening) else opening as stream:
                async for _ in stream:
                    pass
            return [response.id for response in plain]

    ids = asyncio.run(agent())

    assert ledger.flush()
    recorded = {event["conversation"]: event["id"] for event in gateway.events()}
    assert (sorted(recorded), [recorded["a"], recorded["b"]]) == (list("abcd"), ids)


def system_of(request):
    return request.get("system") or (request.get("messages") or request["input"])[0]["content"]


def test_drift_names_the_place_and_quotes_nothing(ledger, provider, build, gateway):
    sdk = ledger.wrap(provider.sdk())
    edited, reordered, extended = build(), build(), build()
    system_of(edited)[1]["text"] = system_of(edited)[1]["text"].replace("Look", "Loo private")
    reordered["tools"].reverse()
    system_of(extended).append(system_of(extended)[0] | {"text": "private"})

    provider.create(sdk, edited, model="another-model")
    for request in (reordered, extended, build() | {"tool_choice": TOOL_CHOICE[provider.api]}):
        provider.create(sdk, request)

    assert ledger.flush()
    drifts = [event["drift"] for event in gateway.events()]
    places = [found and (found["part"], found["index"], found["column"]) for found in drifts]
    assert places == [("system", 1, 4), ("tools", 0, None), ("system", 7, 1), None]
    assert "private" not in str(gateway.events())


TOOL_CHOICE = {"anthropic": {"type": "auto"}, "openai-chat": "auto", "openai-responses": "auto"}


def test_run_time_tools_fixed_messages_and_settings_are_no_drift(shop, connect, provider, gateway):
    examples = [{"role": "user", "text": "Hi from {{shop}}"}]
    more = {"messages": examples, "params": {"tool_choice": "auto"}, "tools": [{"slot": "extra"}]}
    shop.release(SUPPORT | more | {"variables": SUPPORT["variables"] | {"extra": "deployment"}})
    ledger = connect()
    values = VARIABLES | {"extra": SUPPORT["tools"]}
    request = ledger.get(shop.name).build(provider.api, "Hello", values, model=provider.model)
    lazily = {key: iter(value) for key, value in request.items() if key == "messages"}

    responses = [provider.create(ledger.wrap(provider.sdk()), request | x) for x in ({}, lazily)]

    assert len({provider.counts(response)[1] for response in responses}) == 1
    assert ledger.flush()
    assert [event.get("drift") for event in gateway.events()] == [None, None]


def test_a_stream_that_is_cut_short_is_recorded_or_counted(ledger, provider, build, gateway):
    with provider.create(ledger.wrap(provider.sdk()), build(), stream=True) as stream:
        next(stream)

    assert stream.response.is_closed
    assert ledger.flush()
    assert len(gateway.events()) + ledger.dropped == 1
    assert gateway.events() or provider.api != "anthropic", "Anthropic reports at the start."


def test_a_request_that_was_not_built_is_recorded_under_the_wrappers_prefix(
    shop, ledger, provider, build, gateway
):
    plain = pickle.loads(pickle.dumps(build()))

    provider.create(ledger.wrap(provider.sdk(), prefix=shop.name), plain)

    assert ledger.flush()
    assert "version" not in gateway.events()[0]
    assert shop.rows("prefix", requests=1)[0]["prefix"] == shop.name


def test_the_stream_helper_of_responses_is_recorded(shop, ledger, gateway):
    import httpx2
    import openai

    usage = {"input_tokens": 9, "input_tokens_details": {"cached_tokens": 4}, "output_tokens": 1}
    response = {"id": shop.name, "object": "response", "model": "gpt-5.6", "output": []}
    events = [
        {"type": "response.created", "response": response},
        {"type": "response.completed", "response": response | {"usage": usage}},
    ]
    text = "".join(f"data: {json.dumps(event)}\n\n" for event in events)
    http = httpx2.Client(transport=httpx2.MockTransport(lambda _: httpx2.Response(200, text=text)))
    sdk = ledger.wrap(openai.OpenAI(api_key="unused", base_url=gateway.url, http_client=http))
    request = ledger.get(shop.name).build("openai-responses", "Hi", VARIABLES, model="gpt-5.6")

    with sdk.responses.stream(**request) as stream:
        stream.until_done()

    assert ledger.flush()
    assert [(e["usage"], e["drift"]) for e in gateway.events()] == [(usage, None)]


def test_other_clients_are_sent_to_record(connect):
    with pytest.raises(BadInput, match=r"record\(\)"):
        connect().wrap(object())
