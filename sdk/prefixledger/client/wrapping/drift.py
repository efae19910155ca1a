"""Finding drift: the first place where a request differs from the released version."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from prefixledger.cache.prompt import Prompt
from prefixledger.client.origin import RequestOrigin
from prefixledger.diff.divergence import find_divergence
from prefixledger.rendering.renderer import warn_once


def find_drift(origin: RequestOrigin, body: Mapping[str, Any]) -> dict[str, Any] | None:
    """Return the drift's location, or None. Another model or an added setting is not drift."""
    released = Prompt.from_request(origin.renderer.render_prefix(origin.filled, origin.variables))
    found = find_divergence(_trim_to_release(Prompt.from_request(dict(body)), released), released)
    if not found:
        return None
    # The name of a block that was never released is the caller's text, so it is not reported.
    location = found.location
    if found.prompt is not released:
        location = replace(location, name="", path=None)
    version, place = origin.labels["version"][:12], f"{location.part}[{location.index}]"
    warn_once(f"A request differs from version {version}, as released, at {place}.")
    return location.as_json()


def _trim_to_release(sent: Prompt, released: Prompt) -> Prompt:
    """Keep only the blocks and settings of a request that the release decides."""
    ahead = sum(block.part != "messages" for block in sent.blocks)
    fixed = sum(block.part == "messages" for block in released.blocks)
    settings = {key: value for key, value in sent.settings.items() if key in released.settings}
    blocks = sent.blocks[: ahead + fixed]
    return replace(sent, model=released.model, blocks=blocks, settings=settings)
