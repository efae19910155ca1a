"""Finds a model in a price list, under any name that providers and gateways give it."""

import re
from collections import Counter
from collections.abc import Iterator

from genai_prices import types
from genai_prices.data_snapshot import find_provider_by_id
from genai_prices.types import ModelInfo, Provider

# Spellings that only one provider uses. They override the provider that a caller names.
OWN_SPELLINGS = {
    "aws": re.compile(r"arn:aws|[a-z-]+\.[a-z]"),
    "google": re.compile(r"[^/]+@\d{8}$"),
}
GOOGLE_RESOURCE_PATH = re.compile(r"^(projects/.+/|publishers/.+/)?models/")
# The endings that name a date, a revision or a mode of one model, and not another model.
SAME_MODEL = re.compile(
    r"(?<!^ft)[@:\[].*|\.ft-.*"
    r"|-(\d{4}-\d\d-\d\d|\d\d-\d\d(\d\d)?|\d{8}|\d{6}|\d{4}|0\d\d|v\d|1m)(?![\w.])"
    r"|-(latest|preview|exp|beta|thinking|customtools|instruct|it|maas)\b"
)


def find_listing(providers: list[Provider], model: str, provider: str) -> ModelInfo | None:
    model = GOOGLE_RESOURCE_PATH.sub("", model.strip().lower())
    for candidate, name in _list_candidates(providers, model, provider.strip().lower()):
        listing = candidate and candidate.find_model(name, all_providers=providers)
        if listing and not _is_sibling(name, listing):
            return listing
    return None


def _list_candidates(
    providers: list[Provider], model: str, provider: str
) -> Iterator[tuple[Provider | None, str]]:
    """Yield each provider that may have served the call with its model name, likeliest first."""
    for name, spelling in OWN_SPELLINGS.items():
        if spelling.match(model):
            yield _find_provider(providers, name), model
    yield _find_provider(providers, provider), model
    route, slash, rest = model.partition("/")
    if slash and _find_provider(providers, route):
        yield from _list_candidates(providers, rest, route)
    for candidate in providers:
        if candidate.model_match and candidate.model_match.is_match(model):
            yield candidate, model
            break


def _find_provider(providers: list[Provider], name: str) -> Provider | None:
    if "azure" in name:  # "azure.ai.openai" would otherwise be taken for OpenAI.
        name = "azure"
    return find_provider_by_id(providers, name)


def _is_sibling(name: str, listing: ModelInfo) -> bool:
    """Check whether the list took a longer name for this model's.

    It matches many models by the start of their names, so `claude-opus-4-10` would pass for
    `claude-opus-4-1`, and `gemini-3.6-flash-lite` for `gemini-3.6-flash`.
    """
    matched = [text for text in _list_matches(listing.match, name) if text]
    return bool(matched) and all(
        _count_words(name[name.index(text) :]) - (_count_words(text) | _count_words(listing.id))
        for text in matched
    )


def _list_matches(clause: types.MatchLogic, name: str) -> Iterator[str]:
    """Yield the part of the name that each matching clause covers."""
    if not clause.is_match(name):
        return
    match clause:
        case types.ClauseOr(parts) | types.ClauseAnd(parts):
            for part in parts:
                yield from _list_matches(part, name)
        case types.ClauseStartsWith(text) | types.ClauseContains(text):
            yield text.lower()
        case types.ClauseRegex(pattern):
            # A pattern that ends in any digit is meant for dates, and `SAME_MODEL` judges those.
            yield from (found[0] for found in re.finditer(pattern.removesuffix(r"-\d"), name))
        case _:
            yield name


def _count_words(name: str) -> Counter[str]:
    return Counter(re.findall(r"[a-z0-9]+", SAME_MODEL.sub("", name)))
