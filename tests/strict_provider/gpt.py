"""The rules of OpenAI's models, which hold on both Chat Completions and Responses.

Guides named here are under developers.openai.com/api/docs/guides/.
"""

from .refusals import check_ranges, check_tool_names, check_unsupported, refuse_if

_SAMPLING_DEFAULTS = {
    "temperature": 1,
    "top_p": 1,
    "presence_penalty": 0,
    "frequency_penalty": 0,
    "logit_bias": {},
    "logprobs": False,
    "top_logprobs": 0,
}


def read_marker(part, body):
    marker = part.get("prompt_cache_breakpoint")
    options = body.get("prompt_cache_options") or {}
    return marker and (marker.get("ttl") or options.get("ttl") or "30m")


def is_reasoning(model, effort):
    return model.reasons if effort is None else effort != "none"


def check_request(model, body, blocks, *, effort, verbosity, functions, output_format):
    _check_settings(model, body, effort, verbosity)
    _check_cache_settings(model, body, blocks)
    # The SDK's FunctionDefinition.
    check_tool_names([function["name"] for function in functions], r"[a-zA-Z0-9_-]{1,64}")
    for function in functions:
        schema = function.get("parameters") or {}
        # "schema must be a JSON Schema of 'type: "object"'"
        refuse_if(schema.get("type", "object") != "object", "parameters must be of type 'object'.")
        if function.get("strict"):
            _check_strict_schema(schema)
    if output_format.get("strict"):
        _check_strict_schema(output_format.get("schema"))
    # structured-outputs, "JSON mode".
    refuse_if(
        output_format.get("type") == "json_object"
        and not any("json" in block.text.lower() for block in blocks),
        "The messages must contain the word 'json' to use the format json_object.",
    )


def _check_settings(model, body, effort, verbosity):
    # The SDK's create parameters give these limits.
    check_ranges(
        body,
        temperature=(0, 2),
        top_p=(0, 1),
        presence_penalty=(-2, 2),
        frequency_penalty=(-2, 2),
        top_logprobs=(0, 20),
    )
    metadata = body.get("metadata") or {}
    refuse_if(
        len(metadata) > 16 or any(len(k) > 64 or len(v) > 512 for k, v in metadata.items()),
        "metadata holds at most 16 pairs, with keys of 64 and values of 512 characters.",
    )
    refuse_if(len(body.get("safety_identifier") or "") > 128, "safety_identifier is too long.")
    refuse_if(
        body.get("stream_options") and not body.get("stream"),
        "'stream_options' is only allowed when 'stream' is enabled.",
    )
    # reasoning, "Reasoning effort", and each model's page.
    refuse_if(effort and effort not in model.efforts, f"This model has no effort {effort!r}.")
    # "'verbosity' does not support 'low' with this model. Supported values are: 'medium'."
    refuse_if(
        verbosity not in (None, "medium") and not model.efforts,
        f"This model has no verbosity {verbosity!r}.",
    )
    if is_reasoning(model, effort):
        # latest-model, "Parameter compatibility".
        changed = [key for key, value in _SAMPLING_DEFAULTS.items() if body.get(key) != value]
        check_unsupported(body, changed, "while this model reasons")


def _check_cache_settings(model, body, blocks):
    # prompt-caching, and the SDK's create parameters.
    if model.cache != "breakpoints":
        check_unsupported(body, ["prompt_cache_options"])
        refuse_if(
            any(block.marker for block in blocks),
            "'prompt_cache_breakpoint' is not supported with this model.",
        )
    retention = body.get("prompt_cache_retention")
    refuse_if(
        retention and retention not in model.retentions,
        f"prompt_cache_retention {retention!r} is not supported with this model.",
    )
    # "Invalid 'prompt_cache_key': string too long. Expected a string with maximum length 64"
    refuse_if(len(body.get("prompt_cache_key") or "") > 64, "prompt_cache_key is too long.")


def _check_strict_schema(schema):
    # function-calling, "Strict mode".
    if not isinstance(schema, dict):
        return
    properties = schema.get("properties", {})
    refuse_if(
        schema.get("type") == "object"
        and (
            schema.get("additionalProperties") is not False
            or set(properties) != set(schema.get("required", ()))
        ),
        "A strict schema must require every property and set additionalProperties to false.",
    )
    nested = *properties.values(), *schema.get("$defs", {}).values(), *schema.get("anyOf", ())
    for child in (*nested, schema.get("items")):
        _check_strict_schema(child)


def use_cache(exchange, blocks, voiding):
    """Read and write the cache. A change in `voiding` is a full miss, by the guide to caching."""
    body, model = exchange.body, exchange.model
    settings = {
        "tools": [
            exchange.name,
            body.get("prompt_cache_key"),
            body.get("service_tier"),
            body.get("parallel_tool_calls") is not False,
            voiding,
        ]
    }
    if model.cache == "breakpoints":
        options = body.get("prompt_cache_options") or {}
        return exchange.cache.use_breakpoints(blocks, settings, model.minimum, options)
    # The default is the shortest retention, as for an organisation that retains no data.
    retention = body.get("prompt_cache_retention") or next(iter(model.retentions), "5m")
    return exchange.cache.use_steps(blocks, settings, model, retention)


def format_error(message, status):
    kind = "invalid_request_error" if status < 500 else "server_error"
    return {"error": {"message": message, "type": kind, "param": None, "code": None}}
