"""A model call through any client, by any route, is recorded once or counted as dropped."""

import asyncio
import gc
import inspect
import json
import pickle
import socket
import threading
import tracemalloc
from contextlib import AsyncExitStack
from itertools import islice

import pytest

from tests.sdk.client.wrapping import cloud
from tests.support.agents import SUPPORT, VARIABLES
from tests.support.gateway import Exchange, Gateway

AWS = {"aws_access_key": "unused", "aws_secret_key": "unused", "aws_region": "eu-west-1"}
KEY = {"api_key": "unused"}
GOOGLE = {"project_id": "p", "region": "global", "access_token": "unused"}
CLIENTS = {
    "Anthropic": (KEY, None),
    "AnthropicAWS": (AWS | {"workspace_id": "w"}, None),
    "AnthropicBedrock": (AWS, "bedrock"),
    "AnthropicBedrockMantle": (AWS, "bedrock"),
    "AnthropicFoundry": (KEY, "azure"),
    "AnthropicGoogleCloud": ({"skip_auth": True, "workspace_id": "w"}, None),
    "AnthropicVertex": (GOOGLE, "vertex"),
    "OpenAI": (KEY, None),
    "AzureOpenAI": (KEY | {"api_version": "2026-01-01"}, "azure"),
    "BedrockOpenAI": (KEY | {"aws_region": "eu-west-1"}, "bedrock"),
}
HELLO = {"model": "gpt-5.6", "messages": [{"role": "user", "content": "Hello"}]}


@pytest.fixture
def ledger(shop, connect):
    shop.release(SUPPORT)
    return connect()


@pytest.fixture
def server():
    with Gateway("") as server:
        server.fault = cloud.answer_call
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.closing.set()
        server.shutdown()


@pytest.fixture
def wrapped(ledger, server):
    def make(name, **more):
        import anthropic
        import openai

        kind = getattr(anthropic if "Anthropic" in name else openai, name)
        options = CLIENTS[name.removeprefix("Async")][0] | more
        return ledger.wrap(kind(base_url=server.url, max_retries=0, **options))

    return make


@pytest.fixture
def build(ledger, shop):
    def request(api, model="gpt-5.6", **choice):
        return ledger.get(shop.name, **choice).build(api, "Hello", VARIABLES, model=model)

    return request


@pytest.fixture
def tally(ledger, gateway):
    """The number of calls that are recorded, and the number that are dropped."""
    return lambda: ledger.flush() and (len(gateway.events()), ledger.dropped)


async def done(result):
    return await result if inspect.isawaitable(result) else result


async def drain(items):
    return [item async for item in items] if hasattr(items, "__aiter__") else list(items)


async def enter(stack, manager):
    if hasattr(manager, "__aenter__"):
        return await stack.enter_async_context(manager)
    return stack.enter_context(manager)


async def call_in_eight_ways(calls, request):
    await done(calls.create(**request))
    events = await drain(await done(calls.create(**request, stream=True)))
    assert all(getattr(event, "choices", True) for event in events)
    await done(calls.with_raw_response.create(**request))
    raw = await done(calls.with_raw_response.create(**request, stream=True))
    await drain(await done(raw.parse()))
    async with AsyncExitStack() as stack:
        create = calls.with_streaming_response.create
        await done((await enter(stack, create(**request))).parse())
        await drain((await enter(stack, create(**request))).iter_bytes(7))
        await drain(await done((await enter(stack, create(**request, stream=True))).parse()))
        text = await drain((await enter(stack, create(**request, stream=True))).iter_lines())
        assert "prompt_tokens" not in "".join(text)


def test_the_table_holds_every_client_class():
    import anthropic
    import openai

    names = {
        name.removeprefix("Async")
        for sdk in (anthropic, openai)
        for name in sdk.__all__ + list(vars(sdk))
        if ("Anthropic" in name or "OpenAI" in name) and hasattr(getattr(sdk, name), "with_options")
    }
    assert {name for name in names if not name.startswith("_")} == set(CLIENTS)


@pytest.mark.parametrize("name", CLIENTS)
def test_every_client_records_each_call_once(name, wrapped, build, tally, gateway, ledger, shop):
    provider = CLIENTS[name][1]
    model = "gpt-5.6" if "OpenAI" in name else "claude-sonnet-4-6"
    model = f"eu.anthropic.{model}" if name == "AnthropicBedrock" else model

    async def agent():
        for sdk in map(ledger.wrap, (wrapped(name), wrapped(f"Async{name}"))):
            if "OpenAI" in name:
                await call_in_eight_ways(sdk.chat.completions, build("openai-chat"))
                await call_in_eight_ways(sdk.responses, build("openai-responses"))
            else:
                for calls in (sdk.messages, sdk.beta.messages):
                    await call_in_eight_ways(calls, build("anthropic", model) | {"max_tokens": 9})

    asyncio.run(agent())

    assert tally() == (32, 0)
    seen = {(e["model"], e.get("provider"), e["version"], e["drift"]) for e in gateway.events()}
    assert seen == {(model, provider, ledger.get(shop.name).id, None)}
    [row] = shop.rows("model", requests=32)
    assert (row["input_tokens"], row["output_tokens"]) == (32 * 9, 32 * 2)


