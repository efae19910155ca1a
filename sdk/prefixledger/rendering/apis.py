"""How each of the five APIs spells a request."""

import re
from collections.abc import Mapping
from typing import Any

from prefixledger.cache.rules import CacheRule
from prefixledger.documents.tools import COMMON, OPTIONS, SCHEMA, JsonObject, Tool
from prefixledger.errors import BadInput
from prefixledger.providers.limits import ModelLimits

# Converse refuses a history with tool calls unless the request defines some tool.
_PLACEHOLDER_TOOL = {"name": "no_tools", "description": "There are no tools. Never call this."}


class Api:
    """What the APIs share. Each subclass holds only what its API does differently."""

    name: str
    schema_key = "parameters"
    unmarkable: tuple[str, ...] = ()  # Types of part that cannot carry a marker.

    def tool(self, tool: Tool, limits: ModelLimits) -> JsonObject:
        return tool.fields if tool.builtin else self._wrap(self._function(tool, limits))

    def takes_tool(self, tool: Tool, limits: ModelLimits) -> bool:
        """Another provider's own tool is left out. A gateway may translate its model's own."""
        if not (tool.builtin and limits.apis):
            return True
        is_gateway = self.name not in limits.apis
        return any(
            api == self.name or (is_gateway and api in limits.apis)
            for api in list_apis_with_tool(tool)
        )

    def text(self, text: str) -> JsonObject:
        return {"type": "text", "text": text}

    def message(self, role: str, parts: list[JsonObject]) -> JsonObject:
        return {"role": role, "content": parts}

    def user_message(self, text: str) -> JsonObject:
        return self.message("user", [self.text(text)])

    def arrange_messages(self, messages: list[Any], limits: ModelLimits) -> list[Any]:
        return messages

    def can_mark(self, part: JsonObject) -> bool:
        return part.get("type") not in self.unmarkable and part.get("text") != ""

    def marker(self, rule: CacheRule, cache: str) -> JsonObject | None:
        """The marker for this model, or None if this API has none for it."""
        ttl = {"ttl": rule.ttl(cache)} if cache == "long" and rule.ttl(cache) else {}
        return self._markers(ttl).get(rule.marker)

    def mark(self, parts: list[JsonObject], index: int, marker: JsonObject) -> None:
        parts[index] = parts[index] | marker

    def content_key(self, message: JsonObject) -> str | None:
        """The key of the content that can carry a marker, in a message of this role."""
        return "content"

    def body(
        self, model: str, params: JsonObject, tools: list, system: list, messages: list
    ) -> JsonObject:
        raise NotImplementedError

    def _function(self, tool: Tool, limits: ModelLimits) -> JsonObject:
        accepted = COMMON | OPTIONS[self.name] - (set() if limits.strict_tools else {"strict"})
        fields = {k: v for k, v in tool.fields.items() if k in accepted and v is not None}
        schema = fields.get(SCHEMA) or {"type": "object", "properties": {}}
        fields[SCHEMA] = schema if "type" in schema else {"type": "object", **schema}
        return {self.schema_key if key == SCHEMA else key: value for key, value in fields.items()}

    def _wrap(self, function: JsonObject) -> JsonObject:
        return function

    def _markers(self, ttl: JsonObject) -> Mapping[str, JsonObject]:
        return {}


class AnthropicApi(Api):
    name = "anthropic"
    schema_key = SCHEMA
    unmarkable = ("thinking", "redacted_thinking")

    def body(
        self, model: str, params: JsonObject, tools: list, system: list, messages: list
    ) -> JsonObject:
        return (
            _drop_empty(model=model)
            | _drop_unused_tool_settings(tools, params)
            | _drop_empty(tools=tools, system=system)
            | {"messages": messages}
        )

    def _markers(self, ttl: JsonObject) -> Mapping[str, JsonObject]:
        return {"cache_control": {"cache_control": {"type": "ephemeral", **ttl}}}


class OpenAIChatApi(Api):
    name = "openai-chat"
    unmarkable = ("refusal",)

    def body(
        self, model: str, params: JsonObject, tools: list, system: list, messages: list
    ) -> JsonObject:
        opening = [self.message("system", system)] if system else []
        return (
            _drop_empty(model=model)
            | _drop_unused_tool_settings(tools, params)
            | _drop_empty(tools=tools)
            | {"messages": opening + messages}
        )

    def _wrap(self, function: JsonObject) -> JsonObject:
        return {"type": "function", "function": function}

    def _markers(self, ttl: JsonObject) -> Mapping[str, JsonObject]:
        return {
            "breakpoint": {"prompt_cache_breakpoint": {"mode": "explicit", **ttl}},
            "cache_control": {"cache_control": {"type": "ephemeral", **ttl}},  # Through a gateway.
        }


class OpenAIResponsesApi(Api):
    name = "openai-responses"

    def text(self, text: str) -> JsonObject:
        return {"type": "input_text", "text": text}

    def message(self, role: str, parts: list[JsonObject]) -> JsonObject:
        # The API refuses input_text from the assistant.
        content = parts[0]["text"] if role == "assistant" else parts
        return {"type": "message", "role": role, "content": content}

    def content_key(self, message: JsonObject) -> str | None:
        if message.get("type") == "function_call_output":
            return "output"
        return "content" if message.get("role") in ("user", "developer", "system") else None

    def body(
        self, model: str, params: JsonObject, tools: list, system: list, messages: list
    ) -> JsonObject:
        opening = (
            [self.message("developer", system)] if system else []
        )  # `instructions` takes no marker.
        return (
            _drop_empty(model=model)
            | _drop_unused_tool_settings(tools, params)
            | _drop_empty(tools=tools)
            | {"input": opening + messages}
        )

    def _wrap(self, function: JsonObject) -> JsonObject:
        # Here alone an unstated `strict` means true, which would change what the schema allows.
        return {"type": "function", **function, "strict": function.get("strict", False)}

    def _markers(self, ttl: JsonObject) -> Mapping[str, JsonObject]:
        return {"breakpoint": {"prompt_cache_breakpoint": {"mode": "explicit", **ttl}}}


