"""What a fetch is answered with. It reads only, and needs no worker."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from prefixledger.canary import in_canary
from registry import access, history, prefixes
from registry.access import Action, Actor
from registry.errors import Forbidden, NotFound
from registry.models import Environment, Release, Version

# Enough for any client's cache, and few enough for a proxy's limit on headers.
RECENTLY_WITHDRAWN = 30


class Canary(NamedTuple):
    version: str
    release: int
    percent: int

    def takes(self, key: str) -> bool:
        return bool(key) and in_canary(self.version, key, self.percent)


@dataclass(frozen=True)
class Served:
    release: Release
    withdrawn: list[str]
    # The one that is running, whichever side this caller is on.
    canary: Canary | None


def by_environment(actor: Actor, name: str, environment: str, key: str = "") -> Served:
    """Without a key, the control."""
    place = _environment(actor, name, environment)
    if not (release := place.live):
        raise NotFound(f"Nothing has been released to {environment} of {name} yet.")
    canary = None
    if running := place.canary:
        canary = Canary(running.version.digest, running.pk, running.canary or 0)
        release = running if canary.takes(key) else release
    withdrawn = list(_replacements(place))[:RECENTLY_WITHDRAWN]
    return Served(release, withdrawn, canary)


def replacement(actor: Actor, version: Version, environment: str = "") -> str | None:
    """The id that stands in for a withdrawn version. An agent gets only what was released."""
    if environment:
        places = [_environment(actor, version.prefix.name, environment)]
    else:
        rows = version.prefix.environments.all()
        places = [place for place in rows if actor.covers_environment(place.name)]
        places.sort(key=lambda place: place.name != actor.default_environment)
    if actor.is_agent:
        released = set(version.releases.values_list("environment", flat=True))
        places = [place for place in places if place.pk in released]
        if not places:
            where = environment or "this token's environments"
            raise Forbidden(f"That version has not been released to {where}.")
    return _replacements(places[0]).get(version.digest) if places else None


def _replacements(environment: Environment) -> dict[str, str]:
    latest = environment.latest
    return _replacements_at(environment.pk, latest.pk, latest.created_at) if latest else {}


@lru_cache(maxsize=1024)
def _replacements_at(pk: int, *latest_release: object) -> dict[str, str]:
    """Only a release changes them. Its time is in the key because a restore can reuse its id."""
    return history.replacements(Environment(pk=pk))


def _environment(actor: Actor, name: str, environment: str) -> Environment:
    prefix = access.get_prefix(actor, name, Action.FETCH)
    access.require_scope(actor, environment)
    return prefixes.get_environment(prefix, environment)