def test_the_provider_follows_the_host_unless_it_is_given(ledger, tally, gateway):
    import httpx2
    import openai
    from openai.providers import bedrock

    answer = httpx2.MockTransport(lambda _: httpx2.Response(200, json=cloud.completion()))
    http = httpx2.Client(transport=answer)
    sdk = ledger.wrap(openai.OpenAI(**KEY, base_url="https://api.openai.com", http_client=http))
    hosts = ("shop.openai.azure.com", "api.deepseek.com")
    copies = [sdk.with_options(base_url=f"https://{host}/v1") for host in hosts]
    on_aws = openai.OpenAI(provider=bedrock(**KEY, region="us-east-1"), http_client=http)

    for each in (sdk, *copies, ledger.wrap(copies[0], provider="own"), ledger.wrap(on_aws)):
        each.chat.completions.create(**HELLO)

    assert tally() == (5, 0)
    providers = [event.get("provider") for event in gateway.events()]
    assert providers == [None, "azure", "deepseek", "own", "bedrock"]


@pytest.mark.parametrize("name", ["Anthropic", "OpenAI"])
def test_copies_keep_earlier_headers_and_a_rotated_key(name, wrapped, server, tally):
    sdk = wrapped(name, default_headers={"X-A": "1"})
    sdk.api_key = "rotated"

    copy = sdk.with_options(default_headers={"X-B": "2"}).copy(default_headers={"X-C": "3"})
    (copy.chat.completions if name == "OpenAI" else copy.messages).create(**HELLO, max_tokens=9)

    headers = server.seen[0].headers
    assert [headers[f"X-{letter}"] for letter in "ABC"] == ["1", "2", "3"]
    assert (headers["X-Api-Key"] or headers["Authorization"]).endswith("rotated")
    assert tally() == (1, 0)


def test_each_call_that_middleware_adds_is_recorded(wrapped, tally):
    def twice(request, call_next):
        call_next(request).parse()
        return call_next(request)

    for name in ("Anthropic", "AnthropicBedrock"):
        wrapped(name).with_middleware(twice).messages.create(**HELLO, max_tokens=9)
    bedrock = wrapped("AnthropicBedrock").with_middleware(lambda request, send: send(request))
    list(bedrock.messages.create(**HELLO, max_tokens=9, stream=True))

    assert tally() == (5, 0)


def test_an_answer_that_the_sdk_cannot_parse_was_still_billed(wrapped, tally):
    import pydantic

    with pytest.raises(pydantic.ValidationError):
        wrapped("OpenAI").chat.completions.parse(
            **HELLO, response_format=pydantic.create_model("Order", number=(int, ...))
        )

    assert tally() == (1, 0)


@pytest.mark.filterwarnings("ignore:deprecated")
def test_legacy_completions_are_recorded(wrapped, tally):
    asyncio.run(call_in_eight_ways(wrapped("OpenAI").completions, {"model": "m", "prompt": "Hi"}))

    assert tally() == (8, 0)


def test_a_responses_metadata_stays_in_the_process(wrapped, server, tally, gateway):
    server.fault = lambda each: cloud.reply(each, cloud.response(metadata={"task": "private"}))
    sdk = wrapped("OpenAI")
    sdk.responses.create(model="gpt-5.6", input="Hi")

    assert tally() == (1, 0)
    assert "private" not in str(gateway.events())


def test_an_answer_that_is_never_read_is_dropped(wrapped, tally):
    calls = wrapped("OpenAI").chat.completions

    with calls.with_streaming_response.create(**HELLO) as unread:
        assert pickle.loads(pickle.dumps(unread.http_response)).status_code == 200
    calls.create(**HELLO, stream=True)
    calls.with_raw_response.create(**HELLO, stream=True)
    gc.collect()

    assert tally() == (0, 3)


