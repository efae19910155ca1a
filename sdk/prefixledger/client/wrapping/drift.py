"""Where what was sent stops being what was released."""

import logging
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from msgspec.structs import replace

from prefixledger.cache.prompt import Prompt
from prefixledger.client.origin import RequestOrigin
from prefixledger.diff.divergence import find_divergence

log = logging.getLogger("prefixledger")


def find_drift(origin: RequestOrigin, body: Mapping[str, Any]) -> dict[str, Any] | None:
    """The location, or None. Another model or an added setting is the caller's own choice."""
    released = Prompt.from_request(origin.renderer.render_prefix(origin.fills, origin.variables))
    found = find_divergence(_trim_to_release(Prompt.from_request(dict(body)), released), released)
    if not found:
        return None
    # The name of a block that was never released is the caller's text, and stays here.
    location = found.location
    if found.prompt is not released:
        location = replace(location, name="", path=None)
    _warn_once(origin.labels["version"], f"{location.part}[{location.index}]")
    return location.as_json()


def _trim_to_release(sent: Prompt, released: Prompt) -> Prompt:
    """As much of the request as the release has a say in."""
    ahead = sum(block.part != "messages" for block in sent.blocks)
    fixed = sum(block.part == "messages" for block in released.blocks)
    settings = {key: value for key, value in sent.settings.items() if key in released.settings}
    blocks = sent.blocks[: ahead + fixed]
    return replace(sent, model=released.model, blocks=blocks, settings=settings)


@lru_cache(maxsize=256)
def _warn_once(version: str, place: str) -> None:
    log.warning("A request differs from version %s, as released, at %s.", version[:12], place)
