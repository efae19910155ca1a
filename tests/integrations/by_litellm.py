"""Calls a model by an alias through LiteLLM's router, and prints what it answered."""

import asyncio
import json
import os

import litellm
from litellm.integrations.generic_api.generic_api_callback import GenericAPILogger


async def main():
    logger = GenericAPILogger(flush_interval=3600)
    litellm.callbacks = [logger]
    deployments = {"quick": "openai/gpt-4o-mini", "careful": "anthropic/claude-sonnet-4-6"}
    router = litellm.Router(
        [
            {"model_name": alias, "litellm_params": {"model": model}}
            for alias, model in deployments.items()
        ]
    )
    for alias in ("quick", "quick", "careful", "careful"):
        response = await router.acompletion(
            model=alias,
            messages=[{"role": "user", "content": os.environ["PROMPT"]}],
            max_tokens=4,
            metadata={"requester_metadata": {"prefixledger_version": os.environ["VERSION"]}},
        )
        print(json.dumps(response.model_dump()))
    while len(logger.log_queue) < 4:
        await asyncio.sleep(0.05)
    await logger.flush_queue()


asyncio.run(main())
