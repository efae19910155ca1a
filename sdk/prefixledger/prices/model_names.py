"""Finds a model in the price list, under any name that providers and gateways give it."""

import re
from collections.abc import Iterator
from functools import lru_cache

from genai_prices.data_snapshot import find_provider_by_id, get_snapshot
from genai_prices.types import ModelInfo, Provider

# Spellings that only one provider uses. They override the provider that a caller names.
OWN_SPELLINGS = {
    "aws": re.compile(r"arn:aws|[a-z-]+\.[a-z]"),
    "google": re.compile(r"[^/]+@\d{8}$"),
}
GOOGLE_RESOURCE_PATH = re.compile(r"^(projects/.+/|publishers/.+/)?models/")


@lru_cache(maxsize=4096)
def find_listing(model: str, provider: str) -> ModelInfo | None:
    model = GOOGLE_RESOURCE_PATH.sub("", model.strip().lower())
    for candidate, name in _list_candidates(model, provider.strip().lower()):
        if candidate and (
            listing := candidate.find_model(name, all_providers=get_snapshot().providers)
        ):
            return listing
    return None


def _list_candidates(model: str, provider: str) -> Iterator[tuple[Provider | None, str]]:
    """Yield each provider that may have served the call with its model name, likeliest first."""
    for name, spelling in OWN_SPELLINGS.items():
        if spelling.match(model):
            yield _find_provider(name), model
    yield _find_provider(provider), model
    route, slash, rest = model.partition("/")
    if slash and _find_provider(route):
        yield from _list_candidates(rest, route)
    for candidate in get_snapshot().providers:
        if candidate.model_match and candidate.model_match.is_match(model):
            yield candidate, model
            break


def _find_provider(name: str) -> Provider | None:
    if "azure" in name:  # "azure.ai.openai" would otherwise be taken for OpenAI.
        name = "azure"
    return find_provider_by_id(get_snapshot().providers, name)
