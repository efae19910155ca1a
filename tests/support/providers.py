"""The real SDKs, pointed at llama-server, behind one way of making a call and of using a tool."""

from typing import NamedTuple

import pytest


class Provider(NamedTuple):
    api: str
    model: str
    url: str

    def sdk(self, is_async=False):
        # Importing either takes seconds, which other tests should not pay.
        if self.api == "anthropic":
            import anthropic

            kind = anthropic.AsyncAnthropic if is_async else anthropic.Anthropic
            return kind(base_url=self.url, api_key="unused")
        import openai

        kind = openai.AsyncOpenAI if is_async else openai.OpenAI
        return kind(base_url=f"{self.url}/v1", api_key="unused")

    def resource(self, sdk):
        if self.api == "openai-chat":
            return sdk.chat.completions
        return sdk.messages if self.api == "anthropic" else sdk.responses

    @property
    def limit(self):
        return {"max_output_tokens" if self.api == "openai-responses" else "max_tokens": 2}

    def create(self, sdk, request, **more):
        return self.resource(sdk).create(**request | self.limit | more)

    def counts(self, response):
        """The tokens read and the whole input, as the server reported them."""
        usage = response.usage
        if self.api == "anthropic":
            return usage.cache_read_input_tokens, usage.cache_read_input_tokens + usage.input_tokens
        if self.api == "openai-chat":
            return usage.prompt_tokens_details.cached_tokens, usage.prompt_tokens
        return usage.input_tokens_details.cached_tokens, usage.input_tokens


def said(api, response):
    """The reply, in the SDK's own objects, as an agent would add it to its history."""
    if api == "anthropic":
        return [{"role": "assistant", "content": response.content}]
    return [response.choices[0].message] if api == "openai-chat" else response.output


def tool_round(api, turn):
    """A simulated call of `lookup_order`, and its result."""
    id, name, result = f"call_{turn}", "lookup_order", f"Order {turn} left today. " * 20
    arguments, text = {"number": str(turn)}, f'{{"number":"{turn}"}}'
    if api == "anthropic":
        use = {"type": "tool_use", "id": id, "name": name, "input": arguments}
        answer = {"type": "tool_result", "tool_use_id": id, "content": result}
        return [{"role": "assistant", "content": [use]}, {"role": "user", "content": [answer]}]
    if api == "openai-chat":
        call = {"id": id, "type": "function", "function": {"name": name, "arguments": text}}
        answer = {"role": "tool", "tool_call_id": id, "content": result}
        return [{"role": "assistant", "tool_calls": [call]}, answer]
    call = {"type": "function_call", "call_id": id, "name": name, "arguments": text}
    return [call, {"type": "function_call_output", "call_id": id, "output": result}]


MODELS = {"anthropic": "claude-sonnet-4-6", "openai-chat": "gpt-5.6", "openai-responses": "gpt-5.6"}


@pytest.fixture(params=MODELS)
def provider(request, llama):
    return Provider(request.param, MODELS[request.param], llama.url)
