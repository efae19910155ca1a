"""Finds the listing for a model, under the names that providers and gateways give it."""

import re
from collections.abc import Iterator
from functools import lru_cache

from prefixledger.prices.catalogue import Listing, Seller, sellers

# Spellings that only one seller uses, whatever provider a caller names beside them.
OWN_SPELLINGS = {
    "aws": re.compile(r"arn:aws|[a-z-]+\.[a-z]"),
    "google": re.compile(r"[^/]+@\d{8}$"),
}
GOOGLE_RESOURCE_PATH = re.compile(r"^(projects/.+/|publishers/.+/)?models/")
COMPACT_DATE = re.compile(r"-(20\d\d)([01]\d)([0-3]\d)\b")


@lru_cache(maxsize=4096)
def find_listing(model: str, provider: str) -> Listing | None:
    model = GOOGLE_RESOURCE_PATH.sub("", model.strip().lower())
    for seller, name in _candidates(model, provider.strip().lower()):
        for spelling in dict.fromkeys([name, COMPACT_DATE.sub(r"-\1-\2-\3", name)]):
            for source in [seller.name, *seller.resells]:
                if listing := sellers()[source].listing(spelling):
                    return listing
    return None


def _candidates(model: str, provider: str) -> Iterator[tuple[Seller, str]]:
    """Who may have sold the call and under what name, best evidence first."""
    for name, spelling in OWN_SPELLINGS.items():
        if spelling.match(model):
            yield sellers()[name], model
    if seller := _seller_called(provider):
        yield seller, model
    route, slash, rest = model.partition("/")
    if slash and _seller_called(route):
        yield from _candidates(rest, route)
    for seller in sellers().values():
        if re.match(seller.model_pattern, model):
            yield seller, model
            break


def _seller_called(name: str) -> Seller | None:
    if "azure" in name:  # "azure.ai.openai" would otherwise be taken for OpenAI.
        name = "azure"
    by_pattern = (seller for seller in sellers().values() if re.match(seller.name_pattern, name))
    return sellers().get(name) or next(by_pattern, None)
