"""Google's generateContent API. Pages named here are under ai.google.dev/gemini-api/docs/."""

import base64

import pydantic
from google.genai import types
from pydantic.alias_generators import to_camel

from .prompts import Block, find_current_turn, group_turns, list_ids
from .refusals import (
    Refusal,
    check_ranges,
    check_tool_names,
    check_unique,
    check_unsupported,
    refuse_if,
)
from .replies import OUTPUT_TOKENS, TEXT, choose_tool_call, encode_events, make_id
from .signatures import read_signature, sign

STREAM_TYPE = "text/event-stream"
_KINDS = {"text": "text", "function_call": "call", "function_response": "result"}
# thought-signatures, "FAQs", offers these for function calls that the model did not make.
_PLACEHOLDERS = ("skip_thought_signature_validator", "context_engineering_is_the_way_to_go")


class Request(pydantic.BaseModel, extra="forbid", alias_generator=to_camel, populate_by_name=True):
    """The API takes each key in camel case or in snake case, and refuses unknown keys."""

    contents: list[types.Content]
    system_instruction: types.Content | None = None
    tools: list[types.Tool] = []
    tool_config: types.ToolConfig | None = None
    generation_config: types.GenerationConfig | None = None
    safety_settings: list[types.SafetySetting] = []
    cached_content: str | None = None
    service_tier: str | None = None
    labels: dict | None = None


def answer(exchange):
    model = exchange.model
    try:
        body = Request.model_validate(exchange.body).model_dump(mode="json", exclude_none=True)
    except pydantic.ValidationError as error:
        raise Refusal(f"Invalid JSON payload received. {error}") from None
    config = body.get("generation_config", {})
    thinking = config.get("thinking_config", {})
    functions = [item for tool in body["tools"] for item in tool.get("function_declarations", ())]
    calling = body.get("tool_config", {}).get("function_calling_config", {})
    blocks = list(_read_blocks(body))
    _check_settings(model, body, config, functions)
    _check_thinking(model, thinking)
    _check_functions(functions, calling)
    _check_contents(model, body["contents"], blocks)
    kept = _verify_signatures(model, blocks)
    usage = exchange.cache.use_steps(blocks, exchange.name, model)
    exchange.record(usage, kept)

    schemas = {
        item["name"]: item.get("parameters_json_schema") or item.get("parameters")
        for item in functions
    }
    call = choose_tool_call(blocks, {} if calling.get("mode") == "NONE" else schemas)
    part = {"functionCall": {"name": call.name, "args": call.arguments}} if call else {"text": TEXT}
    if thinks := model.needs_signatures or thinking.get("thinking_budget", model.reasons):
        part["thoughtSignature"] = sign()
    thoughts = OUTPUT_TOKENS // 2 if thinks else 0
    counts = {
        "promptTokenCount": usage.total,
        "cachedContentTokenCount": usage.read,
        "candidatesTokenCount": OUTPUT_TOKENS - thoughts,
        "thoughtsTokenCount": thoughts,
        "totalTokenCount": usage.total + OUTPUT_TOKENS,
    }
    return {
        "candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
        "usageMetadata": {key: count for key, count in counts.items() if count},
        "modelVersion": exchange.name,
        "responseId": make_id(""),
    }


def _read_blocks(body):
    for index, tool in enumerate(body["tools"]):
        yield Block("tools", "tools", "tool", tool, f"tools.{index}")
    for part in body.get("system_instruction", {}).get("parts", ()):
        yield Block("system", "system", _read_kind(part), part, "system_instruction")
    for index, content in enumerate(body["contents"]):
        for part in content.get("parts", ()):
            # Responses are a turn of their own, so that a user content after them starts a turn.
            answers = any("function_response" in other for other in content["parts"])
            role = "tool" if answers else content.get("role", "user")
            yield Block("messages", role, _read_kind(part), part, f"contents.{index}")


def _read_kind(part):
    return next((kind for key, kind in _KINDS.items() if key in part), "other")


