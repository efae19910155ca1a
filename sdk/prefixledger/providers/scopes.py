"""The part of `params` under `for`, which holds settings for one API or for some models."""

from prefixledger.documents.document import SCOPES
from prefixledger.documents.tools import JsonObject
from prefixledger.providers.limits import get_limits
from prefixledger.providers.model_ids import ModelSelector


def select_params(params: JsonObject, model: str, api: str = "") -> list[JsonObject]:
    """List the general settings, then each group for this model or API (by default, its own)."""
    general = {key: value for key, value in params.items() if key != SCOPES}
    apis = (api,) if api else get_limits(model).apis
    groups = get_scoped_groups(params).items()
    own = [more for name, more in groups if name in apis or ModelSelector((name,)).matches(model)]
    return [general, *own]


def get_scoped_groups(params: JsonObject) -> dict[str, JsonObject]:
    groups = params.get(SCOPES)
    items = groups.items() if isinstance(groups, dict) else ()
    return {name: group for name, group in items if isinstance(group, dict)}
