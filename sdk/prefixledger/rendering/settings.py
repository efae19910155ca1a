"""A document's `params` as the settings of one request, without those that would be refused."""

from functools import reduce
from typing import Any

from msgspec import to_builtins

from prefixledger.cache.rules import get_rule
from prefixledger.documents.document import Document, ToolSlot
from prefixledger.documents.tools import JsonObject
from prefixledger.errors import BadInput
from prefixledger.providers.limits import get_limits
from prefixledger.rendering.setting_names import SETTING_PATHS, has_setting, is_known_setting
from prefixledger.rendering.tool_choice import read_tool_choice, write_tool_choice

_SAMPLERS = ("temperature", "top_p", "top_k")
_PENALTIES = ("frequency_penalty", "presence_penalty")
_SAMPLING = (*_SAMPLERS, *_PENALTIES, "logit_bias", "logprobs", "top_logprobs")
# Gateways and self-hosted servers add these to the Chat API.
_CHAT_EXTENSIONS = ("top_k", "thinking")
_MAX_STOP_SEQUENCES = {"openai-chat": 4, "gemini": 5}
_MIN_OUTPUT_TOKENS = {"anthropic": 0, "openai-responses": 16}
_MIN_THINKING_TOKENS = 1024
_MAX_KEY_LENGTH = 64
_NUMBERS = ("max_tokens", "seed", *_SAMPLERS, *_PENALTIES)


