"""Decides which version a fetch receives. It only reads, and it needs no worker."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from prefixledger.canary import is_in_canary
from registry import access
from registry.access import Action, Actor
from registry.errors import Forbidden, NotFound
from registry.models import Environment, Release, Version
from registry.prompts import prefixes
from registry.releasing.history import Withdrawal, find_withdrawals

# How many ids the headers list: enough for a client's cache, and within a proxy's limit on size.
RECENTLY_WITHDRAWN = 30
RECENTLY_FINISHING = 10


class RunningCanary(NamedTuple):
    version: str
    release: int
    percent: int

    def includes_key(self, key: str) -> bool:
        return bool(key) and is_in_canary(self.version, key, self.percent)


@dataclass(frozen=True)
class ServedRelease:
    release: Release
    withdrawn: list[str]
    finishing: list[str]
    # The running canary, whether or not this caller is in it.
    canary: RunningCanary | None


def choose_release(actor: Actor, name: str, environment: str, key: str = "") -> ServedRelease:
    """Choose between the live release and the canary. Without a key, choose the live one."""
    env = _get_environment(actor, name, environment)
    if not (release := env.live):
        raise NotFound(f"Nothing has been released to {environment} of {name} yet.")
    canary = None
    if running := env.canary:
        canary = RunningCanary(running.version.digest, running.pk, running.canary or 0)
        release = running if canary.includes_key(key) else release
    withdrawals = _get_withdrawals(env)
    withdrawn = list(withdrawals)[:RECENTLY_WITHDRAWN]
    finishing = [id for id in withdrawn if withdrawals[id].let_finish][:RECENTLY_FINISHING]
    return ServedRelease(release, withdrawn, finishing, canary)


def find_withdrawal(actor: Actor, version: Version, environment: str = "") -> Withdrawal | None:
    """Return how the version was withdrawn, if it was. Refuse an agent an unreleased version."""
    if environment:
        candidates = [_get_environment(actor, version.prefix.name, environment)]
    else:
        rows = version.prefix.environments.all()
        candidates = [env for env in rows if actor.covers_environment(env.name)]
        candidates.sort(key=lambda env: env.name != actor.default_environment)
    if actor.is_agent:
        released = set(version.releases.values_list("environment", flat=True))
        candidates = [env for env in candidates if env.pk in released]
        if not candidates:
            where = environment or "this token's environments"
            raise Forbidden(f"That version has not been released to {where}.")
    return _get_withdrawals(candidates[0]).get(version.digest) if candidates else None


def _get_withdrawals(environment: Environment) -> dict[str, Withdrawal]:
    latest = environment.latest
    return _load_withdrawals(environment.pk, latest.pk, latest.created_at) if latest else {}


@lru_cache(maxsize=1024)
def _load_withdrawals(pk: int, *latest_release: object) -> dict[str, Withdrawal]:
    """Cached until the next release. The key holds its time because a restore can reuse its id."""
    return find_withdrawals(Environment(pk=pk))


def _get_environment(actor: Actor, name: str, environment: str) -> Environment:
    prefix = access.get_prefix(actor, name, Action.FETCH)
    access.require_scope(actor, environment)
    return prefixes.get_environment(prefix, environment)
