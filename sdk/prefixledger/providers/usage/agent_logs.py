"""The session logs of Claude Code and Codex, in which most lines are not calls."""

from typing import Any

from prefixledger.errors import BadInput
from prefixledger.providers.usage.streams import ResponseBody, as_object

CLAUDE_CODE_MARKS = frozenset({"sessionId", "leafUuid", "isSnapshotUpdate", "parent_tool_use_id"})
SUMMARIES = ("toolUseResult", "tool_use_result", "attachment")  # They repeat a subagent's usage.
CODEX_TYPES = ("session_meta", "turn_context", "event_msg", "response_item", "compacted")
LABELS = ("time", "timestamp", "prefix", "environment", "task", "caller", "conversation")


def is_claude_code(line: ResponseBody) -> bool:
    message = as_object(line.get("message"))
    has_marks = not CLAUDE_CODE_MARKS.isdisjoint(line)
    if message.get("usage"):
        return has_marks
    is_entry = (has_marks and "type" in line) or (bool(message) and line.get("type") == "user")
    return is_entry and not _has_other_usage(line)


def _has_other_usage(line: ResponseBody) -> bool:
    """Other agents write similar logs. A call in one of those must be refused, not passed over."""
    parts = [line, *(as_object(part) for key, part in line.items() if key not in SUMMARIES)]
    return any(key.lower().endswith("usage") or key == "tokens" for part in parts for key in part)


def read_claude_code(line: ResponseBody) -> ResponseBody | None:
    """Each block of an answer has a line that repeats its usage. They merge by the answer's id."""
    if line.get("type") == "progress":  # A subagent's line, inside one of its parent's.
        line = as_object(as_object(line.get("data")).get("message"))
    message = as_object(line.get("message"))
    if not message.get("usage") or message.get("model") == "<synthetic>":
        return None
    # A subagent shares its parent's session, but has a history of its own.
    conversation = line.get("agentId" if line.get("isSidechain") else "sessionId")
    # `version` is Claude Code's own, such as 2.1.0, unless someone has put ours there.
    version = str(line.get("version", ""))
    is_ours = "@" in version or "." not in version
    return message | {"conversation": conversation, "version": version * is_ours} | _labels(line)


def is_codex(line: ResponseBody, session: dict[str, Any]) -> bool:
    is_known = line.get("type") in CODEX_TYPES or ("type" in line and bool(session))
    return is_known and isinstance(line.get("payload"), dict)


def read_codex(line: ResponseBody, session: dict[str, Any]) -> ResponseBody | None:
    """Read a call. Its model and its session are on earlier lines, which `session` remembers."""
    payload = line["payload"]
    if line["type"] == "session_meta":
        session.update(id=payload.get("id"), root=payload.get("forked_from_id"))
    if line["type"] in ("session_meta", "turn_context") and payload.get("model"):
        session["model"] = payload["model"]
    info = as_object(payload.get("info"))
    if payload.get("type") != "token_count" or not info:
        return None
    usage = as_object(info.get("last_token_usage"))
    if not usage:
        raise BadInput("missing; a running total does not show each call", "last_token_usage")
    if usage.get("input_tokens") == 0:  # Codex estimates the size of a history that it compacted.
        return None
    # Codex repeats a count when its rate limits change, and in a fork of the session. The running
    # total tells a repeat from a new call.
    running = as_object(info.get("total_token_usage")).get("input_tokens")
    if running and running == session.get("running"):
        return None
    session["running"] = running
    root = session.get("root") or session.get("id")
    return {
        "id": f"codex-{root}-{running}-{usage.get('input_tokens')}" if root and running else None,
        "model": info.get("model") or payload.get("model") or session.get("model"),
        "usage": usage,
        "conversation": session.get("id"),
    } | _labels(line)


def _labels(line: ResponseBody) -> ResponseBody:
    return {name: line[name] for name in LABELS if name in line}