class GeminiApi(Api):
    name = "gemini"

    def tool(self, tool: Tool, limits: ModelLimits) -> JsonObject:
        if tool.builtin or tool.openapi:
            return super().tool(tool, limits)
        # `parameters` takes only a subset of JSON Schema.
        function = self._function(tool, limits).items()
        return {"parametersJsonSchema" if k == "parameters" else k: v for k, v in function}

    def text(self, text: str) -> JsonObject:
        return {"text": text}

    def message(self, role: str, parts: list[JsonObject]) -> JsonObject:
        return {"role": "model" if role == "assistant" else role, "parts": parts}

    def body(
        self, model: str, params: JsonObject, tools: list, system: list, messages: list
    ) -> JsonObject:
        functions = [tool for tool in tools if "name" in tool or "slot" in tool]
        groups = [{"functionDeclarations": functions}] if functions else []
        groups += [tool for tool in tools if not ("name" in tool or "slot" in tool)]
        instruction = _drop_empty(parts=system)
        if not functions and isinstance(config := params.get("toolConfig"), dict):
            config.pop("functionCallingConfig", None)
        return (
            params
            | _drop_empty(tools=groups, systemInstruction=instruction)
            | {"contents": messages}
        )


class BedrockConverseApi(Api):
    name = "bedrock-converse"
    schema_key = "inputSchema"

    def text(self, text: str) -> JsonObject:
        return {"text": text}

    def mark(self, parts: list[JsonObject], index: int, marker: JsonObject) -> None:
        parts.insert(index + 1, marker)

    def can_mark(self, part: JsonObject) -> bool:
        is_text_document = part.get("document", {}).get("format", "pdf") != "pdf"
        return super().can_mark(part) and "reasoningContent" not in part and not is_text_document

    def arrange_messages(self, messages: list[Any], limits: ModelLimits) -> list[Any]:
        """Converse wants the user to speak first, and the roles to alternate."""
        turns = [self.user_message(".")] if messages and messages[0]["role"] != "user" else []
        for message in messages:
            if not turns or turns[-1]["role"] != message["role"]:
                turns.append(message)
            elif limits.tool_results_alone and _has_part(turns[-1], "toolResult") != _has_part(
                message, "toolResult"
            ):
                turns += [self.message("assistant", [self.text(".")]), message]
            else:
                turns[-1] = turns[-1] | {"content": [*turns[-1]["content"], *message["content"]]}
        return turns

    def body(
        self, model: str, params: JsonObject, tools: list, system: list, messages: list
    ) -> JsonObject:
        config = params.pop("toolConfig", None)
        config = (config if isinstance(config, dict) else {}) | {"tools": tools} if tools else {}
        if not tools and any(_has_part(message, "toolUse") for message in messages):
            config = {"tools": [self.tool(Tool("no_tools", _PLACEHOLDER_TOOL, {}), ModelLimits())]}
        return (
            _drop_empty(modelId=model)
            | params
            | _drop_empty(toolConfig=config, system=system)
            | {"messages": messages}
        )

    def _wrap(self, function: JsonObject) -> JsonObject:
        spec = {key: value for key, value in function.items() if value != ""}
        return {"toolSpec": spec | {"inputSchema": {"json": function["inputSchema"]}}}

    def _markers(self, ttl: JsonObject) -> Mapping[str, JsonObject]:
        return {"cache_control": {"cachePoint": {"type": "default", **ttl}}}


_BY_NAME = {
    api.name: api()
    for api in (AnthropicApi, OpenAIChatApi, OpenAIResponsesApi, GeminiApi, BedrockConverseApi)
}
APIS = tuple(_BY_NAME)


def get_api(name: str) -> Api:
    if name not in _BY_NAME:
        raise BadInput(f"must be one of {', '.join(APIS)}", "api")
    return _BY_NAME[name]


def list_apis_with_tool(builtin: Tool) -> tuple[str, ...]:
    """The APIs that have this tool of a provider's own."""
    if not isinstance(kind := builtin.fields.get("type"), str):
        return ("bedrock-converse",) if "systemTool" in builtin.fields else ("gemini",)
    if re.search(r"_\d{8}$|^mcp_toolset$|^tool_search_tool", kind):
        return ("anthropic",)
    return ("openai-chat", "openai-responses") if kind == "custom" else ("openai-responses",)


def _drop_unused_tool_settings(tools: list[JsonObject], params: JsonObject) -> JsonObject:
    """A request with no tools may not say how to use them. A slot can be empty on some calls."""
    about_tools = () if tools else ("tool_choice", "parallel_tool_calls")
    return {key: value for key, value in params.items() if key not in about_tools}


def _has_part(message: JsonObject, kind: str) -> bool:
    return any(kind in part for part in message["content"])


def _drop_empty(**fields: Any) -> JsonObject:
    return {key: value for key, value in fields.items() if value}