class RequestSettings:
    """`body` is what to send. `refusals` and `unsent` list what was changed or left out.

    `layers` are the params that are in scope, and later ones win. A setting is unsent when it
    belongs to another API. A value that still holds a slot passes unchecked.
    """

    def __init__(self, document: Document, layers: list[JsonObject], api: str, model: str) -> None:
        self._document, self._api = document, api
        self._limits, self._rule = get_limits(model, api), get_rule(model, api)
        self._values: JsonObject = {}
        self._written: dict[str, str] = {}
        self.refusals: list[tuple[str, str]] = []  # A setting's path as written, and the reason.
        self.unsent: list[str] = []
        for layer in layers:
            for name, written, value in _read_settings(layer):
                self._values[name], self._written[name] = value, written
        self._values = {name: value for name, value in self._values.items() if value is not None}
        self._values.pop("cache_control", None)  # The renderer places its own cache markers.
        self._check_types()
        # The order matters: whether the model reasons decides what else it accepts.
        self._check_output_limit()
        self._check_reasoning()
        self._check_sampling()
        self._drop_other_apis_settings()
        self._check_tool_choice()
        self._check_other_settings()
        self._set_cache_options()
        self.body: JsonObject = reduce(_merge_dicts, map(self._nest_setting, self._values), {})

    def _refuse(self, name: str, reason: str) -> None:
        """Leave a setting out, if it is there."""
        if self._values.pop(name, None) is not None:
            self.refusals.append((self._written[name], reason))

    def _get_literal(self, name: str) -> Any:
        """Return a setting's value, or None if it holds a slot and so cannot be checked yet."""
        value = self._values.get(name)
        return None if self._document.slots_in(value) else value

    def _check_types(self) -> None:
        for name, value in list(self._values.items()):
            if name in _GROUPS and not isinstance(value, dict):
                self._refuse(name, "it must be a mapping of settings")
            elif name in _NUMBERS and type(self._get_literal(name) or 0) not in (int, float):
                self._refuse(name, "it must be a number")

    def _check_output_limit(self) -> None:
        if isinstance(asked := self._values.get("max_tokens"), int):
            least, most = _MIN_OUTPUT_TOKENS.get(self._api, 1), self._limits.max_output_tokens
            if (allowed := max(min(asked, most or asked), least)) != asked:
                bound = "at most" if allowed < asked else "at least"
                self._refuse("max_tokens", f"the output limit must be {bound} {allowed:,}")
                self._values["max_tokens"] = allowed

    def _check_reasoning(self) -> None:
        limits, effort = self._limits, self._get_literal("reasoning_effort")
        if effort and limits.efforts is not None and str(effort).lower() not in limits.efforts:
            self._refuse("reasoning_effort", _describe_choices("reasoning effort", limits.efforts))
        elif effort == "max" and self._api == "openai-chat" and self._api in limits.apis:
            self._refuse("reasoning_effort", "the effort `max` needs `openai-responses`")
        has_tools = bool(self._document.tools)
        if self._api == "openai-chat" and limits.chat_tools_need_no_reasoning and has_tools:
            self._turn_reasoning_off()
        thinking = self._get_literal("thinking")
        kind = self._thinking if thinking else None
        if thinking and limits.thinking is not None and kind not in limits.thinking:
            self._refuse("thinking", _describe_choices("thinking type", limits.thinking))
        elif kind == "enabled" and limits.thinking:
            budget, most = thinking.get("budget_tokens"), self._values.get("max_tokens")
            fits = isinstance(budget, int) and budget >= _MIN_THINKING_TOKENS
            if not fits or (isinstance(most, int) and budget >= most):
                reason = "`budget_tokens` must be at least 1,024 and less than `max_tokens`"
                self._refuse("thinking", reason)
        if effort in limits.efforts_need_thinking and self._thinking not in (None, "adaptive"):
            self._refuse("reasoning_effort", f"the effort `{effort}` needs adaptive thinking")

    def _turn_reasoning_off(self) -> None:
        if "none" not in (self._limits.efforts or ()):
            self.refusals.append(("tools", "it takes tools only on `openai-responses`"))
        elif self._effort != "none":
            self._refuse("reasoning_effort", "it reasons with tools only on `openai-responses`")
            self._values["reasoning_effort"] = "none"

    def _check_sampling(self) -> None:
        sampling = self._limits.sampling
        thinks = self._thinking in ("enabled", "adaptive") and self._limits.thinking
        reasons = thinks or (self._limits.thinking is None and self._effort != "none")
        refused: tuple[str, ...] = ()
        if self._api == "anthropic":
            refused, reason = _SAMPLERS, "the API takes no sampling settings"
        elif sampling == "never":
            refused, reason = _SAMPLING, "it takes no sampling settings"
        elif sampling == "without_reasoning" and reasons:
            refused, reason = _SAMPLING, "it takes no sampling settings while it reasons"
        for name in refused:
            if self._api.startswith("openai") and self._values.get(name) == 1 and name in _SAMPLERS:
                del self._values[name]  # The default, which OpenAI accepts from every model.
            self._refuse(name, reason)
        max_temperature = 1 if self._api == "bedrock-converse" or self._limits.thinking else 2
        for name, most in (("temperature", max_temperature), ("top_p", 1)):
            if isinstance(value := self._values.get(name), int | float) and not 0 <= value <= most:
                self._refuse(name, f"it must be between 0 and {most}")
        if self._limits.one_sampler and "temperature" in self._values:
            self._refuse("top_p", "it takes `temperature` or `top_p`, but not both")

    def _drop_other_apis_settings(self) -> None:
        is_gateway = self._api == "openai-chat" and self._api not in self._limits.apis
        for name, value in list(self._values.items()):
            if name in SETTING_PATHS:
                kept = self._api in SETTING_PATHS[name] or (is_gateway and name in _CHAT_EXTENSIONS)
            else:
                kept = has_setting(self._api, name, value) or not is_known_setting(name)
            if name == "reasoning_effort" and self._limits.efforts is None:
                # Nothing says that this model reasons, unless the setting was meant for its API.
                kept = self._written.get(name) == SETTING_PATHS[name][self._api]
            if not kept:
                self.unsent.append(self._written[name])
                del self._values[name]

    def _check_tool_choice(self) -> None:
        if not (given := self._values.get("tool_choice")):
            return
        choice, tools = read_tool_choice(given), self._document.tools
        converted = given if self._api in choice.apis else write_tool_choice(choice, self._api)
        names = {None if isinstance(tool, ToolSlot) else tool.name for tool in tools}
        if converted is None and choice.mode == "none":
            # Leaving it out would let the model call tools that the agent does not expect.
            raise BadInput("Bedrock Converse has no tool choice `none`", "params.tool_choice")
        if converted is None and self._get_literal("tool_choice"):
            self._refuse("tool_choice", "the API has no such tool choice")
        elif choice.mode == "required" and not self._limits.forces_tools:
            self._refuse("tool_choice", "it cannot be made to call a tool")
        elif choice.mode == "required" and self._thinking == "enabled":
            self._refuse("tool_choice", "it cannot be made to call a tool while it thinks")
        elif choice.name and not names & {None, choice.name} and self._get_literal("tool_choice"):
            self._refuse("tool_choice", f"the document has no tool called `{choice.name}`")
        else:
            self._values["tool_choice"] = converted or given

    def _check_other_settings(self) -> None:
        for name in self._limits.unsupported:
            self._refuse(name, "it does not have that setting")
        most = _MAX_STOP_SEQUENCES.get(self._api)
        if isinstance(stop := self._values.get("stop"), str):
            self._values["stop"] = [stop]
        elif isinstance(stop, list) and most and len(stop) > most:
            self._refuse("stop", f"the API takes at most {most} stop sequences")
        if self._api == "openai-chat":
            if self._api in self._limits.apis and not self._values.get("store"):
                self._refuse("metadata", "the API takes it only with `store`")
            options = self._values.get("prompt_cache_options")
            if isinstance(options, dict) and options.get("ttl") == "12h":
                self._refuse("prompt_cache_options", "only `cache: long` gives it 12 hours here")
        if len(str(self._get_literal("prompt_cache_key"))) > _MAX_KEY_LENGTH:
            self._refuse("prompt_cache_key", f"it is longer than {_MAX_KEY_LENGTH} characters")

    def _set_cache_options(self) -> None:
        if not self._api.startswith("openai"):
            return
        rule, cache = self._rule, self._document.cache
        if self._limits.apis:
            retention = self._get_literal("prompt_cache_retention")
            allowed = rule.retentions or ("in_memory",)
            if retention and retention not in allowed:
                self._refuse("prompt_cache_retention", _describe_choices("retention", allowed))
            if rule.marker != "breakpoint":
                self._refuse("prompt_cache_options", "it does not have that setting")
        if rule.marker == "breakpoint":
            options = self._values.get("prompt_cache_options")
            self._values["prompt_cache_options"] = _merge_dicts(options, {"mode": "explicit"})
        elif cache == "long" and rule.retentions:
            self._values.setdefault("prompt_cache_retention", rule.retentions[-1])

    def _nest_setting(self, name: str) -> JsonObject:
        path = SETTING_PATHS.get(name, {}).get(self._api)
        # Only OpenAI is sure to know the newer name for the limit, and its reasoning models insist.
        insists = self._api in self._limits.apis and self._limits.efforts
        if name == "max_tokens" and self._api == "openai-chat" and not insists:
            path = path if self._written[name] == path else name
        steps = path.split(".") if path else [name]
        return reduce(lambda value, step: {step: value}, reversed(steps), self._values[name])

    @property
    def _effort(self) -> Any:
        return self._values.get("reasoning_effort", self._limits.default_effort)

    @property
    def _thinking(self) -> Any:
        thinking = self._values.get("thinking")
        return thinking.get("type") if isinstance(thinking, dict) else None


