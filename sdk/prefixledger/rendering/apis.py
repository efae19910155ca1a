"""How each of the five APIs formats a request."""

import re
from typing import Any, NamedTuple

from prefixledger.cache.rules import CacheRule
from prefixledger.documents.tools import COMMON, OPTIONS, SCHEMA, JsonObject, Tool
from prefixledger.errors import BadInput
from prefixledger.providers.limits import ModelLimits

# Converse refuses a history with tool calls unless the request defines some tool.
_PLACEHOLDER_TOOL = {"name": "no_tools", "description": "There are no tools. Never call this."}
_TOOL_SETTINGS = ("tool_choice", "parallel_tool_calls")
_CACHE_CONTROL = {"cache_control": {"type": "ephemeral"}}
_BREAKPOINT = {"prompt_cache_breakpoint": {"mode": "explicit"}}


class RequestContent(NamedTuple):
    tools: list[JsonObject]
    system: list[JsonObject]
    messages: list[Any]


class Api:
    """What the APIs share. Each subclass holds only what its API does differently."""

    name: str
    schema_key = "parameters"
    messages_key = "messages"
    system_role = ""  # The role of the message that holds the system text, if it goes in one.
    text_fields = {"type": "text"}  # What a text part holds besides its text.
    unmarkable: tuple[str, ...] = ()  # Types of part that cannot carry a marker.
    markers: dict[str, JsonObject] = {}  # The cache marker to send, by a cache rule's `marker`.

    def format_tool(self, tool: Tool, limits: ModelLimits) -> JsonObject:
        if tool.builtin:
            return tool.fields
        return self._wrap_function(self._format_function(tool, limits))

    def accepts_tool(self, tool: Tool, limits: ModelLimits) -> bool:
        """A built-in tool works on its own API, or through a gateway to its provider's model."""
        if not (tool.builtin and limits.apis):
            return True
        is_gateway = self.name not in limits.apis
        reachable = {self.name, *limits.apis} if is_gateway else {self.name}
        return not reachable.isdisjoint(list_apis_with_tool(tool))

    def format_text(self, text: str) -> JsonObject:
        return {**self.text_fields, "text": text}

    def format_message(self, role: str, parts: list[JsonObject]) -> JsonObject:
        return {"role": role, "content": parts}

    def format_user_message(self, text: str) -> JsonObject:
        return self.format_message("user", [self.format_text(text)])

    def arrange_messages(self, messages: list[Any], limits: ModelLimits) -> list[Any]:
        return messages

    def can_mark(self, part: JsonObject) -> bool:
        return part.get("type") not in self.unmarkable and part.get("text") != ""

    def format_marker(self, rule: CacheRule, cache: str) -> JsonObject | None:
        """Return the cache marker for this model, or None if this API has none for it."""
        ttl = {"ttl": rule.ttl(cache)} if cache == "long" and rule.ttl(cache) else {}
        marker = self.markers.get(rule.marker)
        return marker and {key: options | ttl for key, options in marker.items()}

    def add_marker(self, parts: list[JsonObject], index: int, marker: JsonObject) -> None:
        parts[index] = parts[index] | marker

    def find_content_key(self, message: JsonObject) -> str | None:
        """Return the key of this message's content, or None if it cannot carry a cache marker."""
        return "content"

    def build_body(self, model: str, params: JsonObject, content: RequestContent) -> JsonObject:
        if not content.tools:  # Such a request may not say how to use tools.
            params = {key: params[key] for key in params if key not in _TOOL_SETTINGS}
        head = _drop_empty(model=model) | params | _drop_empty(tools=content.tools)
        return head | self._place_messages(content.system, content.messages)

    def _place_messages(self, system: list[JsonObject], messages: list[Any]) -> JsonObject:
        if system and self.system_role:
            return {self.messages_key: [self.format_message(self.system_role, system), *messages]}
        return _drop_empty(system=system) | {self.messages_key: messages}

    def _format_function(self, tool: Tool, limits: ModelLimits) -> JsonObject:
        accepted = COMMON | OPTIONS[self.name] - (set() if limits.strict_tools else {"strict"})
        fields = {k: v for k, v in tool.fields.items() if k in accepted and v is not None}
        schema = fields.get(SCHEMA) or {"type": "object", "properties": {}}
        fields[SCHEMA] = schema if "type" in schema else {"type": "object", **schema}
        return {self.schema_key if key == SCHEMA else key: value for key, value in fields.items()}

    def _wrap_function(self, function: JsonObject) -> JsonObject:
        return function


class AnthropicApi(Api):
    name = "anthropic"
    schema_key = SCHEMA
    unmarkable = ("thinking", "redacted_thinking")
    markers = {"cache_control": _CACHE_CONTROL}


class OpenAIChatApi(Api):
    name = "openai-chat"
    system_role = "system"
    unmarkable = ("refusal",)
    # Gateways pass `cache_control` on to Claude.
    markers = {"breakpoint": _BREAKPOINT, "cache_control": _CACHE_CONTROL}

    def _wrap_function(self, function: JsonObject) -> JsonObject:
        return {"type": "function", "function": function}


