"""The forecast against a real prefix cache, with a tokenizer that is not the one we count with."""

import time
from pathlib import Path

import httpx2
import pytest

from metrics.forecasts.forecast import forecast_change
from prefixledger.documents.document import Document
from prefixledger.loading import load_file
from prefixledger.rendering import Renderer

EXAMPLE = load_file(Path(__file__).parents[3] / "examples/support.yaml").data
TOOLS, SECTIONS = EXAMPLE["tools"], EXAMPLE["system"][:-1]
CLOCK = {"name": "clock", "text": "{{now}} is the time."}
VARIABLES = {"now": "request", "day": "day", "extra": {"rate": "request", "tokens": 40}}
CALLS = 12


def edit(**keys):
    stable = {"model": "tiny", "tools": TOOLS, "system": SECTIONS, "variables": VARIABLES}
    return Document.parse(stable | keys)


EDITS = {
    "a word at the top": edit(system=[{"text": "Hello."}, *SECTIONS]),
    "sections cut from the middle": edit(system=[SECTIONS[0], SECTIONS[-1]]),
    "a section added at the end": edit(system=[*SECTIONS, {"text": SECTIONS[1]["text"]}]),
    "tools reversed": edit(tools=TOOLS[::-1]),
    "a clock at the top": edit(system=[CLOCK, *SECTIONS]),
    "a clock in the middle": edit(system=[*SECTIONS[:3], CLOCK, *SECTIONS[3:]]),
    "a clock at the end": edit(system=[*SECTIONS, CLOCK]),
    "a clock in the tail": edit(tail=CLOCK["text"]),
    "tools that change on every call": edit(tools=[*TOOLS[:2], {"slot": "extra"}, TOOLS[2]]),
    "a date at the top": edit(system=[{"text": "Today is {{day}}."}, *SECTIONS]),
}


def run(server, document):
    """The responses to some calls, after one that warms the cache."""
    renderer = Renderer(document, "openai-chat")
    for number in range(CALLS + 1):
        tool = {"name": f"tool_{number}", "description": "Brew a pot.", "input_schema": {}}
        values = {"now": f"{number % 10}:{number:02}", "day": "Monday", "extra": [tool]}
        question = {"role": "user", "content": f"{number % 10} orders are late. " + "Why? " * 20}
        body = renderer.build(values, [question]) | {"max_tokens": 1}
        response = server.post("/v1/chat/completions", json=body).raise_for_status().json()
        if number:
            yield response


def hit_rate(responses):
    usages = [response["usage"] for response in responses]
    read = sum(usage["prompt_tokens_details"]["cached_tokens"] for usage in usages)
    return read / sum(usage["prompt_tokens"] for usage in usages)


def test_ten_edits_are_each_forecast_within_two_points(cast, feed, llama):
    live = cast.release(edit()).version
    with httpx2.Client(base_url=llama.url, timeout=60) as server:
        responses = list(run(server, live.document))
        # The same usage over and over stands for a busy hour, in which a cold start counts little.
        feed.send(
            *(
                responses[n % CALLS]
                | {"id": str(n), "version": live.digest, "time": time.time() - n}
                for n in range(3600)
            )
        )
        forecasts = {
            name: forecast_change(cast.prefix, edited, live.document).hit_rate_after
            for name, edited in EDITS.items()
        }
        reported = {name: hit_rate(run(server, edited)) for name, edited in EDITS.items()}
    assert forecasts == pytest.approx(reported, abs=0.02)
