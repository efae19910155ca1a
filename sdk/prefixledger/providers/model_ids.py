"""Recognising a model by the ids that its maker, cloud platforms and gateways give it."""

import re
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Literal

import msgspec

_BEDROCK_ID = re.compile(
    r"bedrock|\b(ai21|amazon|anthropic|cohere|deepseek|google|meta|minimax|mistral|moonshot(ai)?"
    r"|nvidia|openai|qwen|writer|zai)\.[a-z]"
)


class ModelSelector(msgspec.Struct, frozen=True):
    """The models that one row of rules.toml or limits.toml applies to."""

    models: tuple[str, ...]
    platform: Literal["", "bedrock", "vertex"] = ""

    def matches(self, model: str, platform: str = "") -> bool:
        names = (model.lower(), normalise_model(model))
        return self.platform in ("", platform) and any(
            fnmatchcase(name, pattern.lower()) for name in names for pattern in self.models
        )


def detect_platform(model: str, api: str) -> str:
    if api == "bedrock-converse" or _BEDROCK_ID.search(model.lower()):
        return "bedrock"
    return "vertex" if re.search(r"vertex|publishers/|@", model.lower()) else ""


@lru_cache(maxsize=4096)
def normalise_model(model: str) -> str:
    """Turn `us.anthropic.claude-3-5-haiku-20241022-v1:0` into `claude-haiku-3-5`."""
    name = model.strip().lower().rpartition("/")[2].removeprefix("ft:")
    name = re.sub(r"^([a-z-]+\.)+(?=[a-z])|[@:\[].*", "", name).replace(".", "-")
    name = re.sub(r"(-(\d{8}|\d{4}-\d\d-\d\d|v\d|latest))+$", "", name)
    return re.sub(r"^claude-(\d(?:-\d)?)-([a-z]+)", r"claude-\2-\1", name)
