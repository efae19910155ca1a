"""Requests for the strict provider's own tests, written without the product."""

from . import turns

SYSTEM = "Answer questions about parcels, briefly. " * 500
SCHEMA = {"type": "object", "properties": {"id": {"type": "string"}}}
MARKER = {"cache_control": {"type": "ephemeral"}}
POINT = {"cachePoint": {"type": "default"}}
CLAUDE, CHAT, RESPONSES, GEMINI, CONVERSE = turns.APIS


def make_request(api, model, history=None, *, system=SYSTEM, tool="find", marked=True):
    """Return a request with one tool, and a marker after the system text where one is needed."""
    history = [turns.user_message(api, "Hello.")] if history is None else list(history)
    function = {"name": tool, "parameters": SCHEMA}
    if api == CLAUDE:
        return {
            "model": model,
            "max_tokens": 2048,
            "system": [{"type": "text", "text": system, **(MARKER if marked else {})}],
            "tools": [{"name": tool, "input_schema": SCHEMA}],
            "messages": history,
        }
    if api == CHAT:
        return {
            "model": model,
            "tools": [{"type": "function", "function": function}],
            "messages": [{"role": "system", "content": system}, *history],
        }
    if api == RESPONSES:
        return {
            "model": model,
            "tools": [{"type": "function", **function}],
            "input": [{"role": "developer", "content": system}, *history],
        }
    if api == GEMINI:
        config = {"system_instruction": system, "tools": [{"function_declarations": [function]}]}
        return {"model": model, "config": config, "contents": history}
    has_points = marked and ("claude" in model or "nova" in model)
    return {
        "modelId": model,
        "system": [{"text": system}, *[POINT] * has_points],
        "toolConfig": {"tools": [{"toolSpec": {"name": tool, "inputSchema": {"json": SCHEMA}}}]},
        "messages": history,
    }


def talk(strict, api, model, *texts, history=(), **more):
    """Say each text, answer every tool call, and return the history."""
    history = list(history)
    for text in texts:
        pending = [turns.user_message(api, text)]
        while pending:
            history += pending
            response = strict.send(api, make_request(api, model, history), **more)
            history += turns.reply_messages(api, response)
            pending = turns.tool_results(api, response)
    return history