def test_a_lost_answer_is_dropped_but_a_refusal_or_another_request_is_not(wrapped, server, tally):
    import openai

    sdk = wrapped("OpenAI")
    server.fault = lambda each: cloud.reply(each, {"data": [], "input_tokens": 9})
    sdk.models.list()
    sdk.responses.input_tokens.count(model="gpt-5.6", input="Hi")
    server.fault = lambda each: cloud.reply(each, {}, status=429)
    with pytest.raises(openai.RateLimitError):
        sdk.chat.completions.create(**HELLO)
    assert tally() == (0, 0)

    server.fault = Exchange.hang
    with pytest.raises(openai.APITimeoutError):
        sdk.chat.completions.create(**HELLO, timeout=openai.Timeout(60, read=0.01))
    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(wrapped("AsyncOpenAI").chat.completions.create(**HELLO), 0.1))
    assert tally() == (0, 2)


def test_a_retried_stream_is_recorded_once_and_still_hides_its_usage(wrapped, server, tally):
    def fail_once(exchange):
        server.fault = cloud.answer_call
        exchange.reply(500, b"{}", {"Retry-After-Ms": "1"})

    server.fault = fail_once
    calls = wrapped("OpenAI").with_options(max_retries=1).chat.completions

    assert [len(chunk.choices) for chunk in calls.create(**HELLO, stream=True)] == [1]
    assert tally() == (1, 0)


def test_a_hosted_run_is_dropped(wrapped, server, tally):
    server.fault = lambda each: cloud.reply(each, {"data": []})

    wrapped("Anthropic").beta.sessions.events.send("session", events=[])

    assert tally() == (0, 1)


@pytest.mark.parametrize("stream", [False, True])
def test_a_background_response_is_dropped_until_its_result_is_read(
    wrapped, server, build, tally, gateway, stream
):
    def answer(body):
        text = cloud.sse([{"type": f"response.{body['status']}", "response": body}])
        server.fault = lambda each: cloud.reply(each, text if stream else body)

    def read(result):
        return list(result) if stream else result

    sdk, whole = wrapped("OpenAI"), cloud.response(background=True)
    request = build("openai-responses", conversation="c")
    answer(whole | {"status": "queued", "usage": None})
    read(sdk.responses.create(**request, background=True, stream=stream))
    read(sdk.responses.retrieve(whole["id"], stream=stream))
    assert tally() == (0, 1)

    for body in (whole, whole, cloud.response(), cloud.response(background=True)):
        answer(body)
        read(sdk.with_options(timeout=60).responses.retrieve(body["id"], stream=stream))

    assert tally() == (2, 0)
    assert [event.get("conversation") for event in gateway.events()] == ["c", None]


@pytest.mark.parametrize("name", ["Anthropic", "AsyncAnthropic"])
def test_a_message_batch_is_recorded_as_its_results_are_read(
    name, wrapped, server, build, tally, gateway
):
    batch = {"id": "b1", "results_url": f"{server.url}/v1/messages/batches/b1/results"}
    results = {"a": {"type": "succeeded", "message": cloud.message()}, "b": {"type": "expired"}}
    lines = "\n".join(json.dumps({"custom_id": k, "result": v}) for k, v in results.items())
    server.fault = lambda each: cloud.reply(each, lines if "results" in each.path else batch)
    calls = [
        {"custom_id": c, "params": build("anthropic", "claude-sonnet-4-6", conversation=c)}
        for c in results
    ]

    async def agent():
        batches = wrapped(name).messages.batches
        await done(batches.create(requests=calls))
        assert tally() == (0, 2)
        for _ in range(2):
            assert len(await drain(await done(batches.results("b1")))) == 2

    asyncio.run(agent())

    assert tally() == (1, 0)
    assert [(e["conversation"], e["batch"]) for e in gateway.events()] == [("a", True)]


def test_a_file_batch_is_recorded_as_its_output_is_read(wrapped, server, tally, gateway):
    bodies = [cloud.completion(), cloud.response(), {"error": {}}]
    lines = "".join(json.dumps({"custom_id": "a", "response": {"body": b}}) + "\n" for b in bodies)
    batch = {"id": "b1", "output_file_id": "f1"}
    server.fault = lambda each: cloud.reply(each, lines if "files" in each.path else batch)
    sdk = wrapped("OpenAI")

    sdk.batches.create(input_file_id="f0", endpoint="/v1/responses", completion_window="24h")
    assert tally() == (0, 1)
    for _ in range(2):
        assert sdk.files.content(sdk.batches.retrieve("b1").output_file_id).text == lines

    assert tally() == (2, 0)
    assert all(event["batch"] for event in gateway.events())


