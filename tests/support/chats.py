"""An agent's loop against the strict provider."""

from itertools import count, pairwise

from prefixledger import Prefix
from prefixledger.client.versions import verify_version
from prefixledger.documents.document import Document, make_version_id
from tests.strict_provider import turns
from tests.support.agents import SUPPORT

MODELS = {
    "anthropic": "claude-opus-5-5",
    "openai-chat": "gpt-5.6",
    "openai-responses": "gpt-6.2-sol",
    "gemini": "gemini-3.5-flash",
    "bedrock-converse": "us.anthropic.claude-opus-5-5",
}
# The APIs on which these models bind their reasoning to the history.
SIGNING = ("anthropic", "openai-responses", "bedrock-converse")
# Long enough for every model's minimum.
CATALOGUE = {"name": "catalogue", "text": "We stock green, white, oolong and black tea. " * 350}
DOCUMENT = SUPPORT | {
    "model": "claude-opus-5-5",
    "params": {"max_tokens": 500},
    "system": [CATALOGUE, {"name": "date", "text": "Today is {{day}}."}, *SUPPORT["system"]],
    "variables": SUPPORT["variables"] | {"day": "day"},
}
OPENING_TAIL_TOKENS = 20
GEMINI_STEP = 128


def prefix_of(data, name="support"):
    stored = Document.parse(data).dumps()
    version = verify_version(make_version_id(name, stored), name, 1, stored)
    return Prefix(version, 1, "production", None, checked_at=0, stale=False)


def assert_read_back(calls):
    """Every call was accepted with all earlier reasoning, and read the whole call before it."""
    assert {(call.status, call.reasoning_dropped) for call in calls} == {(200, 0)}
    for number, (before, call) in enumerate(pairwise(calls)):
        unread = GEMINI_STEP if call.api == "gemini" else 0 if number else OPENING_TAIL_TOKENS
        assert call.read_tokens >= before.input_tokens - unread, (number, before, call)
        assert call.api not in SIGNING or call.reasoning_kept == number + 1


class Chat:
    """`get()` gives the prefix for each call. The clock moves on at every build."""

    def __init__(self, strict, api, get, model=None):
        self.strict, self.api, self.get, self.model = strict, api, get, model or MODELS[api]
        self.history, self.saves = [], True
        self.values = {"shop": "Tea Corner", "day": "2027-01-04"}
        self._seconds = count()

    def build(self, **options):
        self.values["now"] = f"09:30:{next(self._seconds):02}.512"
        history = self.history if self.saves else list(self.history)
        return self.get().build(self.api, history, self.values, model=self.model, **options)

    def call(self, **options):
        """Make one call, and return whether the model asked for a tool."""
        # Without a timeout, Anthropic's SDK insists on streaming a long answer.
        more = {"timeout": 60} if self.api == "anthropic" else {}
        response = self.strict.send(self.api, self.build(**options), **more)
        results = turns.tool_results(self.api, response)
        self.history = [*self.history, *turns.reply_messages(self.api, response), *results]
        return bool(results)

    def ask(self, question, **options):
        self.history.append(turns.user_message(self.api, question))
        while self.call(**options):
            options = {}

    def assert_read_back(self):
        assert_read_back(self.strict.calls)
