"""The lifetime of a span's cache writes. A span never states it, but its version does."""

from collections.abc import Iterable
from functools import lru_cache

from msgspec.structs import replace

from metrics.events import mappings
from metrics.events.attribution import load_timelines
from metrics.events.calls import Call
from prefixledger.cache.rules import get_rule
from registry.models import Version


def assume_long_writes(calls: Iterable[Call]) -> None:
    """Count a call's writes as long if its version has `cache: long` and its model offers that."""
    writing = [call for call in calls if call.written and not call.written_long]
    if not (writing := [call for call in writing if get_rule(call.model).long_seconds]):
        return
    versions = _find_versions(writing)
    digests = Version.objects.filter(pk__in=set(versions)).values_list("pk", "digest")
    long = {pk for pk, digest in digests if _caches_long(digest)}
    for call, version in zip(writing, versions, strict=True):
        if version in long:
            call.written_long = call.written


def _find_versions(calls: list[Call]) -> list[int]:
    """Return the version that each call names, or else the one that was live at its time."""
    unnamed = [replace(call) for call in calls if not call.version_id]
    if not unnamed:
        return [call.version_id for call in calls]
    mappings.apply_mappings(unnamed)
    timelines = load_timelines({call.prefix_id for call in unnamed})
    live = (
        timelines[call.prefix_id].attribute_call(call.time, 0, 0, call.environment).version
        for call in unnamed
    )
    return [call.version_id or next(live) for call in calls]


@lru_cache(maxsize=10_000)
def _caches_long(digest: str) -> bool:
    return Version.objects.get(digest=digest).document.cache == "long"
