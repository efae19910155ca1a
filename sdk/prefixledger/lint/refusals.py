"""Rules about what a document asks for that its model would refuse."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from prefixledger.apis import APIS, apis_of
from prefixledger.document import Document
from prefixledger.errors import BadInput
from prefixledger.limits import limits_for
from prefixledger.lint.findings import Fault, Severity
from prefixledger.prompt import Prompt
from prefixledger.rendering.settings import RequestSettings
from prefixledger.rendering.spellings import KEYS, SPELLINGS, is_known_setting
from prefixledger.scopes import params_in_scope, scoped_groups
from prefixledger.tools import SCHEMA, Tool

_USUAL_NAME = (r"[a-zA-Z0-9_-]{1,64}", "at most 64 letters, digits, `_` and `-`")
_TOOL_NAMES = {
    "anthropic": (r"[a-zA-Z0-9_-]{1,128}", "at most 128 letters, digits, `_` and `-`"),
    "gemini": (
        r"[a-zA-Z_][a-zA-Z0-9_.:-]{0,127}",
        "a letter or `_`, followed by at most 127 letters, digits, `_`, `-`, `.` and `:`",
    ),
}
_MOST_CHAT_TOOLS = 128
# As in `anthropic/claude-sonnet-4.6`. Google's own names can have a slash too.
_GATEWAY_NAME = re.compile(r"(?!models/|projects/|publishers/)[\w-]+/")
_SCOPE_IT = "Remove it, or move it under `params.for`, for the API or the model that takes it."


def check(document: Document, prompt: Prompt) -> Iterator[Fault]:
    """With no API in the prompt, each API that sells the model is checked."""
    apis = (prompt.api,) if prompt.api else limits_for(prompt.model).apis
    yield from _check_settings(document, prompt.model, apis)
    yield from _check_scopes(document)
    yield from dict.fromkeys(f for api in apis for f in _check_content(document, prompt, api))
    rule = prompt.rule
    if document.cache == "long" and prompt.model and not (rule.long_seconds or rule.retentions):
        reason = f"{prompt.model} has no long cache lifetime, so `cache: long` does nothing on it."
        remedy = "Use `cache: short`, or a model that has a long lifetime."
        yield Fault("no-long-lifetime", "warning", reason, remedy, setting="cache")


def _check_settings(document: Document, model: str, apis: tuple[str, ...]) -> Iterator[Fault]:
    refused: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    unsent: defaultdict[str, list[str]] = defaultdict(list)
    for api in apis:
        layers = params_in_scope(document.params, model, api)
        try:
            settings = RequestSettings(document, layers, api, model)
        except BadInput as error:
            refused[error.field.removeprefix("params."), error.message].append(api)
            continue
        for refusal in settings.refusals:
            refused[refusal].append(api)
        for setting in settings.unsent:
            unsent[setting].append(api)
        if api != "openai-chat" or api in limits_for(model, api).apis:
            for key in (key for key in settings.body if not is_known_setting(key)):
                refused[key, "the API has no such setting"].append(api)
    for (setting, why), where in refused.items():
        # The agent may well use an API that takes the setting, or a gateway that has its own.
        meant_for = [api for api in apis if _is_spelled_for(api, setting)] or apis
        is_sure = {*meant_for} <= {*where} and not _GATEWAY_NAME.match(model)
        severity: Severity = "error" if is_sure else "warning"
        reason = f"{model} refuses `{setting}` on {_listed(where)}: {why}."
        remedy = _SCOPE_IT if is_known_setting(setting.split(".")[0]) else _unknown_remedy(setting)
        yield Fault("refused-setting", severity, reason, remedy, subject=setting, setting=setting)
    for setting, where in unsent.items():
        if len(where) == len(apis) and model == document.model:
            reason = f"`{setting}` is not a setting of {_listed(where)}, so {model} never gets it."
            yield Fault("unsent-setting", "note", reason, _SCOPE_IT, None, 0, setting, setting)


def _unknown_remedy(setting: str) -> str:
    if setting == "tools":
        return "Call it through that API."
    return "Correct its name. If it is newer than this release, move it under `extra_body`."


def _is_spelled_for(api: str, setting: str) -> bool:
    return setting in KEYS[api] or any(paths.get(api) == setting for paths in SPELLINGS.values())


def _check_scopes(document: Document) -> Iterator[Fault]:
    for name in scoped_groups(document.params):
        if name not in APIS and "*" not in name and not limits_for(name).apis:
            reason = f"`{name}` is neither an API nor a model that we know."
            remedy = f"The APIs are {_listed(APIS)}. A name of your own must match exactly."
            yield Fault("unknown-scope", "warning", reason, remedy, None, 0, name, f"for.{name}")


def _check_content(document: Document, prompt: Prompt, api: str) -> Iterator[Fault]:
    positions = {(block.part, block.index): at for at, block in enumerate(prompt.blocks)}
    for index, tool in enumerate(document.tools):
        if isinstance(tool, Tool) and (found := _find_tool_fault(tool, prompt, api)):
            reason = f"{prompt.model} refuses the tool `{tool.name}`: {found[0]}."
            position = positions.get(("tools", index))
            yield Fault("refused-tool", "error", reason, found[1], position, 0, tool.name, "tools")
    tools = [tool for tool in document.tools if isinstance(tool, Tool)]
    if api == "openai-chat" and len(tools) > _MOST_CHAT_TOOLS:
        reason = f"The Chat API takes {_MOST_CHAT_TOOLS} tools, and this document has {len(tools)}."
        severity: Severity = "error" if prompt.api else "warning"
        yield Fault("refused-tool", severity, reason, "Use `openai-responses`.", setting="tools")
    searches = any(tool.builtin and "tool_search" in str(tool.fields.get("type")) for tool in tools)
    deferred = [tool for tool in tools if tool.deferred]
    needs_search = api == "openai-responses" and deferred and not searches
    if needs_search or (api == "anthropic" and deferred and len(deferred) == len(document.tools)):
        reason = f"{prompt.model} refuses deferred tools that it has no way to load."
        remedy = "Add the provider's tool search tool, or remove `defer_loading`."
        yield Fault("refused-tool", "error", reason, remedy, setting="tools")


def _find_tool_fault(tool: Tool, prompt: Prompt, api: str) -> tuple[str, str] | None:
    """Why the tool would be refused, and the remedy."""
    limits = limits_for(prompt.model, api)
    if tool.builtin:
        if {*apis_of(tool)} & {*((api,) if prompt.api else limits.apis)}:
            return None
        return f"only {_listed(apis_of(tool))} has it", "Remove it, or use a model of that API."
    if not limits.apis:
        return None
    api = api if api in limits.apis else limits.apis[0]  # A gateway passes the tool on.
    pattern, allowed = _TOOL_NAMES.get(api, _USUAL_NAME)
    schema = tool.fields.get(SCHEMA) or {}
    if not re.fullmatch(pattern, tool.name):
        return f"a name must be {allowed}", "Rename it, here and in the agent's code."
    if api == "gemini":
        return None
    if schema.get("type", "object") != "object" or schema.keys() & {"anyOf", "oneOf", "allOf"}:
        why = "its schema must be of type `object`, with no `anyOf`, `oneOf` or `allOf` at the top"
        return why, "Make each argument a property of one object, in standard JSON Schema."
    if tool.fields.get("strict") and limits.strict_tools:
        objects = list(_objects_in({"type": "object"} | schema))
        if any(each.get("additionalProperties") is not False for each in objects):
            why = "every object in a strict schema needs `additionalProperties: false`"
            return why, "Add that, or remove `strict`."
        if api.startswith("openai") and any(map(_has_optional_property, objects)):
            why = "a strict schema must list every property under `required`"
            return why, "List them, and allow `null` for the optional ones."
    return None


def _objects_in(schema: Any) -> Iterator[dict[str, Any]]:
    if isinstance(schema, dict) and schema.get("type") == "object":
        yield schema
    for item in schema.values() if isinstance(schema, dict) else schema:
        if isinstance(item, dict | list):
            yield from _objects_in(item)


def _has_optional_property(schema: dict[str, Any]) -> bool:
    properties, required = schema.get("properties"), schema.get("required")
    listed = required if isinstance(required, list) else []
    return isinstance(properties, dict) and any(name not in listed for name in properties)


def _listed(apis: Any) -> str:
    return " and ".join(f"`{api}`" for api in apis)
