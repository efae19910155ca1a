"""Calls a model through two real instrumentations, and prints what the provider reported."""

import json
import os

import anthropic
import openai
from openinference.instrumentation.openai import OpenAIInstrumentor
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.instrumentation.anthropic import AnthropicInstrumentor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
OpenAIInstrumentor().instrument(tracer_provider=provider)
AnthropicInstrumentor().instrument(tracer_provider=provider)

messages = [{"role": "user", "content": os.environ["PROMPT"]}]
chat, claude = openai.OpenAI().chat.completions, anthropic.Anthropic().messages
for create in (chat.create, chat.create, claude.create, claude.create):
    response = create(model="tiny", messages=messages, max_tokens=4)
    print(json.dumps(response.model_dump()))
provider.shutdown()
