from tests.support.matrix import ADMINS, AGENTS, PEOPLE, Call

# Any account may deliver a batch. Which prefixes its events may name is decided line by line.
CALLS = [
    Call("POST /api/v1/usage", PEOPLE | AGENTS, [{"model": "m", "usage": {"input_tokens": 1}}]),
    Call("POST /api/v1/usage/litellm", PEOPLE | AGENTS, [{"cache_hit": True}]),
    Call("POST /api/v1/usage/otlp/v1/traces", PEOPLE | AGENTS, {"resourceSpans": []}),
    Call("GET /api/v1/usage/billed", PEOPLE),
    Call("GET /api/v1/usage/coverage", ADMINS),
]
