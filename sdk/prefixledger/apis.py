"""How each of the five APIs spells a request."""

from collections.abc import Mapping
from typing import Any

from prefixledger.errors import BadInput
from prefixledger.rules import Rule
from prefixledger.tools import COMMON, OPTIONS, SCHEMA, Json, Tool


class Api:
    """What the APIs share. Each subclass holds only what its API does differently."""

    name: str
    schema_key = "parameters"
    settings: Mapping[str, str] = {}  # Where this API wants each portable setting.
    tool_choices: Mapping[str, Any] = {"any": "required"}
    unmarkable: tuple[str, ...] = ()  # Types of part that cannot carry a marker.

    def tool(self, tool: Tool) -> Json:
        return tool.fields if tool.builtin else self._wrap(self._function(tool))

    def text(self, text: str) -> Json:
        return {"type": "text", "text": text}

    def message(self, role: str, parts: list[Json]) -> Json:
        return {"role": role, "content": parts}

    def marker(self, rule: Rule, cache: str) -> Json | None:
        """The marker for this model, or None if this API has none for it."""
        ttl = {"ttl": rule.ttl(cache)} if cache == "long" and rule.ttl(cache) else {}
        return self._markers(ttl).get(rule.marker)

    def mark(self, parts: list[Json], index: int, marker: Json) -> None:
        parts[index] = parts[index] | marker

    def content_key(self, message: Json) -> str | None:
        """The key of the content that can carry a marker, in a message of this role."""
        return "content"

    def params(self, given: Json, rule: Rule) -> Json:
        """A document's params as this API spells them, with automatic marking turned off."""
        body: Json = {}
        for key, value in given.items():
            if key == "tool_choice" and isinstance(value, str):
                value = self.tool_choices.get(value, value)
            elif key == "stop" and isinstance(value, str):
                value = [value]
            group, _, name = self.settings.get(key, "").rpartition(".")
            key, value = (group, {name: value}) if group else (name or key, value)
            merge = isinstance(value, dict) and isinstance(body.get(key), dict)
            body[key] = body[key] | value if merge else value
        body.pop("cache_control", None)
        if "prompt_cache_breakpoint" in (self.marker(rule, "short") or {}):
            options = body.get("prompt_cache_options")
            options = options if isinstance(options, dict) else {}
            body["prompt_cache_options"] = options | {"mode": "explicit"}
        return body

    def body(self, model: str, params: Json, tools: list, system: list, messages: list) -> Json:
        raise NotImplementedError

    def _function(self, tool: Tool) -> Json:
        accepted = COMMON | OPTIONS[self.name]
        fields = {k: v for k, v in tool.fields.items() if k in accepted and v is not None}
        fields[SCHEMA] = fields.get(SCHEMA) or {"type": "object", "properties": {}}
        return {self.schema_key if key == SCHEMA else key: value for key, value in fields.items()}

    def _wrap(self, function: Json) -> Json:
        return function

    def _markers(self, ttl: Json) -> Mapping[str, Json]:
        return {}


class Anthropic(Api):
    name = "anthropic"
    schema_key = SCHEMA
    settings = {"stop": "stop_sequences"}
    tool_choices = {"required": {"type": "any"}} | {c: {"type": c} for c in ("auto", "any", "none")}
    unmarkable = ("thinking", "redacted_thinking")

    def body(self, model: str, params: Json, tools: list, system: list, messages: list) -> Json:
        return (
            _present(model=model)
            | params
            | _present(tools=tools, system=system)
            | {"messages": messages}
        )

    def _markers(self, ttl: Json) -> Mapping[str, Json]:
        return {"cache_control": {"cache_control": {"type": "ephemeral", **ttl}}}


class OpenAIChat(Api):
    name = "openai-chat"
    unmarkable = ("refusal",)

    def body(self, model: str, params: Json, tools: list, system: list, messages: list) -> Json:
        opening = [self.message("system", system)] if system else []
        return (
            _present(model=model)
            | params
            | _present(tools=tools)
            | {"messages": opening + messages}
        )

    def _wrap(self, function: Json) -> Json:
        return {"type": "function", "function": function}

    def _markers(self, ttl: Json) -> Mapping[str, Json]:
        return {
            "breakpoint": {"prompt_cache_breakpoint": {"mode": "explicit", **ttl}},
            "cache_control": {"cache_control": {"type": "ephemeral", **ttl}},  # Through a gateway.
        }


