"""Real SDKs in a real process call the strict provider, which says what they used."""

import signal

import pytest

from tests.sdk.client.wrapping import cloud
from tests.support.gateway import Exchange
from tests.support.programs import eventually

SLOW_READER = """
from prefixledger.client import recorder
from prefixledger.observe.observer import Observer
recorder.LINGER_SECONDS = recorder.EXIT_SECONDS = 600  # Nothing is sent unless it is flushed.
record = Observer.record
Observer.record = lambda *arguments: (time.sleep(0.2), record(*arguments))
import httpx2
"""


def test_every_sdk_is_observed_once_on_clients_made_earlier(observed):
    code = """
    clients = {api: turns.make_client(api, URL) for api in turns.APIS}
    observer = prefixledger.instrument()
    assert prefixledger.instrument() is observer
    for api, client in clients.items():
        turns.send(api, client, make_request(api))
        usage = {"stream_options": {"include_usage": True}} if api == "openai-chat" else {}
        stream = turns.send(api, client, make_request(api) | usage | {"stream": True})
        assert list(stream["stream"] if api == "bedrock-converse" else stream)

    async def main():
        import anthropic, openai
        claude, gpt, gemini = anthropic.AsyncAnthropic(), openai.AsyncOpenAI(), clients["gemini"]
        for api, client in zip(turns.APIS, [claude, gpt, gpt, gemini.aio]):
            await turns.send(api, client, make_request(api))
            usage = {"stream_options": {"include_usage": True}} if api == "openai-chat" else {}
            stream = await turns.send(api, client, make_request(api) | usage | {"stream": True})
            assert [event async for event in stream]

    asyncio.run(main())
    assert observer.flush(60) and observer.dropped == 0
    """
    observed.run(code, PREFIXLEDGER_CALLER="checkout", PREFIXLEDGER_ENVIRONMENT="staging")

    events = observed.read_events()
    assert len(events) == 18
    assert observed.list_reported() == observed.list_answered()
    assert {(e.caller, e.environment, e.output) for e in events} == {("checkout", "staging", 12)}


def test_libraries_are_hooked_when_imported_and_see_the_same_bytes(observed):
    observed.run("""
    observer = prefixledger.instrument()
    assert not {"httpx", "httpx2", "botocore", "requests"} & set(sys.modules)
    import httpx, httpx2, requests
    assert "prefixledger" not in repr(httpx.__loader__) + repr(httpx.__spec__.loader)
    for http in (httpx, httpx2, requests):
        assert post(http).json()["content"][-1]["text"] == "Happy to help."
        assert post(http, stream=True).text.endswith('"message_stop"}\\n\\n')
    """)

    assert len(observed.read_events()) == 6
    assert observed.list_reported() == observed.list_answered()


def test_httpx_may_be_made_an_alias_afterwards(observed):
    observed.run("""
    prefixledger.instrument()
    import httpx2
    httpx2.alias_httpx()
    import httpx
    post(httpx)
    """)

    assert len(observed.read_events()) == 1


def test_a_chat_stream_without_usage_is_unchanged_and_unmeasured(observed):
    log = observed.run("""
    observer = prefixledger.instrument()
    client = turns.make_client("openai-chat", URL)
    list(client.chat.completions.create(**make_request("openai-chat"), stream=True))
    assert observer.flush(60) and observer.unmeasured == observer.dropped == 1
    """)

    assert 'stream_options={"include_usage": True}' in log
    assert "stream_options" not in observed.strict.calls[0].body
    assert observed.read_events() == []


def test_other_traffic_and_refused_calls_are_not_counted(observed, fake_provider):
    fake_provider.fault = lambda exchange: exchange.reply(
        200, b'{"id": "marmalade", "usage": {"a": 1}}'
    )
    code = """
    observer = prefixledger.instrument()
    import httpx2
    assert post(httpx2, max_tokens="many").status_code == 400
    other = os.environ["OTHER"]
    httpx2.get(other + "/v1/responses")
    for path in ("/orders", "/v1/embeddings", "/v1/messages/count_tokens"):
        httpx2.post(other + path, json={"model": "m"})
    httpx2.post(other + "/surveys/1/responses", data={"answer": "yes"})
    assert observer.flush(60) and observer.dropped == 0
    """
    assert observed.run(code, OTHER=fake_provider.url) == ""
    assert observed.registry.seen == []


def test_a_call_that_times_out_raises_as_before_and_is_counted(observed, fake_provider):
    fake_provider.fault = Exchange.hang
    code = """
    observer = prefixledger.instrument()
    import httpx2, pytest, requests
    for http in (httpx2, requests):
        with pytest.raises(http.ReadTimeout):
            http.post(URL + "/v1/messages", json={}, timeout=0.2)
    assert observer.dropped == 2
    """
    observed.run(code, ANTHROPIC_BASE_URL=fake_provider.url)


