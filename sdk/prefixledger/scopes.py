"""The part of `params` under `for`, which holds settings for one API or for some models."""

from prefixledger.document import SCOPES
from prefixledger.limits import limits_for
from prefixledger.rules import Row
from prefixledger.tools import Json


def params_in_scope(params: Json, model: str, api: str = "") -> list[Json]:
    """The general settings, then each group that applies. With no API, the model's own count."""
    general = {key: value for key, value in params.items() if key != SCOPES}
    apis = (api,) if api else limits_for(model).apis
    groups = scoped_groups(params).items()
    return [
        general,
        *(more for name, more in groups if name in apis or Row((name,)).matches(model)),
    ]


def scoped_groups(params: Json) -> dict[str, Json]:
    groups = params.get(SCOPES)
    items = groups.items() if isinstance(groups, dict) else ()
    return {name: group for name, group in items if isinstance(group, dict)}