def _check_settings(model, body, config, functions):
    # The API reference of GenerationConfig.
    check_ranges(config, temperature=(0, 2), top_p=(0, 1), max_output_tokens=(1, model.max_output))
    refuse_if(len(config.get("stop_sequences", ())) > 5, "stop_sequences holds at most 5.")
    # pydantic-ai's profiles/google.py.
    penalties = [key for key in ("presence_penalty", "frequency_penalty") if config.get(key)]
    check_unsupported(config, penalties)
    # structured-output: only Gemini 3 and later combine it with tools.
    refuse_if(
        functions and config.get("response_mime_type") == "application/json" and not model.efforts,
        "Function calling with a response mime type of 'application/json' is unsupported.",
    )
    refuse_if(
        "cached_content" in body  # The API's own words follow.
        and any(body.get(key) for key in ("system_instruction", "tools", "tool_config")),
        "CachedContent can not be used with system_instruction, tools or tool_config.",
    )


def _check_thinking(model, thinking):
    # thinking, "Thinking levels" and "Thinking budgets", and gemini-3.
    level, budget = thinking.get("thinking_level"), thinking.get("thinking_budget")
    refuse_if(level and budget is not None, "Set only one of thinking budget and thinking level.")
    refuse_if(
        level and level.lower() not in model.efforts,
        f"Thinking level {level} is not supported for this model.",
    )
    refuse_if(budget == 0 and model.always_thinks, "This model only works in thinking mode.")


def _check_functions(functions, calling):
    # The SDK's FunctionDeclaration and FunctionCallingConfig.
    names = [function.get("name", "") for function in functions]
    check_tool_names(names, r"[a-zA-Z_][a-zA-Z0-9_.:-]{0,127}")
    check_unique(names, "Function names")  # "Duplicate function declaration found"
    for function in functions:
        if "parameters" in function:
            check_unsupported(function, ["parameters_json_schema"], "together with 'parameters'")
    allowed = set(calling.get("allowed_function_names", ()))
    refuse_if(
        allowed and (calling.get("mode") not in ("ANY", "VALIDATED") or allowed - set(names)),
        "allowed_function_names needs the mode ANY and the names of declared functions.",
    )
    refuse_if(
        calling and not functions,  # The API's own words follow.
        "Function calling config is set without function_declarations.",
    )


def _check_contents(model, contents, blocks):
    refuse_if(not contents, "contents is not specified.")
    for index, content in enumerate(contents):
        # The SDK's Content, and "contents.parts must not be empty".
        role, parts = content.get("role", "user"), content.get("parts", ())
        refuse_if(role not in ("user", "model"), f"contents.{index}: use the role user or model.")
        refuse_if(
            all(part in ({}, {"text": ""}) for part in parts) and (role == "user" or not parts),
            f"contents.{index}.parts must not be empty.",
        )
    turns, calls = group_turns(blocks), 0
    # "Please ensure that function call turn comes immediately after a user turn or ..."
    refuse_if(list_ids(turns[0][1], "call"), "A function call must come after a user turn.")
    for _, turn in turns:
        # "Please ensure that the number of function response parts is equal to the number of ..."
        refuse_if(
            len(list_ids(turn, "result")) != calls,
            f"{turn[0].path}: each function call needs one function response right after it.",
        )
        calls = len(list_ids(turn, "call"))
    # langchain-ai/langchain-google#1897, and google/oss-rebuild#1559 for text after a response.
    role, turn = turns[-1]
    refuse_if(
        (role == "model" and not model.prefill)
        or (role == "tool" and turn[-1].kind == "text" and not model.text_after_result),
        "Requests ending with a model turn are not supported.",
    )


def _verify_signatures(model, blocks):
    """Return the number of valid signatures. The rules are those of thought-signatures."""
    kept = 0
    for block in blocks:
        signature = block.content.get("thought_signature")
        if signature and not _is_placeholder(signature):
            read_signature(signature, "", f"{block.path}: Corrupted thought signature.")
            kept += 1
    for _, step in group_turns(find_current_turn(blocks)[1]):
        first = next((block for block in step if block.kind == "call"), None)
        refuse_if(
            model.needs_signatures and first and "thought_signature" not in first.content,
            f"{step[0].path}: Function call is missing a thought_signature.",
        )
    return kept


def _is_placeholder(signature):
    decoded = base64.urlsafe_b64decode(signature).decode(errors="replace")
    return signature in _PLACEHOLDERS or decoded in _PLACEHOLDERS


def stream(response, body):
    return encode_events([response])


def format_error(message, status):
    name = {400: "INVALID_ARGUMENT", 404: "NOT_FOUND"}.get(status, "INTERNAL")
    return {"error": {"code": status, "message": message, "status": name}}
