"""Hooks on the methods with which HTTP libraries send a request. The provider sees no change."""

import logging
import os
from collections.abc import Callable
from functools import wraps
from types import ModuleType
from typing import Any

from prefixledger.client.wrapping.hooks import claim_call, is_call_claimed
from prefixledger.observe.capture import Capture
from prefixledger.observe.exchange import RELAY_VARIABLE, REPORTED_HEADER, is_model_call
from prefixledger.observe.imports import call_on_import
from prefixledger.observe.libraries import SEND_METHODS, SendMethod
from prefixledger.observe.observer import Observer

log = logging.getLogger("prefixledger")


def install_hooks(observer: Observer) -> None:
    def hook_module(module: ModuleType) -> None:
        for method in SEND_METHODS:
            if method.module == module.__name__:
                try:
                    kind = getattr(module, method.class_name)
                    setattr(kind, method.name, _hook(getattr(kind, method.name), method, observer))
                except AttributeError:
                    log.warning("Calls made with this release of %s go unobserved.", method.module)

    call_on_import({method.module for method in SEND_METHODS}, hook_module)


def _hook(send: Any, method: SendMethod, observer: Observer) -> Callable[..., Any]:
    recorder = observer.recorder
    relays = tuple(os.environ.get(RELAY_VARIABLE, "").split())

    def start(arguments: tuple[Any, ...], options: dict[str, Any]) -> Capture | None:
        try:
            verb, url, get_body = method.read_request(*arguments, **options)
            if verb != "POST" or not is_model_call(verb, str(url)):
                return None
            # aiohttp has no request object, so the registry merges its calls by response id.
            if str(url).startswith(relays) and arguments and hasattr(arguments[0], "headers"):
                arguments[0].headers[REPORTED_HEADER] = "1"
            if is_call_claimed.get():
                return None
            recorder.guard_against_sigterm()
            return Capture(observer, str(url), get_body())
        except Exception as error:
            recorder.count_failure(error)
            return None

    def tap(response: Any, capture: Capture) -> Any:
        try:
            method.tap_response(response, capture)
        except Exception as error:
            capture.abandon(error)
        return response

    def send_sync(client: Any, /, *arguments: Any, **options: Any) -> Any:
        if not (capture := start(arguments, options)):
            return send(client, *arguments, **options)
        with claim_call(recorder):
            return tap(send(client, *arguments, **options), capture)

    async def send_async(client: Any, /, *arguments: Any, **options: Any) -> Any:
        if not (capture := start(arguments, options)):
            return await send(client, *arguments, **options)
        with claim_call(recorder):
            return tap(await send(client, *arguments, **options), capture)

    return wraps(send)(send_async if method.is_async else send_sync)