class OpenAIResponses(Api):
    name = "openai-responses"
    settings = {"max_tokens": "max_output_tokens"}

    def text(self, text: str) -> Json:
        return {"type": "input_text", "text": text}

    def message(self, role: str, parts: list[Json]) -> Json:
        # The API refuses input_text from the assistant.
        content = parts[0]["text"] if role == "assistant" else parts
        return {"type": "message", "role": role, "content": content}

    def content_key(self, message: Json) -> str | None:
        if message.get("type") == "function_call_output":
            return "output"
        return "content" if message.get("role") in ("user", "developer", "system") else None

    def body(self, model: str, params: Json, tools: list, system: list, messages: list) -> Json:
        opening = (
            [self.message("developer", system)] if system else []
        )  # `instructions` takes no marker.
        return (
            _present(model=model) | params | _present(tools=tools) | {"input": opening + messages}
        )

    def _wrap(self, function: Json) -> Json:
        # Here alone an unstated `strict` means true, which would change what the schema allows.
        return {"type": "function", **function, "strict": function.get("strict", False)}

    def _markers(self, ttl: Json) -> Mapping[str, Json]:
        return {"breakpoint": {"prompt_cache_breakpoint": {"mode": "explicit", **ttl}}}


class Gemini(Api):
    name = "gemini"
    settings = {
        "max_tokens": "generationConfig.maxOutputTokens",
        "temperature": "generationConfig.temperature",
        "top_p": "generationConfig.topP",
        "stop": "generationConfig.stopSequences",
        "tool_choice": "toolConfig.functionCallingConfig",
    }
    tool_choices = {"required": {"mode": "ANY"}} | {
        c: {"mode": c.upper()} for c in ("auto", "any", "none")
    }

    def tool(self, tool: Tool) -> Json:
        if tool.builtin or tool.openapi:
            return super().tool(tool)
        # `parameters` takes only a subset of JSON Schema.
        function = self._function(tool).items()
        return {"parametersJsonSchema" if k == "parameters" else k: v for k, v in function}

    def text(self, text: str) -> Json:
        return {"text": text}

    def message(self, role: str, parts: list[Json]) -> Json:
        return {"role": "model" if role == "assistant" else role, "parts": parts}

    def body(self, model: str, params: Json, tools: list, system: list, messages: list) -> Json:
        functions = [tool for tool in tools if "name" in tool or "slot" in tool]
        groups = [{"functionDeclarations": functions}] if functions else []
        groups += [tool for tool in tools if not ("name" in tool or "slot" in tool)]
        instruction = _present(parts=system)
        return (
            params | _present(tools=groups, systemInstruction=instruction) | {"contents": messages}
        )


class BedrockConverse(Api):
    name = "bedrock-converse"
    schema_key = "inputSchema"
    settings = {
        "max_tokens": "inferenceConfig.maxTokens",
        "temperature": "inferenceConfig.temperature",
        "top_p": "inferenceConfig.topP",
        "stop": "inferenceConfig.stopSequences",
        "tool_choice": "toolConfig.toolChoice",
        "thinking": "additionalModelRequestFields.thinking",
    }
    tool_choices = {"auto": {"auto": {}}, "any": {"any": {}}, "required": {"any": {}}}

    def text(self, text: str) -> Json:
        return {"text": text}

    def mark(self, parts: list[Json], index: int, marker: Json) -> None:
        parts.insert(index + 1, marker)

    def params(self, given: Json, rule: Rule) -> Json:
        if given.get("tool_choice") == "none":
            raise BadInput("Bedrock Converse has no tool choice `none`", "params.tool_choice")
        return super().params(given, rule)

    def body(self, model: str, params: Json, tools: list, system: list, messages: list) -> Json:
        config = params.pop("toolConfig", None)
        config = (config if isinstance(config, dict) else {}) | {"tools": tools} if tools else {}
        turns: list[Json] = []
        for message in messages:  # Converse wants the roles to alternate.
            if turns and turns[-1]["role"] == message["role"]:
                turns[-1] = turns[-1] | {"content": [*turns[-1]["content"], *message["content"]]}
            else:
                turns.append(message)
        return (
            _present(modelId=model)
            | params
            | _present(toolConfig=config, system=system)
            | {"messages": turns}
        )

    def _wrap(self, function: Json) -> Json:
        spec = {key: value for key, value in function.items() if value != ""}
        return {"toolSpec": spec | {"inputSchema": {"json": function["inputSchema"]}}}

    def _markers(self, ttl: Json) -> Mapping[str, Json]:
        return {"cache_control": {"cachePoint": {"type": "default", **ttl}}}


_BY_NAME = {
    api.name: api() for api in (Anthropic, OpenAIChat, OpenAIResponses, Gemini, BedrockConverse)
}
APIS = tuple(_BY_NAME)


def api_named(name: str) -> Api:
    if name not in _BY_NAME:
        raise BadInput(f"must be one of {', '.join(APIS)}", "api")
    return _BY_NAME[name]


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


def _present(**fields: Any) -> Json:
    return {key: value for key, value in fields.items() if value}
