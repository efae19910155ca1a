"""A request body as the keyword arguments of its API's Python SDK."""

from prefixledger.documents.tools import JsonObject
from prefixledger.rendering.renderer import Renderer
from prefixledger.rendering.setting_names import SETTING_KEYS

_CHAT_KEYS = {*SETTING_KEYS["openai-chat"], "model", "messages", "tools"}


def to_sdk_arguments(body: JsonObject, renderer: Renderer) -> JsonObject:
    if renderer.api.name == "gemini":
        return to_genai_arguments(body, renderer.model)
    if renderer.api.name == "openai-chat" and (extra := body.keys() - _CHAT_KEYS):
        # OpenAI's SDK takes the settings of gateways and self-hosted servers only in `extra_body`.
        moved = {key: body.pop(key) for key in sorted(extra)}
        body["extra_body"] = moved | body.get("extra_body", {})
    return body


def to_genai_arguments(body: JsonObject, model: str) -> JsonObject:
    """Turn a Gemini request body into the arguments of google-genai's `generate_content`."""
    config = {key: body[key] for key in body if key not in ("contents", "generationConfig")}
    config = body.get("generationConfig", {}) | config
    return {"model": model, "contents": body["contents"], "config": config}
