"""A finished HTTP exchange, and the usage event that it stands for."""

import io
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote, urlsplit

import msgspec
import urllib3

from prefixledger.audit.recordings.bodies import decode_body, merge_reply
from prefixledger.audit.recordings.exchanges import find_model_in_path, is_model_call_path
from prefixledger.client.events import read_labels
from prefixledger.client.wrapping.hooks import detect_provider
from prefixledger.client.wrapping.readers import UNFINISHED_STATUSES
from prefixledger.errors import BadInput
from prefixledger.providers.usage.json_records import MAX_RECORD
from prefixledger.providers.usage.streams import USAGE_KEYS, ResponseBody, as_object

#: `run` lists its relay's addresses here, for an agent that calls `instrument` too.
RELAY_VARIABLE = "PREFIXLEDGER_RELAY"
#: That agent puts this on a call to say that it reports the call itself. The relay takes it off.
REPORTED_HEADER = "prefixledger-reported"
# A response may come from any service, so its fields of these names may hold private text.
_LABELS = {
    *("cache_scope", "caller", "conversation", "environment", "key"),
    *("prefix", "release", "success", "task", "variant", "version"),
}
# Many services that are not models have these paths. Bedrock's own name the model.
_BEDROCK_ENDINGS = ("/invoke", "/converse")


@dataclass(frozen=True, repr=False)  # It holds a prompt, and its URL may hold a key.
class Exchange:
    url: str
    request_body: bytes | str
    status: int
    response_body: bytes
    #: Unix seconds.
    started: float
    content_type: str = ""
    #: The compression that `response_body` still has.
    content_encoding: str = ""
    #: Bedrock's id for the call, which is in a header and not in the body.
    request_id: str = ""
    #: Whether the agent reports this call to the registry itself.
    is_reported: bool = False

    @property
    def size(self) -> int:
        return len(self.url) + len(self.request_body) + len(self.response_body)

    def decompress_response(self) -> bytes:
        if self.content_encoding in {"br", "zstd"} - {*urllib3.HTTPResponse.CONTENT_DECODERS}:
            raise Unmeasured(
                "a call is unmeasured, because its response is in Brotli or Zstandard; "
                'run pip install "urllib3[brotli,zstd]"'
            )
        headers = {"Content-Encoding": self.content_encoding}
        body = urllib3.HTTPResponse(io.BytesIO(self.response_body), headers, preload_content=False)
        return body.read(MAX_RECORD + 1, decode_content=True)


class Unmeasured(BadInput):
    """A model answered without saying how many tokens it used."""


def is_model_call(method: str, url: str) -> bool:
    """Judge by the address alone, so that other traffic costs next to nothing."""
    path = unquote(urlsplit(url).path)
    if path.rstrip("/").endswith(_BEDROCK_ENDINGS) and not find_model_in_path(path):
        return False
    return method == "POST" and is_model_call_path(path)


def read_usage(exchange: Exchange) -> tuple[ResponseBody, dict[str, Any]] | None:
    """Return a call's response and labels, or None if no model answered."""
    if exchange.status // 100 != 2 or not is_model_call("POST", exchange.url):
        return None
    url = urlsplit(exchange.url)
    request = as_object(_decode(exchange.request_body))
    labels = read_labels(request) | detect_provider(url.hostname or "")
    labels["model"] = find_model_in_path(unquote(url.path)) or labels["model"]
    labels["time"] = exchange.started
    decoded = _decode(exchange.decompress_response())
    # Merging a whole response would take the caller's own `metadata` for the provider's fields.
    reply = decoded if isinstance(decoded, dict) else merge_reply(decoded)
    if not (labels["model"] or reply.get("model")):
        return None  # Another service may have the same path.
    if exchange.request_id:
        reply["ResponseMetadata"] = {"RequestId": exchange.request_id}
    if any(map(reply.get, USAGE_KEYS)) and reply.get("status") not in UNFINISHED_STATUSES:
        return _drop_labels(reply), labels
    if reply.get("error"):
        return None
    raise Unmeasured(_explain_missing_usage(url.path, request))


def _drop_labels(reply: ResponseBody) -> ResponseBody:
    """OpenAI's `conversation` stays: it is an object that holds an id."""
    dropped = _LABELS - {"conversation"} if as_object(reply.get("conversation")) else _LABELS
    return {name: value for name, value in reply.items() if name not in dropped}


def _decode(body: bytes | str) -> Any:
    """Return None for a body that cannot be read. The other body may still tell enough."""
    try:
        return decode_body(body)
    except (ValueError, RecursionError, msgspec.DecodeError):
        return None


def _explain_missing_usage(path: str, request: ResponseBody) -> str:
    if request.get("background"):
        return "a background response is unmeasured; record it with Client.wrap()"
    if not request.get("stream") and "stream" not in path.lower():
        return "a call is unmeasured, because no token counts could be read from its response"
    asked = as_object(request.get("stream_options")).get("include_usage")
    if path.rstrip("/").endswith("/completions") and not asked:
        return (
            "a chat stream is unmeasured, because it did not ask for usage; "
            'pass stream_options={"include_usage": True}'
        )
    return "a stream is unmeasured, because it ended before its token counts; read it to the end"
