"""Rules about what a document asks for that its model would refuse."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any

from prefixledger.cache.prompt import Prompt
from prefixledger.documents.document import Document
from prefixledger.documents.tools import SCHEMA, Tool
from prefixledger.errors import BadInput
from prefixledger.lint.findings import Severity, Violation
from prefixledger.providers.limits import get_limits
from prefixledger.providers.scopes import get_scoped_groups, select_params
from prefixledger.rendering.apis import APIS, list_apis_with_tool
from prefixledger.rendering.setting_names import SETTING_KEYS, SETTING_PATHS, is_known_setting
from prefixledger.rendering.settings import RequestSettings

_USUAL_NAME = (r"[a-zA-Z0-9_-]{1,64}", "at most 64 letters, digits, `_` and `-`")
_TOOL_NAMES = {
    "anthropic": (r"[a-zA-Z0-9_-]{1,128}", "at most 128 letters, digits, `_` and `-`"),
    "gemini": (
        r"[a-zA-Z_][a-zA-Z0-9_.:-]{0,127}",
        "a letter or `_`, followed by at most 127 letters, digits, `_`, `-`, `.` and `:`",
    ),
}
_MAX_CHAT_TOOLS = 128
# As in `anthropic/claude-sonnet-4.6`. Google's own names can have a slash too.
_GATEWAY_NAME = re.compile(r"(?!models/|projects/|publishers/)[\w-]+/")
_SCOPE_REMEDY = "Remove it, or move it under `params.for`, for the API or the model that takes it."
_refuse_tool = partial(Violation, "refused-tool", setting="tools")


def check_refusals(document: Document, prompt: Prompt) -> Iterator[Violation]:
    """Report what would be refused. Without an API, check each one that offers the model."""
    apis = (prompt.api,) if prompt.api else get_limits(prompt.model).apis
    yield from _check_settings(document, prompt.model, apis)
    yield from _check_scopes(document)
    yield from dict.fromkeys(f for api in apis for f in _check_content(document, prompt, api))
    rule = prompt.rule
    if document.cache == "long" and prompt.model and not (rule.long_seconds or rule.retentions):
        reason = f"{prompt.model} has no long cache lifetime, so `cache: long` does nothing on it."
        remedy = "Use `cache: short`, or a model that has a long lifetime."
        yield Violation("no-long-lifetime", "warning", reason, remedy, setting="cache")


def _check_settings(document: Document, model: str, apis: tuple[str, ...]) -> Iterator[Violation]:
    refused: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    unsent: defaultdict[str, list[str]] = defaultdict(list)
    for api in apis:
        layers = select_params(document.params, model, api)
        try:
            settings = RequestSettings(document, layers, api, model)
        except BadInput as error:
            refused[error.field.removeprefix("params."), error.message].append(api)
            continue
        for refusal in settings.refusals:
            refused[refusal].append(api)
        for name in settings.unsent:
            unsent[name].append(api)
        if api != "openai-chat" or api in get_limits(model, api).apis:
            for key in (key for key in settings.body if not is_known_setting(key)):
                refused[key, "the API has no such setting"].append(api)
    for (name, why), where in refused.items():
        # The agent may well use an API that takes the setting, or a gateway that has its own.
        meant_for = [api for api in apis if _is_spelled_for(api, name)] or apis
        is_sure = {*meant_for} <= {*where} and not _GATEWAY_NAME.match(model)
        severity: Severity = "error" if is_sure else "warning"
        reason = f"{model} refuses `{name}` on {_format_apis(where)}: {why}."
        remedy = _advise_on_setting(name)
        yield Violation("refused-setting", severity, reason, remedy, subject=name, setting=name)
    for name, where in unsent.items():
        if len(where) == len(apis) and model == document.model:
            reason = (
                f"`{name}` is not a setting of {_format_apis(where)}, so {model} never gets it."
            )
            yield Violation("unsent-setting", "note", reason, _SCOPE_REMEDY, None, 0, name, name)


def _advise_on_setting(setting: str) -> str:
    if is_known_setting(setting.split(".")[0]):
        return _SCOPE_REMEDY
    if setting == "tools":
        return "Call it through that API."
    return "Correct its name. If it is newer than this release, move it under `extra_body`."


def _is_spelled_for(api: str, setting: str) -> bool:
    paths = (by_api.get(api) for by_api in SETTING_PATHS.values())
    return setting in SETTING_KEYS[api] or setting in paths


def _check_scopes(document: Document) -> Iterator[Violation]:
    for name in get_scoped_groups(document.params):
        if name not in APIS and "*" not in name and not get_limits(name).apis:
            reason = f"`{name}` is neither an API nor a model that we know."
            remedy = f"The APIs are {_format_apis(APIS)}. A name of your own must match exactly."
            key = f"for.{name}"
            yield Violation("unknown-scope", "warning", reason, remedy, subject=name, setting=key)


def _check_content(document: Document, prompt: Prompt, api: str) -> Iterator[Violation]:
    positions = {(block.part, block.index): at for at, block in enumerate(prompt.blocks)}
    for index, tool in enumerate(document.tools):
        if isinstance(tool, Tool) and (found := _explain_refusal(tool, prompt, api)):
            reason = f"{prompt.model} refuses the tool `{tool.name}`: {found[0]}."
            position = positions.get(("tools", index))
            yield _refuse_tool("error", reason, found[1], position, subject=tool.name)
    tools = [tool for tool in document.tools if isinstance(tool, Tool)]
    if api == "openai-chat" and len(tools) > _MAX_CHAT_TOOLS:
        reason = f"The Chat API takes {_MAX_CHAT_TOOLS} tools, and this document has {len(tools)}."
        severity: Severity = "error" if prompt.api else "warning"
        yield _refuse_tool(severity, reason, "Use `openai-responses`.")
    searches = any(tool.builtin and "tool_search" in str(tool.fields.get("type")) for tool in tools)
    deferred = [tool for tool in tools if tool.deferred]
    needs_search = api == "openai-responses" and deferred and not searches
    if needs_search or (api == "anthropic" and deferred and len(deferred) == len(document.tools)):
        reason = f"{prompt.model} refuses deferred tools that it has no way to load."
        remedy = "Add the provider's tool search tool, or remove `defer_loading`."
        yield _refuse_tool("error", reason, remedy)


def _explain_refusal(tool: Tool, prompt: Prompt, api: str) -> tuple[str, str] | None:
    """Return why the tool would be refused and the remedy, or None if it is accepted."""
    limits = get_limits(prompt.model, api)
    if tool.builtin:
        if {*list_apis_with_tool(tool)} & {*((api,) if prompt.api else limits.apis)}:
            return None
        why = f"only {_format_apis(list_apis_with_tool(tool))} has it"
        return why, "Remove it, or use a model of that API."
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
        objects = list(_find_objects({"type": "object"} | schema))
        if any(each.get("additionalProperties") is not False for each in objects):
            why = "every object in a strict schema needs `additionalProperties: false`"
            return why, "Add that, or remove `strict`."
        if api.startswith("openai") and any(map(_has_optional_property, objects)):
            why = "a strict schema must list every property under `required`"
            return why, "List them, and allow `null` for the optional ones."
    return None


def _find_objects(schema: Any) -> Iterator[dict[str, Any]]:
    if isinstance(schema, dict) and schema.get("type") == "object":
        yield schema
    for item in schema.values() if isinstance(schema, dict) else schema:
        if isinstance(item, dict | list):
            yield from _find_objects(item)


def _has_optional_property(schema: dict[str, Any]) -> bool:
    properties, required = schema.get("properties"), schema.get("required")
    listed = required if isinstance(required, list) else []
    return isinstance(properties, dict) and any(name not in listed for name in properties)


def _format_apis(apis: Any) -> str:
    return " and ".join(f"`{api}`" for api in apis)
