"""What a fetch is answered with. It reads only, and needs no worker."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from prefixledger.canary import is_in_canary
from registry import access
from registry.access import Action, Actor
from registry.errors import Forbidden, NotFound
from registry.models import Environment, Release, Version
from registry.prompts import prefixes
from registry.releasing import history

# Enough for any client's cache, and few enough for a proxy's limit on headers.
RECENTLY_WITHDRAWN = 30
RECENTLY_FINISHING = 10


class RunningCanary(NamedTuple):
    version: str
    release: int
    percent: int

    def includes_key(self, key: str) -> bool:
        return bool(key) and is_in_canary(self.version, key, self.percent)


class Withdrawal(NamedTuple):
    replacement: str
    let_finish: bool


@dataclass(frozen=True)
class ServedRelease:
    release: Release
    withdrawn: list[str]
    finishing: list[str]
    # The one that is running, whichever side this caller is on.
    canary: RunningCanary | None


def choose_release(actor: Actor, name: str, environment: str, key: str = "") -> ServedRelease:
    """Without a key, the control."""
    place = _get_environment(actor, name, environment)
    if not (release := place.live):
        raise NotFound(f"Nothing has been released to {environment} of {name} yet.")
    canary = None
    if running := place.canary:
        canary = RunningCanary(running.version.digest, running.pk, running.canary or 0)
        release = running if canary.includes_key(key) else release
    withdrawals = _get_withdrawals(place)
    withdrawn = list(withdrawals)[:RECENTLY_WITHDRAWN]
    finishing = [id for id in withdrawn if withdrawals[id].let_finish][:RECENTLY_FINISHING]
    return ServedRelease(release, withdrawn, finishing, canary)


def find_withdrawal(actor: Actor, version: Version, environment: str = "") -> Withdrawal | None:
    """How this version was withdrawn, if it was. An agent gets only what was released."""
    if environment:
        places = [_get_environment(actor, version.prefix.name, environment)]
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
    return _get_withdrawals(places[0]).get(version.digest) if places else None


def _get_withdrawals(environment: Environment) -> dict[str, Withdrawal]:
    latest = environment.latest
    return _load_withdrawals(environment.pk, latest.pk, latest.created_at) if latest else {}


@lru_cache(maxsize=1024)
def _load_withdrawals(pk: int, *latest_release: object) -> dict[str, Withdrawal]:
    """Only a release changes them. Its time is in the key because a restore can reuse its id."""
    environment = Environment(pk=pk)
    replacements = history.find_replacements(environment)
    finishing = history.find_finishing_versions(environment) if replacements else frozenset()
    return {id: Withdrawal(other, id in finishing) for id, other in replacements.items()}


def _get_environment(actor: Actor, name: str, environment: str) -> Environment:
    prefix = access.get_prefix(actor, name, Action.FETCH)
    access.require_scope(actor, environment)
    return prefixes.get_environment(prefix, environment)
