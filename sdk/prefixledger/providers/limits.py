"""What each model accepts in a request, from the dated table in limits.toml."""

from functools import cache, lru_cache
from pathlib import Path
from typing import Any, Literal

import msgspec

from prefixledger.providers.model_ids import ModelSelector, detect_platform


class ModelLimits(msgspec.Struct, frozen=True):
    """What a model accepts. The defaults describe an unknown model, and accept everything."""

    #: The APIs on which its maker or its platform offers it. Any other API implies a gateway.
    apis: tuple[str, ...] = ()
    #: Its reasoning is valid only behind the very same tools, system text and messages.
    binds_reasoning: bool = False
    #: When it accepts `temperature` and the other sampling settings.
    sampling: Literal["always", "without_reasoning", "never"] = "always"
    #: It accepts `temperature` or `top_p`, but not both.
    one_sampler: bool = False
    #: The types of Anthropic's `thinking` setting that it accepts.
    thinking: tuple[str, ...] | None = None
    #: The reasoning efforts that it accepts, and the one that it uses when given none.
    efforts: tuple[str, ...] | None = None
    default_effort: str = "none"
    #: The efforts that it refuses while thinking is turned off.
    efforts_need_thinking: tuple[str, ...] = ()
    #: A tool choice can make it call a tool.
    forces_tools: bool = True
    #: On the Chat API it accepts function tools only with the reasoning effort `none`.
    chat_tools_need_no_reasoning: bool = False
    #: It accepts `strict` on a tool on Bedrock.
    strict_tools: bool = True
    #: It refuses user text in the same turn as a tool result.
    tool_results_alone: bool = False
    #: It refuses a cache marker in a message that holds one of these parts.
    unmarkable: tuple[str, ...] = ()
    #: Other settings that it refuses, although its API has them.
    unsupported: tuple[str, ...] = ()
    max_output_tokens: int | None = None


@lru_cache(maxsize=4096)
def get_limits(model: str, api: str = "") -> ModelLimits:
    platform, keys = detect_platform(model, api), dict[str, Any]()
    for row, more in _read_table():
        if row.matches(model, platform):
            keys |= more
    return msgspec.convert(keys, ModelLimits)


@cache
def _read_table() -> list[tuple[ModelSelector, dict[str, Any]]]:
    table = msgspec.toml.decode(Path(__file__).with_suffix(".toml").read_bytes())
    return [(msgspec.convert(keys, ModelSelector), keys) for keys in table["limits"]]
