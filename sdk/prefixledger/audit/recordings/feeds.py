"""Reads the requests in the usage feeds that hold them. The usage is read as `ingest` reads it."""

from typing import Any

from prefixledger.audit.recordings.recorded import (
    CUT,
    Failed,
    RecordedCall,
    Unrelated,
    add_usage_record,
    make_paraphrased_call,
    pick_field,
    read_request_body,
    read_time,
)
from prefixledger.documents.tools import JsonObject
from prefixledger.errors import BadInput
from prefixledger.providers.usage import litellm
from prefixledger.providers.usage.json_records import decode_cell
from prefixledger.providers.usage.streams import as_object


def read_feed_record(line: int, record: JsonObject) -> RecordedCall | None:
    """Read a record of Bedrock's log or of LiteLLM's. Return None for anything else."""
    if "modelId" in record and (isinstance(record.get("input"), dict) or "schemaType" in record):
        return _add_usage(_read_bedrock(line, record), record)
    if litellm.is_payload(record) and "request" not in record:
        return _add_usage(_read_litellm(line, record), record)
    return None


def read_observation(line: int, record: JsonObject) -> RecordedCall | None:
    """Read one of Langfuse's observations. Return None if it is not a model call."""
    if record.get("type", "GENERATION") != "GENERATION":
        return None
    if record.get("level") == "ERROR":
        raise Failed
    call = _read_messages(
        line, record.get("input"), pick_field(record, "modelParameters", "model_parameters")
    )
    call.verbatim = False
    return _add_usage(call, record)


def _add_usage(call: RecordedCall, record: JsonObject) -> RecordedCall:
    call.model = str(pick_field(record, "modelId", "model") or "")
    call.time = read_time(record.get("timestamp"), record.get("startTime"))
    # A date that cannot be read must not cost the call its usage.
    if not add_usage_record(
        call, record | dict.fromkeys(record.keys() & {"timestamp", "startTime"})
    ):
        raise Unrelated
    if not (call.model or call.body):
        raise BadInput("names no model and holds no request")
    return call


def _read_bedrock(line: int, record: JsonObject) -> RecordedCall:
    if record.get("errorCode"):
        raise Failed
    if "embed" in str(record["modelId"]):
        raise Unrelated
    sent = as_object(record.get("input"))
    call = RecordedCall(line, read_request_body(decode_cell(sent.get("inputBodyJson"))))
    if sent.get("inputBodyS3Path"):
        call.body_problem = "Bedrock put its request in a separate S3 object"
    return call


def _read_litellm(line: int, record: JsonObject) -> RecordedCall:
    if record.get("status") == "failure":
        raise Failed
    proxied = as_object(decode_cell(record.get("proxy_server_request")))
    if body := read_request_body(proxied.get("body") or proxied):
        # The proxy copies the caller's headers into the metadata.
        return make_paraphrased_call(line, {key: body[key] for key in body if key != "metadata"})
    return _read_messages(line, record.get("messages"), record.get("model_parameters"))


def _read_messages(line: int, messages: Any, settings: Any) -> RecordedCall:
    messages = decode_cell(messages)
    if not messages:
        return RecordedCall(line)
    if isinstance(messages, str):  # A logger that cuts a list turns it into text first.
        return RecordedCall(line, body_problem=CUT)
    content = messages if isinstance(messages, dict) else {"messages": messages}
    return make_paraphrased_call(
        line, read_request_body(as_object(decode_cell(settings)) | content)
    )
