"""`instrument` observes frameworks that know nothing of it, and the SDKs that use aiohttp."""

import sysconfig

import pytest

OFFLINE = {
    "DO_NOT_TRACK": "1",
    "LANGSMITH_TRACING": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_MODE": "PRODUCTION",
}
# The frameworks' environment lacks our library's dependencies and google-genai.
OPENING = f"""
sys.path.append({sysconfig.get_path("purelib")!r})
observer = prefixledger.instrument()
MESSAGES = [{{"role": "user", "content": "The marmalade is private. " * 300}}]
"""
LITELLM = """
import litellm
ledger = prefixledger.Client()
BASES = {
    "anthropic/claude-sonnet-4-6": URL,
    "openai/gpt-5.4": URL + "/v1",
    "gemini/gemini-3.8-flash": URL,
    "bedrock/converse/amazon.nova-pro-v1:0": URL,
}
async def main():
    for model, base in BASES.items():
        request = {"model": model, "messages": MESSAGES, "api_base": base}
        streamed = request | {"stream": True, "stream_options": {"include_usage": True}}
        ledger.record({}, litellm.completion(**request))
        assert list(litellm.completion(**streamed))
        await litellm.acompletion(**request)
        assert [chunk async for chunk in await litellm.acompletion(**streamed)]
asyncio.run(main())
assert ledger.dropped == 0
"""
LANGCHAIN = """
from langchain_anthropic import ChatAnthropic
from langchain_openai import ChatOpenAI
MODELS = ChatOpenAI(model="gpt-5.4", stream_usage=True), ChatAnthropic(model="claude-sonnet-4-6")
async def main():
    for model in MODELS:
        model.invoke(MESSAGES)
        assert list(model.stream(MESSAGES))
        await model.ainvoke(MESSAGES)
        assert [chunk async for chunk in model.astream(MESSAGES)]
asyncio.run(main())
"""
GEMINI_ON_AIOHTTP = """
client = turns.make_client("gemini", URL)
assert client._api_client._use_aiohttp()
async def main():
    assert (await turns.send("gemini", client.aio, make_request("gemini"))).text
    stream = await turns.send("gemini", client.aio, make_request("gemini") | {"stream": True})
    assert [chunk async for chunk in stream]
asyncio.run(main())
"""


@pytest.mark.parametrize(
    ("code", "calls"),
    [(LITELLM, 16), (LANGCHAIN, 8), (GEMINI_ON_AIOHTTP, 2)],
    ids=["litellm", "langchain", "gemini on aiohttp"],
)
def test_each_call_is_reported_once(observed, python, code, calls):
    ending = "assert observer.flush(60) and observer.dropped == 0"

    observed.run(OPENING + code + ending, python=python, **OFFLINE)

    assert len(observed.list_answered()) == calls
    assert observed.list_reported() == observed.list_answered()


def test_a_chunked_stream_reaches_the_caller_before_it_ends(observed, python):
    """The server sends its last event only after the caller has received the first."""
    code = r"""
import aiohttp, httpx, requests
from http.server import BaseHTTPRequestHandler, HTTPServer
EVENTS = [
    b'data: {"message": {"usage": {"input_tokens": 9}}}\n\n',
    b'data: {"usage": {"output_tokens": 2}}\n\n',
]
received = threading.Semaphore(0)

class Provider(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
        for event in EVENTS:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(event), event))
            received.acquire()
        self.wfile.write(b"0\r\n\r\n")

server = HTTPServer(("127.0.0.1", 0), Provider)
threading.Thread(target=server.serve_forever, daemon=True).start()
url, body = f"http://127.0.0.1:{server.server_port}/v1/messages", {"model": "m"}

def note(chunk):
    received.release()
    return chunk

async def main():
    async with aiohttp.ClientSession() as session, session.post(url, json=body) as response:
        assert [note(chunk) async for chunk in response.content.iter_any()] == EVENTS

asyncio.run(main())
assert list(map(note, requests.post(url, json=body, stream=True).iter_content(None))) == EVENTS
with httpx.stream("POST", url, json=body) as response:
    assert list(map(note, response.iter_bytes())) == EVENTS
"""
    observed.run(OPENING + code, python=python)

    assert [(event.uncached, event.output) for event in observed.read_events()] == [(9, 2)] * 3