def test_bedrocks_invoke_is_observed_however_its_body_is_read(observed, fake_provider):
    code = """
    observer = prefixledger.instrument()
    client = turns.make_client("bedrock-converse", URL)
    request = {"modelId": "eu.anthropic.claude-sonnet-4-6", "body": "{}"}
    kept = [client.invoke_model(**request)["body"] for _ in range(2)]
    assert kept[0].read() and list(kept[1].iter_chunks(10))
    kept.append(client.invoke_model_with_response_stream(**request)["body"])
    assert len(list(kept[2])) == 3
    assert observer.flush(60) and observer.dropped == 0
    os._exit(0)
    """
    observed.run(code, ANTHROPIC_BASE_URL=fake_provider.url)

    assert observed.list_reported() == [("eu.anthropic.claude-sonnet-4-6", 9, 0)] * 3


@pytest.mark.parametrize("ids", ["given", "missing"])
def test_instrument_wrap_and_record_count_a_call_once(observed, fake_provider, shop, tmp_path, ids):
    more = {"id": None} if ids == "missing" else {}
    fake_provider.fault = lambda exchange: cloud.reply(exchange, cloud.completion(**more))
    shop.release("Be brief.")
    code = f"""
    observer, ledger = prefixledger.instrument(), prefixledger.Client()
    plain = turns.make_client("openai-chat", URL)
    request = ledger.get("{shop.name}").build("openai-chat", "marmalade", model="gpt-5.6")
    for client in (plain, ledger.wrap(plain)) * 5:
        ledger.record(request, client.chat.completions.create(**request), task="t")
    plain.chat.completions.create(**request)
    """
    env = {"PREFIXLEDGER_URL": shop.stack.url, "PREFIXLEDGER_TOKEN": shop.token}
    observed.run(
        code, ANTHROPIC_BASE_URL=fake_provider.url, PREFIXLEDGER_CACHE=str(tmp_path), **env
    )

    def count_calls():
        rows = shop.get("/hit-rate", by="caller,prefix")["results"]
        return {row["prefix"]: row["requests"] for row in rows if row["caller"] == shop.name}

    eventually(lambda: sum(count_calls().values()) >= 11 and count_calls().get(shop.name, 0) >= 10)
    assert sum(count_calls().values()) == 11
    assert "marmalade" not in shop.stack.log


ENDINGS = {
    "exit": ("post(httpx2)", 0, 1),
    "sigterm": ("post(httpx2); os.kill(os.getpid(), signal.SIGTERM)", -signal.SIGTERM, 1),
    "a thread that outlives the main one": ("threading.Timer(0.3, post, [httpx2]).start()", 0, 1),
    "fork": (
        """
import multiprocessing
post(httpx2), post(httpx2)
child = multiprocessing.get_context("fork").Process(target=post, args=[httpx2])
child.start()
child.join()""",
        0,
        3,
    ),
    "a stream left open": (
        """
client = httpx2.Client()
body = make_request("anthropic") | {"stream": True}
request = client.build_request("POST", URL + "/v1/messages", json=body, headers=HEADERS)
chunks = client.send(request, stream=True).iter_bytes(700)
next(chunks)""",
        0,
        1,
    ),
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_calls_that_have_not_been_read_are_sent_before_the_process_ends(observed, ending):
    code, status, calls = ENDINGS[ending]

    observed.run(f"{SLOW_READER}prefixledger.instrument()\n{code}", status)

    assert len(observed.read_events()) == calls
    assert observed.list_reported() == observed.list_answered()


@pytest.mark.parametrize(
    "part", ["hooks.is_model_call", "capture.Capture.open", "capture.Capture._keep"]
)
def test_the_agent_does_not_notice_a_fault_of_ours(observed, part):
    observed.run(f"""
    observer = prefixledger.instrument()
    import httpx2
    from prefixledger.observe import capture, hooks
    def fail(*_):
        raise KeyError("marmalade")
    {part} = fail
    assert post(httpx2).json()["usage"]
    client = turns.make_client("anthropic", URL)
    assert list(client.messages.create(**make_request("anthropic"), stream=True))
    assert observer.dropped == 2
    """)


def test_the_agent_does_not_notice_that_the_registry_is_down(observed):
    observed.registry.fault = Exchange.drop
    log = observed.run("""
    observer = prefixledger.instrument()
    import httpx2
    prefixledger.client.recorder.EXIT_SECONDS = 1
    assert post(httpx2).json()["usage"] and not observer.flush(1)
    """)

    assert "1 usage events that were not delivered" in log


def test_without_a_registry_it_says_so_and_hooks_nothing(observed):
    code = """
    import httpx2
    send = httpx2.Client.send
    assert prefixledger.instrument().flush() and httpx2.Client.send is send
    """
    assert "PREFIXLEDGER_URL is not set" in observed.run(code, PREFIXLEDGER_URL="")
