"""Prompts of a chosen size, as documents and as request bodies."""

from prefixledger.documents.document import Document

SONNET = "claude-sonnet-4-6"
VARIABLES = {"now": "request", "cwd": "conversation", "user": "user", "shop": "tenant"}
MARKER = {"cache_control": {"type": "ephemeral"}}


def rules(tokens):
    """Lines of text that come to this many o200k tokens."""
    return "Keep the tea dry.\n" * (tokens // 5)


def document(*texts, **more):
    system = [{"name": f"s{index}", "text": text} for index, text in enumerate(texts)]
    return Document.parse({"model": SONNET, "system": system, "variables": VARIABLES} | more)


def text(words, **marker):
    return {"type": "text", "text": words, **marker}


def body(system, *turns, **more):
    """An Anthropic request, whose turns alternate from the user's."""
    messages = [
        {"role": ("user", "assistant")[index % 2], "content": content}
        for index, content in enumerate(turns or ["Hello"])
    ]
    return {"model": SONNET, "system": system, "messages": messages} | more


def tool_round(count):
    """Parallel tool calls and their results, of which the last is marked."""
    calls = [{"type": "tool_use", "id": f"t{n}", "name": "brew", "input": {}} for n in range(count)]
    results = [{"type": "tool_result", "tool_use_id": c["id"], "content": "ok"} for c in calls]
    return calls, [*results[:-1], results[-1] | MARKER]
