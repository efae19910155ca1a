"""The API reads and writes JSON only."""

from typing import Any

import msgspec
from rest_framework import negotiation, parsers, renderers
from rest_framework.utils.encoders import JSONEncoder

from prefixledger.errors import BadInput
from prefixledger.loading.parsing import parse_json


class StrictJSONParser(parsers.JSONParser):
    def parse(self, stream: Any, media_type: Any = None, parser_context: Any = None) -> Any:
        # `body` enforces DATA_UPLOAD_MAX_MEMORY_SIZE, which reading the stream would not.
        try:
            return parse_json(parser_context["request"].body.decode("utf-8-sig") or "{}")
        except UnicodeDecodeError as error:
            raise BadInput(f"is not UTF-8 at byte {error.start}", "body") from None
        except BadInput as error:
            raise BadInput(error.message, error.field or "body") from None


def _encode_other(value: Any) -> Any:
    return str(value) if isinstance(value, str) else JSONEncoder().default(value)


class MsgspecRenderer(renderers.JSONRenderer):
    """Writes a Decimal as a plain decimal string, and a `msgspec.Raw` byte for byte."""

    encoder = msgspec.json.Encoder(
        enc_hook=_encode_other, decimal_format=lambda number: f"{number.normalize():f}"
    )

    def render(
        self, data: Any, accepted_media_type: Any = None, renderer_context: Any = None
    ) -> bytes:
        return b"" if data is None else self.encoder.encode(data)


class JSONNegotiation(negotiation.BaseContentNegotiation):
    """Ignores Content-Type and Accept, so that `curl -d` works without any header."""

    def select_parser(self, request: Any, parsers: Any) -> Any:
        return parsers[0]

    def select_renderer(self, request: Any, renderers: Any, format_suffix: Any = None) -> Any:
        return renderers[0], renderers[0].media_type
