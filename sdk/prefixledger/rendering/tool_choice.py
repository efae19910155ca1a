"""A tool choice, read from any API's format and written in any other's."""

from typing import Any, NamedTuple

_OPENAI = ("openai-chat", "openai-responses")


class ToolChoice(NamedTuple):
    mode: str  # `auto`, `required` or `none`; anything else is not portable.
    name: str | None = None  # The tool that must be called.
    apis: tuple[str, ...] = ()  # The APIs that take it exactly as it was written.


def read_tool_choice(value: Any) -> ToolChoice:
    match value:
        case str():
            return ToolChoice(_normalise_mode(value))
        case {"type": "auto" | "any" | "none" as mode}:
            return ToolChoice(_normalise_mode(mode), None, ("anthropic",))
        case {"type": "tool", "name": str(name)}:
            return ToolChoice("required", name, ("anthropic",))
        case {"type": "function", "function": {"name": str(name)}}:
            return ToolChoice("required", name, ("openai-chat",))
        case {"type": "function", "name": str(name)}:
            return ToolChoice("required", name, ("openai-responses",))
        case {"type": _}:
            return ToolChoice("other", None, _OPENAI)
        case {"mode": str(mode), "allowedFunctionNames": [str(name)]}:
            return ToolChoice(_normalise_mode(mode), name, ("gemini",))
        case {"mode": str(mode)}:
            return ToolChoice(_normalise_mode(mode), None, ("gemini",))
        case {"tool": {"name": str(name)}}:
            return ToolChoice("required", name, ("bedrock-converse",))
        case {"auto": _} | {"any": _}:
            return ToolChoice(_normalise_mode(next(iter(value))), None, ("bedrock-converse",))
    return ToolChoice("other")


def write_tool_choice(choice: ToolChoice, api: str) -> Any:
    """Return the choice in this API's format, or None if the API has no such choice."""
    if choice.mode not in ("auto", "required", "none"):
        return None
    name, mode = choice.name, choice.mode.replace("required", "any")
    match api:
        case "anthropic":
            return {"type": "tool", "name": name} if name else {"type": mode}
        case "openai-chat":
            return {"type": "function", "function": {"name": name}} if name else choice.mode
        case "openai-responses":
            return {"type": "function", "name": name} if name else choice.mode
        case "gemini":
            return {"mode": mode.upper()} | ({"allowedFunctionNames": [name]} if name else {})
    if mode == "none":
        return None
    return {"tool": {"name": name}} if name else {mode: {}}


def _normalise_mode(word: str) -> str:
    return "required" if word.lower() in ("any", "tool") else word.lower()