_PORTABLE_NAMES = {name: name for name in SETTING_PATHS} | {
    path: name for name, paths in SETTING_PATHS.items() for path in paths.values()
}
_PARENT_PATHS = {
    path[:at] for path in _PORTABLE_NAMES for at, letter in enumerate(path) if letter == "."
}
_GROUPS = {*_PARENT_PATHS, "thinking", "extra_body", "extra_headers", "extra_query"}


def _read_settings(params: JsonObject) -> list[tuple[str, str, Any]]:
    """List each setting's portable name, its path as written, and its value."""
    found: list[tuple[str, str, Any]] = []

    def extract_portable(group: JsonObject, parent: str) -> JsonObject:
        rest = {}
        for key, value in group.items():
            if (path := parent + key) in _PORTABLE_NAMES:
                found.append((_PORTABLE_NAMES[path], path, value))
            elif path not in _PARENT_PATHS or not isinstance(value, dict):
                rest[key] = value
            elif inner := extract_portable(value, f"{path}."):
                rest[key] = inner
        return rest

    others = extract_portable(to_builtins(params), "")
    return [(key, key, value) for key, value in others.items()] + found


def _merge_dicts(base: Any, more: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(more, dict)):
        return more
    return base | {key: _merge_dicts(base.get(key), value) for key, value in more.items()}


def _describe_choices(what: str, allowed: tuple[str, ...]) -> str:
    listed = ", ".join(f"`{each}`" for each in allowed)
    return f"the {what} must be one of {listed}" if allowed else "it does not have that setting"