class OpenAIResponsesApi(Api):
    name = "openai-responses"
    messages_key = "input"
    system_role = "developer"  # In a message, because `instructions` cannot carry a cache marker.
    text_fields = {"type": "input_text"}
    markers = {"breakpoint": _BREAKPOINT}

    def format_message(self, role: str, parts: list[JsonObject]) -> JsonObject:
        # The API refuses input_text from the assistant.
        content = parts[0]["text"] if role == "assistant" else parts
        return {"type": "message", "role": role, "content": content}

    def find_content_key(self, message: JsonObject) -> str | None:
        if message.get("type") == "function_call_output":
            return "output"
        return "content" if message.get("role") in ("user", "developer", "system") else None

    def _wrap_function(self, function: JsonObject) -> JsonObject:
        # Only this API takes a missing `strict` as true, which changes what the schema allows.
        return {"type": "function", **function, "strict": function.get("strict", False)}


class GeminiApi(Api):
    name = "gemini"
    text_fields = {}

    def format_tool(self, tool: Tool, limits: ModelLimits) -> JsonObject:
        if tool.builtin or tool.openapi:
            return super().format_tool(tool, limits)
        # `parameters` takes only a subset of JSON Schema.
        function = self._format_function(tool, limits).items()
        return {"parametersJsonSchema" if k == "parameters" else k: v for k, v in function}

    def format_message(self, role: str, parts: list[JsonObject]) -> JsonObject:
        return {"role": "model" if role == "assistant" else role, "parts": parts}

    def build_body(self, model: str, params: JsonObject, content: RequestContent) -> JsonObject:
        tools, system, messages = content
        functions = [tool for tool in tools if "name" in tool or "slot" in tool]
        groups = [{"functionDeclarations": functions}] if functions else []
        groups += [tool for tool in tools if not ("name" in tool or "slot" in tool)]
        if not functions and isinstance(config := params.get("toolConfig"), dict):
            config.pop("functionCallingConfig", None)
        prefix = _drop_empty(tools=groups, systemInstruction=_drop_empty(parts=system))
        return params | prefix | {"contents": messages}


class BedrockConverseApi(Api):
    name = "bedrock-converse"
    schema_key = "inputSchema"
    text_fields = {}
    markers = {"cache_control": {"cachePoint": {"type": "default"}}}

    def add_marker(self, parts: list[JsonObject], index: int, marker: JsonObject) -> None:
        parts.insert(index + 1, marker)

    def can_mark(self, part: JsonObject) -> bool:
        is_text_document = part.get("document", {}).get("format", "pdf") != "pdf"
        return super().can_mark(part) and "reasoningContent" not in part and not is_text_document

    def arrange_messages(self, messages: list[Any], limits: ModelLimits) -> list[Any]:
        """Converse wants the user to speak first, and the roles to alternate."""
        needs_user = messages and messages[0]["role"] != "user"
        turns = [self.format_user_message(".")] if needs_user else []
        for message in messages:
            if not turns or turns[-1]["role"] != message["role"]:
                turns.append(message)
            elif limits.tool_results_alone and _has_result(turns[-1]) != _has_result(message):
                turns += [self.format_message("assistant", [self.format_text(".")]), message]
            else:
                turns[-1] = turns[-1] | {"content": [*turns[-1]["content"], *message["content"]]}
        return turns

    def build_body(self, model: str, params: JsonObject, content: RequestContent) -> JsonObject:
        tools, system, messages = content
        config = params.pop("toolConfig", None)
        config = (config if isinstance(config, dict) else {}) | {"tools": tools} if tools else {}
        if not tools and any("toolUse" in part for each in messages for part in each["content"]):
            placeholder = Tool("no_tools", _PLACEHOLDER_TOOL, {})
            config = {"tools": [self.format_tool(placeholder, ModelLimits())]}
        head = _drop_empty(modelId=model) | params | _drop_empty(toolConfig=config)
        return head | self._place_messages(system, messages)

    def _wrap_function(self, function: JsonObject) -> JsonObject:
        spec = {key: value for key, value in function.items() if value != ""}
        return {"toolSpec": spec | {"inputSchema": {"json": function["inputSchema"]}}}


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
    """Return the APIs that offer this built-in tool."""
    if not isinstance(kind := builtin.fields.get("type"), str):
        return ("bedrock-converse",) if "systemTool" in builtin.fields else ("gemini",)
    if re.search(r"_\d{8}$|^mcp_toolset$|^tool_search_tool", kind):
        return ("anthropic",)
    return ("openai-chat", "openai-responses") if kind == "custom" else ("openai-responses",)


def _has_result(message: JsonObject) -> bool:
    return any("toolResult" in part for part in message["content"])


def _drop_empty(**fields: Any) -> JsonObject:
    return {key: value for key, value in fields.items() if value}
