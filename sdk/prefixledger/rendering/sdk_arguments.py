"""A request body as the keyword arguments of its API's Python SDK."""

from prefixledger.rendering.renderer import Renderer
from prefixledger.rendering.spellings import KEYS
from prefixledger.tools import Json

_CHAT_KEYS = {*KEYS["openai-chat"], "model", "messages", "tools"}


def to_sdk_arguments(body: Json, renderer: Renderer) -> Json:
    if renderer.api.name == "gemini":
        return genai_arguments(body, renderer.model)
    if renderer.api.name == "openai-chat" and (extra := body.keys() - _CHAT_KEYS):
        # OpenAI's SDK takes the settings of gateways and self-hosted servers only in `extra_body`.
        moved = {key: body.pop(key) for key in sorted(extra)}
        body["extra_body"] = moved | body.get("extra_body", {})
    return body


def genai_arguments(body: Json, model: str) -> Json:
    """A Gemini request body as the arguments of google-genai's `generate_content`."""
    config = {
        key: value for key, value in body.items() if key not in ("contents", "generationConfig")
    }
    return {
        "model": model,
        "contents": body["contents"],
        "config": body.get("generationConfig", {}) | config,
    }
