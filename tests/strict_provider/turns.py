"""The caller's side of a conversation on each API.

Each SDK is imported only when it is used, so that a subprocess starts quickly.
"""

import json

APIS = ("anthropic", "openai-chat", "openai-responses", "gemini", "bedrock-converse")
KEY = "dummy"
TOOL_RESULT = "The parcel has shipped."


def make_env(url):
    """Return the environment variables that point all four SDKs at the server."""
    return {
        "ANTHROPIC_API_KEY": KEY,
        "ANTHROPIC_BASE_URL": url,
        "OPENAI_API_KEY": KEY,
        "OPENAI_BASE_URL": f"{url}/v1",
        "GOOGLE_API_KEY": KEY,
        "GOOGLE_GEMINI_BASE_URL": url,
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": KEY,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_ENDPOINT_URL_BEDROCK_RUNTIME": url,
        "AWS_EC2_METADATA_DISABLED": "true",
        "NO_PROXY": "127.0.0.1,localhost",
    }


def make_client(api, url):
    if api == "anthropic":
        import anthropic

        return anthropic.Anthropic(api_key=KEY, base_url=url, max_retries=0)
    if api == "gemini":
        from google import genai

        return genai.Client(api_key=KEY, vertexai=False, http_options={"base_url": url})
    if api == "bedrock-converse":
        import botocore.config
        import botocore.session

        return botocore.session.Session().create_client(
            "bedrock-runtime",
            region_name="us-east-1",
            endpoint_url=url,
            aws_access_key_id=KEY,
            aws_secret_access_key=KEY,
            config=botocore.config.Config(retries={"total_max_attempts": 1}),
        )
    import openai

    return openai.OpenAI(api_key=KEY, base_url=f"{url}/v1", max_retries=0)


def send(api, client, request):
    """Pass the request to the SDK. With `stream=True`, use the SDK's way of streaming."""
    if api == "anthropic":
        return client.messages.create(**request)
    if api == "openai-chat":
        return client.chat.completions.create(**request)
    if api == "openai-responses":
        return client.responses.create(**request)
    request = dict(request)
    streams = request.pop("stream", False)
    if api == "gemini":
        models = client.models
        return (models.generate_content_stream if streams else models.generate_content)(**request)
    return (client.converse_stream if streams else client.converse)(**request)


def user_message(api, text):
    if api == "gemini":
        return {"role": "user", "parts": [{"text": text}]}
    return {"role": "user", "content": [{"text": text}] if api == "bedrock-converse" else text}


def reply_messages(api, response):
    """Return the items that a caller appends to its history, as the SDK gave them."""
    if api == "anthropic":
        return [{"role": "assistant", "content": response.content}]
    if api == "openai-chat":
        return [response.choices[0].message]
    if api == "openai-responses":
        return list(response.output)
    if api == "gemini":
        return [response.candidates[0].content]
    return [response["output"]["message"]]


def tool_results(api, response):
    """Return the items that answer the response's tool calls."""
    if api == "openai-chat":
        calls = response.choices[0].message.tool_calls or ()
        return [{"role": "tool", "tool_call_id": call.id, "content": TOOL_RESULT} for call in calls]
    if api == "openai-responses":
        return [
            {"type": "function_call_output", "call_id": item.call_id, "output": TOOL_RESULT}
            for item in response.output
            if item.type == "function_call"
        ]
    if api == "anthropic":
        parts = [
            {"type": "tool_result", "tool_use_id": block.id, "content": TOOL_RESULT}
            for block in response.content
            if block.type == "tool_use"
        ]
    elif api == "gemini":
        parts = [
            {"function_response": {"name": call.name, "response": {"result": TOOL_RESULT}}}
            for call in response.function_calls or ()
        ]
    else:
        parts = [
            {"toolResult": {"toolUseId": use["toolUseId"], "content": [{"text": TOOL_RESULT}]}}
            for part in response["output"]["message"]["content"]
            if (use := part.get("toolUse"))
        ]
    return [{"role": "user", "parts" if api == "gemini" else "content": parts}] if parts else []


def to_json(history):
    """Return a history as JSON that the SDK accepts again once it is loaded."""
    return json.dumps(history, default=lambda item: item.model_dump(mode="json", exclude_none=True))