@pytest.fixture
def websocket_url():
    from websockets.sync.server import serve

    def answer(socket):
        for text in socket:
            events = cloud.response_events(cloud.response())
            model = json.loads(text)["model"]
            for event in {"refused": [{"type": "error"}], "slow": []}.get(model, events):
                socket.send(json.dumps(event))

    with serve(answer, "127.0.0.1", 0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"ws://127.0.0.1:{server.socket.getsockname()[1]}"


@pytest.mark.parametrize("name", ["OpenAI", "AsyncOpenAI"])
def test_websocket_turns_are_recorded_and_a_realtime_session_is_dropped(
    name, wrapped, websocket_url, build, tally, gateway
):
    sdk = wrapped(name, websocket_base_url=websocket_url)

    async def agent():
        async with AsyncExitStack() as stack:
            for resource in (sdk.responses, sdk.beta.responses):
                socket = await enter(stack, resource.connect())
                await done(socket.response.create(model="refused"))
                for turn in "ab":
                    request = build("openai-responses", conversation=turn)
                    await done(socket.send({"type": "response.create", **request}))
                for _ in range(5):
                    await done(socket.recv())
            assert tally() == (4, 0)
            await done(socket.response.create(model="slow"))
            await enter(stack, sdk.realtime.connect(model="gpt-realtime"))

    asyncio.run(agent())

    assert tally() == (4, 2)
    assert [(e["conversation"], e["drift"]) for e in gateway.events()] == [
        (turn, None) for turn in "abab"
    ]


def create_call(sdk, **more):
    calls = sdk.messages if hasattr(sdk, "messages") else sdk.chat.completions
    return calls.create(**HELLO, max_tokens=9, **more)


@pytest.mark.parametrize(
    "name", ["Anthropic", "AsyncAnthropicBedrock", "OpenAI", "AsyncAzureOpenAI"]
)
def test_each_lost_attempt_that_the_sdk_retries_is_dropped(name, wrapped, server, tally):
    import httpx2

    sdk = wrapped(name).with_options(max_retries=1)
    sdk._calculate_retry_timeout = lambda *_, **__: 0
    answers = iter([Exchange.drop, cloud.answer_call])
    server.fault = lambda each: next(answers, Exchange.hang)(each)

    async def agent():
        await done(create_call(sdk))
        assert tally() == (1, 1)
        with pytest.raises(Exception, match="timed out"):
            await done(create_call(sdk, timeout=httpx2.Timeout(60, read=0.01)))

    asyncio.run(agent())

    assert tally() == (1, 3)


@pytest.mark.parametrize("name", ["AsyncAnthropic", "AsyncOpenAI"])
def test_cancelling_the_wait_after_a_refusal_drops_nothing(name, wrapped, server, tally):
    sdk = wrapped(name).with_options(max_retries=1)
    server.fault = lambda each: cloud.reply(each, {}, status=429)
    sdk._calculate_retry_timeout = lambda *_, **__: asyncio.current_task().cancel() and 60

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(create_call(sdk))

    assert tally() == (0, 0)


@pytest.mark.parametrize("name", ["Anthropic", "OpenAI"])
def test_a_call_that_finds_no_server_is_not_dropped(name, wrapped, tally):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        sdk = wrapped(name).with_options(base_url=f"http://127.0.0.1:{unused.getsockname()[1]}")
        with pytest.raises(Exception, match="Connection"):
            create_call(sdk)

    assert tally() == (0, 0)


def test_a_batch_whose_answer_is_lost_is_dropped(wrapped, server, tally):
    server.fault = Exchange.drop

    with pytest.raises(Exception, match="Connection"):
        wrapped("Anthropic").messages.batches.create(requests=[{"custom_id": "a", "params": HELLO}])

    assert tally() == (0, 1)


def test_a_stream_is_recorded_at_its_last_event_though_it_is_left_open(wrapped, tally):
    gpt = wrapped("OpenAI")
    lengths = {
        create_call(wrapped("Anthropic"), stream=True): 3,
        create_call(wrapped("AnthropicBedrock"), stream=True): 3,
        create_call(gpt, stream=True, stream_options={"include_usage": True}): 2,
        gpt.responses.create(model="gpt-5.6", input="Hi", stream=True): 2,
    }

    for stream, length in lengths.items():
        assert len(list(islice(stream, length))) == length
    assert tally() == (4, 0)

    for stream in lengths:
        stream.close()
    assert tally() == (4, 0)


def test_a_stream_that_is_kept_does_not_keep_its_content(wrapped, server, tally):
    calls = wrapped("OpenAI").responses
    list(calls.create(model="gpt-5.6", input="Hi", stream=True))
    events = cloud.sse(cloud.response_events(cloud.response(instructions="a" * 2**21)))
    server.fault = lambda each: cloud.reply(each, events)

    tracemalloc.start()
    stream = calls.create(model="gpt-5.6", input="Hi", stream=True)
    assert sum(1 for _ in stream) == 2
    ours = tracemalloc.take_snapshot().filter_traces([tracemalloc.Filter(True, "*/prefixledger/*")])
    tracemalloc.stop()

    assert sum(trace.size for trace in ours.traces) < 2**20
    assert tally() == (2, 0)
