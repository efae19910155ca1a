"""Finds the listing for a model, under the names that providers and gateways give it."""

import re
from collections.abc import Iterator
from functools import lru_cache

from genai_prices.data_snapshot import find_provider_by_id, get_snapshot
from genai_prices.types import ModelInfo, Provider

# Spellings that only one seller uses, whatever provider a caller names beside them.
OWN_SPELLINGS = {
    "aws": re.compile(r"arn:aws|[a-z-]+\.[a-z]"),
    "google": re.compile(r"[^/]+@\d{8}$"),
}
GOOGLE_RESOURCE_PATH = re.compile(r"^(projects/.+/|publishers/.+/)?models/")


@lru_cache(maxsize=4096)
def find_listing(model: str, provider: str) -> ModelInfo | None:
    model = GOOGLE_RESOURCE_PATH.sub("", model.strip().lower())
    for seller, name in _list_candidates(model, provider.strip().lower()):
        if seller and (listing := seller.find_model(name, all_providers=get_snapshot().providers)):
            return listing
    return None


def _list_candidates(model: str, provider: str) -> Iterator[tuple[Provider | None, str]]:
    """Who may have sold the call and under what name, best evidence first."""
    for name, spelling in OWN_SPELLINGS.items():
        if spelling.match(model):
            yield _find_provider(name), model
    yield _find_provider(provider), model
    route, slash, rest = model.partition("/")
    if slash and _find_provider(route):
        yield from _list_candidates(rest, route)
    for seller in get_snapshot().providers:
        if seller.model_match and seller.model_match.is_match(model):
            yield seller, model
            break


def _find_provider(name: str) -> Provider | None:
    if "azure" in name:  # "azure.ai.openai" would otherwise be taken for OpenAI.
        name = "azure"
    return find_provider_by_id(get_snapshot().providers, name)
