"""A document as the request body of one API, with the cache markers that its model needs."""

from prefixledger.rendering.renderer import Renderer, preview_request

__all__ = ["Renderer", "preview_request"]
